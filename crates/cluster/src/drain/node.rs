//! One node's drain: feed what the watches and replies say to `step`, and do what it answers.

use std::{collections::BTreeMap, time::Duration};

use futures::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use rustc_hash::{FxHashMap, FxHashSet};
use tokio::time::{Instant, sleep_until};
use winddown_core::{
    model::{Pod, Text},
    order::{
        self, Action, Cordon, Failure, Grace, Next, NodeRecord, Objection, PodOutcome, Stage, State,
    },
    plan::Spared,
    wording::some_of,
};

use super::{
    Drain, Interrupt, Progress,
    budgets::Budgets,
    requests::{Lanes, Reply, may_pass},
    volumes::Volumes,
};
use crate::{ApiError, Change, ErrorKind, Scope};

/// How often the clock alone is looked at, for stalls and for waits that are given up. It causes no
/// request.
const TICK_MILLIS: i64 = 1000;

pub(super) struct NodeDrain<'a> {
    pub drain: &'a Drain<'a>,
    pub name: &'a str,
    pub lanes: &'a Lanes<'a>,
    pub started: Instant,
    /// The pods to stop, in the positions that `state` knows them by. It only grows.
    pub taken: Vec<Taken>,
    pub state: State,
    /// By UID: each pod on the node now, and its position if it is taken.
    pub present: FxHashMap<Text, (Option<usize>, Pod)>,
    pub spared: Vec<Spared>,
    /// Pods that need a flag.
    pub objections: BTreeMap<Objection, Vec<Text>>,
    pub listed: bool,
    /// How often the pods could not be read for lack of the right, since they last were.
    denials: u32,
    pub budgets: Budgets,
    pub volumes: Volumes,
    pub requests: FuturesUnordered<BoxFuture<'a, Reply>>,
    warned: FxHashSet<String>,
}

/// Instants are in milliseconds from the start of the node's drain.
pub(super) struct Taken {
    pub pod: Pod,
    pub arrived_late: bool,
    /// That of the last request, or of the deletion once that is seen.
    pub grace: Option<Grace>,
    /// How it was stopped, or would be if the request on its way is accepted.
    pub means: Option<PodOutcome>,
    pub first_asked: Option<i64>,
    pub stopped: Option<i64>,
    pub exited: Option<i64>,
    pub removed: Option<i64>,
    /// The last refusal, and how many of its kind came in a row.
    pub refused: Option<(ApiError, u32)>,
    pub stalled: bool,
}

/// Why a node is not drained.
pub(super) enum Setback {
    Step(Failure),
    Objections,
    CannotList(ApiError),
    Interrupted,
}

impl<'a> NodeDrain<'a> {
    pub fn new(drain: &'a Drain<'a>, name: &'a str, lanes: &'a Lanes<'a>) -> Self {
        Self {
            drain,
            name,
            lanes,
            started: Instant::now(),
            taken: Vec::new(),
            state: State::new(order::order(
                &[],
                &drain.snapshot.storage,
                &drain.options.policy(),
            )),
            present: FxHashMap::default(),
            spared: Vec::new(),
            objections: BTreeMap::new(),
            listed: false,
            denials: 0,
            budgets: Budgets::default(),
            volumes: Volumes::default(),
            requests: FuturesUnordered::new(),
            warned: FxHashSet::default(),
        }
    }

    pub async fn run(mut self, cordon: Cordon, interrupt: Interrupt<'_>) -> NodeRecord {
        let setback = self.follow(interrupt).await.err();
        self.into_record(cordon, setback)
    }

    pub fn now(&self) -> i64 {
        self.started.elapsed().as_millis() as i64
    }

    pub fn report(&self, progress: Progress) {
        (self.drain.report)(self.name, progress);
    }

    /// Says each thing once.
    pub fn warn(&mut self, text: String) {
        if !self.warned.contains(&text) {
            self.report(Progress::Warning(&text));
            self.warned.insert(text);
        }
    }

    async fn follow(&mut self, mut interrupt: Interrupt<'_>) -> Result<(), Setback> {
        let scope = Scope {
            page_size: Some(self.drain.page_size),
            ..Scope::pods_on(self.name)
        };
        let mut pods = self.drain.cluster.watch_pods(&scope);
        let mut wake = TICK_MILLIS;
        loop {
            let alarm = self.started + Duration::from_millis(wake.unsigned_abs());
            tokio::select! {
                biased;
                () = &mut interrupt => return Err(Setback::Interrupted),
                Some(reply) = self.requests.next() => self.on_reply(reply),
                Some(change) = pods.next() => self.on_pods(change)?,
                Some((namespace, change)) = self.budgets.changes.next() => self.on_budgets(namespace, change),
                Some(change) = self.volumes.changes.next() => self.on_attachments(change),
                () = sleep_until(alarm) => {}
            }
            // What has arrived already may be a late pod, which no phase should end without.
            while let Some(Some(change)) = pods.next().now_or_never() {
                self.on_pods(change)?;
            }
            wake = self.now() + TICK_MILLIS;
            if !self.listed {
                if self
                    .state
                    .order()
                    .limit_millis()
                    .is_some_and(|limit| self.now() >= limit)
                {
                    return Err(Setback::CannotList(ApiError::unanswered(
                        "no answer in time",
                    )));
                }
                continue;
            }
            self.give_up_long_deletions();
            self.settle_volumes();
            self.retry_freed_pods();
            let now = self.now();
            let step = order::step(&mut self.state, now);
            step.actions.into_iter().for_each(|action| self.act(action));
            match step.next {
                // A reply can trail the watch, and the record needs it.
                Next::Done if !self.requests.is_empty() => {}
                Next::Done if self.objections.is_empty() => return Ok(()),
                Next::Done => return Err(Setback::Objections),
                Next::Failed(failure) => return Err(Setback::Step(failure)),
                Next::Wait(until) => wake = until.map_or(wake, |until| until.min(wake)),
            }
            self.report_waits();
        }
    }

