//! Karpenter's NodePools and NodeClaims.

use serde::Deserialize;

use super::{
    Condition, Meta, Millis, Origin, Pod, Requirement, Resources, Taint, Text, duration::GoDuration,
};

/// The label that links a node and its NodeClaim to their NodePool.
pub const NODE_POOL_LABEL: &str = "karpenter.sh/nodepool";
/// On a node that Karpenter is about to remove.
pub const KARPENTER_TAINT: &str = "karpenter.sh/disrupted";
pub const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";

impl Pod {
    /// Karpenter neither evicts such a pod nor waits for it.
    pub fn tolerates_karpenter(&self) -> bool {
        self.spec
            .tolerates(&Taint::new(KARPENTER_TAINT, "NoSchedule"))
    }

    /// Whether [`DO_NOT_DISRUPT`] is in force: `true`, or a duration from the pod's start that has
    /// not run out.
    ///
    /// Upstream, `IsDoNotDisruptActive`: <https://github.com/kubernetes-sigs/karpenter/blob/2266468104f36373ed002241afaee2d3bbc26078/pkg/utils/pod/scheduling.go>
    pub fn must_not_be_disrupted(&self, now_millis: Option<i64>) -> bool {
        let age = now_millis
            .zip(self.status.start_time)
            .map_or(0, |(now, start)| now - start.as_millisecond());
        self.meta
            .annotations
            .value(DO_NOT_DISRUPT)
            .is_some_and(|value| {
                value == "true"
                    || value
                        .parse::<GoDuration>()
                        .is_ok_and(|period| period.nanos / 1_000_000 > age.max(0))
            })
    }

    /// When a [`DO_NOT_DISRUPT`] duration runs out, if it is running now.
    pub fn do_not_disrupt_ends(&self, now: Millis) -> Option<Millis> {
        let period: GoDuration = self.meta.annotations.value(DO_NOT_DISRUPT)?.parse().ok()?;
        let start = self.status.start_time?.as_millisecond();
        Some(start + period.nanos / 1_000_000).filter(|end| (start..*end).contains(&now))
    }
}

impl NodeClaim {
    /// Its node's provider ID and name, as far as they are known.
    pub fn node_keys(&self) -> impl Iterator<Item = &Text> {
        [&self.status.provider_id, &self.status.node_name]
            .into_iter()
            .filter(|key| !key.is_empty())
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct NodePool {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    pub spec: NodePoolSpec,
    pub status: NodePoolStatus,
    #[serde(skip)]
    pub origin: Origin,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct NodePoolSpec {
    pub template: NodeClaimTemplate,
    pub limits: Resources,
    /// A pool with a fixed size adds no node for a pod.
    pub replicas: Option<i64>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct NodePoolStatus {
    /// The capacity of its nodes together.
    pub resources: Resources,
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct NodeClaimTemplate {
    pub metadata: Meta,
    pub spec: NodeClaimSpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct NodeClaim {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    pub spec: NodeClaimSpec,
    pub status: NodeClaimStatus,
    #[serde(skip)]
    pub origin: Origin,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeClaimSpec {
    pub termination_grace_period: Option<GoDuration>,
    pub requirements: Vec<Requirement>,
    pub taints: Vec<Taint>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeClaimStatus {
    pub node_name: Text,
    #[serde(rename = "providerID")]
    pub provider_id: Text,
}
