//! One file for each command, with its `Args` and its `run`.

pub mod agent;
mod agent_setup;
pub mod check;
pub mod completions;
pub mod controller;
pub mod drain;
pub mod explain;
pub mod extender;
pub mod plan_drain;
pub mod plan_eviction;
pub mod plan_preemption;
pub mod plan_roll;
pub mod plan_shutdown;
pub mod replay;
pub mod roll;
pub mod snapshot;
pub mod why;
