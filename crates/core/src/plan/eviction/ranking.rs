//! The order in which the kubelet evicts pods.

use std::cmp::Reverse;

use serde::Serialize;

use super::{DiskLayout, Measure, usage};
use crate::model::{Pod, Version, kubelet::Signal, stats::Summary};

#[derive(Clone, Debug)]
pub struct Ranked<'a> {
    pub pod: &'a Pod,
    /// `None` if the statistics lack the pod.
    pub usage: Option<i64>,
    /// `None` for inodes and processes, which cannot be requested.
    pub request: Option<i64>,
    /// What puts it ahead of the next pod. For the last pod, what puts it behind the one before.
    pub ranked_by: RankKey,
    key: Key,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum RankKey {
    /// The kubelet evicts a pod that it has no figures for first.
    NoStatistics,
    /// One uses more than it requests, and the other does not.
    Request,
    Priority,
    /// Usage less the request.
    Usage,
    /// The kubelet's order is arbitrary.
    Tie,
    /// Usage would decide, and is not known.
    Unknown,
    OnlyPod,
}

/// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/eviction/helpers.go#L680-L803>
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    standing: Standing,
    priority: i32,
    measured: bool,
    excess: Reverse<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    Unmeasured,
    OverRequest,
    WithinRequest,
}

/// The pods that can be evicted, the first victim first. Without the node's statistics, each pod is
/// assumed to use a tiny amount: over its request if it has none, and within it otherwise.
///
/// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/eviction/helpers.go#L819-L833>
pub fn rank<'a>(
    pods: impl IntoIterator<Item = &'a Pod>,
    summary: Option<&Summary>,
    signal: Signal,
    version: Version,
) -> Vec<Ranked<'a>> {
    let layout = summary.map_or_else(DiskLayout::default, |summary| {
        DiskLayout::of(summary, version)
    });
    let measure = signal.measure();
    let ranked = |pod: &'a Pod| {
        let stats = summary.and_then(|summary| summary.of_pod(pod));
        let usage = stats.map(|stats| usage::usage(pod, stats, signal, layout, version));
        // For inodes too, the kubelet subtracts the request in bytes.
        let subtracted = match measure {
            Measure::Memory => usage::request(pod, "memory", version),
            Measure::DiskBytes | Measure::Inodes => {
                usage::request(pod, "ephemeral-storage", version)
            }
            Measure::Processes => 0,
        };
        let request = matches!(measure, Measure::Memory | Measure::DiskBytes).then_some(subtracted);
        let assumed = usage.or(summary.is_none().then_some(1));
        let standing = match assumed {
            _ if measure == Measure::Processes => Standing::WithinRequest,
            None => Standing::Unmeasured,
            Some(usage) if usage > request.unwrap_or(0) => Standing::OverRequest,
            Some(_) => Standing::WithinRequest,
        };
        let excess = Reverse(assumed.map_or(0, |usage| usage.saturating_sub(subtracted)));
        let key = Key {
            standing,
            priority: pod.kubelet_priority(),
            measured: assumed.is_some(),
            excess,
        };
        Ranked {
            pod,
            usage,
            request,
            ranked_by: RankKey::OnlyPod,
            key,
        }
    };
    let evictable = pods
        .into_iter()
        .filter(|pod| !pod.is_finished() && !pod.is_critical_to_kubelet());
    let mut ranking: Vec<Ranked> = evictable.map(ranked).collect();
    ranking.sort_by_key(|it| (it.key, it.pod.meta.sort_key()));
    for at in 1..ranking.len() {
        let ranked_by = ranking[at - 1]
            .key
            .first_difference(ranking[at].key, summary.is_some());
        (ranking[at - 1].ranked_by, ranking[at].ranked_by) = (ranked_by, ranked_by);
    }
    ranking
}

impl Key {
    fn first_difference(self, next: Self, with_statistics: bool) -> RankKey {
        match self.standing {
            Standing::Unmeasured if next.standing != self.standing => RankKey::NoStatistics,
            _ if next.standing != self.standing => RankKey::Request,
            _ if next.priority != self.priority => RankKey::Priority,
            _ if !with_statistics => RankKey::Unknown,
            _ if next.measured != self.measured => RankKey::NoStatistics,
            _ if next.excess != self.excess => RankKey::Usage,
            _ => RankKey::Tie,
        }
    }
}
