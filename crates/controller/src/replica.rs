//! The state of one running controller.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use parking_lot::Mutex;
use winddown_cluster::{Clock, Cluster, Election};
use winddown_core::{
    drainer::Drainer,
    model::Text,
    stop::{Spec, State},
    surge::Guard,
};

use crate::{
    cache::Caches,
    certificate::Served,
    events::Queue,
    metrics::{Metrics, Warnings},
    options::Options,
};

/// What the tasks of one replica share.
pub struct Controller {
    pub options: Options,
    pub namespace: String,
    pub cluster: Cluster,
    pub clock: Clock,
    pub cache: Arc<Caches>,
    /// By node.
    pub drains: Mutex<HashMap<Text, Drain>>,
    pub guard: Mutex<Guard>,
    pub election: Election,
    pub served: Arc<Served>,
    pub events: Queue,
    pub metrics: Metrics,
    pub warnings: Mutex<Warnings>,
}

pub struct Drain {
    pub state: State,
    /// The UIDs of the pods, and of the node, that have had their one event.
    pub reported: HashSet<Text>,
}

impl Default for Drain {
    /// Its spec is set before each step.
    fn default() -> Self {
        let spec = Spec::of_webhook(Drainer::Kubectl, &Default::default());
        Self {
            state: State::new(spec),
            reported: HashSet::new(),
        }
    }
}
