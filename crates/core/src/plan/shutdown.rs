//! What the kubelet does when logind announces a shutdown.
//!
//! Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/nodeshutdown/nodeshutdown_manager_linux.go#L313-L347>

use rayon::prelude::*;
use serde::Serialize;

use super::{
    Cause, NodePlan, Phase, Plan, PlannedPod, Spared,
    links::{self, Link},
    stopping::{self, ContainerStop},
};
use crate::{
    model::{
        Behaviour, Evidence, KubeletDocument, Node, Pod, Snapshot, Version, kubelet::TOTAL_FIELD,
    },
    order::{Band, Bands},
    providers::{Dependencies, OrderViolation, Span},
    wording::{count, some_of},
};

pub type ShutdownPlan = Plan<(), NodeShutdown, PodShutdown>;
pub type NodeShutdownPlan = NodePlan<NodeShutdown, PodShutdown>;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeShutdown {
    pub kubernetes_version: Version,
    pub graceful_shutdown: State,
    /// Why the state is not `on`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bands: Option<Bands>,
    /// The settings that decide, and where each came from.
    pub settings: Vec<Setting>,
    /// Filled in by [`add_dependencies`].
    pub dependencies: Vec<Link>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    On,
    Off,
    /// The kubelet would not start.
    Invalid,
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Setting {
    pub name: &'static str,
    pub value: String,
    pub source: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PodShutdown {
    /// For a static pod: what shows the priority that the kubelet sees.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority_source: Option<Evidence>,
    /// The priority that the API shows, where the kubelet sees another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_priority: Option<i32>,
    /// When its last container is gone at the latest, from the start of the shutdown. It can lie
    /// past its phase.
    pub end_seconds: i64,
    /// Given for a pod with hooks or sidecars.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub containers: Vec<ContainerStop>,
    /// For a pod with external volumes: whether its phase waits for them to unmount.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub awaits_unmount: Option<bool>,
}

pub fn plan(snapshot: &Snapshot, nodes: &[&Node]) -> ShutdownPlan {
    // Finding a setting's line parses its file, so nodes that share their settings share the work.
    let mut known = rustc_hash::FxHashMap::default();
    let details: Vec<NodeShutdown> = (nodes.iter())
        .map(|node| match &node.kubelet {
            Some(kubelet) => known
                .entry((std::sync::Arc::as_ptr(kubelet), node.version))
                .or_insert_with(|| describe(node))
                .clone(),
            None => describe(node),
        })
        .collect();
    let plans: Vec<_> =
        (nodes.par_iter().zip(details))
            .map(|(node, detail)| {
                let mut plan = plan_pods(node, detail, snapshot.pods_on(node.name()));
                let refused = snapshot
                    .refused
                    .iter()
                    .filter(|refused| refused.pod.node == node.name());
                plan.spared.extend(refused.map(|refused| {
                    Spared::new(&refused.pod, format!("never runs: {}", refused.why))
                }));
                plan
            })
            .collect();
    let assumptions = [snapshot.assumption_sentences(), assumptions(&plans)].concat();
    Plan::new(Cause::Shutdown, (), plans, assumptions)
}

impl Dependencies {
    /// For the kubelet's shutdown, with hooks, sidecars and the bands' timers.
    pub fn violations_in_shutdown(
        &self,
        pods: &[&Pod],
        plan: &NodeShutdownPlan,
    ) -> Vec<OrderViolation> {
        let Some(bands) = &plan.detail.bands else {
            return Vec::new();
        };
        self.violations_by(pods, plan, |phase, pod| Span {
            start: phase.start_seconds,
            end: pod.detail.end_seconds,
            fills_phase: pod.detail.end_seconds - phase.start_seconds
                >= bands[bands.position_of(pod.priority)].seconds,
        })
    }
}

/// Adds who needs whom, and who outlives its provider.
pub fn add_dependencies(plan: &mut ShutdownPlan, snapshot: &Snapshot) {
    let add = |node: &mut NodeShutdownPlan| {
        let pods: Vec<&Pod> = snapshot.pods_on(&node.name).iter().collect();
        let dependencies = Dependencies::in_cluster(&pods, snapshot);
        node.detail.dependencies = links::links(
            &pods,
            &dependencies,
            &dependencies.violations_in_shutdown(&pods, node),
        );
        links::oddities(&pods, &dependencies)
    };
    plan.assumptions.extend(
        plan.nodes
            .par_iter_mut()
            .flat_map_iter(add)
            .collect::<std::collections::BTreeSet<_>>(),
    );
}

/// The shutdown of a node that runs only these pods.
pub fn plan_node<'a>(node: &Node, pods: impl IntoIterator<Item = &'a Pod>) -> NodeShutdownPlan {
    plan_pods(node, describe(node), pods)
}

/// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/nodeshutdown/nodeshutdown_manager_linux.go#L80-L112>
fn describe(node: &Node) -> NodeShutdown {
    let state = |graceful_shutdown, reason| NodeShutdown {
        kubernetes_version: node.version,
        graceful_shutdown,
        reason,
        bands: None,
        settings: Vec::new(),
        dependencies: Vec::new(),
    };
    let Some(kubelet) = &node.kubelet else {
        return state(
            State::Unknown,
            format!(
                "kubelet settings: {}",
                node.why_missing(KubeletDocument::Configz)
            ),
        );
    };
    if let Some(fault) = kubelet.faults().first() {
        return state(
            State::Invalid,
            format!("{fault} ({})", kubelet.describe_source(&fault.field)),
        );
    }
    let config = &kubelet.config;
    let setting = |name, value| Setting {
        name,
        value,
        source: kubelet.describe_source(name),
    };
    let total = setting(TOTAL_FIELD, config.shutdown_grace_period.to_string());
    let Some(bands) = Bands::of_kubelet(config) else {
        return match config.gate("GracefulNodeShutdown") {
            Some(false) => NodeShutdown {
                settings: vec![setting(
                    "featureGates",
                    "GracefulNodeShutdown=false".to_owned(),
                )],
                ..state(
                    State::Off,
                    "the feature gate GracefulNodeShutdown is off".to_owned(),
                )
            },
            _ => NodeShutdown {
                settings: vec![total],
                ..state(
                    State::Off,
                    format!("{TOTAL_FIELD} is zero, as it is by default"),
                )
            },
        };
    };
    let settings = if bands[0].setting == TOTAL_FIELD {
        vec![
            total,
            setting(
                bands[1].setting,
                config.shutdown_grace_period_critical_pods.to_string(),
            ),
        ]
    } else {
        let pairs: Vec<String> = bands
            .iter()
            .map(|band| format!("{}:{}s", band.priority, band.seconds))
            .collect();
        vec![setting(bands[0].setting, pairs.join(", "))]
    };
    NodeShutdown {
        bands: Some(bands),
        settings,
        ..state(State::On, String::new())
    }
}

/// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/nodeshutdown/nodeshutdown_manager.go#L129-L219>
fn plan_pods<'a>(
    node: &Node,
    detail: NodeShutdown,
    pods: impl IntoIterator<Item = &'a Pod>,
) -> NodeShutdownPlan {
    let mut members = vec![Vec::new(); detail.bands.as_ref().map_or(0, |bands| bands.len())];
    let mut spared = Vec::new();
    for pod in pods {
        match (&detail.bands, detail.graceful_shutdown) {
            _ if has_ended(pod) => spared.push(Spared::new(pod, "already finished")),
            (Some(bands), _) => members[bands.position_of(pod.kubelet_priority())].push(pod),
            (None, State::Off) => spared.push(Spared::new(
                pod,
                "not stopped by the kubelet: graceful shutdown is off",
            )),
            (None, State::Invalid) => {
                spared.push(Spared::new(pod, "not planned: the kubelet would not start"))
            }
            (None, _) => spared.push(Spared::new(
                pod,
                "not planned: the kubelet's settings are unknown",
            )),
        }
    }
    let mut phases = Vec::new();
    let mut start_seconds = 0;
    for (position, pods) in members
        .iter()
        .enumerate()
        .filter(|(_, pods)| !pods.is_empty())
    {
        let Some(bands) = &detail.bands else { break };
        let band = &bands[position];
        let pods: Vec<_> = pods
            .iter()
            .map(|pod| plan_pod(pod, band, start_seconds, node.version))
            .collect();
        // When a band's time is up the kubelet moves on without cancelling its stops, so a pod that
        // runs over overlaps the next phase.
        let longest = pods
            .iter()
            .map(|pod| pod.detail.end_seconds - start_seconds)
            .max()
            .unwrap_or(0);
        let duration_seconds = longest.min(band.seconds).max(0);
        phases.push(Phase {
            start_seconds,
            duration_seconds,
            title: bands.title(position),
            pods,
        });
        start_seconds += duration_seconds;
    }
    NodePlan {
        name: node.meta.name.clone(),
        detail,
        phases,
        spared,
    }
}

