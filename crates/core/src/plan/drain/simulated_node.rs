//! One node's drain within the simulation, and the plan that it becomes.

use std::collections::BTreeMap;

use super::{
    answer::{NodeDrain, NodeDrainPlan, PodDrain, Verdict},
    blockers::Cause,
    drainers::Script,
};
use crate::{
    drainer::Drainer,
    model::{Millis, Node, Pod, Snapshot, Text},
    order::Grace,
    plan::{NodePlan, Phase, PlannedPod, Spared, links, shutdown, stopping},
    providers::{Dependencies, Span},
    stop::{Stage, State, Step, View, Wait, step},
};

pub(super) struct SimulatedNode<'a> {
    pub node: &'a Node,
    /// In the snapshot.
    pub position: usize,
    pub script: Script<'a>,
    pub state: State,
    /// One for each of the script's pods.
    pub pods: Vec<SimulatedPod>,
    /// In milliseconds of the simulation.
    pub began: i64,
    pub ended: Option<i64>,
    /// When `step` or the drainer's deadline is next due.
    pub wake: Option<i64>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct SimulatedPod {
    pub budgets: Vec<usize>,
    /// Set once the pod is told to stop.
    pub stop: Option<(Grace, PodDrain)>,
    /// It was stopped before its phase had come.
    pub out_of_turn: bool,
    pub was_refused: bool,
    /// The gravest reason for which it is held up.
    pub cause: Option<Cause>,
    /// It has ended, or the drain is followed further without it.
    pub is_gone: bool,
    /// It waits so that its workload keeps a Ready pod.
    pub is_guarded: bool,
    pub copy: Option<ExtraPod>,
}

/// A replacement that was started first.
#[derive(Clone, Debug)]
pub(super) struct ExtraPod {
    pub node: Option<Text>,
    pub began: Millis,
    pub ready_at: Millis,
}

impl<'a> SimulatedNode<'a> {
    pub fn new(
        node: &'a Node,
        position: usize,
        script: Script<'a>,
        snapshot: &Snapshot,
        began: Millis,
    ) -> Self {
        let mut state = State::new(script.spec.clone());
        state.observe(&View::of(&script.pods, snapshot), script.start);
        let pods = vec![SimulatedPod::default(); script.pods.len()];
        Self {
            node,
            position,
            script,
            state,
            pods,
            began,
            ended: None,
            wake: None,
        }
    }

    /// The calendar time at this instant of the simulation.
    pub fn calendar(&self, now: Millis) -> Millis {
        self.script.start + now - self.began
    }

    pub fn step(&mut self, snapshot: &Snapshot, now: Millis) -> Step {
        let pods = self.script.pods.iter().zip(&self.pods);
        let present: Vec<&Pod> = pods
            .filter(|(_, it)| !it.is_gone)
            .map(|(pod, _)| *pod)
            .collect();
        let now = self.calendar(now);
        step(&mut self.state, &View::of(&present, snapshot), now)
    }

    /// The pods whose eviction was refused, and that wait for something to change.
    pub fn refused(&self) -> Vec<usize> {
        let is_refused =
            |&at: &usize| self.state.pods()[at].stage == Stage::Refused { retry_at: None };
        self.untouched().filter(is_refused).collect()
    }

    /// Whether Karpenter waits for the pod and will never evict it.
    pub fn is_protected(&self, at: usize, snapshot: &Snapshot, now: Millis) -> bool {
        let wait = self
            .state
            .wait_of(at, &View::of(&[], snapshot), self.calendar(now));
        matches!(wait, Some(Wait::DoNotDisrupt { .. }))
    }

    /// The pods that are neither told to stop nor given up.
    pub fn untouched(&self) -> impl Iterator<Item = usize> {
        (0..self.pods.len()).filter(|&at| self.pods[at].stop.is_none() && !self.pods[at].is_gone)
    }

    pub fn has_earlier_pods(&self, at: usize) -> bool {
        let members = &self.state.order().members;
        let mut all = members.iter().zip(&self.pods);
        all.any(|(other, it)| other.phase < members[at].phase && !it.is_gone)
    }

