//! Controllers that make pods, and autoscalers that size them.

use serde::Deserialize;

use super::{Meta, Origin, Pod, Text};

/// A Deployment, ReplicaSet, ReplicationController, StatefulSet, DaemonSet, Job or CronJob.
#[derive(Clone, Debug, Default)]
pub struct Workload {
    pub kind: Text,
    pub meta: Meta,
    /// `spec.replicas`, or a Job's parallelism. `None` where the manifest leaves it out.
    pub replicas: Option<i32>,
    /// The pod that it makes, with defaults applied and before admission.
    pub template: Pod,
    pub origin: Origin,
}

impl Workload {
    /// Whether a disruption budget can ask it for its size.
    pub fn has_scale(&self) -> bool {
        !matches!(self.kind.as_str(), "DaemonSet" | "Job" | "CronJob")
    }

    /// As findings name it.
    pub fn object_name(&self) -> String {
        format!("{}/{}", self.kind, self.meta.key())
    }
}

/// A HorizontalPodAutoscaler or a KEDA ScaledObject.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Autoscaler {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    pub spec: AutoscalerSpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AutoscalerSpec {
    pub scale_target_ref: ScaleTarget,
    #[serde(alias = "minReplicaCount")]
    pub min_replicas: Option<i32>,
    #[serde(alias = "maxReplicaCount")]
    pub max_replicas: Option<i32>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ScaleTarget {
    /// Empty means Deployment.
    pub kind: Text,
    pub name: Text,
}

impl Autoscaler {
    pub fn scales(&self, workload: &Workload) -> bool {
        let target = &self.spec.scale_target_ref;
        let kind = if target.kind.is_empty() {
            "Deployment"
        } else {
            &target.kind
        };
        self.meta.namespace == workload.meta.namespace
            && target.name == workload.meta.name
            && workload.kind == kind
    }
}
