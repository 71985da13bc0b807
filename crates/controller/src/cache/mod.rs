//! Pods, nodes, NodePools and NodeClaims, kept current by watches.

mod pods;

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::StreamExt;
use tokio::task::JoinSet;
use winddown_cluster::{Change, Changes, ErrorKind, Scope};
use winddown_core::model::{Meta, NODE_POOL_LABEL, Node, NodeClaim, NodePool, Pod, Text};
use winddown_input::Kind;

use self::pods::{Packer, Pods};
use crate::{Controller, Trouble, drainer::Drainer, now};

/// A failing watch says so every two seconds, and one that has recovered says nothing.
const DOUBT: Duration = Duration::from_secs(3);
const TIDY_EVERY: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Cache {
    pods: Watched<Pods>,
    nodes: Watched<Nodes>,
    pools: Watched<HashMap<Text, NodePool>>,
    /// Under the name of their node, and under their provider's ID.
    claims: Watched<HashMap<Text, Arc<NodeClaim>>>,
    /// The progress of other replicas has been read, or could not be.
    pub has_progress: bool,
}

#[derive(Default)]
struct Watched<T> {
    items: T,
    /// The first list has come, or for Karpenter's kinds has failed.
    is_listed: bool,
    lost_at: Option<Instant>,
}

impl<T> Watched<T> {
    fn is_current(&self) -> bool {
        self.is_listed && self.lost_at.is_none_or(|at| at.elapsed() > DOUBT)
    }
}

trait Index: Default + Send + 'static {
    type Item: Send;

    fn put(&mut self, item: Self::Item);
    fn take(&mut self, item: &Self::Item);

    /// Carries over what a new list does not hold.
    fn inherit(&mut self, _earlier: &Self) {}
}

#[derive(Default)]
struct Nodes {
    by_name: HashMap<Text, Arc<Node>>,
    /// When each node last lost a drainer's mark.
    released_at: HashMap<Text, i64>,
}

impl Nodes {
    fn note_change(&mut self, old: &Node) {
        let is_unmarked = |node: &Arc<Node>| Drainer::of(node).is_none();
        if Drainer::of(old).is_some() && self.by_name.get(old.name()).is_some_and(is_unmarked) {
            self.released_at.insert(old.meta.name.clone(), now());
        }
    }
}

impl Index for Nodes {
    type Item = Node;

    fn put(&mut self, node: Node) {
        if let Some(old) = self.by_name.insert(node.meta.name.clone(), Arc::new(node)) {
            self.note_change(&old);
        }
    }

    fn take(&mut self, node: &Node) {
        self.by_name.remove(node.name());
        self.released_at.remove(node.name());
    }

    fn inherit(&mut self, earlier: &Self) {
        self.released_at.clone_from(&earlier.released_at);
        self.released_at
            .retain(|name, _| self.by_name.contains_key(name));
        earlier
            .by_name
            .values()
            .for_each(|old| self.note_change(old));
    }
}

impl Index for HashMap<Text, NodePool> {
    type Item = NodePool;

    fn put(&mut self, pool: NodePool) {
        self.insert(pool.meta.name.clone(), pool);
    }

    fn take(&mut self, pool: &NodePool) {
        self.remove(&pool.meta.name);
    }
}

impl Index for HashMap<Text, Arc<NodeClaim>> {
    type Item = NodeClaim;

    fn put(&mut self, claim: NodeClaim) {
        let claim = Arc::new(claim);
        let keys = [&claim.status.node_name, &claim.status.provider_id]
            .into_iter()
            .filter(|key| !key.is_empty());
        self.extend(keys.map(|key| (key.clone(), claim.clone())));
    }

    fn take(&mut self, claim: &NodeClaim) {
        for key in [&claim.status.node_name, &claim.status.provider_id] {
            // A new node can have the name of one whose claim is still going.
            if self
                .get(key)
                .is_some_and(|known| known.meta.uid == claim.meta.uid)
            {
                self.remove(key);
            }
        }
    }
}

impl Cache {
    pub fn is_filled(&self) -> bool {
        self.pods.is_listed
            && self.nodes.is_listed
            && self.pools.is_listed
            && self.claims.is_listed
            && self.has_progress
    }

    pub fn is_current(&self) -> bool {
        self.is_filled() && self.pods.is_current() && self.nodes.is_current()
    }

    pub fn pod_count(&self) -> usize {
        self.pods.items.by_key.len()
    }

    /// By `namespace/name`.
    pub fn pod(&self, key: &str) -> Option<Arc<Pod>> {
        self.pods.items.by_key.get(key).map(|pod| pod.unpack())
    }

