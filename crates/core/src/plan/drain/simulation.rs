//! Runs the drains of several nodes on one clock.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    ptr,
};

use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    answer::{PodDrain, Wave},
    blockers::{Blocker, BlockerClass, Cause},
    causes, drainers,
    families::Families,
    luck::Luck,
    motion::{Motion, is_replaced, is_replaced_after_exit},
    outages::Outages,
    pdb_state::PdbStates,
    recovery::Outlook,
    replacements::Replacements,
    request::DrainRequest,
    simulated_node::SimulatedNode,
};
use crate::{
    drainer::{Drainer, karpenter::DEADLINE_FIELD},
    model::{LONGEST_SECONDS, Millis, Node, Pod, PodPhase, Selector, Snapshot},
    order::Grace,
    plan::stopping,
    stop::{Action, Next, PodOutcome, Reply},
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

    /// Karpenter deletes each pod when its own grace just fits, whatever its turn. Gives the next
    /// such time.
    fn delete_for_deadline(&mut self, node_at: usize) -> Option<i64> {
        let it = &self.nodes[node_at];
        let left = it.script.deadline_seconds? - (self.now - it.began) / 1000;
        let asked = |it: &SimulatedNode, pod: usize| it.script.pods[pod].grace_seconds();
        let (due, later): (Vec<usize>, Vec<usize>) =
            it.untouched().partition(|&pod| asked(it, pod) >= left);
        for pod in due {
            let it = &mut self.nodes[node_at];
            it.pods[pod].out_of_turn = it.has_earlier_pods(pod) && !it.state.pods()[pod].is_due;
            let grace = Grace {
                seconds: left.max(1),
                limited_by: (asked(it, pod) > left).then_some(DEADLINE_FIELD),
            };
            self.stop((node_at, pod), grace, true);
        }
        let it = &self.nodes[node_at];
        let times = later
            .into_iter()
            .map(|pod| it.script.deadline_seconds.unwrap_or(0) - asked(it, pod));
        times.min().map(|seconds| seconds * 1000)
    }

    pub fn is_ready(&self, pod: &Pod) -> bool {
        let changed = self.readiness.get(&ptr::from_ref(pod));
        changed.copied().unwrap_or(pod.is_serving())
    }

    /// Whether the drainer would get the pod evicted now.
    pub fn allows_eviction(&self, seat: Seat) -> bool {
        let (pod, budgets) = (self.pod_at(seat), self.budgets_at(seat));
        let ready = self.is_ready(pod);
        let running = ready || !pod.is_finished() && pod.status.phase != PodPhase::Pending;
        let machine = self
            .snapshot
            .virtual_machine_of(pod)
            .filter(|_| !pod.is_finished());
        let is_spent = |&at: &usize| self.pdbs.all[at].began_spent && self.pdbs.all[at].slack <= 0;
        self.pdbs.allow_eviction(budgets, running, ready)
            && !machine.is_some_and(|it| it.refuses_eviction())
            && !(budgets.iter().any(is_spent) && self.nodes[seat.0].script.asks_budget_first(pod))
    }

    fn evict(&mut self, seat @ (node_at, at): Seat, grace: Grace) {
        let past_budgets = self.request.options.disable_eviction;
        if !past_budgets && !self.allows_eviction(seat) {
            let it = &mut self.nodes[node_at];
            it.pods[at].was_refused = true;
            return it.state.retry_at(at, None);
        }
        let it = &mut self.nodes[node_at];
        it.pods[at].out_of_turn = it
            .state
            .phase()
            .is_some_and(|phase| phase < it.state.order().members[at].phase);
        let waited = it.state.pods()[at]
            .first_requested
            .map_or(0, |since| (it.calendar(self.now) - since) / 1000);
        // With no allowance at the start, it has not begun to evict.
        let has_begun = |&at: &usize| !self.pdbs.all[at].began_spent;
        if let Some(limit) = it.script.patience_seconds.filter(|limit| waited > *limit)
            && it.pods[at].budgets.iter().all(has_begun)
        {
            let message = format!(
                "cluster-autoscaler gives the node up after {limit} s of refusals, and the budget can hold this pod for {waited} s"
            );
            let remedy =
                "raise --max-pod-eviction-time, or shorten the grace period of the budget's pods";
            self.explain(seat, Cause::new(BlockerClass::NeedsFlag, message, remedy));
        }
        self.stop(seat, grace, past_budgets);
    }

    pub fn stop(&mut self, seat @ (node_at, at): Seat, mut grace: Grace, deleted: bool) {
        let (pod, node) = (self.pod_at(seat), self.nodes[node_at].node);
        if pod.is_finished() {
            (grace.seconds, grace.limited_by) = (0, None);
        }
        let seconds = match grace.seconds == 0 || self.luck.is_early(("exit", pod.meta.sort_key()))
        {
            true => 0,
            false => stopping::worst_case_seconds(pod, grace.seconds, node.version),
        };
        let it = &mut self.nodes[node_at];
        let start_seconds = (self.now - it.began) / 1000;
        let detail = PodDrain {
            start_seconds,
            end_seconds: start_seconds + seconds,
            deleted,
            replacement_node: it.pods[at].copy.as_ref().and_then(|it| it.node.clone()),
        };
        let copy_ready_at = it.pods[at].copy.as_ref().map(|it| it.ready_at);
        it.pods[at].stop = Some((grace, detail));
        it.state
            .record(at, Reply::Accepted(grace), it.calendar(self.now));

        let stays = causes::stays_in_api(pod, node, grace.seconds, self.setting.outlook);
        let is_gone_later = stays.as_ref().is_none_or(|it| it.uncertain);
        if let Some(cause) = stays.filter(|_| self.waits_for_ever()) {
            self.explain(seat, cause);
        }
        self.outages.note_stop(pod);
        let returned_by = self
            .budgets_at(seat)
            .iter()
            .find_map(|&it| self.pdbs.all[it].returned_by);
        if let Some(operator) = returned_by {
            self.controllers
                .returning
                .push((self.nodes[node_at].position, pod));
            if operator.keeps_serving {
                self.outages.excuse(pod);
            }
        } else if !is_replaced(pod) {
            self.pdbs.expect(pod, -1);
        }
        self.count_out(pod);
        if let Some(ready_at) = copy_ready_at {
            // From here on the pod stands for its copy.
            self.readiness.insert(pod, ready_at <= self.now);
            self.replacements
                .remove_original(pod, self.nodes[node_at].position);
            self.wake_guarded_pods(None);
        } else {
            self.replacements.withdraw(pod);
        }
        let is_made_again = is_replaced(pod) && returned_by.is_none() && copy_ready_at.is_none();
        let is_replaced_later = is_made_again && is_replaced_after_exit(pod);
        // With luck, the successor of a pod that exits at once races the other replacements.
        let is_quick = is_replaced_later && is_gone_later && seconds == 0 && !self.luck.is_usual();
        if is_quick || is_made_again && !is_replaced_later && !pod.is_terminating() {
            self.replace(pod, Some(seat), None);
        }
        let is_replaced_now = is_replaced_later && is_gone_later && !is_quick;
        self.foresee(
            seconds,
            Event::Gone {
                seat,
                is_replaced_now,
            },
        );
    }

    /// Both autoscalers stop waiting for a pod that outlasts its grace.
    pub fn waits_for_ever(&self) -> bool {
        matches!(self.request.drainer, Drainer::Winddown | Drainer::Kubectl)
            && self.request.options.skip_wait_for_delete_timeout <= 0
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
