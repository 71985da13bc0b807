//! Runs the drains of several nodes on one clock. Every pod uses all of its grace.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    Blocker, DrainRequest, PodDrain, drainers,
    pdb_state::{PdbStates, is_replaced, is_replaced_after_exit},
    replacements::{NEW_NODE_SECONDS, Placement, Replacements},
    services::Services,
    simulated_node::SimulatedNode,
};
use crate::{
    drainer::karpenter::DEADLINE_FIELD,
    model::{LONGEST_SECONDS, Node, Pod, PodPhase, Snapshot},
    order::Grace,
    plan::stopping,
    stop::{Action, Next, Reply},
};

pub(super) struct Simulation<'a> {
    pub snapshot: &'a Snapshot,
    pub request: &'a DrainRequest,
    pub pdbs: PdbStates<'a>,
    pub replacements: Replacements<'a>,
    pub services: Services<'a>,
    pub nodes: Vec<SimulatedNode<'a>>,
    /// The positions of the nodes under way.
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
        node_at: usize,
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
        let (nodes, active, events, readiness, blockers, assumptions) = Default::default();
        Self {
            snapshot,
            request,
            pdbs,
            replacements,
            services,
            nodes,
            active,
            events,
            readiness,
            blockers,
            assumptions,
            now: 0,
        }
    }

    pub fn run(&mut self, selected: &[&'a Node]) {
        let mut waiting = selected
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
                .for_each(|node_at| self.advance(node_at));
            self.active
                .retain(|&node_at| self.nodes[node_at].ended.is_none());
            if self.active.is_empty() && waiting.len() == 0 {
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
        let mut seen = FxHashSet::default();
        let is_new = |pod: &&'a Pod| seen.insert((pod.kubelet_uid(), pod.meta.sort_key()));
        let present = own.chain(arrivals).filter(is_new).collect();
        let script = drainer.script(node, present, self.now, &mut self.assumptions);
        let mut drain = SimulatedNode::new(node, position, script, self.snapshot, self.now);
        for (pod, simulated) in drain.script.pods.iter().zip(&mut drain.pods) {
            simulated.budgets = self.pdbs.of(pod);
            simulated.is_explained = drain
                .script
                .objections
                .iter()
                .any(|(it, _)| std::ptr::eq(*it, *pod));
        }
        let objections = std::mem::take(&mut drain.script.objections).into_iter();
        self.blockers.extend(
            objections.map(|(pod, cause)| cause.blocking(pod, node.name(), &[], self.snapshot)),
        );
        let node_at = self.nodes.len();
        self.nodes.push(drain);
        self.active.push(node_at);
        for at in 0..self.nodes[node_at].pods.len() {
            let pod = self.nodes[node_at].script.pods[at];
            if pod.is_terminating() {
                let seconds = pod
                    .meta
                    .deletion_grace_period_seconds
                    .unwrap_or(pod.grace_seconds())
                    .clamp(0, LONGEST_SECONDS);
                let limited_by =
                    (seconds < pod.grace_seconds()).then_some("deletionGracePeriodSeconds");
                self.stop(
                    node_at,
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
    fn advance(&mut self, node_at: usize) {
        let deadline_wake = self.delete_for_deadline(node_at);
        loop {
            let step = self.nodes[node_at].step(self.snapshot, self.now);
            for action in &step.actions {
                match *action {
                    Action::Evict(request) => self.evict(node_at, request.pod, request.grace),
                    Action::Delete(request) => self.stop(node_at, request.pod, request.grace, true),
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
            if self.request.rolling {
                self.replacements.uncordon(self.nodes[node_at].position);
                self.place_pending();
            }
            return;
        }
    }

    /// Karpenter deletes each pod when its own grace just fits, whatever its turn. Gives the next
    /// such time.
    fn delete_for_deadline(&mut self, node_at: usize) -> Option<i64> {
        let left = self.nodes[node_at].script.deadline_seconds?
            - (self.now - self.nodes[node_at].began) / 1000;
        let asked = |it: &SimulatedNode, pod: usize| it.script.pods[pod].grace_seconds();
        let (due, later): (Vec<usize>, Vec<usize>) = self.nodes[node_at]
            .untouched()
            .partition(|&pod| asked(&self.nodes[node_at], pod) >= left);
        for pod in due {
            let it = &mut self.nodes[node_at];
            let members = &it.state.order().members;
            let earlier_remain = (0..members.len())
                .any(|other| members[other].phase < members[pod].phase && !it.pods[other].is_gone);
            it.pods[pod].out_of_turn = earlier_remain && !it.state.pods()[pod].is_due;
            let grace = Grace {
                seconds: left.max(1),
                limited_by: (asked(it, pod) > left).then_some(DEADLINE_FIELD),
            };
            self.stop(node_at, pod, grace, true);
        }
        let it = &self.nodes[node_at];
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

    fn evict(&mut self, node_at: usize, at: usize, grace: Grace) {
        let SimulatedNode { script, pods, .. } = &self.nodes[node_at];
        let pod = script.pods[at];
        let (ready, past_budgets) = (self.is_ready(pod), self.request.options.disable_eviction);
        let running = ready || !pod.is_finished() && pod.status.phase != PodPhase::Pending;
        if past_budgets || self.pdbs.allow_eviction(&pods[at].budgets, running, ready) {
            self.stop(node_at, at, grace, past_budgets);
        } else {
            self.nodes[node_at].state.retry_at(at, None);
        }
    }

    pub fn stop(&mut self, node_at: usize, at: usize, grace: Grace, deleted: bool) {
        let pod = self.nodes[node_at].script.pods[at];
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
            stopping::worst_case_seconds(pod, grace.seconds, self.nodes[node_at].node.version)
        };
        let start_seconds = (self.now - self.nodes[node_at].began) / 1000;
        let detail = PodDrain {
            start_seconds,
            end_seconds: start_seconds + seconds,
            deleted,
            replacement_node: None,
        };
        self.nodes[node_at].pods[at].stop = Some((grace, detail));
        let now = self.nodes[node_at].calendar(self.now);
        self.nodes[node_at]
            .state
            .record(at, Reply::Accepted(grace), now);

        let is_replaced_later = is_replaced(pod) && is_replaced_after_exit(pod);
        self.count_out(pod);
        self.replacements
            .cluster
            .remove_from(pod, self.nodes[node_at].position);
        if is_replaced(pod) && !is_replaced_later && !pod.is_terminating() {
            self.replace(node_at, at);
        }
        let gone = Event::Gone {
            node_at,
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

    fn replace(&mut self, node_at: usize, at: usize) {
        let pod = self.nodes[node_at].script.pods[at];
        match (self.place(pod), &mut self.nodes[node_at].pods[at].stop) {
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
                    node_at,
                    pod,
                    is_replaced_now,
                } => {
                    self.nodes[node_at].pods[pod].is_gone = true;
                    if is_replaced_now {
                        self.replace(node_at, pod);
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
            let it = &mut self.nodes[at];
            for pod in it
                .refused()
                .into_iter()
                .filter(|&pod| it.pods[pod].budgets == [budget])
            {
                it.state
                    .retry_at(pod, Some(it.calendar(self.now) + it.script.retry_millis));
                retried.push((at, pod));
            }
        }
        retried
    }
}
