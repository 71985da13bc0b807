//! The requests that change a cluster.

use k8s_openapi::{
    api::policy::v1::Eviction,
    apimachinery::pkg::apis::meta::v1::{DeleteOptions, Preconditions},
};
use kube::api::{DeleteParams, ObjectMeta, Patch, PatchParams, PostParams};
use serde::Serialize;
use serde_json::{Value, json};
use winddown_core::model::Pod;

use crate::{ApiError, Cluster, Object};

/// On an Eviction: its sender keeps the order itself, so the controller's webhook lets it pass.
pub const ORDERED_ANNOTATION: &str = "winddown/ordered";

#[derive(Clone, Copy, Debug, Default)]
pub struct StopOptions {
    /// `None` leaves the pod its own.
    pub grace_seconds: Option<i64>,
    pub dry_run: bool,
}

impl StopOptions {
    pub fn with_grace(seconds: i64) -> Self {
        Self {
            grace_seconds: Some(seconds),
            dry_run: false,
        }
    }

    /// The UID keeps a retry from hitting a successor of the same name.
    fn for_pod(self, pod: &Pod) -> DeleteOptions {
        let uid = Some(pod.meta.uid.to_string());
        DeleteOptions {
            preconditions: Some(Preconditions {
                uid,
                resource_version: None,
            }),
            grace_period_seconds: self.grace_seconds,
            dry_run: self.dry_run.then(|| vec!["All".into()]),
            ..DeleteOptions::default()
        }
    }
}

fn encode(object: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(object).expect("an API object is valid JSON")
}

impl Cluster {
    /// Upstream: <https://github.com/kubernetes/kubectl/blob/v0.36.2/pkg/drain/cordon.go>
    pub async fn cordon(&self, node: &str, dry_run: bool) -> Result<(), ApiError> {
        let patch = Patch::Strategic(json!({"spec": {"unschedulable": true}}));
        let params = PatchParams {
            dry_run,
            ..PatchParams::default()
        };
        self.node(node).patch_with(&params, &patch).await.map(drop)
    }

    /// Success means that the pod has begun to stop, not that it has gone.
    pub async fn evict(&self, pod: &Pod, options: StopOptions) -> Result<(), ApiError> {
        let object = self.pod(&pod.meta.namespace, &pod.meta.name);
        object.evict(ORDERED_ANNOTATION, options.for_pod(pod)).await
    }

    /// Passes every budget.
    pub async fn delete(&self, pod: &Pod, options: StopOptions) -> Result<(), ApiError> {
        let object = self.pod(&pod.meta.namespace, &pod.meta.name);
        let request = object
            .collection
            .delete(object.name, &DeleteParams::default());
        self.request(request.map(|it| it.map(|_| encode(&options.for_pod(pod)))))
            .await
            .map(drop)
    }
}

impl Object<'_> {
    /// A dry run is marked in the query as well as in the body, because some webhooks read only the
    /// query and would really move the pod.
    ///
    /// Strimzi: <https://github.com/strimzi/drain-cleaner/blob/1.4.0/src/main/java/io/strimzi/ValidatingWebhook.java>
    pub async fn evict(&self, annotation: &str, options: DeleteOptions) -> Result<(), ApiError> {
        let params = PostParams {
            dry_run: options.dry_run.is_some(),
            field_manager: None,
        };
        let metadata = ObjectMeta {
            name: Some(self.name.into()),
            annotations: Some([(annotation.into(), "true".into())].into()),
            ..ObjectMeta::default()
        };
        let eviction = encode(&Eviction {
            metadata,
            delete_options: Some(options),
        });
        let request = self
            .collection
            .create_subresource("eviction", self.name, &params, eviction);
        self.cluster.request(request).await.map(drop)
    }

    pub async fn create(&self, object: &impl Serialize) -> Result<(), ApiError> {
        let request = self
            .collection
            .create(&PostParams::default(), encode(object));
        self.cluster.request(request).await.map(drop)
    }

    /// Fails if the object has changed since it was read.
    pub async fn replace(&self, object: &impl Serialize) -> Result<(), ApiError> {
        let request = self
            .collection
            .replace(self.name, &PostParams::default(), encode(object));
        self.cluster.request(request).await.map(drop)
    }

    /// Sets these fields, and creates the object if need be.
    pub async fn apply(&self, manager: &str, fields: impl Serialize) -> Result<(), ApiError> {
        let (params, mut fields) = (PatchParams::apply(manager).force(), json!(fields));
        fields["metadata"]["name"] = self.name.into();
        self.patch_with(&params, &Patch::Apply(fields))
            .await
            .map(drop)
    }

    /// Gives the answer's JSON.
    pub async fn merge(&self, patch: Value) -> Result<String, ApiError> {
        self.patch_with(&PatchParams::default(), &Patch::Merge(patch))
            .await
    }

    async fn patch_with(
        &self,
        params: &PatchParams,
        patch: &Patch<Value>,
    ) -> Result<String, ApiError> {
        self.cluster
            .request(self.collection.patch(self.name, params, patch))
            .await
    }

    pub async fn patch_status(&self, patch: Value) -> Result<(), ApiError> {
        let (params, patch) = (PatchParams::default(), Patch::Strategic(patch));
        let request = self
            .collection
            .patch_subresource("status", self.name, &params, &patch);
        self.cluster.request(request).await.map(drop)
    }

    pub async fn remove(&self) -> Result<(), ApiError> {
        let request = self.collection.delete(self.name, &DeleteParams::default());
        self.cluster.request(request).await.map(drop)
    }
}
