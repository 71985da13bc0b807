//! Pods.

use std::sync::Arc;

use serde::Deserialize;

use super::{
    CRITICAL_PRIORITY, Meta, Origin, PodSpec, Resources, Snapshot, StaticPod, Text, Timestamp,
    VolumeSource, format_text,
};

#[derive(Clone, Debug, Default)]
pub struct Pod {
    pub meta: Meta,
    /// Empty while the pod is not scheduled.
    pub node: Text,
    pub spec: Arc<PodSpec>,
    pub status: PodStatus,
    pub static_pod: Option<Box<StaticPod>>,
    /// The input names no node for this pod, and winddown chose one.
    pub node_assumed: bool,
    /// Where `metadata` and `spec` stand: in the pod, its static manifest or its workload's
    /// template.
    pub origin: Origin,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodStatus {
    pub phase: PodPhase,
    pub ready: bool,
    pub start_time: Option<Timestamp>,
    /// For a pod that is not Ready, since when, if its conditions tell.
    pub unready_since: Option<Timestamp>,
    pub ready_since: Option<Timestamp>,
    pub nominated_node: Text,
    /// The reason of a true `DisruptionTarget` condition.
    pub disruption_reason: Text,
    /// Why a container waits (`CrashLoopBackOff`, `ContainerCreating`), or `Unschedulable`.
    pub waiting_reason: Text,
    pub restarts: i32,
    pub resize: Option<Box<Resize>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum PodPhase {
    Pending,
    #[default]
    Running,
    Succeeded,
    Failed,
    Unknown,
}

/// An in-place resize under way: present only when a container's status differs from its spec.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Resize {
    pub infeasible: bool,
    pub containers: Vec<HeldResources>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct HeldResources {
    pub container: Text,
    /// `status.resources.requests`.
    pub requests: Resources,
    /// `status.allocatedResources`.
    pub allocated: Resources,
}

impl Pod {
    /// `namespace/name`.
    pub fn key(&self) -> Text {
        self.meta.key()
    }

    /// Such as `shop/web-1 (CrashLoopBackOff)`.
    pub fn key_with_state(&self) -> String {
        match &*self.status.waiting_reason {
            "" => self.key().to_string(),
            reason => format!("{} ({reason})", self.key()),
        }
    }

    /// As findings name it.
    pub fn object_name(&self) -> String {
        format!("Pod/{}", self.key())
    }

    /// The priority that the API and the scheduler see. For a static pod this is its class's value.
    pub fn priority(&self) -> i32 {
        self.spec.priority.unwrap_or(0)
    }

    /// The kubelet ranks a static pod by the number in its manifest alone. If that is unknown, the
    /// mirror's value.
    pub fn kubelet_priority(&self) -> i32 {
        self.static_pod
            .as_ref()
            .and_then(|it| it.kubelet_priority())
            .unwrap_or(self.priority())
    }

    pub fn kubelet_priority_is_known(&self) -> bool {
        self.static_pod
            .as_ref()
            .is_none_or(|it| it.kubelet_priority().is_some())
    }

    pub fn is_static(&self) -> bool {
        self.static_pod.is_some()
    }

    /// False for a static pod whose mirror is refused: the scheduler, budgets and drainers do not
    /// see it.
    pub fn is_in_api(&self) -> bool {
        self.static_pod
            .as_ref()
            .is_none_or(|it| it.mirror_refusal.is_none())
    }

    /// Exempt from node-pressure eviction.
    ///
    /// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/types/pod_update.go#L158-L169>
    pub fn is_critical_to_kubelet(&self) -> bool {
        self.is_static() || self.priority() >= CRITICAL_PRIORITY
    }

    /// The UID in statistics, CRI labels and kubelet logs, which for a static pod is not its
    /// mirror's.
    ///
    /// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/pod/pod_manager.go#L266-L278>
    pub fn kubelet_uid(&self) -> &str {
        self.static_pod
            .as_ref()
            .map_or(&self.meta.uid, |it| &it.uid)
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.status.phase, PodPhase::Succeeded | PodPhase::Failed)
    }

    pub fn is_terminating(&self) -> bool {
        self.meta.deletion_timestamp.is_some()
    }

    /// Whether budgets and services count it.
    pub fn is_serving(&self) -> bool {
        self.status.ready && !self.is_terminating()
    }

    /// Whether it is an outage when neither it nor any of its replicas is Ready.
    pub fn is_meant_to_serve(&self) -> bool {
        !self.runs_to_completion() && !self.is_controlled_by("DaemonSet") && !self.is_static()
    }

    pub fn is_controlled_by(&self, kind: &str) -> bool {
        self.meta
            .controller()
            .is_some_and(|owner| owner.kind == kind)
    }

    /// Whether an exit code of 0 would be taken for success.
    pub fn runs_to_completion(&self) -> bool {
        matches!(self.spec.restart_policy.as_str(), "Never" | "OnFailure")
    }

    /// Whether a shutdown is its end. Any other runs again after the boot.
    pub fn ends_with_shutdown(&self) -> bool {
        self.is_replaced_elsewhere() || self.runs_to_completion() && !self.is_static()
    }

    /// Whether a controller makes another pod when this one is deleted, and not on this node.
    pub fn is_replaced_elsewhere(&self) -> bool {
        match self.meta.controller() {
            _ if self.is_static() => false,
            Some(owner) if self.runs_to_completion() => owner.kind == "Job",
            Some(owner) => owner.kind != "DaemonSet",
            None => false,
        }
    }

    pub fn grace_seconds(&self) -> i64 {
        self.spec.grace_seconds()
    }

    /// The names of the PersistentVolumeClaims that the pod mounts.
    pub fn claim_names(&self) -> impl Iterator<Item = Text> {
        self.spec
            .volumes
            .iter()
            .filter_map(|volume| match &volume.source {
                VolumeSource::Claim(name) => Some(name.clone()),
                VolumeSource::Ephemeral(_) => {
                    Some(format_text!("{}-{}", self.meta.name, volume.name))
                }
                _ => None,
            })
    }

    /// What people call this pod and its like: `web` for a Deployment's pod, `etcd` for
    /// `etcd-<node>`.
    pub fn family_name(&self) -> &str {
        let trimmed = |name, suffix: &str| {
            str::strip_suffix(name, suffix).and_then(|rest| rest.strip_suffix('-'))
        };
        if self.is_static() {
            return trimmed(&self.meta.name, &self.node).unwrap_or(&self.meta.name);
        }
        let Some(owner) = self.meta.controller() else {
            return &self.meta.name;
        };
        let hash = self.meta.labels.value(super::HASH_LABEL);
        hash.and_then(|hash| trimmed(&owner.name, hash))
            .unwrap_or(&owner.name)
    }

    /// `namespace/` and [`Self::family_name`].
    pub fn family(&self) -> Text {
        format_text!("{}/{}", self.meta.namespace, self.family_name())
    }
}

impl Pod {
    /// The kind of object that people edit to change this pod.
    pub fn manager_kind(&self) -> &str {
        match self.meta.controller().filter(|_| !self.is_static()) {
            Some(owner) if owner.kind == "ReplicaSet" && owner.name != self.family_name() => {
                "Deployment"
            }
            Some(owner) => &owner.kind,
            None => "Pod",
        }
    }

    /// Whether that object is the same for both.
    pub fn is_sibling_of(&self, other: &Self) -> bool {
        self.meta.namespace == other.meta.namespace
            && self.family_name() == other.family_name()
            && self.manager_kind() == other.manager_kind()
    }

    /// That object, as findings name it.
    pub fn manager_name(&self, snapshot: &Snapshot) -> String {
        match (snapshot.workload_of(self), self.manager_kind()) {
            (Some(workload), _) => workload.object_name(),
            (None, "Pod") => self.object_name(),
            (None, kind) => format!("{kind}/{}", self.family()),
        }
    }

    /// Whether `kubectl drain` has to evict it.
    pub fn is_drained(&self) -> bool {
        !self.is_static() && !self.is_finished() && !self.is_controlled_by("DaemonSet")
    }
}
