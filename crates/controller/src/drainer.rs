//! Who drains a node, told by the mark that it leaves, and which pods it leaves alone.

use winddown_core::model::{Node, Pod, Taint, duration::GoDuration};

const KARPENTER_TAINT: &str = "karpenter.sh/disrupted";
const AUTOSCALER_TAINT: &str = "ToBeDeletedByClusterAutoscaler";
/// Karpenter stops waiting for a pod this long after its grace has ended. No other drainer gains by waiting longer.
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

    /// Whether the pod is part of the drain. Some drainers take DaemonSet pods, which shows only when they ask.
    pub fn takes(self, pod: &Pod, was_asked: bool) -> bool {
        match self {
            _ if pod.is_static() || pod.is_controlled_by("Node") => false,
            Self::Karpenter => !pod.spec.tolerates(&Taint::new(KARPENTER_TAINT, "NoSchedule")),
            Self::Cordon | Self::ClusterAutoscaler => was_asked || !pod.is_controlled_by("DaemonSet"),
        }
    }

    /// How long a pod may be held. cluster-autoscaler abandons a drain after two minutes of refusals.
    pub fn patience_millis(self) -> Option<i64> {
        (self == Self::ClusterAutoscaler).then_some(90_000)
    }
}

/// Nothing is gained by waiting for it.
pub fn is_over(pod: &Pod, now: i64) -> bool {
    pod.is_finished() || pod.meta.deletion_timestamp.is_some_and(|due| now > due.as_millisecond() + STUCK_MILLIS)
}

/// Whether `karpenter.sh/do-not-disrupt` is in force: `true`, or a duration from the pod's start.
pub fn must_not_be_disrupted(pod: &Pod, now: i64) -> bool {
    let Some(value) = pod.meta.annotations.value("karpenter.sh/do-not-disrupt") else { return false };
    let lasts = |duration: GoDuration| {
        let has_passed = |start: i64| now >= start + duration.nanos / 1_000_000;
        duration > GoDuration::ZERO && !pod.status.start_time.is_some_and(|start| has_passed(start.as_millisecond()))
    };
    value == "true" || value.parse().is_ok_and(lasts)
}
