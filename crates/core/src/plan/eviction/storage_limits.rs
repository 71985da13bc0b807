//! Pods that are over their own storage limits. The kubelet evicts these with no pressure on the
//! node.

use serde::Serialize;

use super::{
    DiskLayout, GraceRule,
    signals::signed,
    usage::{amount, peak},
};
use crate::model::{
    Behaviour, Container, Pod, Text, Version, VolumeSource,
    stats::{Filesystem, PodStats},
};

const STORAGE: &str = "ephemeral-storage";

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct OverLimit {
    pub pod: Text,
    /// `emptyDir NAME`, `pod` or `container NAME`.
    pub scope: String,
    pub usage: i64,
    pub limit: i64,
    pub grace_seconds: i64,
}

/// The first limit that the pod exceeds, in the kubelet's order.
///
/// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/eviction/eviction_manager.go#L508-L609>
pub(super) fn exceeded(
    pod: &Pod,
    stats: &PodStats,
    layout: DiskLayout,
    version: Version,
) -> Option<OverLimit> {
    let used = |disk: Option<&Filesystem>| signed(disk.and_then(|it| it.used_bytes).unwrap_or(0));
    let limit_of = |container: &Container| amount(&container.resources.limits, STORAGE);
    let over = |scope: &dyn std::fmt::Display, usage: i64, limit: i64| {
        (usage > limit).then(|| {
            let grace_seconds = GraceRule::hard(version).runtime_seconds(pod);
            OverLimit {
                pod: pod.key(),
                scope: scope.to_string(),
                usage,
                limit,
                grace_seconds,
            }
        })
    };
    let volumes = pod.spec.volumes.iter().filter_map(|volume| {
        let VolumeSource::EmptyDir { size_limit, .. } = volume.source else {
            return None;
        };
        let usage = used(stats.volumes.iter().find(|it| it.name == volume.name));
        over(
            &format_args!("emptyDir {}", volume.name),
            usage,
            Some(size_limit?.units()).filter(|it| *it > 0)?,
        )
    });
    let is_limited = pod
        .spec
        .containers
        .iter()
        .chain(&pod.spec.init_containers)
        .any(|it| it.resources.limits.has(STORAGE));
    let total = peak(pod, true, limit_of).saturating_add(amount(&pod.spec.overhead, STORAGE));
    let whole = over(&"pod", used(stats.ephemeral_storage.as_ref()), total).filter(|_| is_limited);
    let sidecars = pod
        .spec
        .sidecars()
        .filter(|_| version.has(Behaviour::SidecarStorageLimits));
    let containers = pod
        .spec
        .containers
        .iter()
        .chain(sidecars)
        .filter(|it| limit_of(it) > 0)
        .filter_map(|container| {
            let own = stats
                .containers
                .iter()
                .find(|it| it.name == container.name)?;
            let layer = own
                .rootfs
                .as_ref()
                .filter(|_| layout == DiskLayout::OneDisk);
            let usage = used(own.logs.as_ref()).saturating_add(used(layer));
            over(
                &format_args!("container {}", container.name),
                usage,
                limit_of(container),
            )
        });
    volumes.chain(whole).chain(containers).next()
}
