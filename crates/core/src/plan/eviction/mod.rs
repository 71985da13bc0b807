//! What the kubelet does when its node runs short of memory, disk or processes.
//!
//! Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/eviction/eviction_manager.go#L248-L446>

mod grace;
mod ranking;
mod signals;
mod storage_limits;
mod unknowns;
mod usage;

use std::sync::Arc;

pub use grace::*;
pub use ranking::*;
use rayon::prelude::*;
use serde::Serialize;
pub use signals::{
    DiskLayout, Measure, Observation, deciding_threshold, observe, thresholds_in_force,
};
pub use storage_limits::OverLimit;

use super::{Cause, NodePlan, Phase, Plan, PlannedPod, Spared, shutdown::Setting, stopping};
use crate::model::{
    KubeletSettings, Node, Pod, Snapshot, Version,
    kubelet::{KubeletConfig, Signal, Threshold, default_hard_thresholds},
};

pub type EvictionPlan = Plan<Eviction, NodeEviction, PodEviction>;
pub type NodeEvictionPlan = NodePlan<NodeEviction, PodEviction>;

#[derive(Clone, Debug, Serialize)]
pub struct Eviction {
    pub signal: Signal,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeEviction {
    pub kubernetes_version: Version,
    /// `None` without statistics.
    pub disk_layout: Option<DiskLayout>,
    /// For every signal.
    pub thresholds: Vec<Headroom>,
    /// How the deciding threshold sets each pod's grace.
    pub grace_rule: String,
    /// The settings that decide, and where each came from.
    pub settings: Vec<Setting>,
    /// Given while the deciding threshold is met.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub relief: Option<Relief>,
    pub over_storage_limit: Vec<OverLimit>,
}

/// One threshold beside what the node has. Amounts are bytes, inodes or processes, and null where
/// unknown.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Headroom {
    pub signal: Signal,
    pub hard: bool,
    /// As written, such as `10%`.
    pub threshold: String,
    /// How long it must be met before the kubelet acts.
    pub wait_seconds: i64,
    pub available: Option<i64>,
    /// Negative once the threshold is met.
    pub headroom: Option<i64>,
    pub met: Option<bool>,
    /// Whether the plan's grace follows this threshold.
    pub decides: bool,
}

/// What it takes to end the pressure.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Relief {
    /// Includes the minimum reclaim.
    pub needed: i64,
    /// What all evictable pods use together.
    pub reclaimable: i64,
    /// `None` if evicting every pod is not enough.
    pub evictions: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PodEviction {
    pub usage: Option<i64>,
    pub request: Option<i64>,
    pub ranked_by: RankKey,
}

pub fn plan(snapshot: &Snapshot, nodes: &[&Node], signal: Signal) -> EvictionPlan {
    let mut plans: Vec<_> = nodes
        .par_iter()
        .map(|node| plan_node(node, snapshot.pods_on(node.name()), signal))
        .collect();
    // Finding a setting's line parses its file, so nodes that share their settings share the work.
    let mut sources = rustc_hash::FxHashMap::default();
    for (node, plan) in nodes.iter().zip(&mut plans) {
        let Some(kubelet) = usable_settings(node) else {
            continue;
        };
        for Setting { name, source, .. } in &mut plan.detail.settings {
            source.clone_from(
                sources
                    .entry((Arc::as_ptr(kubelet), *name))
                    .or_insert_with(|| kubelet.describe_source(name)),
            );
        }
    }
    let assumptions = [
        snapshot.assumption_sentences(),
        unknowns::assumptions(snapshot, nodes, signal),
        reported_pressure(nodes),
    ]
    .concat();
    Plan::new(Cause::Eviction, Eviction { signal }, plans, assumptions)
}

/// A kubelet goes on reporting pressure for a while after its statistics have recovered.
fn reported_pressure(nodes: &[&Node]) -> Vec<String> {
    let kinds = [
        ("memory", "memory.available"),
        ("disk", "nodefs.available"),
        ("pid", "pid.available"),
    ];
    let sentence = |(kind, signal)| {
        let taint = format!("node.kubernetes.io/{kind}-pressure");
        let names = Vec::from_iter(
            nodes
                .iter()
                .filter(|it| it.has_taint(&taint))
                .map(|it| it.name()),
        );
        (!names.is_empty()).then(|| {
            format!("Kubernetes has tainted {} for {kind} pressure, whatever the statistics show; --signal {signal} plans that.", crate::wording::some_of(names))
        })
    };
    kinds.into_iter().filter_map(sentence).collect()
}

fn usable_settings(node: &Node) -> Option<&Arc<KubeletSettings>> {
    node.kubelet
        .as_ref()
        .filter(|kubelet| kubelet.config.thresholds().is_ok())
}

