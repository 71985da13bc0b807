//! The node agent: a host service that carries out shutdowns and soft evictions. Internal.
//!
//! It has no order of its own. The container runtime says what runs, a cache of the API and the
//! static manifests say what those pods are (`inventory`), and `winddown_core::stop` says what to
//! stop when (`shutdown`).
//!
//! It changes three things outside itself, and [`undo`] takes back the last two after any crash: a
//! logind drop-in under `/run`, the kubelet's process state if it has to be paused (`fence`) and a taint on its Node
//! (`api::mark`).

mod aftermath;
mod api;
mod arming;
pub mod config;
mod cri;
mod eviction;
mod fence;
mod host;
pub mod install;
mod inventory;
mod kubelet;
mod logind;
mod nri;
mod service;
mod shutdown;
mod status;
mod store;
mod systemd;
#[cfg(test)]
mod tests;

pub use service::{run, undo};
