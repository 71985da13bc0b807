//! Karpenter's deadline stops critical pods before ordinary ones have gone.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::{Finding, Needs, Rule, Scope, Severity};
use crate::{
    model::{DO_NOT_DISRUPT, NODE_POOL_LABEL, Node, NodePool, Pod},
    order::karpenter_group,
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
    let claims: FxHashMap<_, _> = snapshot
        .node_claims
        .iter()
        .map(|claim| (&*claim.status.node_name, claim))
        .collect();
    let mut by_pool = BTreeMap::<_, (Option<&NodePool>, Vec<Inversion>)>::new();
    for node in scope
        .nodes
        .iter()
        .filter(|node| !RULE.is_ignored_by(&node.meta))
    {
        let claim = claims.get(node.name());
        let label = node
            .meta
            .labels
            .get(NODE_POOL_LABEL)
            .or(claim.and_then(|it| it.meta.labels.get(NODE_POOL_LABEL)));
        let is_its_pool =
            |pool: &&NodePool| label.map_or(node.assumed, |name| *name == pool.meta.name);
        let mut pools: Vec<_> = snapshot
            .node_pools
            .iter()
            .filter(is_its_pool)
            .map(Some)
            .collect();
        pools.extend(pools.is_empty().then_some(None));
        for pool in pools
            .into_iter()
            .filter(|pool| pool.is_none_or(|pool| !RULE.is_ignored_by(&pool.meta)))
        {
            // A NodeClaim keeps the period that its pool had when it was made.
            let spec = claim
                .map(|claim| &claim.spec)
                .or(pool.map(|pool| &pool.spec.template.spec));
            let Some(deadline) = spec.and_then(|spec| spec.termination_grace_period) else {
                continue;
            };
            let name = pool
                .map(|pool| &pool.meta.name)
                .or(label)
                .map_or("", |name| name);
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
        pods.partition(|(_, pod)| karpenter_group(pod) >= 2);
    // A pod that refuses eviction stays until its own turn at the deadline.
    let is_held = |pod: &Pod| pod.meta.annotations.value(DO_NOT_DISRUPT) == Some("true");
    let inversion = |(critical, pod): (usize, &Pod)| {
        let deleted = (deadline - pod.grace_seconds()).max(0);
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
