//! Takes a running pod out of its ReplicaSet, which then starts another.
//!
//! A ReplicaSet selects on `pod-template-hash`, and Services and budgets do not. The pod is handed to
//! its Deployment instead of being left without an owner: budgets can then still size it, kubectl
//! needs no `--force` for it, and it is removed with the Deployment. One patch makes the change and
//! writes down how to undo it.
//!
//! Upstream, `getScaleController`: <https://github.com/kubernetes/kubernetes/blob/003e86297d18a8538c9da3619871393f9703bf70/pkg/controller/disruption/disruption.go>

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Pod, Text, Timestamp, Workload};

pub const HASH_LABEL: &str = "pod-template-hash";
pub const RELEASED_ANNOTATION: &str = "winddown/released";
/// Argo CD prunes no object that has an owner. The annotation holds even if the owner is stripped.
///
/// Upstream, `isRoot`: <https://github.com/argoproj/argo-cd/blob/384a6d9931c045266e39c5d40c653f33bbfaf7c9/controller/cache/cache.go>
const SYNC_OPTIONS: &str = "argocd.argoproj.io/sync-options";

/// The value of [`RELEASED_ANNOTATION`]. Later releases read it, so the names are fixed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Release {
    template_hash: Text,
    replica_set: Text,
    replica_set_uid: Text,
    deployment: Text,
    deployment_uid: Text,
    added_sync_options: bool,
    pub by_controller: bool,
    pub at: Timestamp,
}

impl Pod {
    /// Its replacement has been started, or is about to be, so none follows its eviction.
    pub fn is_released(&self) -> bool {
        self.meta.annotations.has(RELEASED_ANNOTATION) && self.is_controlled_by("Deployment")
    }

    pub fn release(&self) -> Option<Release> {
        let written = self.meta.annotations.value(RELEASED_ANNOTATION);
        serde_json::from_str(written.filter(|_| self.is_released())?).ok()
    }
}

impl Release {
    /// `None` unless a ReplicaSet holds the pod by its hash.
    pub fn of(
        pod: &Pod,
        deployment: &Workload,
        by_controller: bool,
        at: Timestamp,
    ) -> Option<Self> {
        let set = pod.meta.controller().filter(|it| it.kind == "ReplicaSet")?;
        Some(Self {
            template_hash: pod.meta.labels.get(HASH_LABEL)?.clone(),
            replica_set: set.name.clone(),
            replica_set_uid: set.uid.clone(),
            deployment: deployment.meta.name.clone(),
            deployment_uid: deployment.meta.uid.clone(),
            added_sync_options: !pod.meta.annotations.has(SYNC_OPTIONS),
            by_controller,
            at,
        })
    }

    /// A strategic merge patch.
    pub fn patch(&self, pod: &Pod) -> Value {
        let owners = change_owner(
            &self.replica_set_uid,
            "Deployment",
            &self.deployment,
            &self.deployment_uid,
        );
        self.patch_with(
            pod,
            owners,
            Value::Null,
            json!(self).to_string().into(),
            "Prune=false".into(),
        )
    }

    /// The ReplicaSet then has a pod too many, and deletes an unready one first.
    pub fn undo_patch(&self, pod: &Pod) -> Value {
        let owners = change_owner(
            &self.deployment_uid,
            "ReplicaSet",
            &self.replica_set,
            &self.replica_set_uid,
        );
        self.patch_with(
            pod,
            owners,
            json!(self.template_hash),
            Value::Null,
            Value::Null,
        )
    }

    fn patch_with(
        &self,
        pod: &Pod,
        owners: Value,
        hash: Value,
        record: Value,
        sync_options: Value,
    ) -> Value {
        let mut annotations = json!({RELEASED_ANNOTATION: record});
        if self.added_sync_options {
            annotations[SYNC_OPTIONS] = sync_options;
        }
        json!({"metadata": {
            "uid": pod.meta.uid,
            "labels": {HASH_LABEL: hash},
            "annotations": annotations,
            "ownerReferences": owners,
        }})
    }
}

fn change_owner(old_uid: &str, kind: &str, name: &str, uid: &str) -> Value {
    json!([
        {"$patch": "delete", "uid": old_uid},
        {"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": uid, "controller": true},
    ])
}