fn plan_node(node: &Node, pods: &[Pod], signal: Signal) -> NodeEvictionPlan {
    let (summary, version) = (node.stats.as_deref(), node.version);
    let defaults = KubeletConfig {
        eviction_hard: default_hard_thresholds(version),
        ..KubeletConfig::default()
    };
    let config = usable_settings(node).map_or(&defaults, |kubelet| &kubelet.config);
    let disk_layout = summary.map(|summary| DiskLayout::of(summary, version));
    let layout = disk_layout.unwrap_or_default();
    let thresholds = thresholds_in_force(config, layout, version).unwrap_or_default();
    let seen = |signal| observe(summary?, signal);
    let deciding = deciding_threshold(
        &thresholds,
        signal,
        seen(signal),
        stated_capacity(node, signal),
    );
    let is_soft = deciding.is_some_and(|it| !it.is_hard());
    let rule = if is_soft {
        GraceRule::soft(config, version)
    } else {
        GraceRule::hard(version)
    };
    let ranking = rank(pods, summary, signal, version);

    let headroom = |threshold: &Threshold| {
        let seen = seen(threshold.signal);
        Headroom {
            signal: threshold.signal,
            hard: threshold.is_hard(),
            threshold: threshold.written.clone(),
            wait_seconds: threshold.grace_period.seconds(),
            available: seen.map(|seen| seen.available),
            headroom: seen.map(|seen| threshold.headroom(seen)),
            met: seen.map(|seen| threshold.is_met(seen)),
            decides: deciding.is_some_and(|it| std::ptr::eq(it, threshold)),
        }
    };
    let setting = |name, value| Setting {
        name,
        value,
        source: "the kubelet's default".to_owned(),
    };
    let level = deciding.map(|it| setting(it.field, format!("{signal}<{}", it.written)));
    let maximum = is_soft.then(|| {
        setting(
            MAX_GRACE_FIELD,
            config.eviction_max_pod_grace_period.to_string(),
        )
    });
    let isolated = summary.filter(|_| config.local_storage_capacity_isolation != Some(false));
    let over_limit =
        |it: &Ranked| storage_limits::exceeded(it.pod, isolated?.of_pod(it.pod)?, layout, version);
    let detail = NodeEviction {
        kubernetes_version: version,
        disk_layout,
        thresholds: thresholds.iter().map(headroom).collect(),
        grace_rule: rule.describe(),
        settings: level.into_iter().chain(maximum).collect(),
        relief: seen(signal).and_then(|seen| Relief::new(&thresholds, signal, seen, &ranking)),
        over_storage_limit: ranking.iter().filter_map(over_limit).collect(),
    };
    let spared = pods
        .iter()
        .filter_map(|pod| Some(Spared::new(pod, why_spared(pod)?)))
        .collect();
    NodePlan {
        name: node.meta.name.clone(),
        detail,
        phases: phases(&ranking, rule, version),
        spared,
    }
}

fn stated_capacity(node: &Node, signal: Signal) -> Option<i64> {
    let name = match signal.measure() {
        Measure::Memory => "memory",
        Measure::DiskBytes => "ephemeral-storage",
        Measure::Inodes | Measure::Processes => return None,
    };
    node.capacity.get(name).map(|capacity| capacity.units())
}

fn why_spared(pod: &Pod) -> Option<&'static str> {
    match pod {
        _ if pod.is_static() => Some("static pod"),
        _ if pod.is_finished() => Some("already finished"),
        _ => pod.is_critical_to_kubelet().then_some("critical priority"),
    }
}

/// The kubelet evicts one pod at a time, and waits for it.
///
/// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/eviction/eviction_manager.go#L188-L223>
fn phases(ranking: &[Ranked], rule: GraceRule, version: Version) -> Vec<Phase<PodEviction>> {
    let mut end_seconds = 0;
    let phase = |&Ranked {
                     pod,
                     usage,
                     request,
                     ranked_by,
                     ..
                 }: &Ranked| {
        let (grace, setting) = match super::stopping::grace_under_way(pod) {
            Some(grace) => (grace, "deletionGracePeriodSeconds"),
            None => (rule.pod_seconds(pod), rule.setting()),
        };
        let given = stopping::runtime_seconds(grace, version);
        let limited_by =
            (given != stopping::runtime_seconds(pod.grace_seconds(), version)).then_some(setting);
        let (start_seconds, duration_seconds) = (
            end_seconds,
            stopping::worst_case_seconds(pod, grace, version),
        );
        end_seconds += duration_seconds;
        let pods = vec![PlannedPod::new(
            pod,
            given,
            limited_by,
            PodEviction {
                usage,
                request,
                ranked_by,
            },
        )];
        Phase {
            start_seconds,
            duration_seconds,
            title: String::new(),
            pods,
        }
    };
    ranking.iter().map(phase).collect()
}

impl Relief {
    /// Evictions go on until none of the signal's thresholds is met.
    fn new(
        thresholds: &[Threshold],
        signal: Signal,
        seen: Observation,
        ranking: &[Ranked],
    ) -> Option<Self> {
        let met = thresholds
            .iter()
            .filter(|it| it.signal == signal && it.is_met(seen));
        let needed = met.map(|it| it.shortfall(seen)).max()?;
        let mut freed = ranking.iter().scan(0i64, |freed, it| {
            *freed = freed.saturating_add(it.usage.unwrap_or(0));
            Some(*freed)
        });
        let reclaimable = freed.clone().last().unwrap_or(0);
        Some(Self {
            needed,
            reclaimable,
            evictions: freed.position(|freed| freed >= needed).map(|at| at + 1),
        })
    }
}
