//! What the rules read, with the work that they share.

use std::{
    collections::BTreeSet,
    sync::{Arc, OnceLock},
};

use rustc_hash::FxHashMap;

use super::{Host, IGNORE_ANNOTATION, ReplicaGroup, Rule, Setup, ignored_names, served::Served};
use crate::{
    model::{Meta, Node, NodePool, Pod, Snapshot, Version, kubelet::LayerKind},
    providers::{Dependencies, PROVIDES_ANNOTATION},
};

pub(super) struct Scope<'a> {
    pub snapshot: &'a Snapshot,
    pub nodes: &'a [&'a Node],
    pub host: Option<&'a Host>,
    /// Of the pods on the nodes and those that wait for one; none that has finished.
    pub replica_groups: Vec<ReplicaGroup<'a>>,
    /// Positions in `replica_groups`, ascending.
    by_node: FxHashMap<&'a str, Vec<usize>>,
    setups: Vec<Setup<'a>>,
    by_budget: OnceLock<Vec<Vec<&'a Pod>>>,
    served: OnceLock<Vec<Served<'a>>>,
    /// Whether any workload or namespace has the annotation, which spares a look-up for each pod.
    owners_ignore: bool,
}

impl<'a> Scope<'a> {
    pub fn new(snapshot: &'a Snapshot, nodes: &'a [&'a Node], host: Option<&'a Host>) -> Self {
        let (mut replica_groups, mut positions, mut by_node) =
            (Vec::new(), FxHashMap::default(), FxHashMap::default());
        for name in nodes.iter().map(|node| node.name()).chain([""]) {
            let running = snapshot
                .pods_on(name)
                .iter()
                .filter(|pod| !pod.is_finished() || pod.is_static());
            let join = |pod| {
                let at = *positions.entry(ReplicaGroup::key(pod)).or_insert_with(|| {
                    replica_groups.push(ReplicaGroup {
                        members: Vec::new(),
                    });
                    replica_groups.len() - 1
                });
                replica_groups[at].members.push(pod);
                at
            };
            let mut here: Vec<usize> = running.map(join).collect();
            here.sort_unstable();
            here.dedup();
            by_node.insert(name, here);
        }
        let mut owners = snapshot
            .workloads
            .iter()
            .map(|workload| &workload.meta)
            .chain(&snapshot.namespaces);
        let owners_ignore = owners.any(|meta| meta.annotations.has(IGNORE_ANNOTATION));
        let setups = setups(snapshot, nodes);
        Self {
            snapshot,
            nodes,
            host,
            replica_groups,
            by_node,
            setups,
            by_budget: OnceLock::new(),
            served: OnceLock::new(),
            owners_ignore,
        }
    }

    /// The configurations with which a kubelet would start.
    pub fn setups(&self, rule: &Rule) -> impl Iterator<Item = &Setup<'a>> {
        self.all_setups(rule).filter(|setup| setup.is_valid)
    }

