//! What a roll is given, and what it reports.

use std::time::Duration;

use futures::future::BoxFuture;
use winddown_cluster::{ApiError, Clock};
use winddown_core::{
    model::Text,
    plan::drain::DrainPlan,
    roll::{BadChoice, Members, NodeChoice, RollRecord, RollStage, RolledNode},
};
use winddown_input::InputError;

use crate::{preflight::Preflight, setup::DrainEvent};

/// The user's command.
pub trait Command: Sync {
    fn text(&self) -> &str;

    /// Only `limit` ends it; it outlives the future. An error completes "the command ...".
    fn run<'a>(&'a self, node: &'a str, limit: Duration) -> BoxFuture<'a, Result<(), String>>;
}

pub struct Roll<'a> {
    pub preflight: Preflight<'a>,
    pub clock: Clock,
    pub choice: &'a NodeChoice,
    pub command: &'a dyn Command,
    pub expects_reboot: bool,
    pub exec_timeout: Duration,
    /// For a node to come back, and so also for the API server.
    pub node_timeout: Duration,
    pub recovery_timeout: Duration,
    pub page_size: u32,
    pub stall_after: Duration,
    pub report: &'a (dyn Fn(RollEvent) + Sync),
}

pub enum RollEvent<'a> {
    /// It goes ahead, with this first plan. `unseen` is what could not be read of the cluster.
    Began {
        members: &'a Members,
        plan: &'a DrainPlan,
        unseen: &'a [String],
    },
    Wave {
        number: usize,
        of: usize,
        nodes: &'a [Text],
        seconds_left: i64,
    },
    /// A later plan does not allow the next wave.
    Blocked(&'a DrainPlan),
    Stage(&'a str, RollStage),
    /// What a node's stage is waiting for.
    Awaiting(&'a str, &'a str),
    Drain(&'a str, DrainEvent<'a>),
    Warning(&'a str),
    Ended(&'a RolledNode),
}

pub enum RollEnd {
    Refused(Box<DrainPlan>),
    Ran(Box<RollRecord>),
}

#[derive(Debug, thiserror::Error)]
pub enum RollError {
    #[error(transparent)]
    Choice(#[from] BadChoice),
    #[error("another roll of these nodes is running ({0})")]
    Busy(String),
    #[error("cannot {0}: {1}")]
    Api(&'static str, ApiError),
    #[error(transparent)]
    Input(#[from] InputError),
}
