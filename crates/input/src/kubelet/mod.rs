//! Kubelet settings: found in many forms, then merged as the kubelet or its distribution would.

mod choose;
mod flags;
mod forms;
mod merge;

pub(crate) use choose::assign;
pub(crate) use flags::find_flags;
pub use flags::layer_of_flags;
pub(crate) use forms::find_layers;
pub use merge::merge;
use winddown_core::model::{Distribution, Text, kubelet::Layer};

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
