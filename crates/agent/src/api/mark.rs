//! Keeps new pods off a node that is shutting down, with a mark that is plainly the agent's own.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use winddown_cluster::{ApiError, Cluster, ErrorKind};

use super::items;
use crate::host::Host;

const TAINT: &str = winddown_core::why::SHUTDOWN_TAINT;
/// The cordon is the agent's. It is set and removed in the same write.
const CORDON_ANNOTATION: &str = winddown_core::why::SHUTDOWN_ANNOTATION;
/// The kubelet writes the Node too, so a write can lose a race.
const ATTEMPTS: usize = 5;

/// A taint, or a cordon for a kubelet's identity, which may not change taints.
pub async fn set(cluster: &Cluster, host: &Host) -> Result<()> {
    let node: Value = cluster.node(&host.node).get().await?;
    let boot_id = node["status"]["nodeInfo"]["bootID"]
        .as_str()
        .unwrap_or_default();
    ensure!(
        boot_id == host.boot_id,
        "the Node {} shows another boot than this machine's",
        host.node
    );
    let taint = |node: &Value| {
        let mut taints = other_taints(node);
        taints.push(json!({"key": TAINT, "effect": "NoSchedule"}));
        Some(json!({"spec": {"taints": taints}}))
    };
    let cordon = |node: &Value| {
        let patch = json!({"metadata": {"annotations": {CORDON_ANNOTATION: "true"}}, "spec": {"unschedulable": true}});
        (node["spec"]["unschedulable"] != true).then_some(patch)
    };
    match change(cluster, host, node.clone(), taint).await {
        Err(fault) if fault.kind == ErrorKind::Forbidden => {
            Ok(change(cluster, host, node, cordon).await?)
        }
        tainted => Ok(tainted?),
    }
}

/// Leaves every other taint, and a cordon that was there before.
pub async fn clear(cluster: &Cluster, host: &Host) -> Result<(), ApiError> {
    let undo = |node: &Value| {
        let mut patch = Value::Null;
        let others = other_taints(node);
        if others.len() < items(&node["spec"]["taints"]).len() {
            patch["spec"]["taints"] = others.into();
        }
        if node["metadata"]["annotations"][CORDON_ANNOTATION].is_string() {
            patch["metadata"]["annotations"][CORDON_ANNOTATION] = Value::Null;
            patch["spec"]["unschedulable"] = Value::Null;
        }
        (!patch.is_null())
            .then(|| tracing::info!("removing the agent's mark from {}", host.node))
            .map(|()| patch)
    };
    change(cluster, host, cluster.node(&host.node).get().await?, undo).await
}

fn other_taints(node: &Value) -> Vec<Value> {
    items(&node["spec"]["taints"])
        .iter()
        .filter(|taint| taint["key"] != TAINT)
        .cloned()
        .collect()
}

/// Each patch holds only for the version that it was made from.
async fn change(
    cluster: &Cluster,
    host: &Host,
    mut node: Value,
    patch_for: impl Fn(&Value) -> Option<Value>,
) -> Result<(), ApiError> {
    let (object, mut attempts) = (cluster.node(&host.node), 1);
    while let Some(mut patch) = patch_for(&node) {
        patch["metadata"]["resourceVersion"] = node["metadata"]["resourceVersion"].clone();
        match object.merge(patch).await {
            Err(ApiError {
                code: Some(409), ..
            }) if attempts < ATTEMPTS => node = object.get().await?,
            patched => return patched.map(drop),
        }
        attempts += 1;
    }
    Ok(())
}
