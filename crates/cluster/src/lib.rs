//! Acts on a cluster through its API. Internal.
//!
//! A [`Cluster`] cordons, evicts, deletes and watches. Each action is one bounded request that is
//! safe to repeat, and names its pod by UID. [`drain`] carries out the order of
//! `winddown_core::order` with them.

mod client;
mod connect;
pub mod drain;
mod error;
pub mod read;
mod watch;

pub use client::{Cluster, ORDERED_ANNOTATION, StopOptions};
pub use connect::Connection;
pub use error::{ApiError, ErrorKind};
pub use watch::{Change, Changes, Scope};