    fn on_pods(&mut self, change: Change<Pod>) -> Result<(), Setback> {
        match change {
            Change::Listed(pods) => {
                self.denials = 0;
                self.see_all(pods);
                if !std::mem::replace(&mut self.listed, true) && !self.objections.is_empty() {
                    return Err(Setback::Objections);
                }
            }
            Change::Changed(pod) => self.see([pod]),
            Change::Removed(pod) => self.see_removal(&pod.meta.uid),
            // Credentials can also expire in mid-drain.
            Change::Lost(fault) if fault.kind == ErrorKind::Forbidden => {
                self.denials += 1;
                if !may_pass(&fault, self.denials) {
                    return Err(Setback::CannotList(fault));
                }
                if self.listed {
                    self.warn(format!(
                        "cannot watch pods, so they are listed every few seconds: {fault}"
                    ));
                }
            }
            Change::Lost(fault) if !self.listed && fault.kind != ErrorKind::Transient => {
                return Err(Setback::CannotList(fault));
            }
            Change::Lost(fault) => {
                self.warn(format!("lost the watch on pods, and keeps trying: {fault}"))
            }
        }
        Ok(())
    }

    fn act(&mut self, action: Action) {
        match action {
            Action::BeginPhase(phase) => {
                let order = self.state.order();
                let (of, pods) = (order.phases.len(), order.phases[phase].pods.len());
                self.report(Progress::Phase {
                    number: phase + 1,
                    of,
                    title: &order.title(phase),
                    pods,
                });
            }
            Action::EndPhase {
                phase,
                timed_out: true,
            } => {
                let pods = self.state.order().phases[phase].pods.iter();
                let left = pods
                    .filter(|&&at| self.state.stage(at) != Stage::Gone)
                    .map(|&at| self.taken[at].pod.key());
                self.warn(format!(
                    "phase {} ran out of time with {} left",
                    phase + 1,
                    some_of(left)
                ));
            }
            Action::EndPhase { .. } => {}
            Action::Evict { pod, grace } if self.drain.options.disable_eviction => {
                self.ask(pod, grace, PodOutcome::Deleted);
            }
            Action::Evict { pod, grace } => self.ask(pod, grace, PodOutcome::Evicted),
            Action::Delete { pod, grace } => self.ask(pod, grace, PodOutcome::DeletedAtDeadline),
        }
    }

    /// Why a pod holds up its phase, if it is for more than its grace, and since when.
    pub fn hold_up(&self, at: usize) -> Option<(String, i64)> {
        let taken = &self.taken[at];
        match self.state.stage(at) {
            Stage::Gone => None,
            Stage::Releasing => {
                let volumes = some_of(self.volumes_held_by(at));
                Some((
                    format!("it has exited, and {volumes} is still attached"),
                    taken.removed?,
                ))
            }
            Stage::Stopping => {
                let due = taken.stopped? + taken.grace?.seconds * 1000;
                let why = "its grace is over and it is still there; check the kubelet and the pod's finalizers";
                (self.now() > due).then(|| (why.to_owned(), due))
            }
            _ => Some((taken.refused.as_ref()?.0.to_string(), taken.first_asked?)),
        }
    }

    fn report_waits(&mut self) {
        let (now, stall_after) = (self.now(), self.drain.stall_after.as_millis() as i64);
        let mut because = String::new();
        for at in 0..self.taken.len() {
            let Some((why, since)) = self.hold_up(at) else {
                continue;
            };
            let key = self.taken[at].pod.key();
            if now - since >= stall_after && !std::mem::replace(&mut self.taken[at].stalled, true) {
                let advice = self.advice_on_budget(at);
                self.warn(format!(
                    "stalled for {} s on {key}: {why}{advice}",
                    (now - since) / 1000
                ));
            }
            if because.is_empty() {
                because = format!("{key}: {why}");
            }
        }
        self.report(Progress::Waiting {
            pods: self.state.awaited().count(),
            because: &because,
        });
    }
}
