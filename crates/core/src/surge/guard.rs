//! Puts what is seen of a live cluster to [`decide`], and gives up on a pod that is not Ready in time.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::{
    decision::{Decision, OutagePolicy, Situation, decide},
    limits::{Limits, Obstacle},
};
use crate::model::{Millis, Pod, Release, Text, Timestamp, Workload};

/// The default of `progressDeadlineSeconds`.
const READY_SECONDS: i32 = 600;
/// Covers the moment between a pod's end and its successor, and a look by the scheduler.
const BRIEF_MILLIS: Millis = 10_000;
/// A watch shows a write within this time.
const LAG_MILLIS: Millis = 2_000;
/// After a replacement has failed, no other is started for its workload for this long.
const REST_MILLIS: Millis = 60_000;

#[derive(Clone, Debug, Default)]
pub struct GuardSpec {
    pub policy: OutagePolicy,
    /// `None` leaves each Deployment its `progressDeadlineSeconds`.
    pub ready_timeout: Option<Millis>,
    pub passes_budgets: bool,
    /// Each node and family for whose extra pod the plan found no room.
    pub crowded_out: BTreeSet<(Text, Text)>,
    /// It has no plan, and its replicas do not hear of each other's answers.
    pub is_controller: bool,
}

/// What the caller sees now.
pub struct Surroundings<'a> {
    pub limits: &'a Limits<'a>,
    /// All of the pod's namespace.
    pub pods: &'a [&'a Pod],
    pub workload: Option<&'a Workload>,
    /// Whether a pod may be evicted at any moment without this guard being asked.
    pub is_exposed: &'a dyn Fn(&Pod) -> bool,
    /// An autoscaler may add a node for a pod that fits nowhere.
    pub may_gain_nodes: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Advice {
    Evict,
    /// Evict it, and tell of the outage in these words.
    EvictWithOutage(String),
    /// Ask again on any change, and every second.
    Wait(String),
    /// Send its patch, and ask again.
    Release(Release),
    /// The pod stays. If it was released, that is to be undone.
    Keep(String, Option<Release>),
}

struct Followed {
    pod: Pod,
    /// When the present wait began.
    since: Millis,
    asked_at: Millis,
    /// When a sibling was last seen to be on its way.
    hoped_at: Option<Millis>,
    /// It was told to go, so no sibling counts on it.
    is_cleared: bool,
    /// The watch may not show it yet.
    release: Option<Release>,
}

pub struct Guard {
    spec: GuardSpec,
    /// By UID.
    followed: FxHashMap<Text, Followed>,
    /// By family: when a replacement failed, and how.
    failures: FxHashMap<Text, (Millis, String)>,
}

impl Guard {
    pub fn new(spec: GuardSpec) -> Self {
        let (followed, failures) = Default::default();
        Self {
            spec,
            followed,
            failures,
        }
    }

    pub fn advise(&mut self, pod: &Pod, around: &Surroundings, now: Millis) -> Advice {
        let mut own = self
            .followed
            .remove(&pod.meta.uid)
            .unwrap_or_else(|| Followed {
                pod: pod.clone(),
                since: now,
                asked_at: now,
                hoped_at: None,
                is_cleared: false,
                release: None,
            });
        own.asked_at = now;
        // The controller hears of no undoing by another replica, so it goes by the pod alone.
        own.release = pod.release().or(own
            .release
            .filter(|it| !self.spec.is_controller || now - it.at.as_millisecond() < LAG_MILLIS));
        let advice = match own.release.clone() {
            _ if pod.is_terminating() => Advice::Evict,
            Some(release) => self.await_replacement(pod, &own, release, around, now),
            None if pod.is_serving() => self.weigh(pod, &mut own, around, now),
            None => Advice::Evict,
        };
        match &advice {
            Advice::Evict | Advice::EvictWithOutage(_) => own.is_cleared = !self.spec.is_controller,
            Advice::Release(release) => (own.release, own.since) = (Some(release.clone()), now),
            Advice::Keep(why, _) => {
                _ = self
                    .failures
                    .entry(pod.family())
                    .or_insert((now, why.clone()))
            }
            Advice::Wait(_) => {}
        }
        self.followed.insert(pod.meta.uid.clone(), own);
        advice
    }

    /// Its eviction was refused, so it goes on serving.
    pub fn note_refusal(&mut self, pod: &Pod) {
        self.followed
            .entry(pod.meta.uid.clone())
            .and_modify(|it| it.is_cleared = false);
    }

    /// Its release failed, or has been undone.
    pub fn forget(&mut self, pod: &Pod) {
        self.followed.remove(&pod.meta.uid);
    }

    /// The pods of this node that may be released now.
    pub fn releases_on(&self, node: &str) -> Vec<(Pod, Release)> {
        let here = self.followed.values().filter(|it| it.pod.node == node);
        here.filter_map(|it| Some((it.pod.clone(), it.release.clone()?)))
            .collect()
    }