/// A static pod's mirror can still show that it ended in an earlier boot, although the kubelet is
/// running the pod again.
fn has_ended(pod: &Pod) -> bool {
    pod.is_finished()
        && !(pod.is_static() && matches!(pod.spec.restart_policy.as_str(), "" | "Always"))
}

/// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/nodeshutdown/nodeshutdown_manager.go#L144-L149>
fn plan_pod(
    pod: &Pod,
    band: &Band,
    start_seconds: i64,
    version: Version,
) -> PlannedPod<PodShutdown> {
    let offered = pod.grace_seconds().min(band.seconds);
    // A shutdown cannot hurry a stop that is under way.
    let deletion = stopping::grace_under_way(pod);
    let grace = deletion.unwrap_or_else(|| stopping::overridden_grace(pod, offered, version));
    let given = stopping::runtime_seconds(grace, version);
    let limited_by = (given < pod.grace_seconds())
        .then(|| deletion.map_or(band.setting, |_| "deletionGracePeriodSeconds"));
    let priority = pod.kubelet_priority();
    let detail = PodShutdown {
        priority_source: pod.static_pod.as_ref().map(|it| it.evidence),
        api_priority: (pod.is_in_api() && pod.priority() != priority).then(|| pod.priority()),
        end_seconds: start_seconds + stopping::worst_case_seconds(pod, grace, version),
        containers: if stopping::has_stages(pod) {
            stopping::container_stops(pod, grace, version)
        } else {
            Vec::new()
        },
        awaits_unmount: pod
            .spec
            .has_external_volumes()
            .then(|| version.has(Behaviour::ShutdownAwaitsUnmounts)),
    };
    PlannedPod {
        priority,
        priority_known: pod.kubelet_priority_is_known(),
        ..PlannedPod::new(pod, given, limited_by, detail)
    }
}

