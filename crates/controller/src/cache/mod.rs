//! What a replica knows of the cluster, kept current by watches.

mod follow;
mod inbox;
mod nodes;
mod pods;
mod views;

use std::sync::{Arc, OnceLock};

pub use follow::{Uses, follow};
use winddown_cluster::{ByKey, Cache, Index, Namespace, in_namespace};
use winddown_core::{drainer::karpenter::Membership, model::*};

#[derive(Default)]
pub struct Caches {
    pub pods: Cache<pods::Pods>,
    pub nodes: Cache<nodes::Nodes>,
    pub pools: Cache<ByKey<NodePool>>,
    pub node_claims: Cache<nodes::NodeClaims>,
    claims: Cache<ByKey<Claim>>,
    volumes: Cache<ByKey<PersistentVolume>>,
    classes: Cache<ByKey<StorageClass>>,
    /// These are filled only for some of the [`Uses`].
    csi_nodes: Cache<ByKey<CsiNode>>,
    attachments: Cache<ByKey<VolumeAttachment>>,
    namespaces: Cache<ByKey<Namespace>>,
    autoscalers: Cache<ByKey<Autoscaler>>,
    workloads: [Cache<ByKey<Workload>>; 2],
    pub budgets: Cache<ByKey<Budget>>,
    services: Cache<ByKey<Service>>,
    quotas: Cache<ByKey<Quota>>,
    pub inbox: inbox::Inbox,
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
