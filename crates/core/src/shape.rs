//! The one shape of all four plans: for each node, phases of pods, each pod with the grace it asked
//! for and gets.
//!
//! Times are the worst case, in which every pod uses all of its grace. The type parameters carry
//! what one cause adds to the whole answer, to a node and to a pod; their fields appear in the JSON
//! beside the shared ones.

use serde::Serialize;

use crate::{
    finding::Finding,
    model::{Pod, Text},
};

/// Raised only when a field is removed or changes its meaning.
pub const SCHEMA_VERSION: u32 = 1;

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan<Answer = (), NodeDetail = (), PodDetail = ()> {
    pub schema_version: u32,
    pub cause: Cause,
    #[serde(flatten)]
    pub answer: Answer,
    pub nodes: Vec<NodePlan<NodeDetail, PodDetail>>,
    pub findings: Vec<Finding>,
    pub assumptions: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    Shutdown,
    Eviction,
    Preemption,
    Drain,
    Roll,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodePlan<Detail = (), PodDetail = ()> {
    pub name: Text,
    #[serde(flatten)]
    pub detail: Detail,
    /// Empty phases are left out.
    pub phases: Vec<Phase<PodDetail>>,
    pub spared: Vec<Spared>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Phase<PodDetail = ()> {
    pub start_seconds: i64,
    pub duration_seconds: i64,
    /// Who is in it, such as "priority below 2000000000".
    #[serde(skip_serializing_if = "String::is_empty")]
    pub title: String,
    pub pods: Vec<PlannedPod<PodDetail>>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PlannedPod<Detail = ()> {
    /// `namespace/name`.
    pub pod: Text,
    /// [`Pod::family`], by which reports fold like pods.
    pub family: Text,
    pub priority: i32,
    pub priority_known: bool,
    pub requested_grace_seconds: i64,
    /// The timeout that reaches the container runtime, for a pod without a preStop hook.
    pub grace_seconds: i64,
    /// The setting that decided, where the pod's own grace did not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limited_by: Option<&'static str>,
    #[serde(flatten)]
    pub detail: Detail,
}

/// A pod that this cause does not stop.
#[derive(Clone, Debug, Serialize)]
pub struct Spared {
    pub pod: Text,
    pub family: Text,
    pub reason: String,
}

impl<Answer, NodeDetail, PodDetail> Plan<Answer, NodeDetail, PodDetail> {
    pub fn new(
        cause: Cause,
        answer: Answer,
        nodes: Vec<NodePlan<NodeDetail, PodDetail>>,
        assumptions: Vec<String>,
    ) -> Self {
        Self {
            schema_version: SCHEMA_VERSION,
            cause,
            answer,
            nodes,
            findings: Vec::new(),
            assumptions,
        }
    }
}

impl<Detail, PodDetail> NodePlan<Detail, PodDetail> {
    pub fn end_seconds(&self) -> i64 {
        self.phases
            .iter()
            .map(|phase| phase.start_seconds + phase.duration_seconds)
            .max()
            .unwrap_or(0)
    }

    pub fn pods(&self) -> impl Iterator<Item = (&Phase<PodDetail>, &PlannedPod<PodDetail>)> {
        self.phases
            .iter()
            .flat_map(|phase| phase.pods.iter().map(move |pod| (phase, pod)))
    }
}

impl<Detail> PlannedPod<Detail> {
    /// At the priority that the API shows.
    pub fn new(
        pod: &Pod,
        grace_seconds: i64,
        limited_by: Option<&'static str>,
        detail: Detail,
    ) -> Self {
        Self {
            pod: pod.key(),
            family: pod.family(),
            priority: pod.priority(),
            priority_known: true,
            requested_grace_seconds: pod.grace_seconds(),
            grace_seconds,
            limited_by,
            detail,
        }
    }
}

impl Spared {
    pub fn new(pod: &Pod, reason: impl Into<String>) -> Self {
        Self {
            pod: pod.key(),
            family: pod.family(),
            reason: reason.into(),
        }
    }
}
