//! Runs the drains of several nodes on one clock. Every pod uses all of its grace.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::{
    Blocker, DrainRequest, PodDrain,
    drainers::{self, KARPENTER_DEADLINE},
    pdb_state::{PdbStates, is_replaced, is_replaced_after_exit},
    replacements::{NEW_NODE_SECONDS, Placement, Replacements},
    services::Services,
    simulated_node::{SimulatedNode, SimulatedPod},
};
use crate::{
    model::{LONGEST_SECONDS, Node, Pod, PodPhase, Snapshot},
    order::{Action, Grace, Next, Stage, State, step},
    plan::stopping,
};

pub(super) struct Simulation<'a> {
    pub snapshot: &'a Snapshot,
    pub request: &'a DrainRequest,
    pub pdbs: PdbStates<'a>,
    pub replacements: Replacements<'a>,
    pub services: Services<'a>,
    pub lanes: Vec<SimulatedNode<'a>>,
    /// The positions of the lanes under way.
    pub active: Vec<usize>,
    /// By time, then in the order in which they were foreseen.
    pub events: BTreeMap<i64, Vec<Event<'a>>>,
    /// Where it differs from the snapshot's. An evicted pod stands for its own replacement.
    pub readiness: FxHashMap<*const Pod, bool>,
    pub blockers: Vec<Blocker>,
    pub assumptions: BTreeSet<String>,
    /// In milliseconds.
    pub now: i64,
}

pub(super) enum Event<'a> {
    Gone {
        lane: usize,
        pod: usize,
        is_replaced_now: bool,
    },
    Ready(&'a Pod),
}

impl<'a> Simulation<'a> {
    pub fn new(snapshot: &'a Snapshot, request: &'a DrainRequest) -> Self {
        let (replacements, services) = rayon::join(
            || Replacements::new(snapshot, request.drainer),
            || Services::new(snapshot),
        );
        let pdbs = PdbStates::new(snapshot, |pod| {
            replacements.cluster.incoming(pod).best_node().is_some()
        });
        let (lanes, active, events, readiness, blockers, assumptions) = Default::default();
        Self {
            snapshot,
            request,
            pdbs,
            replacements,
            services,
            lanes,
            active,
            events,
            readiness,
            blockers,
            assumptions,
            now: 0,
        }
    }

    pub fn run(&mut self, nodes: &[&'a Node]) {
        let mut waiting = nodes
            .iter()
            .filter_map(|node| Some((*node, self.replacements.cluster.position_of(node.name())?)))
            .collect::<Vec<_>>()
            .into_iter();
        if !self.request.rolling {
            waiting
                .clone()
                .for_each(|(_, position)| self.replacements.cordon(position));
        }
        let drainer = drainers::Setup::new(self.snapshot, self.request, &mut self.assumptions);
        loop {
            // A roll lets the cluster settle before it takes the next nodes.
            let may_begin =
                !self.request.rolling || self.active.is_empty() && self.events.is_empty();
            let room = if may_begin {
                drainer.concurrency - self.active.len()
            } else {
                0
            };
            let next: Vec<_> = waiting.by_ref().take(room).collect();
            next.iter()
                .filter(|_| self.request.rolling)
                .for_each(|(_, position)| self.replacements.cordon(*position));
            next.into_iter()
                .for_each(|(node, position)| self.begin(node, position, &drainer));

            let before = self.active.len();
            self.active
                .clone()
                .into_iter()
                .for_each(|lane| self.advance(lane));
            self.active.retain(|&lane| self.lanes[lane].ended.is_none());
            if self.active.is_empty() && waiting.len() == 0 {
                break;
            }
            if self.active.len() < before || self.events.is_empty() && self.loosen() {
                continue;
            }
            let wake = self
                .active
                .iter()
                .filter_map(|&lane| self.lanes[lane].wake)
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
                    .for_each(|lane| self.give_up(lane, self.lanes[lane].refused())),
            }
        }
        let end = self.now;
        while let Some(time) = self
            .events
            .keys()
            .next()
            .copied()
            .or_else(|| self.place_pending().then_some(self.now))
        {
            self.pass_time_to(time);
        }
        self.now = end;
    }

