//! Acts on a cluster through its API. Internal.
//!
//! A [`Cluster`] cordons, evicts, deletes and watches. Each action is one bounded request that is
//! safe to repeat, and names its pod by UID. [`drain`] carries out the order of
//! `winddown_core::order` with them.

mod actions;
pub mod drain;
mod fault;
mod watch;

pub use actions::{Cluster, ORDERED_ANNOTATION, StopOptions};
pub use fault::{Fault, Refusal};
pub use watch::{Change, Changes, Scope};
