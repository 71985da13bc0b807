//! Items as they were read: in any order, and perhaps more than once.

use winddown_core::model::{stats::Summary, *};

use crate::{kubelet::FoundLayer, record::Record};

#[derive(Default)]
pub(crate) struct Found {
    pub pods: Vec<Pod>,
    pub kubelet_pods: Vec<Pod>,
    pub manifests: Vec<(Origin, Result<Box<Pod>, String>)>,
    pub classes: Vec<PriorityClass>,
    pub workloads: Vec<Workload>,
    pub layers: Vec<FoundLayer>,
    pub stats: Vec<Summary>,
    pub record: Record,
    /// Holds the kinds that need no more than sorting.
    pub snapshot: Snapshot,
}