fn assumptions(plans: &[NodeShutdownPlan]) -> Vec<String> {
    let mut unknown = std::collections::BTreeMap::<_, Vec<_>>::new();
    for plan in plans
        .iter()
        .filter(|plan| plan.detail.graceful_shutdown == State::Unknown)
    {
        unknown
            .entry(&plan.detail.reason)
            .or_default()
            .push(&plan.name);
    }
    let mut assumptions: Vec<String> = unknown
        .into_iter()
        .map(|(why, nodes)| format!("The shutdown of {} is unknown: {why}.", some_of(nodes)))
        .collect();
    let unsure: Vec<&str> = plans
        .iter()
        .flat_map(NodePlan::pods)
        .filter(|(_, pod)| !pod.priority_known)
        .map(|(_, pod)| &*pod.pod)
        .collect();
    if !unsure.is_empty() {
        const NAMED: usize = 20;
        let names = if unsure.len() <= NAMED {
            unsure.join(", ")
        } else {
            some_of(&unsure)
        };
        assumptions.push(format!(
            "The kubelet's priority is unknown for {} ({names}): planned at the mirror's value, but it is 0 if the \
             manifest has no number. To find out, add --static-pods DIR or the node's /proxy/pods, or dump the pods \
             with --show-managed-fields.",
            count(unsure.len(), "static pod"),
        ));
    }
    assumptions
}
