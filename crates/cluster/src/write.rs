//! The requests that change a cluster.

use k8s_openapi::{
    api::policy::v1::Eviction,
    apimachinery::pkg::apis::meta::v1::{DeleteOptions, Preconditions},
};
use kube::api::{DeleteParams, ObjectMeta, Patch, PatchParams, PostParams};
use serde::Serialize;
use serde_json::{Value, json};
use winddown_core::model::{Node, Pod, Release};

use crate::{ApiError, Cluster, Object, decode};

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

/// What is `None` stays as it is.
#[derive(Default)]
pub struct NodeEdit {
    /// A key, with its value or `None` to remove it.
    pub annotation: Option<(&'static str, Option<String>)>,
    pub unschedulable: Option<bool>,
    /// The key of a `PreferNoSchedule` taint, and whether the node is to have it.
    pub soft_taint: Option<(&'static str, bool)>,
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

    /// Reads the node, and writes the edit unless the node has changed meanwhile. Gives what `edit`
    /// has added, or `None` if there is no such node.
    pub async fn edit_node<T>(
        &self,
        name: &str,
        edit: impl Fn(&Node) -> (NodeEdit, T),
    ) -> Result<Option<T>, ApiError> {
        let Some(json) = self.node(name).find_json().await? else {
            return Ok(None);
        };
        let (node, written): (_, Value) = (
            self.converter.node(&json).map_err(ApiError::unanswered)?,
            decode(&json)?,
        );
        let (edit, result) = edit(&node);
        let mut patch = Value::Null;
        if let Some((key, value)) = edit.annotation {
            patch["metadata"]["annotations"][key] = json!(value);
        }
        if let Some(wanted) = edit.unschedulable.filter(|it| *it != node.unschedulable) {
            patch["spec"]["unschedulable"] = json!(wanted.then_some(true));
        }
        if let Some((key, is_wanted)) = edit.soft_taint.filter(|it| node.has_taint(it.0) != it.1) {
            // The list is replaced as a whole, so the others go back exactly as they came.
            let others = written["spec"]["taints"]
                .as_array()
                .into_iter()
                .flatten()
                .filter(|it| it["key"] != key);
            let own = is_wanted.then(|| json!({"key": key, "effect": "PreferNoSchedule"}));
            patch["spec"]["taints"] = others.cloned().chain(own).collect();
        }
        if !patch.is_null() {
            patch["metadata"]["resourceVersion"] = written["metadata"]["resourceVersion"].clone();
            self.node(name).merge(patch).await?;
        }
        Ok(Some(result))
    }

    /// Takes the pod out of its ReplicaSet.
    pub async fn release(&self, pod: &Pod, release: &Release) -> Result<(), ApiError> {
        self.patch_pod(pod, release.patch(pod)).await
    }

    pub async fn undo_release(&self, pod: &Pod, release: &Release) -> Result<(), ApiError> {
        match self.patch_pod(pod, release.undo_patch(pod)).await {
            Err(error) if error.code == Some(404) => Ok(()),
            outcome => outcome,
        }
    }

    async fn patch_pod(&self, pod: &Pod, patch: Value) -> Result<(), ApiError> {
        let object = self.pod(&pod.meta.namespace, &pod.meta.name);
        object
            .patch_with(&PatchParams::default(), &Patch::Strategic(patch))
            .await
            .map(drop)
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
