//! Reads a live cluster: paged lists from the API server, then each kubelet's documents through it.

mod connect;
mod fault;
mod kubelets;
mod lists;

pub use connect::{Connection, client};
use futures::{StreamExt, stream};
pub use kube::Client;
use winddown_core::model::{KubeletDocument, Timestamp, bare_node_name};

pub use crate::objects::Kind;
use crate::{InputError, Loader};

/// What one command needs of a cluster.
#[derive(Clone, Debug, Default)]
pub struct Wants {
    /// Beyond nodes, pods and priority classes. One that may not be listed becomes an assumption.
    pub kinds: Vec<Kind>,
    pub documents: Vec<KubeletDocument>,
    /// The nodes whose kubelets are asked; none means all.
    pub nodes: Vec<String>,
    /// The pods of other nodes do not matter.
    pub only_pods_of_nodes: bool,
}

impl Wants {
    pub const STORAGE: [Kind; 3] = [
        Kind::PersistentVolumeClaim,
        Kind::PersistentVolume,
        Kind::StorageClass,
    ];

    /// For a plan that looks at single nodes.
    pub fn of_nodes(nodes: &[String], documents: &[KubeletDocument]) -> Self {
        Self {
            kinds: Self::STORAGE.into(),
            documents: documents.into(),
            nodes: nodes.into(),
            only_pods_of_nodes: true,
        }
    }

    /// Every object that a plan reads, and no kubelet document.
    pub fn all_objects() -> Self {
        Self {
            kinds: Kind::ALL.into(),
            ..Self::default()
        }
    }

    pub fn everything() -> Self {
        let documents = vec![
            KubeletDocument::Configz,
            KubeletDocument::Pods,
            KubeletDocument::Stats,
        ];
        Self {
            documents,
            ..Self::all_objects()
        }
    }
}

/// How far a read has come.
#[derive(Clone, Copy, Debug)]
pub enum Progress {
    Listing { objects: usize },
    Kubelets { done: usize, total: usize },
}

/// Up to this many nodes, one list for each is less work for the server than one of all pods.
const FEW_NODES: usize = 10;
const CONCURRENT_LISTS: usize = 8;

impl Loader {
    pub async fn read_cluster(
        &mut self,
        client: &Client,
        wants: &Wants,
        progress: &(dyn Fn(Progress) + Sync),
    ) -> Result<(), InputError> {
        let client = &connect::with_retries(client);
        self.found.record.taken_at = Some(Timestamp::now());
        let nodes: Vec<&str> = wants
            .nodes
            .iter()
            .map(|name| bare_node_name(name))
            .collect();
        let mut lists = vec![(Kind::Node, None), (Kind::PriorityClass, None)];
        if wants.only_pods_of_nodes && (1..=FEW_NODES).contains(&nodes.len()) {
            lists.extend(
                nodes
                    .iter()
                    .map(|node| (Kind::Pod, Some(format!("spec.nodeName={node}")))),
            );
        } else {
            lists.push((Kind::Pod, None));
        }
        let extra = wants
            .kinds
            .iter()
            .filter(|kind| ![Kind::Node, Kind::PriorityClass, Kind::Pod].contains(kind));
        lists.extend(extra.map(|kind| (*kind, None)));

        let pages = lists
            .into_iter()
            .map(|(kind, fields)| lists::pages(client.clone(), kind, fields))
            .collect::<Vec<_>>();
        let mut pages = stream::iter(pages).flatten_unordered(CONCURRENT_LISTS);
        let mut refused = Vec::new();
        while let Some(page) = pages.next().await {
            refused.extend(self.read_page(page)?);
            progress(Progress::Listing {
                objects: self.found.pods.len() + self.found.snapshot.nodes.len(),
            });
        }
        self.note_refused(refused);

        let known = self
            .found
            .snapshot
            .nodes
            .iter()
            .map(|node| node.meta.name.clone());
        let asked = known
            .filter(|name| nodes.is_empty() || nodes.contains(&name.as_str()))
            .collect();
        self.read_kubelets(client, asked, &wants.documents, progress)
            .await;
        Ok(())
    }
}
