//! Snapshots made from the caches, for the planners.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use rayon::prelude::*;
use winddown_cluster::{ByKey, Cache, Index, in_namespace};
use winddown_core::{
    model::*,
    plan::preemption::{Offer, can_sway, has_rules_about_others},
};

use super::Caches;

/// `a/b` sorts after `a-b/c` as a key, and before it in a snapshot.
fn sorted<T>(mut objects: Vec<T>, meta: impl Fn(&T) -> &Meta) -> Vec<T> {
    objects.sort_by(|a, b| meta(a).sort_key().cmp(&meta(b).sort_key()));
    objects
}

fn copy_all<T: Clone>(cache: &Cache<ByKey<T>>, meta: fn(&T) -> &Meta) -> Vec<T>
where
    ByKey<T>: Index,
{
    copy_sorted(cache.read().values().cloned().collect(), meta)
}

/// Sorting the copies would take as much memory again.
fn copy_sorted<T: Clone>(objects: Vec<Arc<T>>, meta: fn(&T) -> &Meta) -> Vec<T> {
    let objects = sorted(objects, |it| meta(it));
    objects.iter().map(|it| T::clone(it)).collect()
}

fn versioned(node: &Arc<Node>) -> Node {
    let version = node
        .kubelet_version
        .parse()
        .map_or(Version::NEWEST, Version::nearest_known);
    Node {
        version,
        ..Node::clone(node)
    }
}

impl Caches {
    pub fn can_survey(&self) -> bool {
        self.is_current()
            && self.budgets.is_current()
            && self.services.is_listed()
            && self.workloads.iter().all(Cache::is_current)
    }

    /// It differs after any change that could alter a verdict.
    pub fn revision(&self) -> u64 {
        let of_workloads: u64 = self.workloads.iter().map(Cache::changes).sum();
        of_workloads
            + self.pods.changes()
            + self.nodes.changes()
            + self.budgets.changes()
            + self.pools.changes()
            + self.services.changes()
    }

    pub fn whole_snapshot(&self, now: Timestamp) -> Snapshot {
        let pods = Vec::from_iter(self.pods.read().by_key.values().cloned());
        let workloads = self
            .workloads
            .iter()
            .flat_map(|it| Vec::from_iter(it.read().values().cloned()));
        let claims = Vec::from_iter(
            self.node_claims
                .read()
                .0
                .values()
                .map(|it| NodeClaim::clone(it)),
        );
        let mut snapshot = Snapshot {
            pods: pods.iter().map(|it| it.unpack()).collect(),
            nodes: sorted(
                self.nodes.read().by_name.values().map(versioned).collect(),
                |it| &it.meta,
            ),
            workloads: copy_sorted(workloads.collect(), |it| &it.meta),
            budgets: copy_all(&self.budgets, |it| &it.meta),
            services: copy_all(&self.services, |it| &it.meta),
            autoscalers: copy_all(&self.autoscalers, |it| &it.meta),
            node_pools: copy_all(&self.pools, |it| &it.meta),
            node_claims: sorted(claims, |it| &it.meta),
            namespaces: self
                .namespaces
                .read()
                .values()
                .map(|it| it.meta.clone())
                .collect(),
            storage: Storage {
                claims: copy_all(&self.claims, |it| &it.meta),
                volumes: copy_all(&self.volumes, |it| &it.meta),
                classes: copy_all(&self.classes, |it| &it.meta),
                csi_nodes: copy_all(&self.csi_nodes, |it| &it.meta),
                attachments: Vec::new(),
            },
            collected: ["Pod", "Node", "PodDisruptionBudget", "Service", "NodePool"]
                .map(Text::from)
                .into(),
            taken_at: Some(now),
            ..Snapshot::default()
        };
        snapshot
            .node_claims
            .dedup_by(|a, b| a.meta.name == b.meta.name);
        snapshot
            .autoscalers
            .sort_by(|a, b| a.target().cmp(&b.target()));
        // cluster-autoscaler's status is not watched, so a lack of room proves nothing on a cloud.
        if snapshot.nodes.iter().any(|it| !it.provider_id.is_empty()) {
            snapshot.assumptions.push(Assumption::NotListed {
                kinds: vec![ApiKind::CONFIG_MAP],
                why: ListFailure::Forbidden,
            });
        }
        snapshot.index_pods();
        snapshot
    }

