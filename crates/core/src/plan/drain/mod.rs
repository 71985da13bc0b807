//! What a drain would do, before anything changes.
//!
//! A drainer's [`script`](drainers) says which pods it takes and in which order. The [`simulation`]
//! runs that through `stop::step` against a model of the Eviction API, the controllers and the
//! scheduler.

mod blockers;
mod drainers;
mod pdb_state;
mod replacements;
mod services;
mod simulated_node;
mod simulation;
mod stalls;

use std::collections::BTreeSet;

pub use blockers::{Blocker, BlockerClass};
pub use replacements::PendingPod;
use serde::Serialize;
pub use services::Outage;
use simulation::Simulation;

use super::{Cause, NodePlan, Plan, links::Link, shutdown::NodeShutdownPlan};
use crate::{
    drainer::{ControllerConfig, DrainOptions, Drainer},
    model::{Node, Snapshot, Text},
    wording::some_of,
};

pub type DrainPlan = Plan<Drain, NodeDrain, PodDrain>;
pub type NodeDrainPlan = NodePlan<NodeDrain, PodDrain>;

pub const DEFAULT_READY_SECONDS: i64 = 10;

#[derive(Clone, Debug)]
pub struct DrainRequest {
    pub options: DrainOptions,
    pub drainer: Drainer,
    /// Each node is cordoned only in its turn, and takes pods again once it is drained.
    pub rolling: bool,
    /// How long a replacement takes from being scheduled to being Ready.
    pub ready_seconds: i64,
    /// For NodePools whose annotations `winddown controller` carries out.
    pub controller: ControllerConfig,
}

impl DrainRequest {
    /// As `winddown drain` does it.
    pub fn new(options: DrainOptions) -> Self {
        Self {
            options,
            drainer: Drainer::Winddown,
            rolling: false,
            ready_seconds: DEFAULT_READY_SECONDS,
            controller: ControllerConfig::default(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Drains,
    Blocked,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Drain {
    pub drainer: Drainer,
    pub verdict: Verdict,
    /// For all nodes together. Of a blocked drain, the part that can be done.
    pub duration_seconds: i64,
    pub blockers: Vec<Blocker>,
    /// Replacements that fit no node.
    pub pending: Vec<PendingPod>,
    pub outages: Vec<Outage>,
    /// Admission webhooks that are asked about each eviction. What they will say is not known.
    pub webhooks: Vec<Text>,
}

impl Drain {
    pub fn is_blocked(&self) -> bool {
        self.verdict == Verdict::Blocked
    }
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeDrain {
    pub verdict: Verdict,
    /// When its turn comes. The times of its phases and pods count from then.
    pub start_seconds: i64,
    pub duration_seconds: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deadline_seconds: Option<i64>,
    pub dependencies: Vec<Link>,
    /// What the kubelet does to the pods that the drainer leaves, when the machine is shut down.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub then_shutdown: Option<NodeShutdownPlan>,
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PodDrain {
    /// When it is told to stop: later than its phase begins, if a budget holds it.
    pub start_seconds: i64,
    pub end_seconds: i64,
    /// It is deleted whatever its budget allows.
    pub deleted: bool,
    /// Where its replacement would run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replacement_node: Option<Text>,
}

pub fn plan(snapshot: &Snapshot, nodes: &[&Node], request: &DrainRequest) -> DrainPlan {
    let mut simulation = Simulation::new(snapshot, request);
    simulation.run(nodes);
    simulation.require_room();
    let Simulation {
        nodes,
        mut blockers,
        mut replacements,
        services,
        mut assumptions,
        now,
        ..
    } = simulation;

    blockers.sort_by(|a, b| (a.class, &a.node, &a.pod).cmp(&(b.class, &b.node, &b.pod)));
    let blocked: BTreeSet<&Text> = blockers
        .iter()
        .filter(|it| it.class.blocks())
        .map(|it| &it.node)
        .collect();
    let verdict = |blocked| {
        if blocked {
            Verdict::Blocked
        } else {
            Verdict::Drains
        }
    };
    let plans: Vec<NodeDrainPlan> = (nodes.into_iter())
        .map(|drain| {
            let verdict = verdict(blocked.contains(&drain.node.meta.name));
            drain.into_plan(verdict, snapshot, request.drainer, &mut assumptions)
        })
        .collect();

    let timeout = request.options.timeout;
    let slow = plans
        .iter()
        .filter(|plan| timeout.seconds() > 0 && plan.detail.duration_seconds > timeout.seconds());
    let slow = some_of(slow.map(|plan| &plan.name));
    assumptions.extend((!slow.is_empty()).then(|| {
        format!("If pods use all of their grace, {slow} takes longer than --timeout {timeout}.")
    }));
    if !snapshot.collected.contains("PodDisruptionBudget") {
        assumptions.insert(
            "The input holds no PodDisruptionBudget; if the cluster has any, add them.".into(),
        );
    }
    assumptions.extend(replacements.assumptions(request));

    let hooks = snapshot
        .webhooks
        .iter()
        .flat_map(|it| &it.webhooks)
        .filter(|_| !request.options.disable_eviction);
    let answer = Drain {
        drainer: request.drainer,
        verdict: verdict(!blocked.is_empty()),
        duration_seconds: now / 1000,
        pending: replacements.pending_pods(),
        outages: services.outages(),
        webhooks: hooks
            .filter(|hook| hook.sees_evictions())
            .map(|hook| hook.name.clone())
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect(),
        blockers,
    };
    Plan::new(
        Cause::Drain,
        answer,
        plans,
        snapshot
            .assumption_sentences()
            .into_iter()
            .chain(assumptions)
            .collect(),
    )
}
