//! The file that the node agent leaves for each shutdown: one JSON object, planned beside observed.
//!
//! Readers pass over fields that they do not know, so a new optional field needs no new version.

use serde::{Deserialize, Serialize};

use crate::model::{Text, Timestamp};

/// Raised only when a field is removed or changes its meaning.
pub const RECORD_FORMAT_VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub struct ShutdownRecord {
    pub format_version: u32,
    pub node: Text,
    /// The kernel's, which tells a restarted agent from a new boot.
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub boot_id: Text,
    pub owner: ShutdownOwner,
    pub start_time: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub end_time: Option<Timestamp>,
    pub outcome: ShutdownOutcome,
    /// As planned.
    #[serde(default)]
    pub phases: Vec<RecordedPhase>,
    #[serde(default)]
    pub pods: Vec<RecordedPod>,
    /// Sentences about what did not go as usual, such as an API that did not answer.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

/// Who stopped the pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ShutdownOwner {
    Agent,
    /// The kubelet held a lock of its own, and the agent only watched.
    Kubelet,
    /// The agent could not act safely, and only watched.
    Nobody,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ShutdownOutcome {
    Completed,
    Cancelled,
    /// The lock was given up while pods still ran.
    Deadline,
    /// No end was written: the shutdown is under way, or the power went first.
    Unfinished,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RecordedPhase {
    pub title: String,
    pub start_seconds: i64,
    pub duration_seconds: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RecordedPod {
    /// `namespace/name`.
    pub pod: Text,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub uid: Text,
    /// [`Pod::family`](crate::model::Pod::family).
    #[serde(skip_serializing_if = "str::is_empty")]
    pub family: Text,
    /// A position in the record's `phases`, from 0.
    pub phase: usize,
    pub priority: i32,
    pub requested_grace_seconds: i64,
    pub grace_seconds: i64,
    /// When its first container was told to stop.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sigterm_time: Option<Timestamp>,
    /// When its last container ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_time: Option<Timestamp>,
    /// The highest among its containers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// Absent for a pod whose turn never came.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stopped_by: Option<StoppedBy>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum StoppedBy {
    /// The agent asked the API, and the kubelet did the rest.
    Api,
    /// The agent asked the container runtime.
    Runtime,
    /// The kubelet's own graceful shutdown.
    Kubelet,
    /// It ended before its turn.
    Itself,
}

impl ShutdownRecord {
    /// A shutdown that has just begun.
    pub fn new(node: impl Into<Text>, owner: ShutdownOwner, start_time: Timestamp) -> Self {
        let (boot_id, end_time, phases, pods, notes) = Default::default();
        let (format_version, outcome) = (RECORD_FORMAT_VERSION, ShutdownOutcome::Unfinished);
        Self {
            format_version,
            node: node.into(),
            boot_id,
            owner,
            start_time,
            end_time,
            outcome,
            phases,
            pods,
            notes,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_names_its_kind_and_reads_back() {
        let mut record = ShutdownRecord::new("edge-1", ShutdownOwner::Agent, Timestamp::UNIX_EPOCH);
        record.pods.push(RecordedPod {
            stopped_by: Some(StoppedBy::Runtime),
            ..RecordedPod::default()
        });
        let text = serde_json::to_string(&record).unwrap();
        assert!(
            text.starts_with(r#"{"kind":"ShutdownRecord","formatVersion":1,"#),
            "{text}"
        );
        assert_eq!(
            serde_json::from_str::<ShutdownRecord>(&text).unwrap(),
            record
        );
    }
}
