//! The model, the planners and the rules. Internal: winddown offers no library API.
//!
//! A [`model::Snapshot`] is all that is known about a cluster. A planner in [`plan`] turns it into
//! phases of pods, and the [`rules`] read both. Nothing here does I/O or reads a clock.

pub mod apply;
pub mod drainer;
mod edit;
mod finding;
pub mod model;
pub mod order;
pub mod plan;
pub mod providers;
pub mod roll;
pub mod rules;
pub mod scheduling;
mod shape;
pub mod stop;
pub mod surge;
pub mod why;
pub mod wording;
