//! Prints plans and findings. Internal.
//!
//! Text is written to a [`Page`] of 80 columns, with colours that the caller strips where they are
//! not wanted.

pub mod check;
pub mod drain;
pub mod drain_run;
pub mod eviction;
pub mod explain;
pub mod findings;
pub mod html;
mod page;
pub mod preemption;
pub mod replay;
pub mod roll;
mod rollout;
pub mod sarif;
pub mod shutdown;
mod table;
pub mod timeline;
pub mod why;

pub use page::*;