    pub fn all_setups(&self, rule: &Rule) -> impl Iterator<Item = &Setup<'a>> {
        let is_heeded = |setup: &&Setup| {
            setup.nodes.is_empty() || setup.nodes.iter().any(|it| !rule.is_ignored_by(&it.meta))
        };
        self.setups.iter().filter(is_heeded)
    }

    pub fn replica_groups_on(&self, node: &Node) -> &[usize] {
        self.by_node.get(node.name()).map_or(&[], Vec::as_slice)
    }

    /// Each once, ascending.
    pub fn replica_groups_under(&self, rule: &Rule, setup: &Setup) -> Vec<usize> {
        let nodes = setup
            .nodes
            .iter()
            .filter(|node| !rule.is_ignored_by(&node.meta));
        let mut replica_groups: Vec<usize> = nodes
            .flat_map(|node| self.replica_groups_on(node))
            .copied()
            .collect();
        replica_groups.sort_unstable();
        replica_groups.dedup();
        replica_groups
    }

    pub fn static_pods(&self, rule: &Rule) -> impl Iterator<Item = (&'a Node, &'a Pod)> {
        let nodes = self
            .nodes
            .iter()
            .filter(|node| !rule.is_ignored_by(&node.meta));
        let pods = nodes.flat_map(|node| {
            self.snapshot
                .pods_on(node.name())
                .iter()
                .map(move |pod| (*node, pod))
        });
        pods.filter(|(_, pod)| pod.is_static() && !self.ignores(rule, pod))
    }

    pub fn pools(&self, rule: &Rule) -> impl Iterator<Item = &'a NodePool> {
        self.snapshot
            .node_pools
            .iter()
            .filter(|pool| !rule.is_ignored_by(&pool.meta))
    }

    pub fn pods_by_budget(&self) -> &[Vec<&'a Pod>] {
        self.by_budget
            .get_or_init(|| self.snapshot.pods_by_budget())
    }

    pub fn served(&self, rule: &Rule) -> impl Iterator<Item = &Served<'a>> {
        let all = self.served.get_or_init(|| Served::all(self));
        all.iter().filter(|it| !self.ignores(rule, it.pods[0]))
    }

    /// By an annotation on the pod, its workload or its namespace.
    pub fn ignores(&self, rule: &Rule, pod: &Pod) -> bool {
        self.ignores_object(rule, &pod.meta)
            || self.owners_ignore
                && self
                    .snapshot
                    .workload_of(pod)
                    .is_some_and(|it| rule.is_ignored_by(&it.meta))
    }

    pub fn ignores_object(&self, rule: &Rule, meta: &Meta) -> bool {
        rule.is_ignored_by(meta)
            || self.owners_ignore
                && self
                    .snapshot
                    .namespace(&meta.namespace)
                    .is_some_and(|it| rule.is_ignored_by(it))
    }

    /// A mistyped annotation must not pass in silence.
    pub fn faulty_annotations(&self) -> Vec<String> {
        let Snapshot {
            workloads,
            budgets,
            node_pools,
            namespaces,
            storage,
            ..
        } = self.snapshot;
        let pods = || self.replica_groups.iter().map(ReplicaGroup::pod);
        let annotated = (pods().map(|it| &it.meta).chain(namespaces))
            .chain(
                workloads
                    .iter()
                    .map(|it| &it.meta)
                    .chain(budgets.iter().map(|it| &it.meta)),
            )
            .chain(
                node_pools
                    .iter()
                    .map(|it| &it.meta)
                    .chain(self.nodes.iter().map(|it| &it.meta)),
            );
        let names: BTreeSet<&str> = annotated
            .flat_map(ignored_names)
            .filter(|name| *name != "*")
            .collect();
        let unknown = names.into_iter().filter_map(|name| Rule::named(name).err());
        let has_no_role = |pod: &&Pod| {
            pod.meta.annotations.has(PROVIDES_ANNOTATION)
                && !Dependencies::among(&[pod], storage)
                    .bad_annotations
                    .is_empty()
        };
        let roles = pods()
            .filter(has_no_role)
            .map(|pod| format!("{PROVIDES_ANNOTATION} on {} names no role.", pod.family()));
        unknown
            .map(|fault| format!("{IGNORE_ANNOTATION}: {fault}."))
            .chain(roles)
            .collect()
    }
}

fn setups<'a>(snapshot: &'a Snapshot, nodes: &[&'a Node]) -> Vec<Setup<'a>> {
    let (mut setups, mut positions) = (Vec::new(), FxHashMap::default());
    for (node, kubelet) in nodes
        .iter()
        .filter_map(|node| Some((*node, node.kubelet.as_ref()?)))
    {
        let at = *positions.entry(Arc::as_ptr(kubelet)).or_insert_with(|| {
            setups.push(Setup::new(kubelet, node.version));
            setups.len() - 1
        });
        setups[at].nodes.push(node);
    }
    // A ConfigMap is only a template for nodes that have told what they run.
    let has_live = setups.iter().any(Setup::is_configz);
    let version = nodes.first().map_or(Version::NEWEST, |node| node.version);
    for kubelet in snapshot
        .kubelets
        .iter()
        .filter(|kubelet| !positions.contains_key(&Arc::as_ptr(kubelet)))
    {
        if !(has_live
            && kubelet
                .layers
                .iter()
                .any(|layer| layer.kind == LayerKind::Embedded))
        {
            setups.push(Setup::new(kubelet, version));
        }
    }
    setups
}
