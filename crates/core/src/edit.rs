//! The changes that mend a finding.

use serde_json::Value;

use crate::model::{Distribution, Origin, Text, kubelet::LayerKind};

/// Changes the entry at a JSON pointer below an origin.
#[derive(Clone, Debug, PartialEq)]
pub struct Edit {
    pub origin: Origin,
    pub path: String,
    pub change: Change,
    pub subject: Subject,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    /// A map is merged into the one that is there.
    Set(Value),
    /// Gives the entry another key.
    Rename(&'static str),
}

/// What an edit changes, for planning it again and for printing it where no file can be edited.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    /// The layer of settings at the edit's origin.
    Kubelet {
        form: LayerKind,
        distribution: Distribution,
    },
    StaticPod {
        family: Text,
        distribution: Distribution,
        from_manifest: bool,
    },
    /// The pods of a workload, or a pod without one. `admitted` means that it was read from a
    /// cluster or a dump.
    Pods {
        family: Text,
        kind: Text,
        admitted: bool,
    },
}
