//! The nodes that an autoscaler would add for a pod that fits nowhere.

mod autoscaler;
mod karpenter;
mod pool;

use pool::Pool;

use super::{
    blockers::{BlockerClass, Cause},
    recovery::Outlook,
};
use crate::{
    drainer::Drainer,
    model::{HOSTNAME_LABEL, Node, NodeSelector, Operator, Pod, Snapshot},
    scheduling::Cluster,
};

/// What a machine takes to be launched and to join.
pub(super) const NEW_NODE_SECONDS: i64 = 60;

pub(super) struct NewNodes<'a> {
    pools: Vec<Pool<'a>>,
}

impl<'a> NewNodes<'a> {
    pub fn new(outlook: Outlook<'a>, drainer: Drainer, drained: &[&Node]) -> Self {
        let snapshot = outlook.snapshot;
        let pools = match drainer {
            // It removes a node only if the pods fit on those that are left.
            Drainer::ClusterAutoscaler => Vec::new(),
            Drainer::Karpenter => karpenter::pools(snapshot, drained),
            _ => karpenter::pools(snapshot, &[]),
        };
        let groups = autoscaler::pools(snapshot).into_iter();
        let groups = groups.filter(|_| drainer != Drainer::ClusterAutoscaler);
        let joining = pool::nodes_where(snapshot, |it| outlook.is_joining(it)).into_iter();
        let joining = joining.map(|at| Pool {
            place: snapshot.nodes[at].name().into(),
            nodes: vec![at],
            remaining: vec![(pool::NODES, 1)],
            ..Pool::default()
        });
        Self {
            pools: joining.chain(pools).chain(groups).collect(),
        }
    }

    pub fn exist(&self) -> bool {
        !self.pools.is_empty()
    }

    /// Why no autoscaler looks at the pod, whatever its pools allow.
    pub fn why_ignored(&self, pod: &Pod) -> Option<&'static str> {
        let is_below = |pool: &Pool| pool.least_priority > Some(pod.priority());
        if pod.spec.has_resource_claims {
            Some(
                "by default no autoscaler adds a node for a resource claim: add a node with a free device",
            )
        } else if self.pools.iter().all(is_below) {
            Some(
                "cluster-autoscaler adds no node for a priority below --expendable-pods-priority-cutoff: raise the pod's priority, or add a node",
            )
        } else {
            None
        }
    }

    pub fn could_hold(&self, pod: &'a Pod, cluster: &Cluster<'a>) -> bool {
        self.best_offer(pod, cluster).is_some()
    }

    /// Takes room on a new node, and says on whose.
    pub fn take(&mut self, pod: &'a Pod, cluster: &Cluster<'a>) -> Option<Cause> {
        let (at, offer) = self.best_offer(pod, cluster)?;
        let pool = &mut self.pools[at];
        let waits = "a replacement fits no node now, and";
        let cause = match pool.autoscaler {
            "" => Cause::waiting(format!("{waits} the node {} is still joining", pool.place)),
            autoscaler => Cause::new(
                BlockerClass::AutoscalerAddsRoom,
                format!("{waits} {autoscaler} may add one{}", pool.place),
                "nothing, as long as the cloud has a machine to give",
            ),
        };
        let cause = match &offer.doubt {
            Some(doubt) => cause.doubted(format!("add a node first, or find out {doubt}")),
            None => cause,
        };
        pool.accept(offer);
        Some(cause)
    }

    fn best_offer(&self, pod: &'a Pod, cluster: &Cluster<'a>) -> Option<(usize, pool::Offer)> {
        // By default neither autoscaler adds a node for a resource claim.
        if !self.exist() || pod.spec.has_resource_claims || is_pinned(pod, cluster.snapshot) {
            return None;
        }
        let incoming = cluster.incoming(pod);
        let offers = self.pools.iter().enumerate();
        let offers = offers.filter_map(|(at, pool)| Some((at, pool.offer(&incoming)?)));
        offers.min_by_key(|(_, offer)| offer.doubt.is_some())
    }
}

/// Whether the pod or one of its volumes names the very node that it is on.
pub(super) fn is_pinned(pod: &Pod, snapshot: &Snapshot) -> bool {
    // The drivers of local disks each have a topology key of their own.
    let is_of_one_node = |key: &str, value: &str| {
        [HOSTNAME_LABEL, "metadata.name"].contains(&key)
            || value == pod.node
            || key.ends_with("/node")
    };
    let names_node = |selector: &NodeSelector| {
        selector.node_selector_terms.iter().all(|term| {
            let mut all = term.match_expressions.iter().chain(&term.match_fields);
            all.any(|it| {
                it.operator == Operator::In
                    && matches!(&it.values[..], [only] if is_of_one_node(&it.key, only))
            })
        })
    };
    pod.spec.node_selector.has(HOSTNAME_LABEL)
        || pool::node_selectors(pod, snapshot).any(names_node)
}