    pub fn duration_seconds(&self) -> i64 {
        (self.ended.unwrap_or(self.began) - self.began) / 1000
    }

    /// With the assumptions that it rests on.
    pub fn into_plan(
        self,
        verdict: Verdict,
        snapshot: &Snapshot,
        drainer: Drainer,
    ) -> (NodeDrainPlan, Vec<String>) {
        let Script {
            pods,
            left,
            title,
            deadline_seconds,
            ..
        } = &self.script;
        let order = self.state.order();
        let mut phases = BTreeMap::<_, Phase<PodDrain>>::new();
        // cluster-autoscaler evicts nothing from a node that it keeps.
        let is_kept = drainer == Drainer::ClusterAutoscaler && verdict == Verdict::Blocked;
        for (at, simulated) in self.pods.iter().enumerate().filter(|_| !is_kept) {
            let class = simulated.cause.as_ref().map(|it| it.class);
            let is_blocked = class.is_some_and(|it| it.blocks() && !it.is_about_removal());
            let Some((grace, detail)) = simulated.stop.clone().filter(|_| !is_blocked) else {
                continue;
            };
            let phase = order.members[at].phase;
            let key = if simulated.out_of_turn {
                (None, detail.start_seconds)
            } else {
                (Some(phase), 0)
            };
            let entry = phases.entry(key).or_insert_with(|| Phase {
                start_seconds: detail.start_seconds,
                duration_seconds: 0,
                title: match simulated.out_of_turn {
                    true if detail.deleted => "deleted out of turn for the deadline".into(),
                    true => "out of turn, so that an earlier phase can end".into(),
                    false => title(order, phase),
                },
                pods: Vec::new(),
            });
            let given = if grace.seconds == 0 && pods[at].is_finished() {
                0
            } else {
                stopping::runtime_seconds(grace.seconds, self.node.version)
            };
            entry
                .pods
                .push(PlannedPod::new(pods[at], given, grace.limited_by, detail));
        }
        let mut phases: Vec<_> = phases.into_iter().collect();
        for (_, phase) in &mut phases {
            phase.start_seconds = phase
                .pods
                .iter()
                .map(|pod| pod.detail.start_seconds)
                .min()
                .unwrap_or(0);
            phase.duration_seconds = phase
                .pods
                .iter()
                .map(|pod| pod.detail.end_seconds)
                .max()
                .unwrap_or(0)
                - phase.start_seconds;
        }
        phases.sort_by_key(|((phase, _), it)| (it.start_seconds, *phase));

        let remaining = || {
            left.iter()
                .map(|(pod, _)| *pod)
                .filter(|pod| !pod.is_finished())
        };
        let is_shut_down = drainer != Drainer::Winddown
            && verdict != Verdict::Blocked
            && remaining().next().is_some();
        let detail = NodeDrain {
            verdict,
            start_seconds: self.began / 1000,
            duration_seconds: self.duration_seconds(),
            deadline_seconds: deadline_seconds.or(order.deadline_seconds()),
            dependencies: Vec::new(),
            then_shutdown: is_shut_down.then(|| shutdown::plan_node(self.node, remaining())),
        };
        let spared = left
            .iter()
            .map(|(pod, reason)| Spared::new(pod, *reason))
            .collect();
        let phases = phases.into_iter().map(|(_, phase)| phase).collect();
        let mut plan = NodePlan {
            name: self.node.meta.name.clone(),
            detail,
            phases,
            spared,
        };

        let everyone: Vec<&Pod> = pods.iter().copied().chain(remaining()).collect();
        let dependencies = Dependencies::in_cluster(&everyone, snapshot);
        let span = |_: &Phase<_>, pod: &PlannedPod<PodDrain>| Span {
            start: pod.detail.start_seconds,
            end: pod.detail.end_seconds,
            fills_phase: false,
        };
        plan.detail.dependencies = links::links(
            &everyone,
            &dependencies,
            &dependencies.violations_by(&everyone, &plan, span),
        );
        (
            plan,
            Vec::from_iter(links::oddities(&everyone, &dependencies)),
        )
    }
}
