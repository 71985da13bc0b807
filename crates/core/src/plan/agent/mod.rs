//! What the node agent does: its configuration, its shutdown and its soft eviction.

mod config;
mod periods;
mod pressure;
#[cfg(test)]
mod tests;

pub use config::{AgentConfig, FenceChoice};
pub use periods::Periods;
pub use pressure::Pressure;

use super::{
    Cause, NodePlan, Plan, Spared,
    shutdown::{self, NodeShutdown, NodeShutdownPlan, PodShutdown, Setting, ShutdownPlan, State},
    stopping,
};
use crate::{
    model::{
        Behaviour, Distribution, Node, Pod, Snapshot, Version,
        kubelet::{CRITICAL_FIELD, TOTAL_FIELD},
    },
    order::{Bands, Policy, order},
    stop::{FenceKind, StopMethod, stop_methods},
    wording::some_of,
};

/// The shutdown of nodes on which the agent runs with this configuration. Where the agent would
/// only record, it is the kubelet's.
pub fn plan(snapshot: &Snapshot, nodes: &[&Node], config: &AgentConfig) -> ShutdownPlan {
    let mut plans = Vec::new();
    let mut assumptions = snapshot.assumption_sentences();
    let mut passive = std::collections::BTreeMap::<_, Vec<_>>::new();
    let mut left_mounted = Vec::new();
    for node in nodes {
        match policy_on(node, config) {
            Ok(policy) => plans.push(plan_node(
                snapshot,
                node,
                config,
                &policy,
                &mut left_mounted,
            )),
            Err(why) => {
                passive.entry(why).or_default().push(node.name());
                plans.push(shutdown::plan_node(node, snapshot.pods_on(node.name())));
            }
        }
    }
    for (why, nodes) in passive {
        assumptions.push(format!(
            "On {} the agent only records, so this is the kubelet's plan: {why}.",
            some_of(nodes)
        ));
    }
    let unknown: Vec<_> = nodes
        .iter()
        .filter(|node| node.kubelet.is_none())
        .map(|node| node.name())
        .collect();
    if !unknown.is_empty() {
        assumptions.push(format!(
            "The kubelet's own graceful shutdown is taken to be off on {}.",
            some_of(unknown)
        ));
    }
    let acting = nodes
        .iter()
        .filter(|it| config.fence == FenceChoice::Auto && config.owns_shutdown_of(it));
    let with_nri = some_of(
        acting
            .filter(|it| has_nri_by_default(it))
            .map(|it| it.name()),
    );
    if !with_nri.is_empty() {
        assumptions.push(format!(
            "NRI is taken to be on in the container runtime of {with_nri}, as it is by default."
        ));
    }
    if !left_mounted.is_empty() {
        assumptions.push(format!(
            "The volumes of {} are flushed but not unmounted, because the kubelet does not stop those pods.",
            some_of(left_mounted)
        ));
    }
    Plan::new(Cause::Shutdown, (), plans, assumptions)
}

impl AgentConfig {
    /// Whether the agent would stop the node's pods, and not only record.
    pub fn owns_shutdown_of(&self, node: &Node) -> bool {
        policy_on(node, self).is_ok()
    }
}

fn fence_on(node: &Node, config: &AgentConfig) -> FenceKind {
    match config.fence {
        FenceChoice::Nri => FenceKind::Nri,
        FenceChoice::Auto if has_nri_by_default(node) => FenceKind::Nri,
        _ => FenceKind::Pause,
    }
}

/// Upstream: <https://github.com/containerd/containerd/blob/v2.0.0/docs/NRI.md>
/// and <https://github.com/cri-o/cri-o/blob/v1.30.0/internal/config/nri/nri.go>
fn has_nri_by_default(node: &Node) -> bool {
    let Some((runtime, version)) = node.runtime_version.split_once("://") else {
        return Distribution::of(node) == Distribution::K3s
            && node.version.has(Behaviour::K3sHasNri);
    };
    let numbers = Vec::from_iter(
        version
            .trim_start_matches('v')
            .split('.')
            .map_while(|it| it.parse::<u32>().ok()),
    );
    match runtime {
        "containerd" => *numbers >= *[2].as_slice(),
        "cri-o" => *numbers >= *[1, 30].as_slice(),
        _ => false,
    }
}

