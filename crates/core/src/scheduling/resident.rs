//! The pods on nodes. Each is kept small, because a search over every node is limited by the speed
//! of memory.

use super::Amounts;
use crate::model::{Pod, Resize, Version, VolumeSource};

/// A pod that takes up room on a node.
#[derive(Clone, Copy, Debug)]
pub struct Resident<'a> {
    pub pod: &'a Pod,
    /// Its number among the snapshot's [`crate::model::Likenesses`], or a higher one if it is like
    /// none of them.
    pub likeness: u32,
    pub priority: i32,
    /// `status.startTime` in seconds. A pod without one counts as the youngest.
    pub started: i64,
    pub terminating: bool,
    pub(super) has_anti_affinity: bool,
    pub(super) has_claims: bool,
    pub(super) has_host_ports: bool,
}

/// What pods of one likeness have in common.
pub(super) struct Pattern {
    pub request: Amounts,
    priority: i32,
    has_anti_affinity: bool,
    has_claims: bool,
    has_host_ports: bool,
}

impl Pattern {
    pub fn of(pod: &Pod, resize: Option<&Resize>, version: Version) -> Self {
        let is_claim = |source: &VolumeSource| {
            matches!(source, VolumeSource::Claim(_) | VolumeSource::Ephemeral(_))
        };
        Self {
            request: Amounts::requested_by(&pod.spec, resize, version),
            priority: pod.priority(),
            has_anti_affinity: !pod.spec.affinity.pod_anti_affinity.required.is_empty(),
            has_claims: pod
                .spec
                .volumes
                .iter()
                .any(|volume| is_claim(&volume.source)),
            has_host_ports: super::filters::ports::held_by(pod, version)
                .next()
                .is_some(),
        }
    }
}

impl<'a> Resident<'a> {
    /// A pod that is newly made from this one's labels and spec.
    pub(super) fn fresh(pod: &'a Pod, likeness: u32, patterns: &[Pattern]) -> Self {
        let Pattern {
            priority,
            has_anti_affinity,
            has_claims,
            has_host_ports,
            ..
        } = patterns[likeness as usize];
        Self {
            pod,
            likeness,
            priority,
            started: i64::MAX,
            terminating: false,
            has_anti_affinity,
            has_claims,
            has_host_ports,
        }
    }

    /// The pod as it is.
    pub(super) fn running(pod: &'a Pod, likeness: u32, patterns: &[Pattern]) -> Self {
        let started = pod
            .status
            .start_time
            .map_or(i64::MAX, |time| time.as_second());
        Self {
            started,
            terminating: pod.is_terminating(),
            ..Self::fresh(pod, likeness, patterns)
        }
    }

    /// The claims that the pod names, each with its namespace.
    pub(super) fn named_claims(&self) -> impl Iterator<Item = (&'a str, &'a str)> + use<'a> {
        let pod = self.pod;
        let volumes = if self.has_claims {
            &pod.spec.volumes[..]
        } else {
            &[]
        };
        volumes
            .iter()
            .filter_map(move |volume| match &volume.source {
                VolumeSource::Claim(name) => Some((pod.meta.namespace.as_str(), name.as_str())),
                _ => None,
            })
    }
}
