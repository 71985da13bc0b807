//! What a replica knows of the cluster, kept current by watches.

mod nodes;
mod pods;

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use tokio::task::JoinSet;
use winddown_cluster::{
    ApiError, ByKey, Cache, Clock, Cluster, Index, Need, Scope, in_namespace, resource_of,
};
use winddown_core::{drainer::karpenter::Membership, model::*};
use winddown_input::Kind;

use self::pods::Packer;

const TIDY_EVERY: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Caches {
    pub pods: Cache<pods::Pods>,
    pub nodes: Cache<nodes::Nodes>,
    pub pools: Cache<ByKey<NodePool>>,
    pub node_claims: Cache<nodes::NodeClaims>,
    claims: Cache<ByKey<Claim>>,
    volumes: Cache<ByKey<PersistentVolume>>,
    classes: Cache<ByKey<StorageClass>>,
    /// These four are filled only with `outages: avoid`.
    workloads: [Cache<ByKey<Workload>>; 2],
    budgets: Cache<ByKey<Budget>>,
    services: Cache<ByKey<Service>>,
    quotas: Cache<ByKey<Quota>>,
    /// Set once other replicas' checkpoints have been read, or could not be.
    pub has_checkpoints: OnceLock<()>,
}

impl Caches {
    pub fn is_filled(&self) -> bool {
        let has_storage =
            self.claims.is_listed() && self.volumes.is_listed() && self.classes.is_listed();
        let has_karpenter = self.pools.is_listed() && self.node_claims.is_listed();
        let has_required = self.pods.is_listed() && self.nodes.is_listed();
        has_required && has_karpenter && has_storage && self.has_checkpoints.get().is_some()
    }

    pub fn is_current(&self) -> bool {
        self.is_filled() && self.pods.is_current() && self.nodes.is_current()
    }

    /// Whether all that a decision on outages reads is there.
    pub fn can_judge_outages(&self) -> bool {
        let has_rules =
            self.budgets.is_current() && self.services.is_current() && self.quotas.is_current();
        self.is_current() && has_rules && self.workloads.iter().all(Cache::is_current)
    }

    pub fn deployment_of(&self, pod: &Pod) -> Option<Arc<Workload>> {
        self.workloads[0].read().get(&pod.family()).cloned()
    }

    /// One namespace, with the storage of one of its pods.
    pub fn snapshot_around(&self, pod: &Pod) -> Snapshot {
        fn copy<T: Clone>(cache: &Cache<ByKey<T>>, namespace: &str) -> Vec<T>
        where
            ByKey<T>: Index,
        {
            in_namespace(&cache.read(), namespace).cloned().collect()
        }
        let (namespace, mut snapshot) = (&pod.meta.namespace, Snapshot::default());
        snapshot.pods = self.pods.read().in_namespace(namespace);
        snapshot.workloads = self
            .workloads
            .iter()
            .flat_map(|it| copy(it, namespace))
            .collect();
        snapshot
            .workloads
            .sort_by(|a, b| a.meta.name.cmp(&b.meta.name));
        snapshot.budgets = copy(&self.budgets, namespace);
        snapshot.services = copy(&self.services, namespace);
        snapshot.quotas = copy(&self.quotas, namespace);
        snapshot.storage = self.storage_of([pod].into_iter());
        snapshot.index_pods();
        snapshot
    }

    pub fn node(&self, name: &str) -> Option<Arc<Node>> {
        self.nodes.read().by_name.get(name).cloned()
    }

    pub fn with_membership<T>(&self, node: &Node, read: impl FnOnce(Membership) -> T) -> T {
        let (claims, pools) = (self.node_claims.read(), self.pools.read());
        let claim = |key: &str| claims.0.get(key).map(|it| &**it);
        read(Membership::find(node, claim, |name| {
            pools.get(name).map(|it| &**it)
        }))
    }

