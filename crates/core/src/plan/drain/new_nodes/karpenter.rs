//! The NodePools to which Karpenter would add a node.

use super::pool::{NODES, Pool, Shapes, nodes_where, size_of};
use crate::{
    model::{NODE_POOL_LABEL, Node, NodePool, Snapshot},
    scheduling::Amounts,
};

/// `removed` are nodes that Karpenter itself is removing, which count against no limit.
///
/// Upstream: <https://github.com/kubernetes-sigs/karpenter/blob/2266468104f36373ed002241afaee2d3bbc26078/pkg/controllers/provisioning/provisioner.go#L265>
pub fn pools<'a>(snapshot: &'a Snapshot, removed: &[&Node]) -> Vec<Pool<'a>> {
    if removed.is_empty() && is_stopped(snapshot) {
        return Vec::new();
    }
    if !snapshot.collected.contains("NodePool") {
        return Vec::from_iter(unseen_pool(snapshot, !removed.is_empty()));
    }
    let grows = |pool: &&NodePool| {
        let mut conditions = pool.status.conditions.iter();
        pool.meta.deletion_timestamp.is_none()
            && pool.spec.replicas.is_none()
            && conditions.all(|it| it.name != "Ready" || it.holds())
    };
    let pools = snapshot.node_pools.iter().filter(grows);
    pools.map(|it| pool(snapshot, it, removed)).collect()
}

/// A NodePool stays Ready when Karpenter stops. On EKS Auto Mode and AKS it has no Deployment.
fn is_stopped(snapshot: &Snapshot) -> bool {
    let mut workloads = snapshot.workloads.iter();
    let mut pods = snapshot.pods.iter().filter(|it| it.status.ready);
    workloads.any(|it| it.kind == "Deployment" && it.meta.name == "karpenter")
        && !pods.any(|it| it.family_name() == "karpenter")
}

fn unseen_pool(snapshot: &Snapshot, is_drainer: bool) -> Option<Pool<'_>> {
    let nodes = nodes_where(snapshot, |it| it.meta.labels.has(NODE_POOL_LABEL));
    let doubt = "what its NodePools allow: they are not in the input, or cannot be listed";
    (is_drainer || !nodes.is_empty()).then(|| Pool {
        autoscaler: "Karpenter",
        shapes: if is_drainer {
            Shapes::Any
        } else {
            Shapes::Copies
        },
        doubt: (!is_drainer).then(|| doubt.to_owned()),
        nodes,
        ..Pool::default()
    })
}

fn pool<'a>(snapshot: &'a Snapshot, pool: &'a NodePool, removed: &[&Node]) -> Pool<'a> {
    let is_member = |node: &Node| node.meta.labels.get(NODE_POOL_LABEL) == Some(&pool.meta.name);
    let nodes = nodes_where(snapshot, is_member);
    let total = |nodes: &mut dyn Iterator<Item = &Node>, name: &str| -> i64 {
        nodes
            .map(|it| {
                if name == NODES {
                    1
                } else {
                    size_of(it).get(name)
                }
            })
            .fold(0, i64::saturating_add)
    };
    let (limits, reported) = (
        Amounts::of(&pool.spec.limits),
        Amounts::of(&pool.status.resources),
    );
    let left = |name: &'a str| {
        let used = match pool.status.resources.has(name) {
            true => reported.get(name),
            false => total(&mut nodes.iter().map(|&at| &snapshot.nodes[at]), name),
        };
        // The status has dropped a node whose removal has begun.
        let still_counted =
            |it: &&Node| it.meta.deletion_timestamp.is_none() || !pool.status.resources.has(name);
        let freed = total(
            &mut removed
                .iter()
                .copied()
                .filter(|it| is_member(it))
                .filter(still_counted),
            name,
        );
        (
            name,
            limits.get(name).saturating_sub(used).saturating_add(freed),
        )
    };
    let names = pool.spec.limits.iter().map(|(name, _)| name.as_str());
    Pool {
        autoscaler: "Karpenter",
        place: format!(" to the NodePool {}", pool.meta.name),
        shapes: Shapes::Template(pool),
        remaining: names.filter(|it| *it != "pods").map(left).collect(),
        nodes,
        ..Pool::default()
    }
}
