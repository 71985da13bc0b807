//! The node groups to which cluster-autoscaler would add a node. It judges a group by an empty copy
//! of one of its nodes.
//!
//! Upstream: <https://github.com/kubernetes/autoscaler/blob/cluster-autoscaler-1.36.1/cluster-autoscaler/core/scaleup/orchestrator/orchestrator.go>

use super::pool::{NODES, Pool, Shapes, nodes_where};
use crate::{
    drainer::AutoscalerFlags,
    model::{ApiKind, AutoscalerStatus, NODE_POOL_LABEL, Node, NodeGroup, Snapshot},
};

/// It writes its status every ten seconds, and leaves it behind if it is killed.
const STALE_SECONDS: i64 = 600;

pub fn pools(snapshot: &Snapshot) -> Vec<Pool<'_>> {
    let flags = AutoscalerFlags::find(snapshot);
    let pool = |nodes, doubt: Option<&str>| Pool {
        autoscaler: "cluster-autoscaler",
        least_priority: Some(flags.least_priority()),
        doubt: doubt.map(str::to_owned),
        nodes,
        ..Pool::default()
    };
    let is_stale = |status: &AutoscalerStatus| {
        let times = status.written_at().zip(snapshot.taken_at);
        times.is_some_and(|(then, now)| now.as_second() - then.as_second() > STALE_SECONDS)
    };
    let is_refused = snapshot.was_refused(ApiKind::CONFIG_MAP.name);
    let all_workers = || nodes_where(snapshot, may_be_managed);
    let status = match &snapshot.autoscaler_status {
        _ if flags.is_stopped => return Vec::new(),
        Some(status) if is_stale(status) || !status.cluster_wide.is_working() => return Vec::new(),
        Some(status) if !status.node_groups.is_empty() => status,
        Some(_) => {
            return vec![pool(
                all_workers(),
                Some("how far its node groups may grow"),
            )];
        }
        None if is_refused => {
            let doubt = "whether it runs: that needs the right to `list` the ConfigMap kube-system/cluster-autoscaler-status";
            return vec![pool(all_workers(), Some(doubt))];
        }
        None => return Vec::from_iter(flags.is_found().then(|| pool(all_workers(), None))),
    };

    let groups = &status.node_groups;
    let group_of = |node: &Node| group_of(node, groups).filter(|_| may_be_managed(node));
    let (mut pools, mut unmatched) = (Vec::new(), Vec::new());
    let members: Vec<_> = snapshot.nodes.iter().map(group_of).collect();
    let workers = all_workers();
    for (at, group) in groups.iter().enumerate() {
        let nodes: Vec<usize> = workers
            .iter()
            .copied()
            .filter(|&it| members[it] == Some(at))
            .collect();
        let is_empty = nodes.is_empty();
        if is_empty && group.health.cloud_provider_target > 0 {
            unmatched.push(group);
            continue;
        }
        let unregistered = (group.health.cloud_provider_target - nodes.len() as i64).max(0);
        let coming = unregistered * i64::from(group.scale_up.status == "InProgress");
        pools.push(Pool {
            place: format!(" to the node group {}", group.name),
            remaining: vec![(NODES, group.headroom().saturating_add(coming))],
            shapes: if is_empty {
                Shapes::Any
            } else {
                Shapes::Copies
            },
            ..pool(
                nodes,
                is_empty.then_some("whether this group's nodes suit the pod: it has none now"),
            )
        });
    }
    let has_full_group = unmatched.iter().any(|it| it.headroom() == 0);
    let doubt = has_full_group.then_some("which node group suits the pod: some cannot grow");
    let others = workers.into_iter().filter(|&it| members[it].is_none());
    let headroom = unmatched
        .iter()
        .map(|it| it.headroom())
        .fold(0, i64::saturating_add);
    pools.push(Pool {
        remaining: vec![(NODES, headroom)],
        ..pool(others.collect(), doubt)
    });
    pools
}

fn may_be_managed(node: &Node) -> bool {
    let labels = &node.meta.labels;
    !labels.has("node-role.kubernetes.io/control-plane") && !labels.has(NODE_POOL_LABEL)
}

/// The status names no nodes. Providers put a group's name into its nodes' names or labels, or a
/// pool's label into the group's name.
fn group_of(node: &Node, groups: &[NodeGroup]) -> Option<usize> {
    let is_of_pool = |key: &str| ["group", "pool"].iter().any(|it| key.contains(it));
    let pools = || {
        node.meta
            .labels
            .iter()
            .filter(|it| is_of_pool(it.0) && !it.1.is_empty())
    };
    let name = |at: &usize| {
        let last = groups[*at].name.rsplit('/').next().unwrap_or_default();
        last.trim_end_matches("-grp")
    };
    let all = || 0..groups.len();
    let by_label = all().find(|at| pools().any(|(_, value)| value == name(at)));
    let by_name = || {
        all()
            .filter(|at| node.name().starts_with(name(at)))
            .max_by_key(|at| name(at).len())
    };
    let by_part = || {
        let mut found =
            all().filter(|at| pools().any(|(_, value)| name(at).contains(&format!("-{value}-"))));
        found.next().filter(|_| found.next().is_none())
    };
    by_label.or_else(by_name).or_else(by_part)
}
