//! Turns the edits of findings into changed files and patches. Internal.
//!
//! [`plan`] tries each finding's edits on a copy of the snapshot (`revise`) and checks that copy.
//! An edit that holds is spliced into a [`Draft`] of its file, or else becomes a patch. Only
//! [`Draft::write`] touches the disk.

mod draft;
mod effects;
mod generated;
mod patch;
mod planning;
mod revise;
mod splice;
#[cfg(test)]
mod tests;
mod tree;

pub use draft::{Draft, WriteError};
pub use planning::{Proposal, plan};
pub use splice::splice;
