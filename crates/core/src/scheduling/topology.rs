//! Facts about all nodes that many pods share, each worked out once.

use std::{
    hash::Hash,
    sync::{Arc, Mutex, PoisonError},
};

use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    Cluster,
    filters::{taints, unschedulable},
};
use crate::model::{Labels, NodeSelector, PodSpec, Toleration};

/// For each node, a number that stands for its value of one label.
pub(super) type Domains = Arc<[Option<u32>]>;

/// Nodes that pass some of a pod's demands.
pub(super) struct NodeSet {
    /// Ascending.
    pub nodes: Vec<u32>,
    pub holds: Vec<bool>,
    /// For each key asked for, how many values these nodes have.
    pub domain_counts: Vec<usize>,
}

#[derive(PartialEq, Eq, Hash)]
struct Demands<'a> {
    selection: Option<(&'a Labels, &'a Option<NodeSelector>)>,
    tolerations: Option<&'a [Toleration]>,
    keys: Vec<&'a str>,
}

#[derive(Default)]
pub(super) struct Topology<'a> {
    domains: Mutex<FxHashMap<&'a str, Domains>>,
    node_sets: Mutex<FxHashMap<Demands<'a>, Arc<NodeSet>>>,
}

impl Topology<'_> {
    pub fn forget_node_sets(&mut self) {
        self.node_sets = Mutex::default();
    }
}

fn remembered<K: Eq + Hash, V: Clone>(
    memory: &Mutex<FxHashMap<K, V>>,
    key: K,
    work: impl FnOnce() -> V,
) -> V {
    memory
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .entry(key)
        .or_insert_with(work)
        .clone()
}

impl<'a> Cluster<'a> {
    pub(super) fn domains(&self, key: &'a str) -> Domains {
        remembered(&self.topology.domains, key, || {
            let mut numbers = FxHashMap::default();
            let mut number = |value| {
                let next = numbers.len() as u32;
                *numbers.entry(value).or_insert(next)
            };
            self.snapshot
                .nodes
                .iter()
                .map(|node| node.meta.labels.value(key).map(&mut number))
                .collect()
        })
    }

    /// The nodes that have every label in `keys`. The caller can narrow them to those that the pod
    /// selects, and to those whose taints it tolerates.
    ///
    /// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/scheduler/framework/plugins/podtopologyspread/common.go#L43-L57>
    pub(super) fn node_set(
        &self,
        spec: &'a PodSpec,
        selected: bool,
        tolerated: bool,
        keys: &[&'a str],
    ) -> Arc<NodeSet> {
        let demands = Demands {
            selection: selected
                .then_some((&spec.node_selector, &spec.affinity.node_affinity.required)),
            tolerations: tolerated.then_some(&spec.tolerations),
            keys: keys.to_vec(),
        };
        remembered(&self.topology.node_sets, demands, || {
            let domains: Vec<Domains> = keys.iter().map(|key| self.domains(key)).collect();
            let holds: Vec<bool> = (self.nodes.iter().enumerate())
                .map(|(at, state)| {
                    domains.iter().all(|domains| domains[at].is_some())
                        && (!selected || spec.selects_node(state.node))
                        && (!tolerated
                            || unschedulable::check(spec, state)
                                .and(taints::check(spec, state))
                                .is_ok())
                })
                .collect();
            let nodes: Vec<u32> = (0..holds.len() as u32)
                .filter(|at| holds[*at as usize])
                .collect();
            let distinct = |of: &Domains| {
                nodes
                    .iter()
                    .map(|at| of[*at as usize])
                    .collect::<FxHashSet<_>>()
                    .len()
            };
            Arc::new(NodeSet {
                domain_counts: domains.iter().map(distinct).collect(),
                nodes,
                holds,
            })
        })
    }
}

/// Pods counted by the domain of their node.
pub(super) struct Tally {
    pub domains: Domains,
    pub counts: FxHashMap<u32, i32>,
}

impl Tally {
    pub fn new(domains: Domains) -> Self {
        Self {
            domains,
            counts: FxHashMap::default(),
        }
    }

    pub fn count(&mut self, nodes: impl IntoIterator<Item = u32>) {
        for domain in nodes
            .into_iter()
            .filter_map(|node| self.domains[node as usize])
        {
            *self.counts.entry(domain).or_default() += 1;
        }
    }

    /// `None` if the node lacks the label.
    pub fn around(&self, node: usize) -> Option<i32> {
        self.domains[node].map(|domain| self.counts.get(&domain).copied().unwrap_or(0))
    }
}
