//! What a drain did, in the shape of a plan.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Failure, ObservedOutage, Stage, State, TrackedPod, View, Wait};
use crate::{
    model::{Millis, Text, Timestamp},
    shape::{NodePlan, Phase, Plan, PlannedPod},
    wording::some_of,
};

pub type DrainRecord = Plan<RunSummary, NodeRun, PodRun>;
pub type NodeRecord = NodePlan<NodeRun, PodRun>;

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RunSummary {
    /// The worst of the nodes' outcomes.
    pub outcome: RunOutcome,
    pub dry_run: DryRun,
    pub start_time: Timestamp,
    pub end_time: Timestamp,
    pub outages: Vec<ObservedOutage>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum RunOutcome {
    Drained,
    NotStarted,
    Failed,
    Interrupted,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum DryRun {
    #[default]
    None,
    Client,
    Server,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeRun {
    pub outcome: RunOutcome,
    /// Why it is not drained.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    pub cordon: Cordon,
    pub elapsed_seconds: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cordon {
    NotCordoned,
    Cordoned,
    AlreadyCordoned,
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PodRun {
    pub outcome: PodOutcome,
    /// When it began to stop, from the start of its node's drain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stop_seconds: Option<f64>,
    /// From then until the API showed it ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub used_seconds: Option<f64>,
    /// The last refusal, or what it is still waited for.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub note: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum PodOutcome {
    Evicted,
    /// With `--disable-eviction`.
    Deleted,
    DeletedAtDeadline,
    /// Something else deleted it.
    AlreadyStopped,
    /// Given up by `--skip-wait-for-delete-timeout`.
    NotAwaited,
    StillStopping,
    Refused,
    /// Its phase never came.
    #[default]
    NotAsked,
}

impl PodOutcome {
    pub fn words(self) -> &'static str {
        match self {
            Self::Evicted => "evicted",
            Self::Deleted => "deleted",
            Self::DeletedAtDeadline => "deleted at the deadline",
            Self::AlreadyStopped => "stopped by something else",
            Self::NotAwaited => "not awaited",
            Self::StillStopping => "still stopping",
            Self::Refused => "refused",
            Self::NotAsked => "not asked",
        }
    }
}

impl DryRun {
    /// What kubectl puts after each line.
    pub fn suffix(self) -> &'static str {
        match self {
            Self::None => "",
            Self::Client => " (dry run)",
            Self::Server => " (server dry run)",
        }
    }
}

fn seconds(millis: Millis) -> f64 {
    millis as f64 / 1000.0
}

impl NodeRun {
    pub fn new(outcome: RunOutcome, reason: String, cordon: Cordon, elapsed: Millis) -> Self {
        Self {
            outcome,
            reason,
            cordon,
            elapsed_seconds: seconds(elapsed),
        }
    }
}

impl TrackedPod {
    /// From when it began to stop until the API showed it ended.
    pub fn used_seconds(&self) -> Option<f64> {
        Some(seconds((self.exited? - self.stopped?).max(0)))
    }
}

impl State {
    /// The pods that have not gone, in words.
    pub fn pods_left(&self) -> String {
        some_of(self.names(self.positions_where(|it| it.stage != Stage::Gone)))
    }

    /// Why the node is not drained.
    pub fn explain(&self, failure: Failure) -> String {
        let left = self.pods_left();
        match failure {
            Failure::Refused => {
                let failed = self.positions_where(|it| it.stage == Stage::Failed);
                let first = failed
                    .first()
                    .and_then(|&at| self.pods[at].refusal.as_ref());
                let why = first
                    .map(|it| format!(": {}", it.message))
                    .unwrap_or_default();
                format!("cannot stop {}{why}", some_of(self.names(failed)))
            }
            Failure::Timeout => {
                let timeout = self.spec.options().map(|it| it.timeout).unwrap_or_default();
                format!("--timeout {timeout} reached with {left} left")
            }
            Failure::Uncordoned => "it was uncordoned during the drain".into(),
            Failure::Deadline => format!("the deadline passed with {left} left"),
            Failure::Objections => {
                let mut groups = BTreeMap::<_, Vec<&str>>::new();
                for (objection, pod) in self.objections.values() {
                    groups.entry(objection).or_default().push(pod);
                }
                let sentences = groups.into_iter().map(|(objection, mut pods)| {
                    pods.sort_unstable();
                    format!("{}: {}", objection.message(), pods.join(", "))
                });
                sentences.collect::<Vec<_>>().join("; ")
            }
        }
    }

    pub fn to_record(&self, name: Text, detail: NodeRun, view: &View, now: Millis) -> NodeRecord {
        let whole_seconds = |time: Millis| (time - self.spec.start + 500) / 1000;
        // A phase that never began is put at the end of the one before.
        let mut end = self.spec.start;
        let phases = self.order.phases.iter().enumerate().map(|(at, phase)| {
            let pods = || phase.pods.iter().map(|&pod| &self.pods[pod]);
            let start = pods()
                .filter_map(|it| it.first_requested)
                .min()
                .unwrap_or(end);
            let ends = pods()
                .filter(|it| it.is_due)
                .map(|it| it.removed.unwrap_or(now));
            end = ends.fold(start, Millis::max);
            Phase {
                start_seconds: whole_seconds(start),
                duration_seconds: whole_seconds(end) - whole_seconds(start),
                title: self.order.title(at),
                pods: phase
                    .pods
                    .iter()
                    .map(|&pod| self.pod_record(pod, view, now))
                    .collect(),
            }
        });
        NodePlan {
            name,
            detail,
            phases: phases.collect(),
            spared: self.spared.clone(),
        }
    }

    fn pod_record(&self, at: usize, view: &View, now: Millis) -> PlannedPod<PodRun> {
        let tracked = &self.pods[at];
        let refusal = tracked.refusal.as_ref().map(|it| it.message.clone());
        let outcome = match (tracked.stage, tracked.outcome) {
            (Stage::Gone, None) if self.spec.is_dry_run() && refusal.is_some() => {
                PodOutcome::Refused
            }
            (Stage::Gone | Stage::Releasing, outcome) => {
                outcome.unwrap_or(PodOutcome::AlreadyStopped)
            }
            (Stage::Stopping, _) => PodOutcome::StillStopping,
            _ if refusal.is_some() => PodOutcome::Refused,
            _ => PodOutcome::NotAsked,
        };
        let is_unusual = |wait: &Wait| *wait == Wait::Reply || wait.held_up_since().is_some();
        let note = match outcome {
            PodOutcome::Refused | PodOutcome::DeletedAtDeadline => refusal,
            _ => self
                .wait_of(at, view, now)
                .filter(is_unusual)
                .map(|it| it.to_string()),
        };
        let detail = PodRun {
            outcome,
            stop_seconds: tracked.stopped.map(|time| seconds(time - self.spec.start)),
            used_seconds: tracked.used_seconds(),
            note: note.unwrap_or_default(),
        };
        let grace = tracked.grace.unwrap_or(self.order.members[at].grace);
        PlannedPod::new(&tracked.pod, grace.seconds, grace.limited_by, detail)
    }
}
