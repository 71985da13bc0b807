//! All that is known about a cluster.

use std::{collections::BTreeSet, ops::Range, sync::Arc};

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::*;
use crate::wording::NotFound;

/// Lists are sorted by namespace and name, so the order of the input never shows.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub nodes: Vec<Node>,
    /// Sorted by node first; unscheduled pods lead. Call [`Snapshot::index_pods`] after any change.
    pub pods: Vec<Pod>,
    /// Raw manifests that admission refuses, and static pods that the kubelet does: they never run.
    pub refused: Vec<RefusedPod>,
    pub classes: PriorityClasses,
    pub budgets: Vec<Budget>,
    pub workloads: Vec<Workload>,
    /// Sorted by [`Autoscaler::target`].
    pub autoscalers: Vec<Autoscaler>,
    pub namespaces: Vec<Meta>,
    pub storage: Storage,
    pub services: Vec<Service>,
    pub quotas: Vec<Quota>,
    pub webhooks: Vec<WebhookConfiguration>,
    pub node_pools: Vec<NodePool>,
    pub node_claims: Vec<NodeClaim>,
    pub autoscaler_status: Option<AutoscalerStatus>,
    pub virtual_machines: Vec<VirtualMachine>,
    /// Those that the user describes in `winddown.toml`.
    pub operators: Vec<BudgetOperator>,
    /// Every distinct kubelet configuration in the input, whether or not a node uses it.
    pub kubelets: Vec<Arc<KubeletSettings>>,
    /// Each file that the kubelet would load from a manifest folder.
    pub manifest_files: Vec<ManifestFile>,
    /// Statistics for nodes that the input does not hold.
    pub stray_stats: Vec<Arc<stats::Summary>>,
    /// The kinds that were listed, even if empty. For any other, "none" may mean "not collected".
    pub collected: BTreeSet<Text>,
    /// The sources that `winddown snapshot` wrote.
    pub snapshot_files: Vec<Arc<Source>>,
    /// When a live cluster was read.
    pub taken_at: Option<Timestamp>,
    /// The version given on the command line.
    pub stated_version: Option<Version>,
    pub unknown_values: Vec<UnknownValue>,
    /// What loading had to assume. Every answer repeats these.
    pub assumptions: Vec<Assumption>,
    /// Kept by [`Snapshot::index_pods`].
    pub pod_ranges: FxHashMap<Text, Range<usize>>,
    /// Kept by [`Snapshot::index_pods`].
    pub likenesses: Likenesses,
}

#[derive(Clone, Debug)]
pub struct RefusedPod {
    pub pod: Pod,
    pub why: String,
}

#[derive(Clone, Debug)]
pub struct ManifestFile {
    pub origin: Origin,
    /// `namespace/name` as written, or why the kubelet cannot read a pod from the file.
    pub pod: Result<Text, String>,
}

impl Snapshot {
    /// Adds an assumption that is only ever shown.
    pub fn assume(&mut self, sentence: impl Into<String>) {
        self.assumptions.push(Assumption::Other(sentence.into()));
    }

    pub fn assumption_sentences(&self) -> Vec<String> {
        let unknown = self.unknown_values.iter().map(UnknownValue::to_string);
        self.assumptions
            .iter()
            .map(Assumption::to_string)
            .chain(unknown)
            .collect()
    }

    /// Whether the API did not list a kind, such as `PodDisruptionBudget`, when it was asked to.
    pub fn was_refused(&self, kind: &str) -> bool {
        self.assumptions.iter().any(|assumption| match assumption {
            Assumption::NotListed { kinds, .. } => kinds.iter().any(|it| it.name == kind),
            _ => false,
        })
    }

    pub fn index_pods(&mut self) {
        // Pods are large, so their positions are sorted and each pod moves once.
        let mut by_node = rustc_hash::FxHashMap::<&str, Vec<usize>>::default();
        self.pods
            .iter()
            .enumerate()
            .for_each(|(at, pod)| by_node.entry(&pod.node).or_default().push(at));
        let mut by_node = Vec::from_iter(by_node);
        by_node.sort_unstable_by_key(|(node, _)| *node);
        by_node
            .par_iter_mut()
            .for_each(|(_, pods)| pods.sort_by_key(|at| self.pods[*at].meta.sort_key()));
        let mut source: Vec<usize> = by_node.into_iter().flat_map(|(_, pods)| pods).collect();
        if !source.is_sorted() {
            for start in 0..source.len() {
                let mut hole = start;
                while source[hole] != start {
                    let next = std::mem::replace(&mut source[hole], hole);
                    self.pods.swap(hole, next);
                    hole = next;
                }
                source[hole] = hole;
            }
        }
        let ranges = || {
            let mut end = 0;
            let range = |pods: &[Pod]| {
                end += pods.len();
                (pods[0].node.clone(), end - pods.len()..end)
            };
            self.pods
                .chunk_by(|a, b| a.node == b.node)
                .map(range)
                .collect()
        };
        (self.pod_ranges, self.likenesses) = rayon::join(ranges, || Likenesses::of(&self.pods));
    }

