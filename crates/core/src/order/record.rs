//! What a drain did, in the shape of a plan.

use serde::Serialize;

use crate::shape::{NodePlan, Plan};

pub type DrainRecord = Plan<RunSummary, NodeRun, PodRun>;
pub type NodeRecord = NodePlan<NodeRun, PodRun>;

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RunSummary {
    /// The worst of the nodes' outcomes.
    pub outcome: RunOutcome,
    pub dry_run: DryRun,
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
