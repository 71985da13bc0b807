//! Runs the drains of several nodes on one clock.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    ptr,
};

use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    answer::Wave,
    blockers::{Blocker, Cause},
    drainers,
    families::Families,
    luck::Luck,
    motion::Motion,
    outages::Outages,
    pdb_state::PdbStates,
    recovery::Outlook,
    replacements::Replacements,
    request::DrainRequest,
    simulated_node::SimulatedNode,
};
use crate::{
    model::{LONGEST_SECONDS, Millis, Node, Pod, Selector, Snapshot},
    order::Grace,
    stop::{Action, Next, PodOutcome},
    surge::Limits,
};

/// What all runs for one plan share.
#[derive(Clone, Copy)]
pub(super) struct Setting<'a> {
    pub outlook: Outlook<'a>,
    pub selected: &'a [&'a Node],
    pub families: &'a Families<'a>,
    pub limits: &'a Limits<'a>,
    pub motion: &'a Motion<'a>,
    pub service_selectors: &'a [Selector],
}

/// A pod of a node's drain: a position in [`Simulation::nodes`], and one among that node's pods.
pub(super) type Seat = (usize, usize);

/// An evicted pod stands for its own replacement, unless [`Motion`] has a successor for it.
pub(super) struct Simulation<'a> {
    pub setting: Setting<'a>,
    pub snapshot: &'a Snapshot,
    pub request: &'a DrainRequest,
    pub luck: Luck,
    pub pdbs: PdbStates<'a>,
    pub replacements: Replacements<'a>,
    pub outages: Outages<'a>,
    pub nodes: Vec<SimulatedNode<'a>>,
    /// The positions of the nodes under way.
    pub active: Vec<usize>,
    /// By time, then in the order in which they were foreseen.
    pub events: BTreeMap<Millis, Vec<Event<'a>>>,
    /// For each pod whose readiness the simulation has changed.
    pub readiness: FxHashMap<*const Pod, bool>,
    pub controllers: Controllers<'a>,
    /// Those of pods that are no part of a node's drain.
    pub blockers: Vec<Blocker>,
    pub assumptions: BTreeSet<String>,
    pub waves: Vec<Wave>,
    pub now: Millis,
}

/// What the workload controllers and the scheduler have done, and still hold back.
#[derive(Default)]
pub(super) struct Controllers<'a> {
    /// Pods for which a replacement has been made, and missing pods that have been made.
    pub made: FxHashSet<*const Pod>,
    /// Pods that are removed and not replaced.
    pub retired: FxHashSet<*const Pod>,
    /// A StatefulSet makes these once the pods before them are Ready.
    pub held_back: Vec<Newcomer<'a>>,
    /// Made at this instant, and placed in an order that luck decides.
    pub racing: Vec<Newcomer<'a>>,
    /// Each comes back when this node is uncordoned.
    pub returning: Vec<(usize, &'a Pod)>,
    /// Families whose controller has begun to act.
    pub moving: BTreeSet<usize>,
    /// Pods that end by the clock, latest first, each with the seconds until then and the reason.
    pub deadlines: Vec<(i64, &'a Pod, &'static str)>,
    /// A bit for each kind of change that has been let happen in the whole cluster.
    pub hopes_spent: usize,
    /// By node, why it has gained room.
    pub freed: FxHashMap<usize, Cause>,
    /// Anything but the drain has changed the cluster.
    pub has_stirred: bool,
}

/// A pod to be placed.
pub(super) struct Newcomer<'a> {
    pub pod: &'a Pod,
    pub replaces: Option<Seat>,
    /// What a pod that waits for it is told.
    pub hope: Option<Cause>,
}

