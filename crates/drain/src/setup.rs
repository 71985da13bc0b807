//! What a drain is given, and what it reports.

use std::time::Duration;

use futures::future::{BoxFuture, Shared};
use winddown_cluster::{Clock, Cluster};
use winddown_core::{
    drainer::DrainOptions,
    model::Snapshot,
    stop::{Cordon, DryRun, NodeRecord},
    surge::OutagePolicy,
};

pub struct Drain<'a> {
    pub cluster: &'a Cluster,
    pub clock: Clock,
    /// The cluster as the plan saw it. Pods are read afresh.
    pub snapshot: &'a Snapshot,
    pub options: &'a DrainOptions,
    pub dry_run: DryRun,
    pub page_size: u32,
    /// A pod that is held up for this long raises a warning.
    pub stall_after: Duration,
    /// Is told of each step, with the node's name.
    pub report: &'a (dyn Fn(&str, DrainEvent) + Sync),
}

impl Drain<'_> {
    /// Whether each eviction is first put to the rule on outages.
    pub(crate) fn guards(&self) -> bool {
        self.options.outages != OutagePolicy::Allow && self.dry_run == DryRun::None
    }
}

pub(crate) type Interrupt<'a> = Shared<BoxFuture<'a, ()>>;

#[derive(Debug)]
pub enum DrainEvent<'a> {
    Cordoned(Cordon),
    /// Counted from 1. Late arrivals can add phases.
    Phase {
        number: usize,
        of: usize,
        title: &'a str,
        pods: usize,
    },
    /// How many pods the phase still waits for, and why one of them is held up.
    Waiting {
        pods: usize,
        because: &'a str,
    },
    /// An ordinary step of one pod.
    Pod(&'a str),
    /// Why a pod cannot go yet. It is said once for each reason.
    Held(&'a str),
    Warning(&'a str),
    Ended(&'a NodeRecord),
}
