//! Who drains a node, told by the mark that it leaves, and which pods it leaves alone.

use winddown_core::model::{KARPENTER_TAINT, Node, Pod};

const AUTOSCALER_TAINT: &str = "ToBeDeletedByClusterAutoscaler";
/// Karpenter stops waiting for a pod this long after its grace has ended. No other drainer gains by
/// waiting longer.
const STUCK_MILLIS: i64 = 60_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Drainer {
    /// kubectl, and whatever is built on its library.
    Cordon,
    Karpenter,
    ClusterAutoscaler,
}

impl Drainer {
    pub fn of(node: &Node) -> Option<Self> {
        let has = |key| node.taints.iter().any(|taint| taint.key == key);
        if has(KARPENTER_TAINT) {
            Some(Self::Karpenter)
        } else if has(AUTOSCALER_TAINT) {
            Some(Self::ClusterAutoscaler)
        } else {
            node.unschedulable.then_some(Self::Cordon)
        }
    }

    /// Whether the pod is part of the drain. Some drainers take DaemonSet pods, which shows only
    /// when they ask.
    pub fn takes(self, pod: &Pod, was_asked: bool) -> bool {
        match self {
            _ if pod.is_static() || pod.is_controlled_by("Node") => false,
            Self::Karpenter => !pod.tolerates_karpenter(),
            Self::Cordon | Self::ClusterAutoscaler => {
                was_asked || !pod.is_controlled_by("DaemonSet")
            }
        }
    }

    /// How long a pod may be held. cluster-autoscaler abandons a drain after two minutes of
    /// refusals.
    pub fn patience_millis(self) -> Option<i64> {
        (self == Self::ClusterAutoscaler).then_some(90_000)
    }
}

/// Nothing is gained by waiting for it.
pub fn is_over(pod: &Pod, now: i64) -> bool {
    pod.is_finished()
        || pod
            .meta
            .deletion_timestamp
            .is_some_and(|due| now > due.as_millisecond() + STUCK_MILLIS)
}
