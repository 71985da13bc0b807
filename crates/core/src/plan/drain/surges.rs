//! `--outages` in the simulation: puts each eviction to [`decide`] first.

use std::ptr;

use super::{
    answer::Surge,
    blockers::{BlockerClass, Cause},
    new_nodes::NEW_NODE_SECONDS,
    replacements::Placement,
    simulated_node::ExtraPod,
    simulation::{Event, Newcomer, Seat, Simulation},
};
use crate::{
    drainer::Drainer,
    model::{Pod, Workload},
    surge::{Decision, Obstacle, OutagePolicy, Situation, decide},
};

const ADD_A_NODE: &str = "add a node, or accept the outage with --outages avoid";

fn how_to_show(what: &str) -> String {
    format!("add {what} to the input, or get the right to `list` it")
}

impl<'a> Simulation<'a> {
    /// Whether the eviction goes ahead. If not, the pod waits, or has been dealt with.
    pub fn guard(&mut self, seat @ (node_at, at): Seat) -> bool {
        let pod = self.pod_at(seat);
        let is_guarded = self.request.outages() != OutagePolicy::Allow && self.is_ready(pod);
        if is_guarded && self.nodes[node_at].pods[at].copy.is_none() && self.is_last(pod) {
            self.let_siblings_come(pod);
        }
        let simulated = &self.nodes[node_at].pods[at];
        let must_wait = match &simulated.copy {
            _ if simulated.stop.is_some() => return false,
            Some(copy) => copy.ready_at > self.now,
            None if !is_guarded => false,
            None => match self.prepare(seat) {
                Decision::Evict => false,
                Decision::Outage(obstacle) => return self.face_outage(seat, &obstacle),
                Decision::StartReplacement | Decision::AwaitSibling | Decision::Queue => true,
            },
        };
        let it = &mut self.nodes[node_at];
        it.pods[at].is_guarded = must_wait;
        if must_wait {
            it.state.retry_at(at, None);
        }
        !must_wait
    }

    fn is_last(&self, pod: &Pod) -> bool {
        let family = self.setting.families.position_of(pod);
        family.is_none_or(|it| self.outages.ready_pods(it) <= 1) && self.setting.limits.serves(pod)
    }

    /// Elsewhere these happen only once the drain is stuck.
    fn let_siblings_come(&mut self, pod: &Pod) {
        if let Some(family) = self.setting.families.position_of(pod) {
            self.await_starting_pods_among(&self.setting.families.all[family].pods);
            if self.setting.motion.changes.contains_key(&family) {
                self.let_controller_act(family);
            }
            self.place_racing();
        }
    }

    /// Decides, and starts the replacement if that is the decision and there is room.
    fn prepare(&mut self, seat: Seat) -> Decision {
        let pod = self.pod_at(seat);
        let (limits, workload) = (self.setting.limits, self.snapshot.workload_of(pod));
        let is_last = self.is_last(pod);
        // An autoscaler does not pick a node for which a budget allows nothing.
        let asks_budget = !self.request.options.disable_eviction
            && !self.nodes[seat.0].script.asks_budget_first(pod);
        let has_tight_budget = asks_budget && !pod.is_released() && limits.has_tight_budget(pod);
        if !is_last && !has_tight_budget {
            return Decision::Evict;
        }
        let mut situation = Situation {
            is_last,
            has_tight_budget,
            is_sibling_coming: self.is_sibling_coming(pod),
            obstacle: match pod.is_released() {
                true => Some(Obstacle::ReplacementFailed),
                false => limits
                    .obstacle(pod, workload)
                    .filter(|it| *it != Obstacle::Rollout || self.is_outdated(pod)),
            },
            must_queue: workload
                .is_some_and(|it| limits.must_queue(pod, it, &self.extra_pods(pod))),
        };
        if let (Decision::StartReplacement, Some(deployment)) = (decide(&situation), workload)
            && !self.start_copy(seat, deployment)
        {
            situation.obstacle = Some(Obstacle::NoRoom(format!(
                " ({})",
                self.replacements.why_pending(pod)
            )));
        }
        let decision = decide(&situation);
        if let Some(obstacle) = situation
            .obstacle
            .filter(|_| decision != Decision::AwaitSibling)
        {
            self.outages
                .note_obstacle(pod, &self.nodes[seat.0].node.meta.name, obstacle);
        }
        decision
    }

