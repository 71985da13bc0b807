//! Karpenter's deadline stops critical pods before ordinary ones have gone.

use std::collections::{BTreeMap, BTreeSet};

use super::{Finding, Needs, Rule, Scope, Severity};
use crate::{
    drainer::karpenter::{self, Membership, Memberships},
    model::{NODE_POOL_LABEL, Node, NodePool, Pod},
    wording::some_of,
};

pub const RULE: Rule = Rule {
    name: "drain-deadline-inverts-order",
    area: "Order",
    severity: Severity::Warning,
    summary: "Karpenter's deadline stops critical pods before ordinary ones have gone",
    explanation: EXPLANATION,
    needs: Needs::NodePools,
    check,
};

const EXPLANATION: &str = "\
Karpenter drains ordinary pods first. But with a `terminationGracePeriod`, it deletes each pod as soon as only that
pod's own grace is left, whatever its class. A critical pod with a long grace is then the first to go.

Make the period at least the longest ordinary grace plus the longest critical one, or shorten the critical pod's
grace:

```yaml
spec:
  template:
    spec:
      terminationGracePeriod: 10m
```

Pods that tolerate Karpenter's taint are not drained, and do not count.";

/// A critical pod that is deleted while an ordinary one can still run.
struct Inversion<'a> {
    critical: usize,
    ordinary: &'a Pod,
    deadline: i64,
}

fn check(scope: &Scope) -> Vec<Finding> {
    let snapshot = scope.snapshot;
    let memberships = Memberships::new(snapshot);
    let mut by_pool = BTreeMap::<_, (Option<&NodePool>, Vec<Inversion>)>::new();
    for node in scope
        .nodes
        .iter()
        .filter(|node| !RULE.is_ignored_by(&node.meta))
    {
        let membership = memberships.of(node);
        let mut pools = vec![membership.pool];
        // Manifests name no node, so their pods could land in any pool.
        if node.assumed && membership.pool_name().is_none() && !snapshot.node_pools.is_empty() {
            pools = snapshot.node_pools.iter().map(Some).collect();
        }
        for pool in pools
            .into_iter()
            .filter(|pool| pool.is_none_or(|pool| !RULE.is_ignored_by(&pool.meta)))
        {
            let Some(deadline) = (Membership { pool, ..membership }).termination_grace_period()
            else {
                continue;
            };
            let name = pool
                .map(|pool| &*pool.meta.name)
                .or(membership.pool_name())
                .unwrap_or_default();
            by_pool
                .entry(name)
                .or_insert((pool, Vec::new()))
                .1
                .extend(inversions(scope, node, name, deadline.seconds()));
        }
    }
    by_pool
        .into_iter()
        .filter_map(|(name, (pool, found))| finding(scope, name, pool, &found))
        .collect()
}

fn inversions<'a>(scope: &Scope<'a>, node: &Node, pool: &str, deadline: i64) -> Vec<Inversion<'a>> {
    let is_drained = |(_, pod): &(usize, &Pod)| {
        let here = pod
            .spec
            .node_selector
            .value(NODE_POOL_LABEL)
            .is_none_or(|name| name == pool);
        here && !pod.is_static() && !pod.tolerates_karpenter() && !scope.ignores(&RULE, pod)
    };
    let pods = scope
        .replica_groups_on(node)
        .iter()
        .map(|at| (*at, scope.replica_groups[*at].pod()))
        .filter(is_drained);
    let (critical, ordinary): (Vec<_>, Vec<_>) =
        pods.partition(|(_, pod)| karpenter::group(pod) >= 2);
    // A pod that refuses eviction stays until its own turn at the deadline.
    let now = scope.snapshot.taken_at.map(|now| now.as_millisecond());
    let is_held = |pod: &Pod| pod.must_not_be_disrupted(now);
    let inversion = |(critical, pod): (usize, &Pod)| {
        let deleted = karpenter::deletes_at(pod, deadline * 1000).max(0) / 1000;
        let outlives = |other: &&Pod| {
            deleted < other.grace_seconds().min(deadline)
                || is_held(other) && other.grace_seconds() < pod.grace_seconds()
        };
        let ordinary = ordinary
            .iter()
            .map(|(_, pod)| *pod)
            .filter(outlives)
            .max_by_key(|pod| pod.grace_seconds())?;
        Some(Inversion {
            critical,
            ordinary,
            deadline,
        })
    };
    critical.into_iter().filter_map(inversion).collect()
}

fn finding(
    scope: &Scope,
    name: &str,
    pool: Option<&NodePool>,
    found: &[Inversion],
) -> Option<Finding> {
    let critical = |it: &Inversion| scope.replica_groups[it.critical].pod();
    let worst = found
        .iter()
        .max_by_key(|it| critical(it).grace_seconds() + it.ordinary.grace_seconds())?;
    let (pod, deadline) = (critical(worst), worst.deadline);
    let others: BTreeSet<_> = found
        .iter()
        .map(|it| critical(it).family_name())
        .filter(|it| *it != pod.family_name())
        .collect();
    let message = format!(
        "Karpenter deletes the critical {} {} s into a drain, while {} can still run: it asks for {} s of the deadline's {deadline} s.{}",
        pod.family_name(),
        (deadline - pod.grace_seconds()).max(0),
        worst.ordinary.family_name(),
        pod.grace_seconds(),
        if others.is_empty() {
            String::new()
        } else {
            format!(" The same holds for {}.", some_of(others))
        },
    );
    let enough = pod.grace_seconds() + worst.ordinary.grace_seconds();
    let families: BTreeSet<usize> = found.iter().map(|it| it.critical).collect();
    let objects = families
        .into_iter()
        .flat_map(|at| scope.replica_groups[at].objects(scope.snapshot));
    Some(Finding {
        objects: (!name.is_empty())
            .then(|| format!("NodePool/{name}"))
            .into_iter()
            .chain(objects)
            .collect(),
        help: match enough > deadline {
            true => format!(
                "raise terminationGracePeriod to {enough}s, or lower the grace of {}",
                pod.family_name()
            ),
            false => format!(
                "lower the grace of {} to {} s",
                pod.family_name(),
                worst.ordinary.grace_seconds()
            ),
        },
        places: pool
            .map(|pool| pool.origin.at("/spec/template/spec/terminationGracePeriod"))
            .into_iter()
            .collect(),
        ..RULE.finding(message)
    })
}
