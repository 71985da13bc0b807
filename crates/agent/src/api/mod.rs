//! The agent's use of the API. Nothing here is needed for a shutdown to keep its order.

pub mod cache;
pub mod mark;
pub mod statuses;

use anyhow::{Context, Result};
use kube::{api::PostParams, core::Request};
use serde_json::{Value, json};
use winddown_cluster::{Cluster, Connection, decode};
use winddown_core::model::Text;

/// The source of its events.
pub const COMPONENT: &str = "winddown-agent";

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

/// The Node whose kubelet has these credentials. Kubernetes tells since 1.28.
pub async fn own_node(cluster: &Cluster) -> Option<Text> {
    let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"});
    let request = Request::new("/apis/authentication.k8s.io/v1/selfsubjectreviews")
        .create(&PostParams::default(), review.to_string().into());
    let answer: Value = decode(&cluster.request(request).await.ok()?).ok()?;
    answer["status"]["userInfo"]["username"]
        .as_str()?
        .strip_prefix("system:node:")
        .map(Into::into)
}

/// The members of a JSON list; none for anything else.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
