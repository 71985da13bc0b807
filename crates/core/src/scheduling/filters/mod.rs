//! One file for each of the scheduler's filters. `trial.rs` holds their order.

pub mod attach_limits;
pub mod claims;
pub mod node_affinity;
pub mod node_name;
pub mod pod_affinity;
pub mod ports;
pub mod resources;
pub mod spread;
pub mod taints;
pub mod unschedulable;
pub mod volume_restrictions;
mod volume_zone;
