//! `winddown controller`. On the testbed it runs as a process, under the service account of the
//! installed chart.

mod failover;
mod gate;
mod karpenter;
mod platforms;
mod reserve;
mod setup;
pub mod shipped;
pub mod stage;
mod warnings;