    /// For the controller: drops what belongs to a drain that has ended.
    pub fn tidy(&mut self, now: Millis) {
        self.followed
            .retain(|_, it| now - it.asked_at < REST_MILLIS);
        self.failures.retain(|_, it| now - it.0 < REST_MILLIS);
    }

    /// For the controller: the release to undo, if the drainer has gone away.
    pub fn abandoned(
        &self,
        pod: &Pod,
        workload: Option<&Workload>,
        is_drained: bool,
        now: Millis,
    ) -> Option<Release> {
        let release = pod
            .release()
            .filter(|it| it.by_controller && !pod.is_terminating())?;
        // A drainer that is still there asks within seconds, and is told why.
        let age = now - release.at.as_millisecond();
        let is_old = age > self.patience(workload) + 2 * BRIEF_MILLIS;
        (is_old || !is_drained && age > LAG_MILLIS).then_some(release)
    }

    fn patience(&self, workload: Option<&Workload>) -> Millis {
        let own = workload.and_then(|it| it.strategy.progress_deadline_seconds);
        let timeout = self
            .spec
            .ready_timeout
            .unwrap_or(Millis::from(own.unwrap_or(READY_SECONDS)) * 1000);
        timeout + min_ready_millis(workload)
    }

    fn is_leaving(&self, pod: &Pod) -> bool {
        pod.is_terminating()
            || self
                .followed
                .get(&pod.meta.uid)
                .is_some_and(|it| it.is_cleared)
    }