    /// The claims and volumes of these pods, and every class.
    pub fn storage_of<'a>(&self, pods: impl Iterator<Item = &'a Pod>) -> Storage {
        let (all_claims, all_volumes) = (self.claims.read(), self.volumes.read());
        let keys = pods.flat_map(|pod| {
            pod.claim_names()
                .map(|name| format_text!("{}/{name}", pod.meta.namespace))
        });
        let mut claims: Vec<Claim> = keys
            .filter_map(|key| Some(Claim::clone(all_claims.get(&key)?)))
            .collect();
        let volumes = claims
            .iter()
            .filter_map(|claim| all_volumes.get(&claim.spec.volume_name));
        let mut volumes: Vec<_> = volumes.map(|it| PersistentVolume::clone(it)).collect();
        claims.sort_by(|a, b| a.meta.sort_key().cmp(&b.meta.sort_key()));
        volumes.sort_by(|a, b| a.meta.name.cmp(&b.meta.name));
        let classes = self
            .classes
            .read()
            .values()
            .map(|it| StorageClass::clone(it))
            .collect();
        Storage {
            claims,
            volumes,
            classes,
            ..Storage::default()
        }
    }
}

pub fn follow(
    caches: &Arc<Caches>,
    cluster: &Cluster,
    clock: Clock,
    avoids_outages: bool,
    tasks: &mut JoinSet<()>,
) {
    let all = &Scope::default();
    macro_rules! follow {
        ($cache:ident, $task:literal, $need:ident, $changes:expr) => {{
            let (own, changes) = (caches.clone(), $changes);
            tasks.spawn(async move { own.$cache.follow($task, Need::$need, changes).await });
        }};
    }
    let packer = Arc::new(Packer::new(avoids_outages));
    let (of_pods, of_nodes) = (packer.clone(), packer.clone());
    let pods = cluster.watch_with(&resource_of(Kind::Pod), all, move |json| of_pods.pack(json));
    let nodes = cluster.watch_with(&resource_of(Kind::Node), all, move |json| {
        Ok((
            of_nodes
                .converter
                .node(json)
                .map_err(ApiError::unanswered)?,
            clock.now(),
        ))
    });
    follow!(pods, "watch pods", Required, pods);
    follow!(nodes, "watch nodes", Required, nodes);
    follow!(
        pools,
        "watch NodePools",
        Optional,
        cluster.watch(Kind::NodePool, all)
    );
    follow!(
        node_claims,
        "watch NodeClaims",
        Optional,
        cluster.watch(Kind::NodeClaim, all)
    );
    follow!(
        claims,
        "watch claims",
        Optional,
        cluster.watch(Kind::PersistentVolumeClaim, all)
    );
    follow!(
        volumes,
        "watch volumes",
        Optional,
        cluster.watch(Kind::PersistentVolume, all)
    );
    follow!(
        classes,
        "watch storage classes",
        Optional,
        cluster.watch(Kind::StorageClass, all)
    );
    if avoids_outages {
        follow!(
            budgets,
            "watch budgets",
            Required,
            cluster.watch(Kind::PodDisruptionBudget, all)
        );
        follow!(
            services,
            "watch services",
            Required,
            cluster.watch(Kind::Service, all)
        );
        follow!(
            quotas,
            "watch quotas",
            Required,
            cluster.watch(Kind::ResourceQuota, all)
        );
        for (at, kind) in [Kind::Deployment, Kind::StatefulSet]
            .into_iter()
            .enumerate()
        {
            let (own, changes) = (caches.clone(), cluster.watch_workloads(kind));
            tasks.spawn(async move {
                own.workloads[at]
                    .follow("watch workloads", Need::Required, changes)
                    .await
            });
        }
    }
    let cluster = cluster.clone();
    tasks.spawn(async move {
        loop {
            tokio::time::sleep(TIDY_EVERY).await;
            packer.forget_unused();
            cluster.forget_unused();
        }
    });
}