    fn begin(&mut self, node: &'a Node, position: usize, drainer: &drainers::Setup<'a>) {
        let arrivals = self.replacements.take_arrivals(position);
        let own = self
            .snapshot
            .pods_on(node.name())
            .iter()
            .filter(|pod| !self.replacements.is_preempted(pod, position));
        let present = own.chain(arrivals);
        let (mut script, order) = drainer.script(node, present.collect(), &mut self.assumptions);
        let fate = |pod: &&Pod| SimulatedPod {
            budgets: self.pdbs.of(pod),
            ..SimulatedPod::default()
        };
        let mut fates: Vec<SimulatedPod> = script.pods.iter().map(fate).collect();
        for (pod, cause) in std::mem::take(&mut script.objections) {
            script
                .pods
                .iter()
                .zip(&mut fates)
                .for_each(|(other, fate)| fate.is_explained |= std::ptr::eq(*other, pod));
            self.blockers
                .push(cause.blocking(pod, node.name(), &[], self.snapshot));
        }
        let lane = self.lanes.len();
        let (state, began) = (State::new(order), self.now);
        self.lanes.push(SimulatedNode {
            node,
            position,
            script,
            state,
            fates,
            began,
            ended: None,
            wake: None,
        });
        self.active.push(lane);
        for at in 0..self.lanes[lane].fates.len() {
            let pod = self.lanes[lane].script.pods[at];
            if pod.is_terminating() {
                let seconds = pod
                    .meta
                    .deletion_grace_period_seconds
                    .unwrap_or(pod.grace_seconds())
                    .clamp(0, LONGEST_SECONDS);
                let limited_by =
                    (seconds < pod.grace_seconds()).then_some("deletionGracePeriodSeconds");
                self.stop(
                    lane,
                    at,
                    Grace {
                        seconds,
                        limited_by,
                    },
                    false,
                );
            }
        }
    }

    /// Does all that is due on one node at this instant.
    fn advance(&mut self, lane: usize) {
        let deadline_wake = self.delete_for_deadline(lane);
        loop {
            let elapsed = self.now - self.lanes[lane].began;
            let taken = step(&mut self.lanes[lane].state, elapsed);
            let mut asked = false;
            for action in taken.actions {
                match action {
                    Action::Evict { pod, grace } => self.evict(lane, pod, grace),
                    Action::Delete { pod, grace } => self.stop(lane, pod, grace, true),
                    Action::BeginPhase(_) | Action::EndPhase { .. } => continue,
                }
                asked = true;
            }
            match taken.next {
                _ if asked => continue,
                Next::Wait(wake) => {
                    let lane = &mut self.lanes[lane];
                    let deadline_wake = deadline_wake.filter(|_| lane.untouched().next().is_some());
                    return lane.wake = wake
                        .into_iter()
                        .chain(deadline_wake)
                        .min()
                        .map(|at| lane.began + at);
                }
                Next::Failed(_) => self.give_up(lane, self.lanes[lane].untouched().collect()),
                Next::Done => {}
            }
            self.lanes[lane].ended = Some(self.now);
            if self.request.rolling {
                self.replacements.uncordon(self.lanes[lane].position);
                self.place_pending();
            }
            return;
        }
    }

    /// Karpenter deletes each pod when its own grace just fits, whatever its turn. Gives the next
    /// such time.
    fn delete_for_deadline(&mut self, lane: usize) -> Option<i64> {
        let left =
            self.lanes[lane].script.deadline_seconds? - (self.now - self.lanes[lane].began) / 1000;
        let asked = |it: &SimulatedNode, pod: usize| it.script.pods[pod].grace_seconds();
        let (due, later): (Vec<usize>, Vec<usize>) = self.lanes[lane]
            .untouched()
            .partition(|&pod| asked(&self.lanes[lane], pod) >= left);
        for pod in due {
            let it = &mut self.lanes[lane];
            let members = &it.state.order().members;
            let earlier_remain = (0..members.len()).any(|other| {
                members[other].phase < members[pod].phase && it.state.stage(other) != Stage::Gone
            });
            it.fates[pod].out_of_turn = earlier_remain && !it.state.is_released(pod);
            let grace = Grace {
                seconds: left.max(1),
                limited_by: (asked(it, pod) > left).then_some(KARPENTER_DEADLINE),
            };
            self.stop(lane, pod, grace, true);
        }
        let it = &self.lanes[lane];
        later
            .into_iter()
            .map(|pod| (it.script.deadline_seconds.unwrap_or(0) - asked(it, pod)) * 1000)
            .min()
    }

    fn is_ready(&self, pod: &Pod) -> bool {
        self.readiness
            .get(&(pod as *const Pod))
            .copied()
            .unwrap_or(pod.status.ready && !pod.is_terminating())
    }

    fn evict(&mut self, lane: usize, at: usize, grace: Grace) {
        let SimulatedNode { script, fates, .. } = &self.lanes[lane];
        let pod = script.pods[at];
        let (ready, past_budgets) = (self.is_ready(pod), self.request.options.disable_eviction);
        let running = ready || !pod.is_finished() && pod.status.phase != PodPhase::Pending;
        if !script.holds.contains_key(&at)
            && (past_budgets || self.pdbs.allow_eviction(&fates[at].budgets, running, ready))
        {
            self.stop(lane, at, grace, past_budgets);
        } else {
            self.lanes[lane]
                .state
                .observe(at, Stage::Refused { retry_at: None });
        }
    }

