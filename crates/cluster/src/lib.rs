//! The one layer through which winddown talks to the Kubernetes API. Internal.
//!
//! A [`Connection`] gives a [`Cluster`], which reads, watches and writes. Each write is one bounded
//! request that is safe to repeat. The parts that every long-running process needs are here too: a
//! [`Cache`], a [`Backoff`], events, leader election and the health and metrics server.

mod backoff;
mod cache;
mod client;
mod clock;
mod connect;
mod error;
mod event;
mod lease;
pub mod read;
pub mod serve;
mod watch;
mod write;

pub use backoff::{Backoff, Trouble, persist};
pub use cache::{ByKey, Cache, Index, Namespace, Need, in_namespace};
pub use client::{Cluster, Object, decode, resource_of};
pub use clock::Clock;
pub use connect::Connection;
pub use error::ApiError;
pub use event::Event;
pub use lease::Election;
pub use watch::{Change, Changes, Scope};
pub use winddown_core::stop::ErrorKind;
pub use write::{NodeEdit, ORDERED_ANNOTATION, StopOptions};
