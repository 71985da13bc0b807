//! The planners. Each turns a snapshot into a [`Plan`].

pub mod agent;
pub mod drain;
pub mod eviction;
pub mod links;
pub mod observed;
pub mod preemption;
pub mod shutdown;
pub mod stopping;

pub use crate::shape::*;