pub(super) enum Event<'a> {
    Gone {
        seat: Seat,
        is_replaced_now: bool,
    },
    Ready(&'a Pod, Option<Box<Cause>>),
    /// Something other than the drain ends the pod.
    Ends(&'a Pod, Box<Cause>),
    /// In a roll, the node at this position of the snapshot takes pods again.
    Returns(usize),
}

impl<'a> Simulation<'a> {
    pub fn run(setting: Setting<'a>, request: &'a DrainRequest, luck: Luck) -> Self {
        let snapshot = setting.outlook.snapshot;
        let (replacements, (outages, pdbs)) = rayon::join(
            || Replacements::new(setting.outlook, request.drainer, setting.selected),
            || {
                let outages = Outages::new(snapshot, setting.families, setting.service_selectors);
                (outages, PdbStates::new(setting.outlook))
            },
        );
        let (nodes, active, events, readiness, controllers, blockers, assumptions) =
            Default::default();
        let mut simulation = Self {
            setting,
            snapshot,
            request,
            luck,
            pdbs,
            replacements,
            outages,
            nodes,
            active,
            events,
            readiness,
            controllers,
            blockers,
            assumptions,
            waves: Vec::new(),
            now: 0,
        };
        simulation.drain_all();
        simulation.settle();
        simulation.require_room();
        simulation
    }

    fn drain_all(&mut self) {
        let position = |node: &&'a Node| Some((*node, self.replacements.position_of(node.name())?));
        let mut waiting = VecDeque::from_iter(self.setting.selected.iter().filter_map(position));
        if !self.request.rolling {
            waiting
                .iter()
                .for_each(|(_, position)| self.replacements.cordon(*position));
        }
        let drainer =
            drainers::Setup::new(self.setting.outlook, self.request, &mut self.assumptions);
        self.begin_motion();
        loop {
            // A roll lets the cluster settle before it takes the next nodes.
            let may_begin =
                !self.request.rolling || self.active.is_empty() && self.events.is_empty();
            let room = if may_begin {
                drainer.concurrency - self.active.len()
            } else {
                0
            };
            let next: Vec<_> = match self.request.roll {
                Some(roll) if may_begin => self.begin_wave(roll, &mut waiting),
                _ => waiting.drain(..room.min(waiting.len())).collect(),
            };
            next.iter()
                .filter(|_| self.request.rolling && self.request.roll.is_none())
                .for_each(|(_, position)| self.replacements.cordon(*position));
            next.into_iter()
                .for_each(|(node, position)| self.begin(node, position, &drainer));

            let before = self.active.len();
            self.active
                .clone()
                .into_iter()
                .for_each(|node_at| self.advance(node_at));
            self.place_racing();
            self.active
                .retain(|&node_at| self.nodes[node_at].ended.is_none());
            let is_settled = self.request.roll.is_none() || self.events.is_empty();
            if self.active.is_empty() && waiting.is_empty() && is_settled {
                break;
            }
            if self.active.len() < before || self.events.is_empty() && self.loosen() {
                continue;
            }
            let wake = self
                .active
                .iter()
                .filter_map(|&node_at| self.nodes[node_at].wake)
                .min();
            match self
                .events
                .keys()
                .next()
                .copied()
                .into_iter()
                .chain(wake)
                .min()
            {
                Some(time) => self.pass_time_to(time),
                None => self
                    .active
                    .clone()
                    .into_iter()
                    .for_each(|node_at| self.give_up_stuck_pods(node_at)),
            }
        }
    }

    /// Follows the replacements further, to tell which stay Pending.
    fn settle(&mut self) {
        let end = self.now;
        while self.place_racing()
            || !self.events.is_empty()
            || self.place_pending()
            || !self.replacements.pending.is_empty() && self.await_terminating_pods()
            || !self.controllers.held_back.is_empty() && self.await_starting_pods()
        {
            let next = self.events.keys().next().copied();
            self.pass_time_to(next.unwrap_or(self.now));
        }
        self.now = end;
    }

    pub fn pods_now_on(&self, position: usize) -> Vec<&'a Pod> {
        let own = self.snapshot.pods_on(self.snapshot.nodes[position].name());
        let stayers = own
            .iter()
            .filter(|it| !self.replacements.has_left(it, position));
        let mut pods = Vec::from_iter(stayers);
        let arrivals = self.replacements.arrivals(position);
        if !arrivals.is_empty() {
            let mut seen = FxHashSet::default();
            pods.extend(arrivals);
            pods.retain(|&pod| seen.insert((pod.kubelet_uid(), pod.meta.sort_key())));
        }
        pods
    }

    fn begin(&mut self, node: &'a Node, position: usize, drainer: &drainers::Setup<'a>) {
        let mut present = Vec::new();
        if self.request.roll.is_none_or(|it| !it.has_run_for(node)) {
            present = self.pods_now_on(position);
            self.replacements.forget_arrivals(position);
        }
        let script = drainer.script(node, present, self.now, &mut self.assumptions);
        let mut drain = SimulatedNode::new(node, position, script, self.snapshot, self.now);
        for (pod, simulated) in drain.script.pods.iter().zip(&mut drain.pods) {
            simulated.budgets = self.pdbs.of(pod);
        }
        for (pod, cause) in std::mem::take(&mut drain.script.objections) {
            match drain.script.pods.iter().position(|it| ptr::eq(*it, pod)) {
                Some(at) => drain.pods[at].cause = Some(cause),
                None => self
                    .blockers
                    .push(cause.blocking(pod, node.name(), &[], self.snapshot)),
            }
        }
        let node_at = self.nodes.len();
        self.nodes.push(drain);
        self.active.push(node_at);
        for at in 0..self.nodes[node_at].pods.len() {
            let pod = self.pod_at((node_at, at));
            if pod.is_terminating() {
                let seconds = pod
                    .meta
                    .deletion_grace_period_seconds
                    .unwrap_or(pod.grace_seconds());
                let seconds = seconds.clamp(0, LONGEST_SECONDS);
                let limited_by =
                    (seconds < pod.grace_seconds()).then_some("deletionGracePeriodSeconds");
                self.stop(
                    (node_at, at),
                    Grace {
                        seconds,
                        limited_by,
                    },
                    false,
                );
            }
        }
    }

    pub fn pod_at(&self, (node_at, at): Seat) -> &'a Pod {
        self.nodes[node_at].script.pods[at]
    }

    pub fn budgets_at(&self, (node_at, at): Seat) -> &[usize] {
        &self.nodes[node_at].pods[at].budgets
    }

    /// Does all that is due on one node at this instant.
    fn advance(&mut self, node_at: usize) {
        let deadline_wake = self.delete_for_deadline(node_at);
        loop {
            let mut step = self.nodes[node_at].step(self.snapshot, self.now);
            if !self.luck.is_usual() {
                step.actions.sort_by_cached_key(|action| match action {
                    Action::Evict(it) => self.luck.rank(("eviction", node_at, it.pod)),
                    _ => 0,
                });
            }
            for action in &step.actions {
                match *action {
                    Action::Evict(request) | Action::Delete(request) => {
                        let seat = (node_at, request.pod);
                        let outcome = self.nodes[node_at].state.pods()[request.pod].outcome;
                        match outcome {
                            Some(PodOutcome::DeletedAtDeadline) => {
                                self.stop(seat, request.grace, true)
                            }
                            _ if self.guard(seat) => self.evict(seat, request.grace),
                            _ => {}
                        }
                    }
                    _ => unreachable!("only a shutdown has other actions"),
                }
            }
            match step.next {
                _ if !step.actions.is_empty() => continue,
                Next::Wait(wake) => {
                    let it = &mut self.nodes[node_at];
                    let deadline_wake = deadline_wake.filter(|_| it.untouched().next().is_some());
                    let wakes = wake
                        .map(|at| at - it.script.start)
                        .into_iter()
                        .chain(deadline_wake);
                    return it.wake = wakes.min().map(|at| it.began + at);
                }
                Next::Failed(_) => self.give_up(node_at, self.nodes[node_at].untouched().collect()),
                Next::Done => {}
            }
            self.nodes[node_at].ended = Some(self.now);
            let SimulatedNode { node, position, .. } = self.nodes[node_at];
            match self.request.roll {
                Some(roll) => self.foresee(roll.seconds_left_for(node), Event::Returns(position)),
                None if self.request.rolling => self.uncordon(position),
                None => {}
            }
            return;
        }
    }

    pub fn is_ready(&self, pod: &Pod) -> bool {
        let changed = self.readiness.get(&ptr::from_ref(pod));
        changed.copied().unwrap_or(pod.is_serving())
    }

    pub fn foresee(&mut self, seconds: i64, event: Event<'a>) {
        self.events
            .entry(self.now + seconds * 1000)
            .or_default()
            .push(event);
    }

    /// Its budgets and services no longer have it.
    pub fn count_out(&mut self, pod: &'a Pod) {
        let ready = self.is_ready(pod);
        self.pdbs.lose(pod, ready);
        self.readiness.insert(pod, false);
        if ready {
            self.outages.count(pod, -1, self.now);
        } else {
            // A replacement that is stopped while it starts never becomes Ready.
            for events in self.events.values_mut() {
                events.retain(|it| !matches!(it, Event::Ready(other, _) if ptr::eq(*other, pod)));
            }
        }
    }

    fn pass_time_to(&mut self, time: Millis) {
        self.now = time;
        for event in self.events.remove(&time).unwrap_or_default() {
            match event {
                Event::Gone {
                    seat,
                    is_replaced_now,
                } => {
                    self.nodes[seat.0].pods[seat.1].is_gone = true;
                    if is_replaced_now {
                        self.replace(self.pod_at(seat), Some(seat), None);
                    }
                }
                Event::Ready(pod, hope) => self.become_ready(pod, hope.as_deref()),
                Event::Ends(pod, cause) => self.end(pod, *cause),
                Event::Returns(position) => self.end_turn(position),
            }
        }
        self.wake_guarded_pods(None);
    }

    pub fn become_ready(&mut self, pod: &'a Pod, hope: Option<&Cause>) {
        self.readiness.insert(pod, true);
        self.outages.count(pod, 1, self.now);
        for budget in self.pdbs.regain(pod) {
            self.retry(budget, hope);
        }
        self.resume_controller_of(pod, hope);
        self.wake_guarded_pods(hope.map(|it| (pod, it)));
    }

    /// Has the drainer ask again for the pods that a budget refused.
    pub fn retry(&mut self, budget: usize, hope: Option<&Cause>) {
        for node_at in self.active.clone() {
            for at in self.nodes[node_at].refused() {
                let it = &mut self.nodes[node_at];
                if it.pods[at].budgets == [budget] {
                    it.state
                        .retry_at(at, Some(it.calendar(self.now) + it.script.retry_millis));
                    hope.into_iter()
                        .for_each(|it| self.explain((node_at, at), it.clone()));
                }
            }
        }
    }

    pub fn explain(&mut self, (node_at, at): Seat, cause: Cause) {
        let known = &mut self.nodes[node_at].pods[at].cause;
        if known
            .as_ref()
            .is_none_or(|it| it.gravity() < cause.gravity())
        {
            *known = Some(cause);
        }
    }

    pub fn all_blockers(&self) -> Vec<Blocker> {
        let mut blockers = self.blockers.clone();
        for node in &self.nodes {
            for (pod, simulated) in node.script.pods.iter().zip(&node.pods) {
                let Some(cause) = simulated.cause.clone() else {
                    continue;
                };
                let is_of_budget = simulated.was_refused || simulated.stop.is_none();
                let budgets = simulated.budgets.iter().filter(|_| is_of_budget);
                let budgets: Vec<_> = budgets.map(|&it| self.pdbs.all[it].budget).collect();
                blockers.push(cause.blocking(pod, node.node.name(), &budgets, self.snapshot));
            }
        }
        blockers.sort_by_cached_key(|it| (it.class, it.node.clone(), it.pod.clone()));
        blockers
    }
}
