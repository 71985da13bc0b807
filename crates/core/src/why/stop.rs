//! One stop of a pod, or of one of its containers.

use serde::{Deserialize, Serialize};

use super::Traces;
use crate::model::{Text, Timestamp};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum StopCause {
    /// Through the Eviction API.
    Evicted,
    Deleted,
    Preempted,
    NodePressure,
    StorageLimit,
    OutOfMemory,
    Probe,
    Shutdown,
    Taint,
    ScaledDown,
    /// The pod's own `activeDeadlineSeconds`.
    Deadline,
    #[default]
    #[serde(other)]
    Unknown,
}

/// The controller stores these, so the names are fixed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Stop {
    pub pod: Text,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub uid: Text,
    /// Such as `Deployment/web`.
    #[serde(skip_serializing_if = "str::is_empty")]
    pub workload: Text,
    /// Empty if that is not known.
    pub node: Text,
    /// Set if only this container stopped.
    #[serde(skip_serializing_if = "str::is_empty")]
    pub container: Text,
    pub at: Option<Timestamp>,
    pub cause: StopCause,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grace_seconds: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requested_grace_seconds: Option<i64>,
    /// Whether it ended in SIGKILL.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub killed: Option<bool>,
    pub evidence: Vec<String>,
    /// The setting to change, or what would have told the cause.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub help: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
}

/// Two sources date one restart this far apart, at most: the kill, and the exit.
const SLACK_SECONDS: i64 = 2;

impl Stop {
    pub(super) fn of(traces: &Traces) -> Self {
        let pod = traces.object.map(|it| &it.pod);
        let host = || traces.events.iter().find_map(|it| it.node());
        Self {
            pod: traces.key.clone(),
            uid: traces.uid.clone(),
            workload: pod
                .filter(|it| it.manager_kind() != "Pod")
                .map(|it| format!("{}/{}", it.manager_kind(), it.family_name()).into())
                .unwrap_or_default(),
            node: pod
                .map(|it| it.node.clone())
                .or_else(host)
                .unwrap_or_default(),
            requested_grace_seconds: pod.map(|it| it.grace_seconds()),
            ..Self::default()
        }
    }

    /// Whether it is part of everyday life, and so worth less room in a record.
    pub fn is_routine(&self) -> bool {
        matches!(
            self.cause,
            StopCause::ScaledDown | StopCause::Deleted | StopCause::Unknown
        )
    }

    pub fn is_same(&self, other: &Self) -> bool {
        let is_probe = [self, other]
            .iter()
            .any(|it| it.cause == StopCause::Probe && it.killed.is_none());
        let grace = self
            .grace_seconds
            .max(other.grace_seconds)
            .filter(|_| is_probe);
        let is_near = self.at.zip(other.at).is_none_or(|(a, b)| {
            (a.as_second() - b.as_second()).abs() <= SLACK_SECONDS + grace.unwrap_or(0)
        });
        let is_of_one_pod =
            self.uid == other.uid || (self.uid.is_empty() || other.uid.is_empty()) && is_near;
        self.pod == other.pod
            && self.container == other.container
            && is_of_one_pod
            && (self.container.is_empty() || is_near)
    }

    /// Adds it to a list, or adds what it knows to the entry for the same stop.
    pub fn merge_into(&self, stops: &mut Vec<Self>) {
        let Some(known) = stops.iter_mut().rfind(|it| it.is_same(self)) else {
            return stops.push(self.clone());
        };
        let vagueness = |it: &Self| {
            (
                it.cause == StopCause::Unknown,
                it.cause == StopCause::Deleted,
            )
        };
        if vagueness(self) < vagueness(known) {
            (known.cause, known.by, known.help) = (self.cause, self.by.clone(), self.help.clone());
            known.evidence.retain(|it| {
                !it.starts_with(super::ends::NO_CONDITION) || self.cause == StopCause::ScaledDown
            });
        } else if self.cause == known.cause {
            known.by = known.by.take().or(self.by.clone());
        }
        for (own, other) in [
            (&mut known.uid, &self.uid),
            (&mut known.node, &self.node),
            (&mut known.workload, &self.workload),
        ] {
            if own.is_empty() {
                own.clone_from(other);
            }
        }
        known.at = known.at.or(self.at);
        known.grace_seconds = known.grace_seconds.or(self.grace_seconds);
        known.requested_grace_seconds = known
            .requested_grace_seconds
            .or(self.requested_grace_seconds);
        known.killed = self.killed.or(known.killed);
        // A later reading of the same trace replaces the earlier.
        let source = |line: &str| line.split([':', ',']).next().map(str::to_owned);
        known
            .evidence
            .retain(|old| self.evidence.iter().all(|new| source(new) != source(old)));
        known.evidence.extend(self.evidence.clone());
    }
}
