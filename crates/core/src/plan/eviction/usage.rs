//! What a pod uses and requests, as the kubelet's eviction manager counts it.

use super::{DiskLayout, Measure, signals::signed};
use crate::model::{
    Behaviour, Container, Pod, Resources, Version, VolumeSource,
    kubelet::Signal,
    stats::{Filesystem, PodStats, Summary},
};

impl PodStats {
    /// Whether these are the pod's statistics. They are matched by UID, so that a new pod does not
    /// inherit the figures of an old one. A pod from a manifest has no UID, and is matched by name.
    pub fn is_about(&self, pod: &Pod) -> bool {
        match (pod.kubelet_uid(), self.pod.uid.as_str()) {
            ("", _) | (_, "") => pod.meta.sort_key() == (&self.pod.namespace, &self.pod.name),
            (own, reported) => own == reported,
        }
    }
}

impl Summary {
    pub fn of_pod(&self, pod: &Pod) -> Option<&PodStats> {
        self.pods.iter().find(|stats| stats.is_about(pod))
    }
}

pub(super) fn usage(
    pod: &Pod,
    stats: &PodStats,
    signal: Signal,
    layout: DiskLayout,
    version: Version,
) -> i64 {
    signed(match signal.measure() {
        Measure::Memory => stats
            .memory
            .and_then(|it| it.working_set_bytes)
            .unwrap_or(0),
        Measure::Processes if !version.has(Behaviour::ProcessCounts) => 0,
        Measure::Processes => stats
            .process_stats
            .and_then(|it| it.process_count)
            .unwrap_or(0),
        Measure::DiskBytes | Measure::Inodes => disk_usage(pod, stats, signal, layout),
    })
}

/// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/eviction/helpers.go#L534-L603>
fn disk_usage(pod: &Pod, stats: &PodStats, signal: Signal, layout: DiskLayout) -> u64 {
    let (with_layers, with_files) = match (layout, signal) {
        (DiskLayout::ImageDisk, Signal::NodeFs | Signal::NodeFsInodes) => (false, true),
        (DiskLayout::ImageDisk, _) => (true, false),
        (DiskLayout::SplitImages, Signal::ImageFs | Signal::ImageFsInodes) => (false, false),
        _ => (true, true),
    };
    let is_local = |used: &&Filesystem| {
        use VolumeSource::{ConfigMap, EmptyDir, GitRepo, HostPath};
        let source = pod
            .spec
            .volumes
            .iter()
            .find(|volume| volume.name == used.name)
            .map(|volume| &volume.source);
        matches!(
            source,
            Some(
                HostPath(_)
                    | ConfigMap
                    | GitRepo
                    | EmptyDir {
                        in_memory: false,
                        ..
                    }
            )
        )
    };
    let layers = stats
        .containers
        .iter()
        .filter_map(|it| it.rootfs.as_ref())
        .filter(|_| with_layers);
    let logs = stats.containers.iter().filter_map(|it| it.logs.as_ref());
    let files = logs
        .chain(stats.volumes.iter().filter(is_local))
        .filter(|_| with_files);
    let used = |it: &Filesystem| {
        if signal.measure() == Measure::Inodes {
            it.inodes_used
        } else {
            it.used_bytes
        }
    };
    layers
        .chain(files)
        .filter_map(used)
        .fold(0, u64::saturating_add)
}

pub(super) fn amount(resources: &Resources, name: &str) -> i64 {
    resources.get(name).map_or(0, |quantity| quantity.units())
}

/// The larger of what the running containers need together and what any step of the start needs.
pub(super) fn peak(pod: &Pod, with_sidecars: bool, of: impl Fn(&Container) -> i64) -> i64 {
    let (mut sidecars, mut start) = (0i64, 0);
    for container in &pod.spec.init_containers {
        let during = sidecars.saturating_add(of(container));
        start = start.max(during);
        if with_sidecars && container.is_sidecar() {
            sidecars = during;
        }
    }
    pod.spec
        .containers
        .iter()
        .map(of)
        .fold(sidecars, i64::saturating_add)
        .max(start)
}

/// `name` is `memory` or `ephemeral-storage`.
///
/// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/api/v1/resource/helpers.go#L33-L61>
pub(super) fn request(pod: &Pod, name: &str, version: Version) -> i64 {
    let (spec, resize) = (
        &pod.spec,
        pod.status
            .resize
            .as_ref()
            .filter(|_| version.has(Behaviour::InPlaceResize)),
    );
    let of = |container: &Container| {
        let held = resize.and_then(|resize| {
            resize
                .containers
                .iter()
                .find(|it| it.container == container.name)
        });
        let allocated = held
            .map(|held| &held.allocated)
            .filter(|allocated| allocated.has(name));
        amount(allocated.unwrap_or(&container.resources.requests), name)
    };
    let has_pod_level = !(spec.resources.requests.is_empty() && spec.resources.limits.is_empty());
    let request = if has_pod_level && version.has(Behaviour::PodLevelResources) {
        amount(&spec.resources.requests, name)
    } else {
        peak(pod, version.has(Behaviour::EvictionCountsSidecars), of)
    };
    if request == 0 {
        0
    } else {
        request.saturating_add(amount(&spec.overhead, name))
    }
}
