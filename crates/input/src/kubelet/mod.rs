//! Kubelet settings: found in many forms, then merged as the kubelet or its distribution would.

mod choose;
mod cloud;
mod flags;
mod forms;
mod merge;
mod sections;
mod stacks;

pub(crate) use choose::assign;
pub(crate) use flags::find_flags;
pub use flags::layer_of_flags;
pub(crate) use forms::find_layers;
pub use merge::merge;
use winddown_core::model::{
    Distribution, Text,
    kubelet::{Layer, LayerKind},
};

/// A layer of settings, and what is known of where it applies.
#[derive(Clone, Debug, Default)]
pub struct FoundLayer {
    pub layer: Layer,
    pub distribution: Distribution,
    /// The node that it belongs to. Empty if it names none.
    pub node: Text,
    /// The name of a k0s worker profile.
    pub profile: Text,
    /// The flags are a whole command line, and it has no `--config`.
    pub lacks_config_file: bool,
    /// It is from a whole Talos machine configuration, and not from a patch.
    pub is_whole_machine: bool,
    /// It goes over settings that are not known.
    pub is_partial: bool,
    /// The label of the nodes that it is meant for, as `key=value`.
    pub label: Text,
    /// The path under which the kubelet reads a copy of it.
    pub copy_path: Option<String>,
}

impl FoundLayer {
    fn is_overlay(&self) -> bool {
        matches!(self.layer.kind, LayerKind::DropIn | LayerKind::Flags)
    }
}

/// The fields that the plans read, which alone go into a snapshot file.
pub(crate) const READ_FIELDS: [&str; 14] = [
    "shutdownGracePeriod",
    "shutdownGracePeriodCriticalPods",
    "shutdownGracePeriodByPodPriority",
    "evictionHard",
    "evictionSoft",
    "evictionSoftGracePeriod",
    "evictionMinimumReclaim",
    "evictionMaxPodGracePeriod",
    "mergeDefaultEvictionSettings",
    "enforceNodeAllocatable",
    "localStorageCapacityIsolation",
    "featureGates",
    "staticPodPath",
    "containerRuntimeEndpoint",
];
