//! Reads a live cluster: paged lists from the API server, then each kubelet's documents through it.

mod autoscaler;
mod history;
mod kubelets;
mod lists;

use futures::{StreamExt, stream};
use kube::{Client, client::retry::RetryPolicy};
use tower::{BoxError, retry::Retry};
use winddown_core::{
    model::{KubeletDocument, Node, Text, Timestamp, bare_node_name},
    surge::OutagePolicy,
    why::EVENT_SELECTOR,
};
use winddown_input::{InputError, Kind, Loader, Options};

use crate::Cluster;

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
    /// Events, and the controller's records.
    pub history: bool,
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
            history: false,
        }
    }

    /// Every object that a plan reads unless it starts extra pods, and no kubelet document.
    pub fn all_objects() -> Self {
        Self::of_drain(OutagePolicy::Allow)
    }

    pub fn of_drain(outages: OutagePolicy) -> Self {
        let matters = |kind: &Kind| {
            *kind != Kind::Event && (*kind != Kind::ResourceQuota || outages != OutagePolicy::Allow)
        };
        Self {
            kinds: Kind::ALL.iter().copied().filter(matters).collect(),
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
            history: true,
            ..Self::of_drain(OutagePolicy::Avoid)
        }
    }
}

/// How far a read has come.
#[derive(Clone, Copy, Debug)]
pub enum LoadProgress {
    Listing { objects: usize },
    Kubelets { done: usize, total: usize },
}

/// Up to this many nodes, one list for each is less work for the server than one of all pods.
const FEW_NODES: usize = 10;
const CONCURRENT_LISTS: usize = 8;

impl Cluster {
    pub async fn read(
        &self,
        loader: &mut Loader,
        wants: &Wants,
        progress: &(dyn Fn(LoadProgress) + Sync),
    ) -> Result<(), InputError> {
        let cluster = &self.with_retries();
        loader.note_taken_at(Timestamp::now());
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
            .map(|(kind, fields)| lists::pages(cluster.clone(), kind, fields))
            .collect::<Vec<_>>();
        let mut pages = stream::iter(pages).flatten_unordered(CONCURRENT_LISTS);
        let mut refused = Vec::new();
        while let Some(page) = pages.next().await {
            refused.extend(page.read_into(loader)?);
            progress(LoadProgress::Listing {
                objects: loader.count_nodes_and_pods(),
            });
        }
        lists::note_refused(loader, refused);
        // Whoever asks about one autoscaler needs the other too.
        if wants.kinds.contains(&Kind::NodePool) {
            autoscaler::read(cluster, loader).await?;
        }

        if wants.history {
            history::read_traces(cluster, loader, "", &[EVENT_SELECTOR.into()]).await?;
        }
        let is_wanted = |name: &&Text| nodes.is_empty() || nodes.contains(&name.as_str());
        let asked = loader.node_names().filter(is_wanted).cloned().collect();
        kubelets::read(cluster, loader, asked, &wants.documents, progress).await;
        Ok(())
    }

    /// Sorted by name.
    pub async fn list_nodes(&self) -> Result<Vec<Node>, InputError> {
        let (mut loader, mut pages) = (
            Loader::default(),
            lists::pages(self.with_retries(), Kind::Node, None),
        );
        while let Some(page) = pages.next().await {
            page.read_into(&mut loader)?;
        }
        let mut nodes = loader.into_snapshot(&Options::default())?.nodes;
        nodes.retain(|it| !it.assumed);
        Ok(nodes)
    }

    /// The same connections and credentials, for reads, which may wait out throttling.
    fn with_retries(&self) -> Self {
        let shared = self.client.clone();
        let send = tower::service_fn(move |request| {
            let client = shared.clone();
            async move { client.send(request).await.map_err(BoxError::from) }
        });
        let retrying = Retry::new(RetryPolicy::server_retry(), send);
        self.with_client(Client::new(retrying, self.client.default_namespace()))
    }
}
