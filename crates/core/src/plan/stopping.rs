//! How the kubelet stops one pod, whatever the cause: the grace that reaches the runtime, hooks and
//! sidecars.

use serde::Serialize;

use crate::model::{Behaviour, Container, LONGEST_SECONDS, Pod, Text, Version};

/// The shortest timeout that the kubelet sends to the runtime, in the versions that take the time
/// spent in preStop out of the grace.
///
/// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/kuberuntime/kuberuntime_manager.go#L84>
const LEAST_RUNTIME_SECONDS: i64 = 2;

/// The pod's grace when the kubelet's own shutdown or eviction overrides it with `seconds`.
///
/// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/pod_workers.go#L999-L1030>
pub fn overridden_grace(pod: &Pod, seconds: i64, version: Version) -> i64 {
    let unset = seconds == 0 && !version.has(Behaviour::ZeroGraceIsImmediate);
    (if unset { pod.grace_seconds() } else { seconds }).max(1)
}

/// The grace of a deletion that has begun, which nothing shortens.
pub fn grace_under_way(pod: &Pod) -> Option<i64> {
    let seconds = pod
        .meta
        .deletion_grace_period_seconds
        .filter(|_| pod.is_terminating() && !pod.is_static());
    seconds.map(|seconds| seconds.clamp(1, LONGEST_SECONDS))
}

/// The timeout that reaches the runtime for a container without a hook, given the pod's grace.
pub fn runtime_seconds(grace: i64, version: Version) -> i64 {
    grace.max(if version.has(Behaviour::PreStopSpendsGrace) {
        LEAST_RUNTIME_SECONDS
    } else {
        1
    })
}

/// One container's worst case, in seconds from the start of its pod's stop.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ContainerStop {
    pub name: Text,
    pub sidecar: bool,
    /// Time in the preStop hook: its sleep, or all that it may take if that is not known.
    pub pre_stop_seconds: i64,
    pub pre_stop_known: bool,
    /// When it gets its stop signal.
    pub signal_seconds: i64,
    /// From the signal to SIGKILL.
    pub grace_seconds: i64,
}

impl ContainerStop {
    pub fn end_seconds(&self) -> i64 {
        self.signal_seconds + self.grace_seconds
    }
}

/// Main containers first, then the sidecars in the order in which they stop.
///
/// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/kuberuntime/kuberuntime_container.go#L861-L926>
pub fn container_stops(pod: &Pod, grace: i64, version: Version) -> Vec<ContainerStop> {
    let spends = version.has(Behaviour::PreStopSpendsGrace);
    let hook_limit = if spends { grace } else { pod.grace_seconds() };
    let stop = |container: &Container, sidecar, turn: i64| {
        let sleep = container
            .pre_stop()
            .map_or(Some(0), |hook| hook.sleep_seconds());
        let pre_stop_seconds = sleep.unwrap_or(LONGEST_SECONDS).clamp(0, hook_limit);
        let signal_seconds = pre_stop_seconds.max(turn.min(grace));
        ContainerStop {
            name: container.name.clone(),
            sidecar,
            pre_stop_seconds,
            pre_stop_known: sleep.is_some(),
            signal_seconds,
            grace_seconds: runtime_seconds(
                if spends {
                    grace - signal_seconds
                } else {
                    grace
                },
                version,
            ),
        }
    };
    let mut stops: Vec<_> = pod
        .spec
        .containers
        .iter()
        .map(|container| stop(container, false, 0))
        .collect();
    // Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/kuberuntime/kuberuntime_termination_order.go#L43-L118>
    for sidecar in pod.spec.sidecars().rev() {
        let others_gone = stops
            .iter()
            .map(ContainerStop::end_seconds)
            .max()
            .unwrap_or(0);
        stops.push(stop(
            sidecar,
            true,
            if version.has(Behaviour::SidecarOrder) {
                others_gone
            } else {
                0
            },
        ));
    }
    stops
}

/// Whether hooks or sidecars make the stop more than "signal, wait, kill".
pub fn has_stages(pod: &Pod) -> bool {
    pod.spec.sidecars().next().is_some()
        || pod.spec.containers.iter().any(|it| it.pre_stop().is_some())
}

/// When the last container is gone at the latest.
pub fn worst_case_seconds(pod: &Pod, grace: i64, version: Version) -> i64 {
    let staged = has_stages(pod).then(|| container_stops(pod, grace, version));
    staged
        .iter()
        .flatten()
        .map(ContainerStop::end_seconds)
        .max()
        .unwrap_or_else(|| runtime_seconds(grace, version))
}
