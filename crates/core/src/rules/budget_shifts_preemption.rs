//! A budget makes the scheduler preempt a more important pod.

use std::collections::{BTreeMap, BTreeSet};

use super::{Finding, Needs, Rule, Scope, Severity};
use crate::{
    model::Pod,
    plan::preemption::{self, Budgets},
    scheduling::Cluster,
};

pub const RULE: Rule = Rule {
    name: "budget-shifts-preemption",
    area: "Budgets",
    severity: Severity::Warning,
    summary: "A budget makes the scheduler preempt a more important pod",
    explanation: EXPLANATION,
    needs: Needs::NodeSizes,
    check,
};

const EXPLANATION: &str = "\
When the scheduler chooses pods to preempt, it avoids violating a PodDisruptionBudget (PDB) before it considers
priority. For example, if a batch pod's PDB allows no disruption, the scheduler can preempt a web pod of higher
priority instead. Add replicas or relax the PDB. The finding says by how much.

The rule simulates preemption for pods that are waiting to be scheduled, and for one extra replica of each running
workload. A finding about an extra replica is only a note. The rule tries at most 16 pods: those that are waiting
first, and then by highest priority. It needs Node objects in the input, for their allocatable resources.";

/// Each try can search every node.
const TRIED_PODS: usize = 16;

fn check(scope: &Scope) -> Vec<Finding> {
    let snapshot = scope.snapshot;
    let priorities: BTreeSet<i32> = scope
        .replica_groups
        .iter()
        .map(|group| group.pod().priority())
        .collect();
    // It takes a protected pod, a victim above it and a preemptor above both.
    let protected = scope
        .pods_by_budget()
        .iter()
        .filter_map(|pods| pods.first())
        .map(|pod| pod.priority())
        .min();
    let Some(&victim) = protected.and_then(|lowest| priorities.iter().find(|it| **it > lowest))
    else {
        return Vec::new();
    };
    let waits =
        |pod: &Pod| pod.node.is_empty() || pod.node_assumed && pod.meta.controller().is_none();
    let can_preempt = |pod: &&Pod| {
        pod.priority() > victim
            && pod.is_drained()
            && (waits(pod) || pod.meta.controller().is_some())
    };
    let waiting_first = scope
        .replica_groups
        .iter()
        .filter_map(|group| group.members.iter().copied().min_by_key(|pod| !waits(pod)));
    let mut tried: Vec<&Pod> = waiting_first
        .filter(can_preempt)
        .filter(|pod| !scope.ignores(&RULE, pod))
        .collect();
    if tried.is_empty() {
        return Vec::new();
    }
    tried.sort_by_key(|pod| (!waits(pod), std::cmp::Reverse(pod.priority())));

    let (mut cluster, budgets) = (Cluster::new(snapshot), Budgets::new(snapshot));
    let mut by_budgets = BTreeMap::new();
    for pod in tried.into_iter().take(TRIED_PODS) {
        let guessed_node = cluster.position_of(&pod.node).filter(|_| pod.node_assumed);
        guessed_node
            .into_iter()
            .for_each(|node| cluster.remove_from(pod, node));
        let inversion = preemption::inversion(&cluster, &budgets, pod);
        guessed_node
            .into_iter()
            .for_each(|node| cluster.add(pod, node));
        let Some(inversion) = inversion else { continue };
        let names: Vec<_> = inversion
            .budgets
            .iter()
            .map(|it| it.budget.clone())
            .collect();
        let shields: Vec<_> = snapshot
            .budgets
            .iter()
            .filter(|budget| names.contains(&budget.meta.key()))
            .collect();
        if shields
            .iter()
            .any(|budget| scope.ignores_object(&RULE, &budget.meta))
        {
            continue;
        }
        let (severity, occasion) = match waits(pod) || pod.node_assumed {
            true => (
                Severity::Warning,
                format!("To make room for {}", pod.family()),
            ),
            false => (
                Severity::Note,
                format!("If {} gets one more replica", pod.family()),
            ),
        };
        let pods = [&inversion.victim, &inversion.shielded].map(|pod| format!("Pod/{pod}"));
        by_budgets.entry(names).or_insert(Finding {
            severity,
            objects: shields
                .iter()
                .map(|budget| budget.object_name())
                .chain(pods)
                .collect(),
            help: inversion.help,
            places: shields
                .iter()
                .map(|budget| budget.origin.at("/spec"))
                .collect(),
            ..RULE.finding(format!("{occasion}, {}", inversion.message))
        });
    }
    by_budgets.into_values().collect()
}
