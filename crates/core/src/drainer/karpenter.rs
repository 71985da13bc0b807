//! Karpenter's groups and deadline, and the NodePool and NodeClaim of a node.

use rustc_hash::FxHashMap;

use crate::model::{
    LONGEST_SECONDS, Millis, NODE_POOL_LABEL, Node, NodeClaim, NodePool, Pod, Snapshot, Timestamp,
    duration::GoDuration,
};

pub const DEADLINE_FIELD: &str = "terminationGracePeriod";
/// Karpenter writes its deadline here, and obeys a value that someone else has written.
pub const DEADLINE_ANNOTATION: &str = "karpenter.sh/nodeclaim-termination-timestamp";
pub const GROUP_TITLES: [&str; 4] = [
    "ordinary pods",
    "ordinary DaemonSet pods",
    "critical pods",
    "critical DaemonSet pods",
];

/// A position in [`GROUP_TITLES`]. Karpenter reads only the name of the priority class.
///
/// Upstream, `groupPodsByPriority`: <https://github.com/kubernetes-sigs/karpenter/blob/2266468104f36373ed002241afaee2d3bbc26078/pkg/controllers/node/termination/terminator/terminator.go>
pub fn group(pod: &Pod) -> u8 {
    let class = &*pod.spec.priority_class_name;
    let is_critical = matches!(class, "system-cluster-critical" | "system-node-critical");
    2 * u8::from(is_critical) + u8::from(pod.is_controlled_by("DaemonSet"))
}

/// Karpenter deletes a pod, whatever its group and its budget, when only its own grace is left.
///
/// Upstream: <https://github.com/kubernetes-sigs/karpenter/blob/2266468104f36373ed002241afaee2d3bbc26078/pkg/controllers/node/termination/terminator/terminator.go>
pub fn deletes_at(pod: &Pod, deadline: Millis) -> Millis {
    deadline - pod.grace_seconds() * 1000
}

/// What Karpenter knows of one node.
#[derive(Clone, Copy, Debug)]
pub struct Membership<'a> {
    pub node: &'a Node,
    pub claim: Option<&'a NodeClaim>,
    pub pool: Option<&'a NodePool>,
}

impl<'a> Membership<'a> {
    /// `claim_by_key` looks a claim up by one of its [`NodeClaim::node_keys`].
    pub fn find(
        node: &'a Node,
        claim_by_key: impl Fn(&str) -> Option<&'a NodeClaim>,
        pool_by_name: impl Fn(&str) -> Option<&'a NodePool>,
    ) -> Self {
        let claim = claim_by_key(&node.provider_id).or_else(|| claim_by_key(node.name()));
        let found = Self {
            node,
            claim,
            pool: None,
        };
        Self {
            pool: found.pool_name().and_then(pool_by_name),
            ..found
        }
    }

    pub fn pool_name(&self) -> Option<&'a str> {
        let of_claim = || self.claim?.meta.labels.value(NODE_POOL_LABEL);
        self.node
            .meta
            .labels
            .value(NODE_POOL_LABEL)
            .or_else(of_claim)
    }

    /// Whether the pool asks anything of `winddown controller`.
    pub fn pool_is_annotated(&self) -> bool {
        let mut annotations = self
            .pool
            .iter()
            .flat_map(|pool| pool.meta.annotations.iter());
        annotations.any(|(key, _)| key.starts_with("winddown/"))
    }

    /// A NodeClaim keeps the value that its pool had when the node was made.
    pub fn termination_grace_period(&self) -> Option<GoDuration> {
        let of_pool = self.pool.map(|pool| &pool.spec.template.spec);
        self.claim
            .map(|claim| &claim.spec)
            .or(of_pool)?
            .termination_grace_period
    }

    /// `None` until the node's removal is committed. A taint alone can be rolled back.
    pub fn deleted_at(&self) -> Option<Millis> {
        let of_claim = self.claim.and_then(|claim| claim.meta.deletion_timestamp);
        of_claim
            .or(self.node.meta.deletion_timestamp)
            .map(Timestamp::as_millisecond)
    }

    /// Upstream, `nodeTerminationTime`: <https://github.com/kubernetes-sigs/karpenter/blob/2266468104f36373ed002241afaee2d3bbc26078/pkg/controllers/node/termination/controller.go>
    pub fn stated_deadline(&self) -> Option<Millis> {
        let text = self.claim?.meta.annotations.value(DEADLINE_ANNOTATION)?;
        text.parse().ok().map(Timestamp::as_millisecond)
    }

    /// The deadline of a removal that was committed at that time.
    pub fn deadline(&self, deleted_at: Millis) -> Option<Millis> {
        let seconds = self
            .termination_grace_period()
            .map(|it| it.seconds().clamp(0, LONGEST_SECONDS));
        self.stated_deadline()
            .or(seconds.map(|seconds| deleted_at + seconds * 1000))
    }
}

/// Finds the [`Membership`] of a snapshot's nodes.
pub struct Memberships<'a> {
    claims: FxHashMap<&'a str, &'a NodeClaim>,
    pools: &'a [NodePool],
}

impl<'a> Memberships<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let keyed = |claim: &'a NodeClaim| claim.node_keys().map(move |key| (key.as_str(), claim));
        Self {
            claims: snapshot.node_claims.iter().flat_map(keyed).collect(),
            pools: &snapshot.node_pools,
        }
    }

    pub fn of(&self, node: &'a Node) -> Membership<'a> {
        let pool = |name: &str| self.pools.iter().find(|pool| pool.meta.name == name);
        Membership::find(node, |key| self.claims.get(key).copied(), pool)
    }
}