    pub fn pods_on(&self, node: &str) -> impl Iterator<Item = Arc<Pod>> {
        self.pods
            .items
            .by_node
            .get(node)
            .into_iter()
            .flatten()
            .map(|pod| pod.unpack())
    }

    pub fn node(&self, name: &str) -> Option<Arc<Node>> {
        self.nodes.items.by_name.get(name).cloned()
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Arc<Node>> {
        self.nodes.items.by_name.values()
    }

    /// Progress from before this instant belongs to an earlier drain.
    pub fn released_at(&self, node: &str) -> i64 {
        self.nodes.items.released_at.get(node).copied().unwrap_or(0)
    }

    pub fn pools(&self) -> impl Iterator<Item = &NodePool> {
        self.pools.items.values()
    }

    pub fn claims(&self) -> impl Iterator<Item = &Arc<NodeClaim>> {
        self.claims.items.values()
    }

    /// The pool of a node or a claim, if it has any of winddown's annotations.
    pub fn annotated_pool(&self, member: &Meta) -> Option<&NodePool> {
        let pool = self
            .pools
            .items
            .get(member.labels.value(NODE_POOL_LABEL)?)?;
        pool.meta
            .annotations
            .iter()
            .any(|(key, _)| key.starts_with("winddown/"))
            .then_some(pool)
    }

    /// A node's claim and pool, if the pool is annotated.
    pub fn karpenter_of(&self, node: &Node) -> Option<(&NodePool, &Arc<NodeClaim>)> {
        let claim = self
            .claims
            .items
            .get(&node.provider_id)
            .or_else(|| self.claims.items.get(node.name()))?;
        Some((
            self.annotated_pool(&node.meta)
                .or_else(|| self.annotated_pool(&claim.meta))?,
            claim,
        ))
    }
}

pub fn follow(controller: &Arc<Controller>, tasks: &mut JoinSet<()>) {
    let (cluster, all) = (&controller.cluster, &Scope::default());
    let packer = Arc::new(Packer::default());
    let reader = packer.clone();
    let pods = cluster.watch_with(Kind::Pod, all, move |json| reader.pack(json));
    let (pools, claims) = (
        cluster.watch(Kind::NodePool, all),
        cluster.watch(Kind::NodeClaim, all),
    );
    let own = || controller.clone();
    tasks.spawn(apply(own(), "watch pods", Need::Required, pods, |cache| {
        &mut cache.pods
    }));
    tasks.spawn(apply(
        own(),
        "watch nodes",
        Need::Required,
        cluster.watch_nodes(all),
        |cache| &mut cache.nodes,
    ));
    tasks.spawn(apply(
        own(),
        "watch NodePools",
        Need::Optional,
        pools,
        |cache| &mut cache.pools,
    ));
    tasks.spawn(apply(
        own(),
        "watch NodeClaims",
        Need::Optional,
        claims,
        |cache| &mut cache.claims,
    ));
    let cluster = cluster.clone();
    tasks.spawn(async move {
        loop {
            tokio::time::sleep(TIDY_EVERY).await;
            packer.forget_unused();
            cluster.forget_unused();
        }
    });
}

#[derive(Clone, Copy, PartialEq)]
enum Need {
    Required,
    /// The kind may be absent, or arrive later.
    Optional,
}

async fn apply<I: Index>(
    controller: Arc<Controller>,
    task: &'static str,
    need: Need,
    mut changes: Changes<I::Item>,
    part: fn(&mut Cache) -> &mut Watched<I>,
) {
    let mut trouble = Trouble::with(task);
    while let Some(change) = changes.next().await {
        let change = match change {
            Change::Lost(fault) if need == Need::Optional && fault.kind == ErrorKind::NotFound => {
                Change::Listed(Vec::new())
            }
            change => change,
        };
        trouble.note(if let Change::Lost(fault) = &change {
            Err(fault)
        } else {
            Ok(())
        });
        match change {
            Change::Listed(listed) => {
                // Reviews wait for the lock, so a large index is built and freed outside it.
                let mut items = I::default();
                listed.into_iter().for_each(|item| items.put(item));
                let mut cache = controller.cache.write();
                items.inherit(&part(&mut cache).items);
                let earlier = std::mem::replace(
                    part(&mut cache),
                    Watched {
                        items,
                        is_listed: true,
                        lost_at: None,
                    },
                );
                drop(cache);
                drop(earlier);
            }
            Change::Changed(item) => part(&mut controller.cache.write()).items.put(item),
            Change::Removed(item) => part(&mut controller.cache.write()).items.take(&item),
            Change::Lost(_) => {
                let mut cache = controller.cache.write();
                let watched = part(&mut cache);
                watched.lost_at = Some(Instant::now());
                watched.is_listed |= need == Need::Optional;
            }
        }
    }
}
