//! The tools that drain nodes: how each shows itself, which pods it takes, and how long it waits.

mod annotations;
mod autoscaler;
mod config;
mod filter;
pub mod karpenter;
mod options;
#[cfg(test)]
mod tests;

pub use annotations::*;
pub use autoscaler::{AutoscalerFlags, SAFE_TO_EVICT};
pub use config::ControllerConfig;
pub use filter::*;
pub use options::*;
use serde::Serialize;

use crate::model::{KARPENTER_TAINT, Millis, Node, Pod};

pub const AUTOSCALER_TAINT: &str = "ToBeDeletedByClusterAutoscaler";
/// Karpenter stops waiting for a pod this long after its grace has ended. No other drainer gains by
/// waiting longer.
const STUCK_MILLIS: Millis = 60_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Drainer {
    Winddown,
    /// Also whatever is built on kubectl's library.
    Kubectl,
    Karpenter,
    ClusterAutoscaler,
}

impl Drainer {
    pub const ALL: [Self; 4] = [
        Self::Winddown,
        Self::Kubectl,
        Self::Karpenter,
        Self::ClusterAutoscaler,
    ];

    pub fn name(self) -> &'static str {
        ["winddown", "kubectl", "karpenter", "cluster-autoscaler"][self as usize]
    }

    /// What it puts on a node that it removes.
    pub fn taint(self) -> Option<&'static str> {
        match self {
            Self::Karpenter => Some(KARPENTER_TAINT),
            Self::ClusterAutoscaler => Some(AUTOSCALER_TAINT),
            Self::Winddown | Self::Kubectl => None,
        }
    }

    /// Who drains the node, told by its taint. A cordon is taken to be kubectl's.
    pub fn of(node: &Node) -> Option<Self> {
        let has_tainted = |it: &Self| it.taint().is_some_and(|key| node.has_taint(key));
        let by_taint = Self::ALL.into_iter().find(has_tainted);
        by_taint.or(node.unschedulable.then_some(Self::Kubectl))
    }

    /// Why a drain by this tool does not wait for the pod, whatever its flags. Only flags decide on
    /// a DaemonSet's pod, unless the drainer is Karpenter, so `takes_daemons` has to say.
    ///
    /// Upstream, Karpenter's `IsWaitingEviction`: <https://github.com/kubernetes-sigs/karpenter/blob/2266468104f36373ed002241afaee2d3bbc26078/pkg/utils/pod/scheduling.go>
    pub fn skips(self, pod: &Pod, takes_daemons: bool, now: Millis) -> Option<Skip> {
        let deletion = pod.meta.deletion_timestamp;
        if pod.is_finished() {
            Some(Skip::Finished)
        } else if pod.is_static() || pod.is_controlled_by("Node") {
            Some(Skip::Static)
        } else if deletion.is_some_and(|due| now > due.as_millisecond() + STUCK_MILLIS) {
            Some(Skip::Stuck)
        } else if self == Self::Karpenter {
            pod.tolerates_karpenter()
                .then_some(Skip::ToleratesKarpenter)
        } else {
            (pod.is_controlled_by("DaemonSet") && !takes_daemons).then_some(Skip::DaemonSet)
        }
    }

    /// The longest that it takes to notice that a budget has room again.
    pub fn retry_millis(self) -> Millis {
        match self {
            // It watches the budget.
            Self::Winddown => 0,
            Self::Kubectl => 5_000,
            Self::Karpenter | Self::ClusterAutoscaler => 10_000,
        }
    }

    /// How long the webhook may hold a pod. cluster-autoscaler abandons a drain after two minutes
    /// of refusals.
    pub fn patience_millis(self) -> Option<Millis> {
        (self == Self::ClusterAutoscaler).then_some(90_000)
    }
}
