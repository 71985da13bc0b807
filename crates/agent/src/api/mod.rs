//! The agent's use of the API. Nothing here is needed for a shutdown to keep its order.

pub mod cache;
pub mod mark;
pub mod statuses;

use anyhow::{Context, Result};
use http::Method;
use serde_json::Value;
use winddown_cluster::Connection;
use winddown_cluster::{ApiError, Cluster};
use winddown_core::model::Pod;

/// `None` if no kubeconfig was named. Root's own `~/.kube/config` is not used unasked: it may be
/// another cluster's.
pub async fn connect(connection: &Connection) -> Result<Option<Cluster>> {
    let Some(file) = &connection.kubeconfig else {
        return Ok(None);
    };
    connection
        .connect()
        .await
        .map(Some)
        .with_context(|| format!("kubeconfig {}", file.display()))
}

pub async fn get(cluster: &Cluster, path: &str) -> Result<Value, ApiError> {
    let text = cluster
        .send(Method::GET, path, "application/json", &Value::Null)
        .await?;
    Ok(serde_json::from_str(&text).unwrap_or_default())
}

pub fn pod_path(pod: &Pod) -> String {
    format!(
        "/api/v1/namespaces/{}/pods/{}",
        pod.meta.namespace, pod.meta.name
    )
}

/// The members of a JSON list; none for anything else.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