    pub fn stop(&mut self, lane: usize, at: usize, grace: Grace, deleted: bool) {
        let pod = self.lanes[lane].script.pods[at];
        let grace = if pod.is_finished() {
            Grace {
                seconds: 0,
                limited_by: None,
            }
        } else {
            grace
        };
        let seconds = if grace.seconds == 0 {
            0
        } else {
            stopping::worst_case_seconds(pod, grace.seconds, self.lanes[lane].node.version)
        };
        let start_seconds = (self.now - self.lanes[lane].began) / 1000;
        let detail = PodDrain {
            start_seconds,
            end_seconds: start_seconds + seconds,
            deleted,
            replacement_node: None,
        };
        self.lanes[lane].fates[at].stop = Some((grace, detail));
        self.lanes[lane].state.observe(at, Stage::Stopping);

        let is_replaced_later = is_replaced(pod) && is_replaced_after_exit(pod);
        self.count_out(pod);
        self.replacements
            .cluster
            .remove_from(pod, self.lanes[lane].position);
        if is_replaced(pod) && !is_replaced_later && !pod.is_terminating() {
            self.replace(lane, at);
        }
        let gone = Event::Gone {
            lane,
            pod: at,
            is_replaced_now: is_replaced_later,
        };
        self.events
            .entry(self.now + seconds * 1000)
            .or_default()
            .push(gone);
    }

    /// Its budgets and services no longer have it.
    fn count_out(&mut self, pod: &'a Pod) {
        let ready = self.is_ready(pod);
        self.pdbs.lose(pod, ready);
        self.readiness.insert(pod, false);
        if ready {
            self.services.count(pod, -1);
        }
        // A replacement that is preempted while it starts never becomes Ready.
        if !ready {
            self.events.values_mut().for_each(|events| {
                events.retain(|it| !matches!(it, Event::Ready(other) if std::ptr::eq(*other, pod)))
            });
        }
    }

    fn replace(&mut self, lane: usize, at: usize) {
        let pod = self.lanes[lane].script.pods[at];
        match (self.place(pod), &mut self.lanes[lane].fates[at].stop) {
            (Placement::Node(node), Some((_, detail))) => {
                detail.replacement_node = Some(self.snapshot.nodes[node].meta.name.clone())
            }
            (Placement::Pending, _) => self.pdbs.note_lost(pod),
            _ => {}
        }
    }

    fn place(&mut self, pod: &'a Pod) -> Placement {
        let (placement, victims) = self.replacements.place(pod);
        for victim in victims {
            self.count_out(victim);
            if is_replaced(victim)
                && !victim.is_terminating()
                && self.place(victim) == Placement::Pending
            {
                self.pdbs.note_lost(victim);
            }
        }
        let launch = if placement == Placement::NewNode {
            NEW_NODE_SECONDS
        } else {
            0
        };
        if placement != Placement::Pending {
            self.events
                .entry(self.now + (launch + self.request.ready_seconds) * 1000)
                .or_default()
                .push(Event::Ready(pod));
        }
        placement
    }

    /// Whether any pending replacement has found a node since it was last tried.
    pub fn place_pending(&mut self) -> bool {
        let hopeful = self.replacements.take_hopeful();
        hopeful
            .into_iter()
            .filter(|pod| self.place(pod) != Placement::Pending)
            .count()
            > 0
    }

    fn pass_time_to(&mut self, time: i64) {
        self.now = time;
        for event in self.events.remove(&time).unwrap_or_default() {
            match event {
                Event::Gone {
                    lane,
                    pod,
                    is_replaced_now,
                } => {
                    self.lanes[lane].state.observe(pod, Stage::Gone);
                    if is_replaced_now {
                        self.replace(lane, pod);
                    }
                }
                Event::Ready(pod) => {
                    self.readiness.insert(pod, true);
                    self.services.count(pod, 1);
                    self.pdbs
                        .regain(pod)
                        .into_iter()
                        .for_each(|budget| _ = self.retry(budget));
                }
            }
        }
    }

    /// Has the drainer ask again for the pods that a budget refused, and gives them.
    pub fn retry(&mut self, budget: usize) -> Vec<(usize, usize)> {
        let mut retried = Vec::new();
        for &at in &self.active {
            let lane = &mut self.lanes[at];
            for pod in lane
                .refused()
                .into_iter()
                .filter(|&pod| lane.fates[pod].budgets == [budget])
            {
                let retry_at = Some(self.now - lane.began + lane.script.retry_seconds * 1000);
                lane.state.observe(pod, Stage::Refused { retry_at });
                retried.push((at, pod));
            }
        }
        retried
    }
}
