//! The traces that a stop leaves in the API.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Stop;
use crate::{
    drainer::Drainer,
    model::{Node, Pod, Text, Timestamp, Version, format_text},
};

/// What the agent puts on a node that is shutting down: a taint, or else a cordon and an annotation.
pub const SHUTDOWN_TAINT: &str = "winddown/shutdown";
pub const SHUTDOWN_ANNOTATION: &str = "winddown/cordoned-for-shutdown";
/// On the ConfigMaps in which the controller keeps its records, under the key [`PAGE_KEY`].
pub const PAGE_LABEL: &str = "winddown/stops";
pub const PAGE_KEY: &str = "stops.json";
/// Leaves out most of a cluster's events, and none that is read.
pub const EVENT_SELECTOR: &str = "reason!=Scheduled,reason!=Pulling,reason!=Pulled,reason!=Created,reason!=Started,reason!=SuccessfulCreate,reason!=Unhealthy,reason!=BackOff,reason!=FailedScheduling";

const READ_REASONS: [&str; 18] = [
    "DeadlineExceeded",
    "Descheduled",
    "Disrupted",
    "Evicted",
    "EvictedByVPA",
    "EvictedInPhase",
    "FailedKillPod",
    "Killing",
    "NodeNotSchedulable",
    "NodeShutdown",
    "Preempted",
    "Preempting",
    "Rebooted",
    "ScaleDown",
    "ScaleDownFailed",
    "Shutdown",
    "SuccessfulDelete",
    "TaintManagerEviction",
];

/// Words of Kubernetes' own messages about a stop. Any other message may quote a container.
const READ_MESSAGES: [&str; 31] = [
    "Cancelling deletion",
    "Delete Pod",
    "Deleted pod",
    "Deleting the pod to accommodate",
    "Evicted in its phase",
    "Evicted pod",
    "Eviction API",
    "FailedPostStartHook",
    "Job was active longer",
    "Marking for deletion",
    "Pod was ",
    "PodGC",
    "Preempted ",
    "Shutdown manager detected",
    "Stopping container",
    "Taint manager",
    "The node had condition",
    "The node was low on",
    "Usage of EmptyDir",
    "definition changed, will be restarted",
    "delete Pod",
    "deleting pod for node",
    "ephemeral local storage",
    "has been rebooted",
    "local ephemeral storage",
    "pod evicted from",
    "pod eviction from",
    "preempting to accommodate",
    "probe, will be restarted",
    "resize requires restart",
    "status is now",
];

pub fn message_is_read(message: &str) -> bool {
    READ_MESSAGES.iter().any(|it| message.contains(it))
}

#[derive(Clone, Default)]
pub struct History {
    pub pods: Vec<PodState>,
    pub events: Vec<Event>,
    pub remembered: Vec<Stop>,
    /// By name, the nodes that are being emptied now.
    pub marks: BTreeMap<Text, Mark>,
    /// Those of a Kubernetes that does not mark the pods that it evicts.
    pub old_nodes: Vec<Text>,
    pub has_events: bool,
    pub has_controller: bool,
    /// What could not be read.
    pub gaps: Vec<String>,
}

impl History {
    pub fn absorb(&mut self, other: Self) {
        self.pods.extend(other.pods);
        self.events.extend(other.events);
        self.remembered.extend(other.remembered);
        self.gaps.extend(other.gaps);
        self.has_events |= other.has_events;
        self.has_controller |= other.has_controller;
    }

    /// A dump does not say when it was taken, but a kubelet that cannot stop a pod says when it last
    /// tried.
    pub fn last_failed_kill(&self) -> Option<Timestamp> {
        let failures = self.events.iter().filter(|it| it.reason == "FailedKillPod");
        failures.filter_map(Event::last).max()
    }