    pub fn can_judge_preemption(&self) -> bool {
        let has_storage =
            self.claims.is_listed() && self.volumes.is_listed() && self.classes.is_listed();
        has_storage
            && self.pods.is_current()
            && self.nodes.is_current()
            && self.budgets.is_current()
    }

    /// The offered nodes, and what else decides whether this pod fits there. `promised` are other
    /// preemptors, whose nominations may not have arrived yet.
    pub fn snapshot_for(&self, pod: &Pod, offers: &[Offer], promised: Vec<Pod>) -> Snapshot {
        let offered = BTreeSet::<&str>::from_iter(offers.iter().map(|it| &*it.node));
        let (pods, mut snapshot) = (self.pods.read(), Snapshot::default());
        let residents = offered
            .iter()
            .filter_map(|it| pods.by_node.get(*it))
            .flatten();
        let others = if has_rules_about_others(pod) {
            &pods.by_key
        } else {
            &pods.averse
        };
        let others = others.values().filter(|it| {
            can_sway(pod, &it.labels, &it.spec)
                && !it.node.is_empty()
                && !offered.contains(&*it.node)
        });
        snapshot.pods = Vec::from_iter(residents)
            .into_par_iter()
            .map(|it| it.unpack())
            .collect();
        let resident_count = snapshot.pods.len();
        snapshot.pods.extend(others.map(|it| it.unpack()));
        let needs_all_nodes = snapshot.pods.len() > resident_count || has_rules_about_others(pod);
        let is_unseen = |it: &Pod| {
            !pods.nominated.contains_key(&it.key())
                && pods
                    .by_key
                    .get(&it.key())
                    .is_some_and(|it| it.node.is_empty())
        };
        let nominated = pods
            .nominated
            .values()
            .map(|it| it.unpack())
            .chain(promised.into_iter().filter(is_unseen));
        snapshot
            .pods
            .extend(nominated.filter(|it| it.meta.uid != pod.meta.uid));
        drop(pods);

        let nodes = self.nodes.read();
        snapshot.nodes = match needs_all_nodes {
            true => nodes.by_name.values().map(versioned).collect(),
            false => offered
                .iter()
                .filter_map(|it| nodes.by_name.get(*it))
                .map(versioned)
                .collect(),
        };
        snapshot.nodes = sorted(snapshot.nodes, |it| &it.meta);
        let namespaces =
            HashSet::<&str>::from_iter(snapshot.pods.iter().map(|it| &*it.meta.namespace));
        let budgets = self.budgets.read();
        snapshot.budgets = BTreeSet::from_iter(namespaces)
            .iter()
            .flat_map(|it| in_namespace(&budgets, it))
            .cloned()
            .collect();
        snapshot.namespaces = self
            .namespaces
            .read()
            .values()
            .map(|it| it.meta.clone())
            .collect();
        if pod.spec.has_external_volumes() {
            snapshot.storage = self.storage_of(snapshot.pods.iter().chain([pod]));
            let (csi_nodes, attachments) = (self.csi_nodes.read(), self.attachments.read());
            let on_offer = snapshot
                .nodes
                .iter()
                .filter_map(|it| csi_nodes.get(it.name()));
            snapshot.storage.csi_nodes = on_offer.map(|it| CsiNode::clone(it)).collect();
            let attached = attachments
                .values()
                .filter(|it| offered.contains(&*it.spec.node_name));
            snapshot.storage.attachments = attached.map(|it| VolumeAttachment::clone(it)).collect();
            // A claim that is not bound yet may take any free volume.
            if snapshot
                .storage
                .claims
                .iter()
                .any(|it| it.spec.volume_name.is_empty())
                || !snapshot.storage.attachments.is_empty()
            {
                snapshot.storage.volumes = copy_all(&self.volumes, |it| &it.meta);
            }
        }
        snapshot.index_pods();
        snapshot
    }
}
