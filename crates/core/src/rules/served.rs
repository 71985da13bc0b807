//! Workloads that are meant to stay up, as the rules on availability see them.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Finding, Rule, Scope};
use crate::model::{Pod, Workload};

pub(super) struct Served<'a> {
    /// At least one. None is stopping.
    pub pods: Vec<&'a Pod>,
    pub workload: Option<&'a Workload>,
    /// How many pods it is meant to have.
    pub replicas: usize,
    pub has_budget: bool,
}

impl<'a> Served<'a> {
    /// An operator may protect its pods in ways of its own, so those are left out.
    pub fn all(scope: &Scope<'a>) -> Vec<Self> {
        let (snapshot, mut positions, mut all) =
            (scope.snapshot, FxHashMap::default(), Vec::<Self>::new());
        let budgeted: FxHashSet<_> = scope
            .pods_by_budget()
            .iter()
            .flatten()
            .map(|it| std::ptr::from_ref(*it))
            .collect();
        for group in &scope.replica_groups {
            let pod = group.pod();
            if !matches!(
                pod.manager_kind(),
                "Deployment" | "StatefulSet" | "ReplicaSet" | "ReplicationController"
            ) {
                continue;
            }
            let at = *positions
                .entry((&pod.meta.namespace, pod.family_name(), pod.manager_kind()))
                .or_insert(all.len());
            if at == all.len() {
                all.push(Self {
                    pods: Vec::new(),
                    workload: snapshot.workload_of(pod),
                    replicas: 0,
                    has_budget: false,
                });
            }
            all[at]
                .pods
                .extend(group.members.iter().filter(|it| !it.is_terminating()));
            all[at].has_budget |= group
                .members
                .iter()
                .any(|it| budgeted.contains(&std::ptr::from_ref(*it)));
        }
        all.retain_mut(|it| {
            it.replicas = it
                .workload
                .map_or(it.pods.len(), |it| snapshot.replicas(it).max(0) as usize);
            !it.pods.is_empty()
                && it.workload.is_none_or(|it| {
                    it.meta.controller().is_none() && !snapshot.size_is_unknown(it)
                })
        });
        all
    }

    /// The node on which the cluster runs all of several replicas, though it has others.
    pub fn only_node(&self, scope: &Scope) -> Option<&'a str> {
        let node = &self.pods[0].node;
        let is_there = |it: &&Pod| it.node == *node && !it.node_assumed && it.meta.is_admitted();
        let has_choice = scope.snapshot.nodes.len() > 1 && !node.is_empty();
        (has_choice
            && self.replicas > 1
            && self.pods.len() >= self.replicas
            && self.pods.iter().all(is_there))
        .then_some(node)
    }

    pub fn finding(&self, scope: &Scope, rule: &Rule, message: String) -> Finding {
        Finding {
            objects: vec![self.pods[0].manager_name(scope.snapshot)],
            places: Vec::from_iter(self.workload.map(|it| it.origin.at("/spec/replicas"))),
            ..rule.finding(message)
        }
    }
}
