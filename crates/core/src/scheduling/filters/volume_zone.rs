//! VolumeZone: a volume's zone and region labels must name the node's.
//!
//! Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/scheduler/framework/plugins/volumezone/volume_zone.go#L198-L246>

use crate::model::{Node, PersistentVolume};

/// Each deprecated label with its successor.
const LABELS: [[&str; 2]; 2] = [
    [
        "failure-domain.beta.kubernetes.io/zone",
        "topology.kubernetes.io/zone",
    ],
    [
        "failure-domain.beta.kubernetes.io/region",
        "topology.kubernetes.io/region",
    ],
];

pub fn reaches(volume: &PersistentVolume, node: &Node) -> bool {
    let labels = &node.meta.labels;
    let agrees = |key, successor| {
        let own = || labels.value(key).or_else(|| labels.value(successor));
        volume
            .meta
            .labels
            .value(key)
            .is_none_or(|listed| listed.split("__").any(|it| Some(it.trim()) == own()))
    };
    LABELS
        .iter()
        .all(|[old, new]| agrees(old, new) && agrees(new, new))
        || !LABELS.as_flattened().iter().any(|key| labels.has(key))
}
