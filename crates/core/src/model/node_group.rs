//! What cluster-autoscaler writes about itself in its status ConfigMap.

use serde::{Deserialize, Serialize};

use super::{Text, Timestamp};

pub const AUTOSCALER_STATUS_NAME: &str = "cluster-autoscaler-status";

/// Upstream: <https://github.com/kubernetes/autoscaler/blob/cluster-autoscaler-1.36.1/cluster-autoscaler/clusterstate/api/types.go>
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AutoscalerStatus {
    /// In Go's default format, such as `2026-01-05 09:00:00.25 +0000 UTC`.
    pub time: String,
    pub cluster_wide: NodeGroup,
    pub node_groups: Vec<NodeGroup>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeGroup {
    pub name: Text,
    pub health: GroupHealth,
    pub scale_up: ScaleUp,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct GroupHealth {
    pub status: Text,
    pub cloud_provider_target: i64,
    pub max_size: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ScaleUp {
    pub status: Text,
}

impl AutoscalerStatus {
    pub fn written_at(&self) -> Option<Timestamp> {
        let [date, time, offset, ..] = self.time.split(' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        format!("{date}T{time}{offset}").parse().ok()
    }
}

impl NodeGroup {
    pub fn is_working(&self) -> bool {
        self.health.status != "Unhealthy" && self.scale_up.status != "Backoff"
    }

    /// How many nodes it may still get.
    pub fn headroom(&self) -> i64 {
        let unused = self
            .health
            .max_size
            .saturating_sub(self.health.cloud_provider_target);
        unused.max(0) * i64::from(self.is_working())
    }
}
