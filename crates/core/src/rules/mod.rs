//! Faults that winddown finds, one file each.

mod finding;
mod static_pod_mirror_refused;
mod static_pod_priority_ignored;

pub use finding::*;

use crate::model::{Node, Snapshot};

/// The findings that are shown under the shutdown plan of these nodes.
pub fn for_shutdown(snapshot: &Snapshot, nodes: &[&Node]) -> Vec<Finding> {
    let mut findings = static_pod_priority_ignored::check(snapshot, nodes);
    findings.extend(static_pod_mirror_refused::check(snapshot, nodes));
    findings
}
