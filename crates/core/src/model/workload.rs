//! Controllers that make pods, and autoscalers that size them.

use serde::Deserialize;

use super::{Amount, Meta, Origin, Pod, Text, Timestamp};

/// A Deployment, ReplicaSet, ReplicationController, StatefulSet, DaemonSet, Job or CronJob.
#[derive(Clone, Debug, Default)]
pub struct Workload {
    pub kind: Text,
    pub meta: Meta,
    /// `spec.replicas`, or a Job's parallelism. `None` where the manifest leaves it out.
    pub replicas: Option<i32>,
    /// The pod that it makes, with defaults applied and before admission.
    pub template: Pod,
    pub strategy: Strategy,
    pub progress: Progress,
    pub origin: Origin,
}

/// How the controller makes and replaces pods.
#[derive(Clone, Debug, Default)]
pub struct Strategy {
    /// It replaces outdated pods by itself: it is neither paused nor set to `OnDelete`.
    pub rolls: bool,
    pub recreates: bool,
    pub is_on_delete: bool,
    pub min_ready_seconds: i32,
    pub progress_deadline_seconds: Option<i32>,
    /// Of a Deployment or a DaemonSet. `Recreate` is no surge, and all pods unavailable.
    pub max_surge: Option<Amount>,
    pub max_unavailable: Option<Amount>,
    /// A StatefulSet's `OrderedReady`.
    pub is_ordered: bool,
    pub first_ordinal: i32,
    /// A StatefulSet updates no pod with a lower ordinal.
    pub partition: i32,
    /// Of a Job.
    pub active_deadline_seconds: Option<i64>,
}

/// What the controller has reported.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    pub observed_generation: Option<i64>,
    pub replicas: Option<i32>,
    pub updated_replicas: Option<i32>,
    /// A StatefulSet's newest `controller-revision-hash`.
    pub update_revision: Text,
    /// The API refuses its pods, as for a quota.
    pub cannot_create: bool,
    /// Of a Job.
    pub start_time: Option<Timestamp>,
}

impl Workload {
    /// The controller has yet to see the latest change to its spec.
    pub fn is_unobserved(&self) -> bool {
        let observed = self.progress.observed_generation;
        observed.is_some_and(|it| it < self.meta.generation)
    }

    /// How many pods a Deployment may run beyond its replicas.
    pub fn max_surge(&self, replicas: i32) -> i32 {
        self.strategy
            .max_surge
            .unwrap_or(Amount::Percent(25))
            .of(replicas)
    }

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
    /// The namespace and name of what it scales.
    pub fn target(&self) -> (&str, &str) {
        (&self.meta.namespace, &self.spec.scale_target_ref.name)
    }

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
