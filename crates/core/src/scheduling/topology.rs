//! Facts about all nodes that many pods share, each worked out once.

use std::{
    hash::Hash,
    sync::{Arc, Mutex, PoisonError},
};

use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    Cluster,
    cluster::NodeState,
    filters::{taints, unschedulable},
};
use crate::model::{Labels, NodeSelector, PodSpec, Toleration};

/// For each node, a number that stands for its value of one label.
pub(super) type Domains = Arc<[Option<u32>]>;

/// Nodes that pass some of a pod's demands.
#[derive(Clone)]
pub(super) struct NodeSet<'a> {
    pub demands: Demands<'a>,
    /// Any that makes these demands.
    spec: &'a PodSpec,
    /// Ascending.
    pub nodes: Vec<u32>,
    pub holds: Vec<bool>,
    /// For each key asked for, how many values these nodes have.
    pub domain_counts: Vec<usize>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Demands<'a> {
    selection: Option<(&'a Labels, &'a Option<NodeSelector>)>,
    tolerations: Option<&'a [Toleration]>,
    keys: Vec<&'a str>,
}

#[derive(Default)]
pub(super) struct Topology<'a> {
    domains: Mutex<FxHashMap<&'a str, Domains>>,
    node_sets: Mutex<FxHashMap<Demands<'a>, Arc<NodeSet<'a>>>>,
}

impl Demands<'_> {
    pub fn heeds_cordons(&self) -> bool {
        self.tolerations.is_some()
    }

    fn allow(&self, spec: &PodSpec, state: &NodeState) -> bool {
        (self.selection.is_none() || spec.selects_node(state.node))
            && (!self.heeds_cordons()
                || unschedulable::check(spec, state)
                    .and(taints::check(spec, state))
                    .is_ok())
    }
}

impl Topology<'_> {
    /// The node has been cordoned or uncordoned.
    pub fn note_change(&mut self, node: usize, state: &NodeState) {
        let sets = self
            .node_sets
            .get_mut()
            .unwrap_or_else(PoisonError::into_inner);
        sets.retain(|demands, _| !demands.heeds_cordons() || demands.keys.is_empty());
        for set in sets
            .values_mut()
            .filter(|it| it.demands.heeds_cordons())
            .map(Arc::make_mut)
        {
            set.holds[node] = set.demands.allow(set.spec, state);
            match (set.nodes.binary_search(&(node as u32)), set.holds[node]) {
                (Ok(at), false) => _ = set.nodes.remove(at),
                (Err(at), true) => set.nodes.insert(at, node as u32),
                _ => {}
            }
        }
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
    ) -> Arc<NodeSet<'a>> {
        let demands = Demands {
            selection: selected
                .then_some((&spec.node_selector, &spec.affinity.node_affinity.required)),
            tolerations: tolerated.then_some(&spec.tolerations),
            keys: keys.to_vec(),
        };
        remembered(&self.topology.node_sets, demands.clone(), || {
            let domains: Vec<Domains> = keys.iter().map(|key| self.domains(key)).collect();
            let holds: Vec<bool> = (self.nodes.iter().enumerate())
                .map(|(at, state)| {
                    domains.iter().all(|domains| domains[at].is_some())
                        && demands.allow(spec, state)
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
                demands,
                spec,
                domain_counts: domains.iter().map(distinct).collect(),
                nodes,
                holds,
            })
        })
    }
}