    pub fn note_node(&mut self, node: &Node) {
        let is_old = node
            .kubelet_version
            .parse::<Version>()
            .is_ok_and(|it| it.minor < 26);
        self.old_nodes
            .extend(is_old.then(|| node.meta.name.clone()));
        let is_shutting_down =
            node.has_taint(SHUTDOWN_TAINT) || node.meta.annotations.has(SHUTDOWN_ANNOTATION);
        let mark = is_shutting_down
            .then_some(Mark::Shutdown)
            .or(Drainer::of(node).map(Mark::Drain));
        self.marks
            .extend(mark.map(|it| (node.meta.name.clone(), it)));
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mark {
    Drain(Drainer),
    Shutdown,
}

/// One of the controller's ConfigMaps. Later releases read it, so the names are fixed.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Page {
    /// Higher on a page that was begun later.
    pub sequence: u64,
    pub stops: Vec<Stop>,
}

#[derive(Clone)]
pub struct PodState {
    pub pod: Pod,
    pub signs: Signs,
}

impl PodState {
    /// Whether a container has ended so lately that the events about it may still be there.
    pub fn has_fresh_exit(&self, now: Timestamp) -> bool {
        let Status {
            container_statuses,
            init_container_statuses,
            ..
        } = &self.signs.status;
        let states = container_statuses
            .iter()
            .chain(init_container_statuses)
            .flat_map(|it| [&it.state, &it.last_state]);
        let last = states
            .filter_map(|it| it.terminated.as_ref()?.finished_at)
            .max();
        last.is_none_or(|it| now.as_second() - it.as_second() < 3600)
    }
}

/// What a pod says of its end, beyond what the plans read.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Signs {
    pub(super) spec: Spec,
    pub(super) status: Status,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Spec {
    pub containers: Vec<Probed>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Probed {
    pub name: Text,
    pub liveness_probe: ProbeGrace,
    pub startup_probe: ProbeGrace,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ProbeGrace {
    pub termination_grace_period_seconds: Option<i64>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Status {
    pub reason: Text,
    pub message: String,
    pub conditions: Vec<Condition>,
    pub container_statuses: Vec<ContainerStatus>,
    pub init_container_statuses: Vec<ContainerStatus>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Condition {
    #[serde(rename = "type")]
    pub name: Text,
    pub status: Text,
    pub reason: Text,
    pub message: String,
    pub last_transition_time: Option<Timestamp>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ContainerStatus {
    pub name: Text,
    pub restart_count: i32,
    pub state: State,
    pub last_state: State,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct State {
    pub terminated: Option<Exit>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Exit {
    pub exit_code: i32,
    pub reason: Text,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
}

impl Exit {
    /// The kubelet makes a code up for a container that it has lost.
    pub fn is_known(&self) -> bool {
        !matches!(&*self.reason, "ContainerStatusUnknown" | "Unknown")
    }

    pub fn was_killed(&self) -> Option<bool> {
        self.is_known().then_some(self.exit_code == 128 + 9)
    }
}

/// Of either API group.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Event {
    #[serde(rename = "involvedObject", alias = "regarding")]
    pub object: Reference,
    pub(super) related: Option<Reference>,
    pub(super) reason: Text,
    #[serde(alias = "note")]
    pub(super) message: String,
    #[serde(alias = "deprecatedFirstTimestamp")]
    first_timestamp: Option<Timestamp>,
    #[serde(alias = "deprecatedLastTimestamp")]
    last_timestamp: Option<Timestamp>,
    event_time: Option<Timestamp>,
    #[serde(alias = "deprecatedCount")]
    pub(super) count: i32,
    #[serde(alias = "deprecatedSource")]
    source: Reporter,
    #[serde(alias = "reportingController")]
    reporting_component: Text,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Reference {
    pub kind: Text,
    pub namespace: Text,
    pub name: Text,
    pub uid: Text,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Reporter {
    component: Text,
    host: Text,
}

impl Reference {
    pub fn key(&self) -> Text {
        format_text!("{}/{}", self.namespace, self.name)
    }
}

impl Event {
    pub fn is_read(&self) -> bool {
        READ_REASONS.contains(&&*self.reason) || self.is_descheduling()
    }

    /// Its reason is the name of one of the descheduler's plugins.
    pub(super) fn is_descheduling(&self) -> bool {
        self.reporter().contains("descheduler")
            && self.message.starts_with("pod evict")
            && !self.message.contains("failed")
    }

    /// Whether the other says the same, with a later count.
    pub fn is_repeated_by(&self, other: &Self) -> bool {
        (&self.object.uid, &self.reason, &self.message)
            == (&other.object.uid, &other.reason, &other.message)
    }

    pub(super) fn first(&self) -> Option<Timestamp> {
        self.first_timestamp
            .or(self.event_time)
            .or(self.last_timestamp)
    }

    pub fn last(&self) -> Option<Timestamp> {
        self.last_timestamp.or(self.first())
    }

    pub(super) fn reporter(&self) -> &Text {
        if self.source.component.is_empty() {
            &self.reporting_component
        } else {
            &self.source.component
        }
    }

    /// For an event of a kubelet, or a preemption.
    pub(super) fn node(&self) -> Option<Text> {
        let named = self
            .message
            .split_once(" on node ")
            .filter(|_| self.reason == "Preempted");
        let own = Some(self.source.host.clone()).filter(|it| !it.is_empty());
        own.or(named.map(|it| it.1.trim().into()))
    }

    /// The pod that a workload's controller says it has deleted.
    ///
    /// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/controller/controller_utils.go> and
    /// <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/controller/statefulset/stateful_pod_control.go>
    pub fn deleted_pod(&self) -> Option<Text> {
        let rest = ["Deleted pod: ", "elete Pod "]
            .iter()
            .find_map(|it| self.message.split_once(it))?
            .1;
        let name = rest
            .split(' ')
            .next()
            .filter(|_| self.reason == "SuccessfulDelete")?;
        Some(format_text!("{}/{name}", self.object.namespace))
    }

    pub(super) fn describe(&self) -> String {
        let times = if self.count > 1 {
            format!(", {} times", self.count)
        } else {
            String::new()
        };
        format!(
            "event {} from {}{times}: {}",
            self.reason,
            self.reporter(),
            self.message.trim()
        )
    }
}
