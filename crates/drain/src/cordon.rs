//! Notices when someone lifts the cordon of a node that is being drained.

use futures::{StreamExt, stream};
use serde::Deserialize;
use winddown_cluster::{Change, Changes, Cluster, Scope};
use winddown_core::wording::some_of;
use winddown_input::Kind;

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeState {
    metadata: Metadata,
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    managed_fields: Vec<Writer>,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default)]
struct Writer {
    manager: String,
    subresource: String,
    time: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    unschedulable: bool,
}

pub(crate) struct CordonWatch {
    changes: Changes<NodeState>,
    /// The writers of the last version that was cordoned.
    writers: Option<Vec<Writer>>,
    /// The first answer has come, or the watch has failed.
    pub has_looked: bool,
    /// Who lifted it, in words.
    pub lifted_by: Option<String>,
}

impl CordonWatch {
    pub fn of(cluster: &Cluster, node: &str) -> Self {
        Self {
            changes: cluster.watch(Kind::Node, &Scope::named(None, node)),
            has_looked: false,
            ..Self::idle()
        }
    }

    /// For a dry run, which sets no cordon.
    pub fn idle() -> Self {
        Self {
            changes: stream::pending().boxed(),
            writers: None,
            has_looked: true,
            lifted_by: None,
        }
    }

    pub async fn observe(&mut self) {
        let change = self.changes.next().await;
        self.has_looked = true;
        match change {
            Some(Change::Listed(nodes)) => nodes.into_iter().for_each(|it| self.see(it)),
            Some(Change::Changed(node)) => self.see(node),
            _ => {}
        }
    }

    /// The watch can lag, so a node is looked at once more before it is called drained.
    pub async fn confirm(&mut self, cluster: &Cluster, node: &str) {
        if let Ok(node) = cluster.node(node).get().await {
            self.see(node);
        }
    }

    fn see(&mut self, NodeState { metadata, spec }: NodeState) {
        if spec.unschedulable {
            self.writers = Some(metadata.managed_fields);
        } else if self.lifted_by.is_none() {
            // The API records who owns a field, and a removed field has no owner. So a writer shows
            // only if it applied the value, or set something else at the same time.
            let is_new = |it: &&Writer| {
                self.writers
                    .as_ref()
                    .is_some_and(|known| !known.contains(it))
            };
            let writers = metadata.managed_fields.iter().filter(is_new);
            let names = some_of(
                writers
                    .filter(|it| it.subresource.is_empty())
                    .map(|it| &it.manager),
            );
            self.lifted_by = Some(match names.is_empty() {
                true => "a client that left no name on the Node, as `kubectl uncordon` does; the API server's audit log has the user".into(),
                false => names,
            });
        }
    }
}
