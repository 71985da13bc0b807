//! The agent's use of the API. Nothing here is needed for a shutdown to keep its order.

pub mod cache;
pub mod mark;
pub mod statuses;

use anyhow::{Context, Result};
use serde_json::Value;
use winddown_cluster::{Cluster, Connection};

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

/// The members of a JSON list; none for anything else.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
