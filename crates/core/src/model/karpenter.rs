//! Karpenter's NodePools and NodeClaims.

use serde::Deserialize;

use super::{Meta, Origin, Requirement, Text, duration::GoDuration};

/// The label that links a node and its NodeClaim to their NodePool.
pub const NODE_POOL_LABEL: &str = "karpenter.sh/nodepool";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct NodePool {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    pub spec: NodePoolSpec,
    #[serde(skip)]
    pub origin: Origin,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct NodePoolSpec {
    pub template: NodeClaimTemplate,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct NodeClaimTemplate {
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
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeClaimStatus {
    pub node_name: Text,
    #[serde(rename = "providerID")]
    pub provider_id: Text,
}
