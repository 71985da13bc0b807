//! Karpenter's termination of a node, alone or under `winddown controller`.

use std::collections::BTreeSet;

use super::{BlockerClass, Cause, Script, all_at_once};
use crate::{
    model::{
        DO_NOT_DISRUPT, LONGEST_SECONDS, NODE_POOL_LABEL, Node, NodePool, Pod, Snapshot,
        duration::GoDuration,
    },
    order::{Order, Policy, karpenter_group, order, order_by_rank_alone},
};

pub const DEADLINE_FIELD: &str = "terminationGracePeriod";
/// Its backoff after a refusal grows to this.
const RETRY_SECONDS: i64 = 10;
const GROUPS: [&str; 4] = [
    "ordinary pods",
    "ordinary DaemonSet pods",
    "critical pods",
    "critical DaemonSet pods",
];

pub(super) fn script<'a>(
    snapshot: &'a Snapshot,
    node: &Node,
    pods: Vec<&'a Pod>,
    assumptions: &mut BTreeSet<String>,
) -> (Script<'a>, Order) {
    let (pool, deadline) = pool_and_deadline(snapshot, node, assumptions);
    let mut script = Script::new(RETRY_SECONDS);
    script.deadline_seconds = deadline.map(|deadline| deadline.seconds().clamp(0, LONGEST_SECONDS));
    for pod in pods {
        let skipped = [
            (pod.is_finished(), "already finished"),
            (pod.is_static(), "static pod"),
            (pod.tolerates_karpenter(), "tolerates Karpenter's taint"),
        ];
        if let Some((_, reason)) = skipped.into_iter().find(|(applies, _)| *applies) {
            script.left.push((pod, reason));
            continue;
        }
        if pod.must_not_be_disrupted(snapshot.taken_at.map(|now| now.as_millisecond())) {
            let message = format!(
                "Karpenter does not evict a pod with {DO_NOT_DISRUPT}, and the node has no {DEADLINE_FIELD}"
            );
            let remedy = format!(
                "remove the annotation, wait for the pod to finish, or set {DEADLINE_FIELD} on the NodePool"
            );
            script.holds.insert(
                script.pods.len(),
                Cause::new(BlockerClass::Never, message, remedy),
            );
        }
        script.pods.push(pod);
    }

    let annotated = pool.map(|pool| (pool, Policy::of_node_pool(&pool.meta.annotations, deadline)));
    let order = match annotated {
        Some((pool, Ok(Some(policy)))) => {
            assumptions.insert(format!(
                "`winddown controller` runs, and carries out the annotations of the NodePool {}.",
                pool.meta.name
            ));
            script.retry_seconds = 0;
            order(&script.pods, &snapshot.storage, &policy)
        }
        unannotated => {
            if let Some((pool, Err(fault))) = unannotated {
                assumptions.insert(format!(
                    "An annotation of the NodePool {} is ignored: {fault}.",
                    pool.meta.name
                ));
            }
            script.title =
                |order, phase| GROUPS[usize::from(order.phases[phase].slot.group)].to_owned();
            order_by_rank_alone(
                &script.pods,
                &Policy {
                    group_of: Some(karpenter_group),
                    ..all_at_once()
                },
            )
        }
    };
    (script, order)
}

/// A NodeClaim keeps the value that its pool had when the node was made.
fn pool_and_deadline<'a>(
    snapshot: &'a Snapshot,
    node: &Node,
    assumptions: &mut BTreeSet<String>,
) -> (Option<&'a NodePool>, Option<GoDuration>) {
    let claim = snapshot.node_claims.iter().find(|claim| {
        claim.status.node_name == node.name()
            || !node.provider_id.is_empty() && claim.status.provider_id == node.provider_id
    });
    let label = node
        .meta
        .labels
        .get(NODE_POOL_LABEL)
        .or(claim.and_then(|claim| claim.meta.labels.get(NODE_POOL_LABEL)));
    let pool = match (label, &snapshot.node_pools[..]) {
        (Some(name), pools) => pools.iter().find(|pool| pool.meta.name == *name),
        (None, [only]) => {
            assumptions.insert(format!(
                "Nodes without the label {NODE_POOL_LABEL} belong to the NodePool {}.",
                only.meta.name
            ));
            Some(only)
        }
        (None, _) => None,
    };
    let spec = claim
        .map(|claim| &claim.spec)
        .or(pool.map(|pool| &pool.spec.template.spec));
    if spec.is_none() {
        assumptions.insert(format!(
            "A node whose NodePool and NodeClaim are not in the input has no {DEADLINE_FIELD}."
        ));
    }
    (pool, spec.and_then(|spec| spec.termination_grace_period))
}
