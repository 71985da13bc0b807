//! A preemption without its explanation, for simulations that make many.

use super::{Budgets, victims::Cleared};
use crate::{model::Pod, scheduling::Cluster};

/// Up to this many nodes the scheduler compares them all. Above, it samples, and so does this.
const SMALL_CLUSTER: usize = 100;
const SAMPLE: usize = 3;

/// The node that a pod which fits nowhere would take, and its victims. The search begins at the
/// node `start`.
pub fn make_room<'a>(
    cluster: &Cluster<'a>,
    budgets: &Budgets<'a>,
    pod: &'a Pod,
    start: usize,
) -> Option<(usize, Vec<&'a Pod>)> {
    if pod.spec.preemption_policy == "Never" {
        return None;
    }
    let (incoming, mut ledger, nodes) = (
        cluster.incoming(pod),
        budgets.ledger(),
        cluster.snapshot.nodes.len(),
    );
    let select = |node| {
        Cleared::new(&incoming, node, incoming.check(node).err()?)
            .ok()?
            .select(&mut ledger)
    };
    let candidates = (start..nodes).chain(0..start).filter_map(select);
    let best = candidates
        .take(if nodes <= SMALL_CLUSTER {
            nodes
        } else {
            SAMPLE
        })
        .min_by_key(|it| it.score)?;
    Some((
        best.node,
        best.victims.iter().map(|victim| victim.pod).collect(),
    ))
}