    /// The siblings that are Ready, past `minReadySeconds`, and not told to go.
    fn available<'a>(&self, pod: &Pod, around: &Surroundings<'a>, now: Millis) -> Vec<&'a Pod> {
        let wait = min_ready_millis(around.workload);
        // The API keeps whole seconds.
        let is_proven = |since: Timestamp| wait == 0 || now >= since.as_millisecond() + wait + 1000;
        let ready = siblings(pod, around).filter(|it| it.status.ready && !self.is_leaving(it));
        ready
            .filter(|it| it.status.ready_since.is_none_or(is_proven))
            .collect()
    }

    fn await_replacement(
        &self,
        pod: &Pod,
        own: &Followed,
        release: Release,
        around: &Surroundings,
        now: Millis,
    ) -> Advice {
        let replicas = around.workload.map_or(0, |it| it.replicas.unwrap_or(1)) as usize;
        let available = self.available(pod, around, now);
        let is_replaced = match around.limits.has_tight_budget(pod) && !self.spec.passes_budgets {
            true => available.len() >= replicas,
            false => replicas == 0 || available.iter().any(|it| can_count_on(it, pod, around)),
        };
        let since = if self.spec.is_controller {
            release.at.as_millisecond()
        } else {
            own.since
        };
        let patience = self.patience(around.workload);
        let newest = newest_unready(pod, around);
        let is_unplaced = newest.is_some_and(|it| it.node.is_empty());
        let room_patience = if around.may_gain_nodes {
            patience
        } else {
            BRIEF_MILLIS
        };
        if is_replaced {
            Advice::Evict
        } else if self.spec.is_controller && is_unplaced && now - since >= room_patience {
            self.concede(pod, around, &Obstacle::NoRoom(String::new()))
        } else if around.workload.is_some_and(|it| it.progress.cannot_create)
            && now - since >= BRIEF_MILLIS
        {
            Advice::Keep(
                format!("its replacement was not made: {}", Obstacle::CannotCreate),
                Some(release),
            )
        } else if now - since >= patience {
            Advice::Keep(not_ready_in_time(newest, patience), Some(release))
        } else {
            Advice::Wait("its replacement is not Ready yet".into())
        }
    }

    fn weigh(&self, pod: &Pod, own: &mut Followed, around: &Surroundings, now: Millis) -> Advice {
        let (limits, available) = (around.limits, self.available(pod, around, now));
        let is_crowded_out = self
            .spec
            .crowded_out
            .contains(&(pod.node.clone(), pod.family()));
        let obstacle = limits.obstacle(pod, around.workload);
        let obstacle = obstacle.or(is_crowded_out.then(|| Obstacle::NoRoom(String::new())));
        // Each of these soon shows as a pod that is starting.
        if obstacle == Some(Obstacle::Rollout) || obstacle.is_some() && !available.is_empty() {
            own.hoped_at.get_or_insert(now);
        }
        if self.sees_sibling_coming(pod, own.since, around, now) {
            own.hoped_at = Some(now);
        }
        let extra = self.extra_pods(around);
        let decision = decide(&Situation {
            is_last: limits.serves(pod)
                && !available.iter().any(|it| can_count_on(it, pod, around)),
            has_tight_budget: limits.has_tight_budget(pod) && !self.spec.passes_budgets,
            is_sibling_coming: own.hoped_at.is_some_and(|at| now - at < BRIEF_MILLIS),
            must_queue: around
                .workload
                .is_some_and(|it| limits.must_queue(pod, it, &extra)),
            obstacle,
        });
        if decision != Decision::AwaitSibling {
            own.since = now;
        }
        // A sibling may have to stop before its successor starts.
        let patience = self.patience(around.workload);
        let is_late = now - own.since >= patience + pod.grace_seconds() * 1000;
        match (decision, self.failures.get(&pod.family())) {
            (Decision::Evict, _) => Advice::Evict,
            (Decision::Outage(_), _) if !available.is_empty() => Advice::Evict,
            (_, Some((_, why))) => Advice::Keep(why.clone(), None),
            (Decision::Outage(obstacle), _) => self.concede(pod, around, &obstacle),
            (Decision::AwaitSibling, _) if is_late => Advice::Keep(
                not_ready_in_time(newest_unready(pod, around), patience),
                None,
            ),
            (Decision::AwaitSibling, _) => Advice::Wait(
                "it is the last Ready pod of its workload, and another is on its way".into(),
            ),
            (Decision::Queue, _) => {
                Advice::Wait("other replacements use up its maxSurge or its quota".into())
            }
            (Decision::StartReplacement, _) => {
                let at = Timestamp::from_millisecond(now).unwrap_or_default();
                let release = around
                    .workload
                    .and_then(|it| Release::of(pod, it, self.spec.is_controller, at));
                release.map_or_else(
                    || self.concede(pod, around, &Obstacle::OtherKind("ReplicaSet".into())),
                    Advice::Release,
                )
            }
        }
    }

    /// A sibling that had been unready for long when the wait began is broken, not coming.
    fn sees_sibling_coming(
        &self,
        pod: &Pod,
        since: Millis,
        around: &Surroundings,
        now: Millis,
    ) -> bool {
        let (leaving, staying): (Vec<&Pod>, Vec<&Pod>) =
            siblings(pod, around).partition(|it| self.is_leaving(it));
        let is_starting = |it: &&Pod| {
            let created = it
                .meta
                .creation_timestamp
                .map_or(now, |it| it.as_millisecond());
            match it.node.is_empty() && !around.may_gain_nodes {
                true => now - created < BRIEF_MILLIS,
                false => since - created < self.patience(around.workload),
            }
        };
        let available = self.available(pod, around, now);
        let is_unavailable = |pod: &&Pod| !available.iter().any(|it| std::ptr::eq(*it, *pod));
        let lacks_pods = around.workload.is_none_or(|it| {
            !it.progress.cannot_create && it.replicas.unwrap_or(1) as usize > staying.len() + 1
        });
        lacks_pods
            && leaving
                .iter()
                .any(|it| it.is_replaced_elsewhere() && !it.is_released())
            || staying
                .iter()
                .copied()
                .filter(is_unavailable)
                .any(|it| it.status.ready || is_starting(&it))
    }

    fn extra_pods<'a>(&self, around: &Surroundings<'a>) -> Vec<(&'a Pod, bool)> {
        let was_released = |pod: &Pod| {
            self.followed
                .get(&pod.meta.uid)
                .is_some_and(|it| it.release.is_some())
        };
        let extra = around
            .pods
            .iter()
            .filter(|it| it.is_released() || was_released(it));
        extra.map(|it| (*it, it.is_terminating())).collect()
    }

    fn concede(&self, pod: &Pod, around: &Surroundings, obstacle: &Obstacle) -> Advice {
        let workload = pod.manager_name(around.limits.snapshot);
        let words = format!(
            "{workload} will have no Ready pod, and no second one can be started: {obstacle}"
        );
        match self.spec.policy {
            OutagePolicy::Refuse => Advice::Keep(words, None),
            _ => Advice::EvictWithOutage(words),
        }
    }
}

fn min_ready_millis(workload: Option<&Workload>) -> Millis {
    workload.map_or(0, |it| Millis::from(it.strategy.min_ready_seconds) * 1000)
}

fn siblings<'a>(pod: &Pod, around: &Surroundings<'a>) -> impl Iterator<Item = &'a Pod> {
    let others = around
        .pods
        .iter()
        .copied()
        .filter(|it| it.is_sibling_of(pod));
    others.filter(|it| it.meta.uid != pod.meta.uid && !it.is_finished())
}

/// Of two exposed pods only the first by name counts on the other, so that they do not both go.
fn can_count_on(sibling: &Pod, pod: &Pod, around: &Surroundings) -> bool {
    !(around.is_exposed)(sibling) || sibling.meta.name > pod.meta.name
}

fn newest_unready<'a>(pod: &Pod, around: &Surroundings<'a>) -> Option<&'a Pod> {
    let unready = siblings(pod, around).filter(|it| !it.status.ready && !it.is_terminating());
    unready.max_by_key(|it| it.meta.creation_timestamp)
}

fn not_ready_in_time(replacement: Option<&Pod>, patience: Millis) -> String {
    let which = replacement
        .map(|it| format!(" {}", it.key_with_state()))
        .unwrap_or_default();
    format!(
        "the replacement{which} was not Ready within {} s, so the old pod goes on serving",
        patience / 1000
    )
}
