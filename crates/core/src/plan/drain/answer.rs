//! What a drain plan adds to the shape of all plans.

use std::collections::BTreeSet;

use serde::Serialize;

use super::{
    blockers::{Blocker, BlockerClass},
    outages::{Outage, WorkloadOutage},
    replacements::PendingPod,
};
use crate::{
    drainer::{DrainOptions, Drainer},
    model::Text,
    plan::{NodePlan, Plan, links::Link, shutdown::NodeShutdownPlan},
    surge::OutagePolicy,
};

pub type DrainPlan = Plan<Drain, NodeDrain, PodDrain>;
pub type NodeDrainPlan = NodePlan<NodeDrain, PodDrain>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Drains,
    Unknown,
    Blocked,
}

impl Verdict {
    pub(super) fn of(is_blocked: bool, is_in_doubt: bool) -> Self {
        match (is_blocked, is_in_doubt) {
            (true, _) => Self::Blocked,
            (_, true) => Self::Unknown,
            _ => Self::Drains,
        }
    }
}

/// A reason for the verdict `unknown`.
#[derive(Clone, Debug, Serialize)]
pub struct Unknown {
    pub message: String,
    /// What would settle it.
    pub remedy: String,
    /// It repeats one of the plan's blockers.
    #[serde(skip)]
    pub is_blocker: bool,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Drain {
    pub drainer: Drainer,
    pub verdict: Verdict,
    /// For all nodes together. Of a blocked drain, the part that can be done.
    pub duration_seconds: i64,
    pub blockers: Vec<Blocker>,
    pub unknowns: Vec<Unknown>,
    /// Replacements that fit no node.
    pub pending: Vec<PendingPod>,
    /// Of services.
    pub outages: Vec<Outage>,
    pub workload_outages: Vec<WorkloadOutage>,
    /// Jobs, and pods with no controller that run to completion, whose running work is stopped.
    pub lost_jobs: Vec<String>,
    /// Families that go before their phase if an earlier one is stuck without that.
    pub out_of_turn: BTreeSet<Text>,
    /// Admission webhooks that are asked about each eviction. What they will say is not known.
    pub webhooks: Vec<Text>,
    pub surges: Vec<Surge>,
    /// Each node and family for whose extra pod there is no room.
    #[serde(skip)]
    pub crowded_out: BTreeSet<(Text, Text)>,
    #[serde(flatten)]
    pub roll: Option<Roll>,
}

/// A replacement that is started before its pod is evicted.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Surge {
    pub pod: Text,
    pub workload: String,
    /// The one that the pod leaves.
    pub node: Text,
    /// `None` for a node that an autoscaler adds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replacement_node: Option<Text>,
    /// From the start of its node's drain.
    pub start_seconds: i64,
    /// Until it is Ready, and past `minReadySeconds`.
    pub seconds: i64,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Roll {
    pub waves: Vec<Wave>,
    /// A pod that moves twice counts twice.
    pub pod_stops: usize,
}

/// Nodes that are rolled together.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Wave {
    pub nodes: Vec<Text>,
    pub start_seconds: i64,
    pub duration_seconds: i64,
    /// Of the nodes that are still waiting, those that take replacements all the same.
    #[serde(skip)]
    pub open_nodes: Vec<Text>,
}

impl Drain {
    /// The options, with what the plan has found out.
    pub fn guide(&self, options: &DrainOptions) -> DrainOptions {
        // The user has chosen to go ahead all the same.
        let accepts_outages = self
            .blockers
            .iter()
            .any(|it| it.class == BlockerClass::Outage && it.blocks());
        DrainOptions {
            outages: if accepts_outages {
                OutagePolicy::Avoid
            } else {
                options.outages
            },
            out_of_turn: self.out_of_turn.clone(),
            crowded_out: self.crowded_out.clone(),
            ..options.clone()
        }
    }

    /// Whether `winddown drain` refuses to begin.
    pub fn prevents_start(&self, strict: bool) -> bool {
        self.blockers.iter().any(Blocker::prevents_start)
            || strict && self.verdict != Verdict::Drains
    }

    /// Whether a second look, moments later, may find the way free.
    pub fn could_pass(&self) -> bool {
        let mut preventing = self.blockers.iter().filter(|it| it.prevents_start());
        !self.blockers.is_empty() && preventing.all(|it| it.class.could_pass())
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
