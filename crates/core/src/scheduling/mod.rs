//! The default scheduler's filters, over a cluster in which pods can be moved.
//!
//! A [`Cluster`] holds what runs where. [`Cluster::incoming`] does the work that is the same for
//! every node, and the [`Incoming`] pod then says whether it fits a node, why not, and which node
//! would take it. A [`Trial`] takes pods off one node and puts them back without changing the
//! cluster. Nodes are named by their position in the snapshot.

mod cluster;
mod filter_failure;
mod filters;
mod groups;
mod incoming;
mod request;
mod resident;
mod tallies;
mod topology;
mod trial;

pub use cluster::Cluster;
pub use filter_failure::{FilterFailure, RuledOut};
pub use incoming::Incoming;
pub use request::Amounts;
pub use resident::Resident;
pub use trial::Trial;
