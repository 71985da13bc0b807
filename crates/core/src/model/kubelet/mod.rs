//! A kubelet's settings, after its files and flags are merged, and where each came from.

mod distribution;
mod shutdown;
mod threshold;

use std::collections::BTreeMap;

pub use distribution::*;
use serde::{Deserialize, Serialize};
pub use shutdown::*;
pub use threshold::*;

use super::{Labels, Map, Origin, Text, duration::GoDuration};

#[derive(Clone, Debug, Default)]
pub struct KubeletSettings {
    /// In force, with the default hard thresholds filled in where the kubelet would.
    pub config: KubeletConfig,
    /// What was merged, lowest precedence first.
    pub layers: Vec<Layer>,
    pub distribution: Distribution,
    /// A field that seems unset may stand in a file that is not in the input.
    pub is_partial: bool,
    /// A value of the wrong type. The kubelet does not start.
    pub decoding_faults: Vec<ConfigFault>,
}

/// The fields of a KubeletConfiguration that winddown reads.
///
/// Upstream, the defaults: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/apis/config/v1beta1/defaults.go#L61-L326>
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct KubeletConfig {
    pub shutdown_grace_period: GoDuration,
    pub shutdown_grace_period_critical_pods: GoDuration,
    pub shutdown_grace_period_by_pod_priority: Vec<PriorityPeriod>,
    pub eviction_hard: Labels,
    pub eviction_soft: Labels,
    pub eviction_soft_grace_period: Labels,
    pub eviction_minimum_reclaim: Labels,
    pub eviction_max_pod_grace_period: i32,
    pub merge_default_eviction_settings: bool,
    /// `None` is the default, `["pods"]`.
    pub enforce_node_allocatable: Option<Vec<Text>>,
    /// `None` is the default, true.
    pub local_storage_capacity_isolation: Option<bool>,
    pub feature_gates: Map<bool>,
    pub static_pod_path: Text,
    pub container_runtime_endpoint: Text,
}

/// One file, endpoint or set of flags, as the fields of a KubeletConfiguration.
#[derive(Clone, Debug, Default)]
pub struct Layer {
    pub kind: LayerKind,
    pub values: serde_json::Map<String, serde_json::Value>,
    pub origin: Origin,
    /// Where the fields that are not entries under `origin` were written: flags, and YAML inside a
    /// string.
    pub field_origins: BTreeMap<String, Origin>,
}

/// In order of precedence.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum LayerKind {
    /// What a distribution sets unless told otherwise.
    DistributionDefaults,
    /// A KubeletConfiguration held in a ConfigMap, or in a string of another document.
    Embedded,
    /// A KubeletConfiguration as `--config` takes it.
    #[default]
    File,
    /// Part of another document, such as a k0s worker profile, which the distribution merges into the
    /// file.
    Profile,
    DropIn,
    Flags,
    /// `/configz`: what a running kubelet has in force, so nothing is merged over it.
    Configz,
}

/// A reason for which the kubelet refuses to start.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ConfigFault {
    /// The KubeletConfiguration field to look at.
    pub field: Text,
    pub message: String,
}

impl ConfigFault {
    pub fn new(field: &str, message: impl Into<String>) -> Self {
        Self {
            field: field.into(),
            message: message.into(),
        }
    }
}

impl KubeletConfig {
    pub fn gate(&self, name: &str) -> Option<bool> {
        self.feature_gates.get(name).copied()
    }
}

impl Layer {
    pub fn origin_of(&self, field: &str) -> Origin {
        self.field_origins
            .get(field)
            .cloned()
            .unwrap_or_else(|| self.origin.entry(field))
    }
}

impl KubeletSettings {
    /// The last layer that sets a field, or `None` where the kubelet's default holds.
    pub fn layer_of(&self, field: &str) -> Option<&Layer> {
        self.layers
            .iter()
            .rev()
            .find(|layer| layer.values.contains_key(field))
    }

    pub fn origin_of(&self, field: &str) -> Option<Origin> {
        self.layer_of(field).map(|layer| layer.origin_of(field))
    }

    /// `config.yaml:12`, an endpoint, or "the kubelet's default".
    pub fn describe_source(&self, field: &str) -> String {
        self.origin_of(field).map_or_else(
            || "the kubelet's default".to_owned(),
            |origin| origin.to_string(),
        )
    }

    /// Every reason for which the kubelet would not start with these settings.
    ///
    /// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/apis/config/validation/validation.go#L47-L410>
    pub fn faults(&self) -> Vec<ConfigFault> {
        let mut faults = self.decoding_faults.clone();
        faults.extend(self.config.shutdown_faults());
        faults.extend(self.config.thresholds().err());
        faults
    }
}