    /// Something about each of the [`Likenesses`], worked out from its first pod.
    pub fn by_likeness<'a, T: Send>(&'a self, work: impl Fn(&'a Pod) -> T + Sync) -> Vec<T> {
        self.likenesses
            .first_pod
            .par_iter()
            .map(|at| work(&self.pods[*at]))
            .collect()
    }

    /// The positions in `pods` of a node's pods. The empty name gives the unscheduled ones.
    pub fn pod_range(&self, node: &str) -> Range<usize> {
        self.pod_ranges.get(node).cloned().unwrap_or_default()
    }

    pub fn pods_on(&self, node: &str) -> &[Pod] {
        &self.pods[self.pod_range(node)]
    }

    pub fn node(&self, name: &str) -> Option<&Node> {
        find_sorted(&self.nodes, |node| &node.meta, "", name)
    }

    /// The nodes with these names, each once and in the order given. No name means every node.
    pub fn select_nodes(&self, names: &[String]) -> Result<Vec<&Node>, NotFound> {
        if names.is_empty() {
            return Ok(self.nodes.iter().collect());
        }
        let mut seen = BTreeSet::new();
        let names = names
            .iter()
            .map(|name| bare_node_name(name))
            .filter(|name| seen.insert(*name));
        names
            .map(|name| {
                self.node(name)
                    .ok_or_else(|| NotFound::among("node", name, self.nodes.iter().map(Node::name)))
            })
            .collect()
    }

    pub fn workload(&self, kind: &str, namespace: &str, name: &str) -> Option<&Workload> {
        let first = self
            .workloads
            .partition_point(|it| it.meta.sort_key() < (namespace, name));
        let named = self.workloads[first..]
            .iter()
            .take_while(|it| it.meta.sort_key() == (namespace, name));
        named.into_iter().find(|it| it.kind == kind)
    }

    /// The workload that people manage: the Deployment rather than its ReplicaSet.
    pub fn workload_of(&self, pod: &Pod) -> Option<&Workload> {
        let (owner, namespace) = (pod.meta.controller()?, &pod.meta.namespace);
        let direct = self.workload(&owner.kind, namespace, &owner.name);
        if owner.kind != "ReplicaSet" {
            return direct;
        }
        let deployment = match direct {
            Some(set) => set.meta.controller().map(|owner| owner.name.as_str()),
            None => Some(pod.family_name()),
        };
        deployment
            .and_then(|name| self.workload("Deployment", namespace, name))
            .or(direct)
    }

    pub fn autoscaler_of(&self, workload: &Workload) -> Option<&Autoscaler> {
        let key = workload.meta.sort_key();
        let first = self.autoscalers.partition_point(|it| it.target() < key);
        let near = self.autoscalers[first..]
            .iter()
            .take_while(|it| it.target() == key);
        near.into_iter().find(|it| it.scales(workload))
    }

    /// How many pods a workload runs. An autoscaler raises a raw manifest to its minimum.
    pub fn replicas(&self, workload: &Workload) -> i32 {
        let written = workload.replicas.unwrap_or(1);
        let autoscaler = self
            .autoscaler_of(workload)
            .filter(|_| !workload.meta.is_admitted() && written > 0);
        autoscaler.map_or(written, |it| written.max(it.spec.min_replicas.unwrap_or(1)))
    }

    pub fn namespace(&self, name: &str) -> Option<&Meta> {
        find_sorted(&self.namespaces, |meta| meta, "", name)
    }

    /// For each budget, the pods that it selects.
    pub fn pods_by_budget(&self) -> Vec<Vec<&Pod>> {
        let (index, mut selected) = (
            SelectorIndex::of_budgets(&self.budgets),
            vec![Vec::new(); self.budgets.len()],
        );
        let selecting =
            self.by_likeness(|pod| index.matching(&pod.meta.namespace, &pod.meta.labels));
        for (pod, likeness) in self
            .pods
            .iter()
            .zip(&self.likenesses.of_pod)
            .filter(|(pod, _)| pod.is_in_api())
        {
            selecting[*likeness as usize]
                .iter()
                .for_each(|&budget| selected[budget].push(pod));
        }
        selected
    }
}

/// `node/worker-1`, as `kubectl get -o name` prints it, names `worker-1`.
pub fn bare_node_name(name: &str) -> &str {
    ["node/", "nodes/", "no/"]
        .into_iter()
        .find_map(|kind| name.strip_prefix(kind))
        .unwrap_or(name)
}

pub(super) fn find_sorted<'a, T>(
    list: &'a [T],
    meta: fn(&T) -> &Meta,
    namespace: &str,
    name: &str,
) -> Option<&'a T> {
    list.binary_search_by(|it| meta(it).sort_key().cmp(&(namespace, name)))
        .ok()
        .map(|at| &list[at])
}
