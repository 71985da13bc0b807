//! What sets a static pod apart: the kubelet reads it from a manifest, and the API holds at most a
//! mirror.
//!
//! Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/config/common.go#L60-L105>

use serde::Serialize;

use super::{Refusal, Text};

#[derive(Clone, Debug, PartialEq)]
pub struct StaticPod {
    /// The kubelet's UID (`config.hash`). Empty if only the manifest was read.
    pub uid: Text,
    /// `spec.priority` in the manifest. Means nothing when the evidence is
    /// [`Evidence::MirrorAlone`].
    pub number: Option<i32>,
    /// `spec.priorityClassName` in the manifest; from a mirror, it may be the global default's
    /// name.
    pub class: Text,
    pub evidence: Evidence,
    /// Why the API server refuses the mirror.
    pub mirror_refusal: Option<Refusal>,
    /// The kubelet gets it from `staticPodURL`, so there is no file to edit.
    pub from_url: bool,
}

/// What shows the priority that the kubelet sees.
///
/// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/pod/mirror_client.go#L69-L107>
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Evidence {
    KubeletPodList,
    Manifest,
    ManagedFields,
    /// The mirror shows 0, so the manifest has 0 or no number.
    MirrorAtZero,
    /// A mirror shows its class's value whether or not the manifest has a number.
    MirrorAlone,
}

impl StaticPod {
    pub fn kubelet_priority(&self) -> Option<i32> {
        (self.evidence != Evidence::MirrorAlone).then(|| self.number.unwrap_or(0))
    }
}
