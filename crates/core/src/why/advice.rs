//! What to change so that a stop hurts less, and the grace that only the kubelet's settings tell.

use super::{History, Stop, StopCause::*, ends::KUBELET};
use crate::{
    model::{Pod, Snapshot},
    plan::{eviction::GraceRule, shutdown},
};

impl Stop {
    pub fn needs_kubelet_settings(&self) -> bool {
        matches!(self.cause, NodePressure | Shutdown)
            && self.grace_seconds.is_none()
            && self.container.is_empty()
    }
}

/// With a soft threshold, nothing tells which kind was met.
fn kubelets_grace(stop: &Stop, pod: &Pod, snapshot: &Snapshot) -> Option<i64> {
    let node = snapshot.node(&stop.node)?;
    if stop.cause == Shutdown {
        let running = Pod {
            status: Default::default(),
            ..pod.clone()
        };
        return shutdown::plan_node(node, [&running])
            .pods()
            .next()
            .map(|it| it.1.grace_seconds);
    }
    let is_hard =
        stop.cause == StorageLimit || node.kubelet.as_ref()?.config.eviction_soft.is_empty();
    is_hard.then(|| GraceRule::hard(node.version).runtime_seconds(pod))
}

pub(super) fn complete(
    stop: &mut Stop,
    history: &History,
    snapshot: &Snapshot,
    assumptions: &mut Vec<String>,
) {
    let pod = history
        .pods
        .iter()
        .map(|it| &it.pod)
        .find(|it| it.meta.uid == stop.uid && it.key() == stop.pod);
    if let Some(pod) = pod.filter(|_| stop.needs_kubelet_settings() || stop.cause == StorageLimit) {
        stop.grace_seconds = kubelets_grace(stop, pod, snapshot);
        let is_assumed = stop.grace_seconds.is_some() && stop.cause != StorageLimit;
        assumptions.extend(is_assumed.then(|| {
            format!(
                "The grace on {} follows from its kubelet's present settings.",
                stop.node
            )
        }));
    }
    let is_cut = stop
        .grace_seconds
        .zip(stop.requested_grace_seconds)
        .is_some_and(|(given, asked)| given < asked);
    let container = pod.and_then(|pod| {
        pod.spec
            .containers
            .iter()
            .chain(&pod.spec.init_containers)
            .find(|it| it.name == stop.container)
    });
    let has_limit = container.is_none_or(|it| it.resources.limits.has("memory"));
    let (help, rule) = match stop.cause {
        Evicted | Deleted if is_cut => (
            "whoever stopped it cut its grace: look for --grace-period or --force, or for a NodePool's terminationGracePeriod",
            (stop.cause == Evicted).then_some("drain-deadline-inverts-order"),
        ),
        Evicted | Deleted | ScaledDown | Taint if stop.killed == Some(true) => (
            "it outlasted its grace: have it exit on SIGTERM, or raise terminationGracePeriodSeconds",
            Some("prestop-exceeds-grace"),
        ),
        Evicted => (
            "a PodDisruptionBudget limits how many of its pods an eviction may take",
            Some("replicas-without-budget"),
        ),
        Deleted if stop.by.as_deref() == Some("karpenter") => (
            "the NodePool's terminationGracePeriod ran out: lengthen it, or free what held the drain up",
            Some("drain-deadline-inverts-order"),
        ),
        Deleted if stop.by.is_none() => ("the API server's audit log names who deleted it", None),
        Preempted => (
            "give it a higher priorityClassName, or add room to the cluster",
            Some("budget-shifts-preemption"),
        ),
        NodePressure => (
            "raise its resources.requests to what it uses, since pods above their requests go first; evictionSoft and \
             evictionMaxPodGracePeriod give more grace",
            Some("eviction-grace-zero"),
        ),
        StorageLimit => (
            "raise its limit of ephemeral-storage or the emptyDir's sizeLimit, or write less",
            None,
        ),
        OutOfMemory if has_limit => (
            "raise the container's resources.limits.memory, or have it use less",
            None,
        ),
        OutOfMemory => (
            "it has no limit, so the node ran out: raise resources.requests.memory, and let the kubelet evict sooner",
            Some("eviction-defaults-dropped"),
        ),
        Probe => (
            "mend the container, or raise the probe's failureThreshold or timeoutSeconds; a slow start needs a startupProbe",
            None,
        ),
        Shutdown if !stop.container.is_empty() => (
            "the node went down without stopping its pods: set shutdownGracePeriod",
            Some("graceful-shutdown-off"),
        ),
        Shutdown => (
            "drain a node before it shuts down, or lengthen shutdownGracePeriod",
            Some("grace-cut-short"),
        ),
        Taint => (
            "a toleration of the node's NoExecute taint, or a longer tolerationSeconds, keeps it there",
            None,
        ),
        Deadline => ("raise activeDeadlineSeconds", None),
        Unknown if stop.by.as_deref() == Some(KUBELET) => (
            "the kubelet stopped it; the evidence has the kubelet's own words",
            None,
        ),
        Unknown if !stop.container.is_empty() => (
            "nothing shows that Kubernetes stopped it; `kubectl logs --previous` may show a crash, and an event that has expired would have shown a failed probe",
            None,
        ),
        Unknown => (
            "the pod's DisruptionTarget condition would have told an eviction from a delete. `winddown controller --observe-only` records it, and the API server's audit log has the request",
            None,
        ),
        Deleted | ScaledDown => return,
    };
    (stop.help, stop.rule) = (Some(help.into()), rule.map(Into::into));
}