    /// A rollout that has made this pod is over by the time that the pod is the last.
    fn is_outdated(&self, pod: &Pod) -> bool {
        let family = self.setting.families.position_of(pod);
        let change = family.and_then(|it| self.setting.motion.changes.get(&it));
        change.is_none_or(|it| it.outdated.iter().any(|it| ptr::eq(*it, pod)))
    }

    fn is_sibling_coming(&self, pod: &Pod) -> bool {
        let family = |pod| self.setting.families.position_of(pod);
        let own = family(pod);
        let brings_one = |event: &Event<'a>| match event {
            Event::Ready(other, _) => family(other) == own,
            Event::Gone {
                seat,
                is_replaced_now,
            } => *is_replaced_now && family(self.pod_at(*seat)) == own,
            Event::Ends(..) | Event::Returns(_) => false,
        };
        own.is_some() && self.events.values().flatten().any(brings_one)
    }

    /// Those of the pod's namespace that run beside their copy, each with whether it is stopping.
    fn extra_pods(&self, pod: &Pod) -> Vec<(&'a Pod, bool)> {
        let nodes = self.active.iter().map(|&at| &self.nodes[at]);
        let all = nodes.flat_map(|it| it.script.pods.iter().zip(&it.pods));
        all.filter(|(other, it)| {
            it.copy.is_some() && !it.is_gone && other.meta.namespace == pod.meta.namespace
        })
        .map(|(other, it)| (*other, it.stop.is_some()))
        .collect()
    }

    fn start_copy(&mut self, seat @ (node_at, at): Seat, deployment: &Workload) -> bool {
        let pod = self.pod_at(seat);
        let Some(placed) = self
            .replacements
            .place_copy(pod, self.nodes[node_at].position)
        else {
            return false;
        };
        let seconds = self.request.ready_seconds + i64::from(deployment.strategy.min_ready_seconds);
        let (node, launch_seconds) = match placed.placement {
            Placement::Node(node) => (Some(self.snapshot.nodes[node].meta.name.clone()), 0),
            _ => (None, NEW_NODE_SECONDS),
        };
        let ready_at = self.now + (seconds + launch_seconds) * 1000;
        self.nodes[node_at].pods[at].copy = Some(ExtraPod {
            node,
            began: self.now,
            ready_at,
        });
        self.controllers.made.insert(pod);
        self.pdbs.note_copy(pod);
        self.start(
            Newcomer {
                pod,
                replaces: None,
                hope: None,
            },
            placed,
            seconds,
        );
        true
    }

    /// Whether the eviction goes ahead all the same.
    fn face_outage(&mut self, seat @ (node_at, at): Seat, obstacle: &Obstacle) -> bool {
        self.nodes[node_at].pods[at].is_guarded = false;
        // A budget that nobody relaxes is the graver cause.
        let is_held = !self.request.options.disable_eviction
            && !self.allows_eviction(seat)
            && self.operator_at(seat).is_none();
        if self.request.outages() != OutagePolicy::Refuse || is_held {
            return true;
        }
        let workload = self.pod_at(seat).manager_name(self.snapshot);
        let message = format!(
            "{workload} would have no Ready pod, and no second one can be started: {obstacle}"
        );
        let remedy = match obstacle {
            Obstacle::NoRoom(_) => ADD_A_NODE,
            Obstacle::Quota(..) | Obstacle::CannotCreate => {
                "raise the quota, or accept the outage with --outages avoid"
            }
            _ => "change that, or accept the outage with --outages avoid",
        };
        let cause = Cause::new(BlockerClass::Outage, message, remedy);
        self.explain(
            seat,
            match obstacle {
                Obstacle::Unseen(what) => cause.doubted(how_to_show(what)),
                _ => cause,
            },
        );
        self.nodes[node_at].pods[at].is_gone = true;
        false
    }

    /// No guard stands between the scheduler and its victim, so the drain must not begin.
    pub fn face_preemption(&mut self, victim: &'a Pod, preemptor: &Pod) {
        let is_refused = self.request.outages() == OutagePolicy::Refuse
            && self.is_ready(victim)
            && self.is_last(victim);
        let Some(drained) = self.nodes.last().filter(|_| is_refused) else {
            return;
        };
        let message = format!(
            "{} would have no Ready pod, because the replacement of {} preempts it",
            victim.manager_name(self.snapshot),
            preemptor.key()
        );
        let cause = Cause::new(BlockerClass::Outage, message, ADD_A_NODE);
        self.blockers
            .push(cause.blocking(victim, drained.node.name(), &[], self.snapshot));
    }

    /// Has each pod that waits asked about again. `ready` is a pod that has become so, and thanks to
    /// what.
    pub fn wake_guarded_pods(&mut self, ready: Option<(&Pod, &Cause)>) {
        if self.request.outages() == OutagePolicy::Allow {
            return;
        }
        for node_at in self.active.clone() {
            for at in self.nodes[node_at].refused() {
                let it = &mut self.nodes[node_at];
                if it.pods[at].is_guarded {
                    it.state
                        .retry_at(at, Some(it.calendar(self.now) + it.script.retry_millis));
                    if let Some((_, hope)) =
                        ready.filter(|(pod, _)| pod.is_sibling_of(it.script.pods[at]))
                    {
                        self.explain((node_at, at), hope.clone());
                    }
                }
            }
        }
    }

    /// For a pod whose budget never allows its eviction: that an extra pod would help, or why none
    /// was started.
    pub fn with_word_on_surge(&mut self, pod: &'a Pod, mut cause: Cause) -> Cause {
        let (limits, request) = (self.setting.limits, self.request);
        if cause.class != BlockerClass::Never || !limits.has_tight_budget(pod) {
            return cause;
        }
        let leaving = self
            .pdbs
            .of(pod)
            .into_iter()
            .flat_map(|at| &self.pdbs.all[at].pods);
        let leaving = leaving
            .filter(|it| self.replacements.is_on_cordoned_node(it))
            .count();
        if let Some(obstacle) = self.outages.obstacle_of(pod) {
            cause.message += &format!(", and no extra pod can be started: {obstacle}");
            if let Obstacle::Unseen(what) = obstacle {
                cause = cause.doubted(how_to_show(what));
            }
        } else if request.drainer == Drainer::Winddown
            && request.outages() == OutagePolicy::Allow
            && limits
                .obstacle(pod, self.snapshot.workload_of(pod))
                .is_none()
            && self.replacements.has_room_for(pod, leaving)
        {
            cause.remedy = format!(
                "add --outages avoid, which starts the replacement first; or {}",
                cause.remedy
            );
        }
        cause
    }

    pub fn planned_surges(&self) -> Vec<Surge> {
        let of_node = |node_at: usize| {
            let it = &self.nodes[node_at];
            it.script
                .pods
                .iter()
                .zip(&it.pods)
                .filter_map(move |(pod, simulated)| {
                    let copy = simulated.copy.as_ref()?;
                    Some(Surge {
                        pod: pod.key(),
                        workload: pod.manager_name(self.snapshot),
                        node: it.node.meta.name.clone(),
                        replacement_node: copy.node.clone(),
                        start_seconds: (copy.began - it.began) / 1000,
                        seconds: (copy.ready_at - copy.began) / 1000,
                    })
                })
        };
        (0..self.nodes.len()).flat_map(of_node).collect()
    }
}
