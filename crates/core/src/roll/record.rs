//! What a roll did, in the shape of a plan.

use serde::Serialize;

use super::mark::RollStage;
use crate::{
    model::{Millis, Timestamp},
    shape::{NodePlan, Plan},
    stop::{FewestReady, ObservedOutage, PodRun},
};

pub type RollRecord = Plan<RollSummary, NodeRoll, PodRun>;
pub type RolledNode = NodePlan<NodeRoll, PodRun>;

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RollSummary {
    pub outcome: RollOutcome,
    /// Why it stopped, if no node is the cause.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    pub start_time: Timestamp,
    pub end_time: Timestamp,
    pub planned_seconds: i64,
    pub elapsed_seconds: f64,
    pub pod_stops: usize,
    pub outages: Vec<ObservedOutage>,
    pub workloads: Vec<FewestReady>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum RollOutcome {
    Rolled,
    /// By an earlier run of the same roll.
    AlreadyRolled,
    /// The Node was deleted.
    Gone,
    #[default]
    NotStarted,
    Failed,
    Interrupted,
}

impl RollOutcome {
    pub fn is_done(self) -> bool {
        matches!(self, Self::Rolled | Self::AlreadyRolled | Self::Gone)
    }

    pub fn words(self) -> &'static str {
        match self {
            Self::Rolled => "rolled",
            Self::AlreadyRolled => "already rolled",
            Self::Gone => "gone",
            Self::NotStarted => "not started",
            Self::Failed => "failed",
            Self::Interrupted => "interrupted",
        }
    }
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeRoll {
    pub outcome: RollOutcome,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// Counted from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wave: Option<usize>,
    /// Its wave in the first plan.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub planned: Option<TimeSpan>,
    pub steps: Vec<RollStep>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct RollStep {
    pub stage: RollStage,
    #[serde(flatten)]
    pub span: TimeSpan,
}

/// Counted from the start of the run.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TimeSpan {
    pub start_seconds: f64,
    pub seconds: f64,
}

impl TimeSpan {
    pub fn between(from: Millis, to: Millis) -> Self {
        Self {
            start_seconds: from as f64 / 1000.0,
            seconds: (to - from) as f64 / 1000.0,
        }
    }

    pub fn end_seconds(self) -> f64 {
        self.start_seconds + self.seconds
    }
}

impl NodeRoll {
    pub fn observed(&self) -> Option<TimeSpan> {
        let (start_seconds, end) = (
            self.steps.first()?.span.start_seconds,
            self.steps.last()?.span.end_seconds(),
        );
        Some(TimeSpan {
            start_seconds,
            seconds: end - start_seconds,
        })
    }
}

/// Plans are the worst case, so what is left is scaled by how the waves so far compared with theirs.
#[derive(Default)]
pub struct Pace {
    planned: Millis,
    observed: Millis,
}

impl Pace {
    pub fn note_wave(&mut self, planned_seconds: i64, observed: Millis) {
        self.planned += planned_seconds * 1000;
        self.observed += observed;
    }

    pub fn estimate(&self, planned_seconds: i64) -> i64 {
        match self.planned {
            0 => planned_seconds,
            planned => {
                (planned_seconds as f64 * self.observed as f64 / planned as f64).ceil() as i64
            }
        }
    }
}
