//! What really happened, in the shape of a plan.
//!
//! A kubelet's log is read into [`Event`]s, and the node agent leaves a [`ShutdownRecord`]. Either
//! becomes one [`Episode`] for each shutdown or run of evictions. A cluster, if one is given, adds
//! what was predicted.

mod containers;
mod draft;
mod event;
mod evictions;
mod findings;
mod names;
mod node_log;
mod prediction;
mod record;
mod recorded;
mod shutdowns;

pub use event::*;
pub use record::*;
use serde::Serialize;

use super::{SCHEMA_VERSION, Spared, links::Link};
use crate::{
    finding::Finding,
    model::{Node, Origin, Snapshot, Text, Version, kubelet::Signal},
};

/// One file that was read.
pub struct LogFile {
    pub origin: Origin,
    /// In the order in which they were logged.
    pub events: Vec<Event>,
    pub records: Vec<ShutdownRecord>,
}

/// What the user knows beyond the log.
#[derive(Clone, Copy, Default)]
pub struct Context<'a> {
    pub snapshot: Option<&'a Snapshot>,
    /// For a log that does not name its node.
    pub node: Option<&'a str>,
    pub version: Option<Version>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Replay {
    pub schema_version: u32,
    /// Given where all episodes have the same.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<ObservedCause>,
    /// A node is listed once for each episode.
    pub nodes: Vec<Episode>,
    pub findings: Vec<Finding>,
    pub assumptions: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ObservedCause {
    Shutdown,
    Eviction,
    /// The log shows containers being stopped, but not why.
    #[default]
    Unknown,
}

/// One shutdown, or one run of evictions. Seconds count from its start.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Episode {
    pub name: Text,
    pub cause: ObservedCause,
    /// With a year and a zone only where the log gives them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_time: Option<String>,
    pub duration_seconds: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<ShutdownOutcome>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<ShutdownOwner>,
    /// What an eviction reclaimed, such as `memory`.
    #[serde(skip_serializing_if = "str::is_empty")]
    pub resource: Text,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signal: Option<Signal>,
    /// The kubelet's order before the first eviction, critical pods included.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ranking: Vec<Text>,
    pub phases: Vec<ObservedPhase>,
    pub spared: Vec<Spared>,
    pub dependencies: Vec<Link>,
    /// From the prediction. Absent without one, and empty where it came true.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub differences: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ObservedPhase {
    pub start_seconds: f64,
    pub duration_seconds: f64,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub title: String,
    /// The lowest priority of its band.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority: Option<i32>,
    /// The most that its band allows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit_seconds: Option<i64>,
    pub pods: Vec<ObservedPod>,
}

/// What the input does not tell is left out.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ObservedPod {
    pub pod: Text,
    pub family: Text,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requested_grace_seconds: Option<i64>,
    /// What the kubelet chose for the pod, before hooks and the runtime's minimum.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_grace_seconds: Option<i64>,
    /// The longest timeout that reached the runtime.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grace_seconds: Option<i64>,
    pub start_seconds: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end_seconds: Option<f64>,
    pub ending: Ending,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stopped_by: Option<StoppedBy>,
    /// The kubelet tried to report its status, and did not reach the API.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub status_lost: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub predicted: Option<Predicted>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    /// Within its grace.
    Exited,
    /// By SIGKILL.
    Killed,
    #[default]
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Predicted {
    pub start_seconds: i64,
    pub grace_seconds: i64,
}

/// Finds what is wrong with the shutdown of these nodes. The caller passes the rules in, because
/// they are built on the planners.
pub type ExplainShutdown = fn(&Snapshot, &[&Node]) -> Vec<Finding>;

pub fn replay(log_files: &[LogFile], context: Context, explain: ExplainShutdown) -> Replay {
    let mut replay = Replay {
        schema_version: SCHEMA_VERSION,
        cause: None,
        nodes: Vec::new(),
        findings: Vec::new(),
        assumptions: context
            .snapshot
            .map(Snapshot::assumption_sentences)
            .unwrap_or_default(),
    };
    for LogFile {
        origin,
        events,
        records,
    } in log_files
    {
        let mut episodes: Vec<Episode> = records.iter().map(recorded::episode).collect();
        let mut found = findings::from_complaints(events);
        episodes.extend(node_log::episodes(events, context, &mut replay.assumptions));
        for episode in &mut episodes {
            let node = prediction::node_of(episode, context, &mut replay.assumptions);
            if let Some((snapshot, node)) = context.snapshot.zip(node) {
                let explained = prediction::compare(episode, snapshot, node, explain);
                // The cluster's finding says more than the kubelet's complaint about the same
                // fault.
                found.retain(|it| {
                    explained
                        .iter()
                        .all(|better| (better.rule, &better.objects) != (it.rule, &it.objects))
                });
                found.extend(explained);
            }
            let known = context.snapshot.zip(node);
            found.extend(findings::providers(episode, known, &mut replay.assumptions));
            found.extend(findings::grace(episode));
        }
        found
            .iter_mut()
            .filter(|it| it.places.is_empty())
            .for_each(|it| it.places.push(origin.clone()));
        replay.findings.extend(found);
        replay.nodes.extend(episodes);
    }
    let mut seen = rustc_hash::FxHashSet::default();
    replay
        .assumptions
        .retain(|assumption| seen.insert(assumption.clone()));
    let mut seen = rustc_hash::FxHashSet::default();
    replay.findings.retain(|finding| seen.insert(finding.key()));
    replay.findings.sort_by_key(|finding| finding.severity);
    let first = replay.nodes.first().map(|episode| episode.cause);
    replay.cause = first.filter(|cause| replay.nodes.iter().all(|episode| episode.cause == *cause));
    replay
}

impl Episode {
    pub fn pods(&self) -> impl Iterator<Item = &ObservedPod> {
        self.phases.iter().flat_map(|phase| &phase.pods)
    }

    /// Such as "the shutdown of edge-1 at Dec 25 17:04:18".
    pub fn describe(&self) -> String {
        let what = match self.cause {
            ObservedCause::Shutdown => "shutdown of",
            ObservedCause::Eviction => "evictions on",
            ObservedCause::Unknown => "stops on",
        };
        let when = self
            .start_time
            .as_ref()
            .map(|time| format!(" at {time}"))
            .unwrap_or_default();
        format!("the {what} {}{when}", self.name)
    }
}

impl Ending {
    fn of_exit_code(code: i32) -> Self {
        const SIGKILL: i32 = 128 + 9;
        if code == SIGKILL {
            Self::Killed
        } else {
            Self::Exited
        }
    }
}

fn to_milliseconds(seconds: f64) -> f64 {
    (seconds * 1000.0).round().max(0.0) / 1000.0
}