fn policy_on(node: &Node, config: &AgentConfig) -> Result<Policy, &'static str> {
    if node
        .kubelet
        .as_ref()
        .is_some_and(|kubelet| Bands::of_kubelet(&kubelet.config).is_some())
    {
        return Err("the kubelet's own graceful shutdown is on");
    }
    match Distribution::of(node) {
        Distribution::K3s | Distribution::MicroK8s
            if fence_on(node, config) == FenceKind::Pause =>
        {
            Err(
                "the kubelet shares its process, and so cannot be paused; turn NRI on, and set `fence: nri`",
            )
        }
        Distribution::Talos => Err("Talos runs no host services"),
        _ => config
            .policy()
            .ok_or("its configuration has no shutdown period"),
    }
}

fn plan_node(
    snapshot: &Snapshot,
    node: &Node,
    config: &AgentConfig,
    policy: &Policy,
    left_mounted: &mut Vec<String>,
) -> NodeShutdownPlan {
    // A mirror can still show the end of an earlier boot, while the kubelet runs its static pod
    // again.
    let has_ended =
        |pod: &&Pod| pod.is_finished() && (!pod.is_static() || pod.runs_to_completion());
    let (ended, pods): (Vec<&Pod>, Vec<&Pod>) =
        snapshot.pods_on(node.name()).iter().partition(has_ended);
    let order = order(&pods, &snapshot.storage, policy);
    let methods = stop_methods(&order, &pods, fence_on(node, config));
    let mut phases = order.planned(&pods, |at| {
        let (pod, member) = (pods[at], &order.members[at]);
        let version = if methods[at] == StopMethod::Kubelet {
            node.version
        } else {
            Version::NEWEST
        };
        let unmounts = pod
            .spec
            .has_external_volumes()
            .then_some(methods[at] == StopMethod::Kubelet);
        left_mounted.extend((unmounts == Some(false)).then(|| pod.key().to_string()));
        let stops = stopping::has_stages(pod)
            .then(|| stopping::container_stops(pod, member.grace.seconds, version));
        PodShutdown {
            priority_source: pod.static_pod.as_ref().map(|it| it.evidence),
            api_priority: None,
            end_seconds: order.phases[member.phase].start_seconds
                + stopping::worst_case_seconds(pod, member.grace.seconds, version),
            containers: stops.unwrap_or_default(),
            awaits_unmount: unmounts.filter(|awaited| *awaited),
        }
    });
    for pod in phases.iter_mut().flat_map(|phase| &mut phase.pods) {
        pod.grace_seconds = stopping::runtime_seconds(pod.grace_seconds, Version::NEWEST);
    }
    let detail = NodeShutdown {
        kubernetes_version: node.version,
        graceful_shutdown: State::On,
        reason: String::new(),
        bands: Some(policy.bands.clone()),
        settings: settings(config, &policy.bands),
        dependencies: Vec::new(),
    };
    let spared = ended
        .into_iter()
        .map(|pod| Spared::new(pod, "already finished"))
        .collect();
    NodePlan {
        name: node.meta.name.clone(),
        detail,
        phases,
        spared,
    }
}

fn settings(config: &AgentConfig, bands: &Bands) -> Vec<Setting> {
    let setting = |name, value| Setting {
        name,
        value,
        source: config.origin.entry(name).to_string(),
    };
    if bands[0].setting == TOTAL_FIELD {
        let critical = config.shutdown_grace_period_critical_pods.to_string();
        return vec![
            setting(TOTAL_FIELD, config.shutdown_grace_period.to_string()),
            setting(CRITICAL_FIELD, critical),
        ];
    }
    let pairs: Vec<String> = bands
        .iter()
        .map(|band| format!("{}:{}s", band.priority, band.seconds))
        .collect();
    vec![setting(bands[0].setting, pairs.join(", "))]
}
