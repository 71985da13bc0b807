//! Services that lose their last ready pod.

use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::model::{Pod, Selector, SelectorIndex, Snapshot, Text};

#[derive(Clone, Debug, Serialize)]
pub struct Outage {
    pub service: Text,
    /// A replacement becomes Ready later.
    pub recovers: bool,
}

pub(super) struct Services<'a> {
    snapshot: &'a Snapshot,
    /// For each namespace and label set in the cluster, the services that select it.
    selecting: FxHashMap<(&'a str, usize), Vec<usize>>,
    ready_pods: Vec<i32>,
    went_dark: Vec<bool>,
}

impl<'a> Services<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let services = &snapshot.services;
        let selectors: Vec<Selector> = services
            .iter()
            .map(|service| Selector::from(&service.spec.selector))
            .collect();
        let named = services.iter().zip(&selectors);
        let index = SelectorIndex::new(named.map(|(it, selector)| {
            (
                &*it.meta.namespace,
                Some(selector).filter(|it| !it.is_empty()),
            )
        }));
        let (mut selecting, mut ready_pods) = (FxHashMap::default(), vec![0; services.len()]);
        for pod in snapshot.pods.iter().filter(|_| !services.is_empty()) {
            let key = (pod.meta.namespace.as_str(), pod.meta.labels.identity());
            let found: &Vec<usize> = selecting
                .entry(key)
                .or_insert_with(|| index.matching(key.0, &pod.meta.labels));
            found.iter().for_each(|&at| {
                ready_pods[at] += i32::from(pod.status.ready && !pod.is_terminating())
            });
        }
        Self {
            snapshot,
            selecting,
            ready_pods,
            went_dark: vec![false; services.len()],
        }
    }

    /// A pod like this one becomes Ready (1) or stops being so (-1).
    pub fn count(&mut self, pod: &'a Pod, change: i32) {
        for &at in self
            .selecting
            .get(&(pod.meta.namespace.as_str(), pod.meta.labels.identity()))
            .into_iter()
            .flatten()
        {
            self.ready_pods[at] += change;
            self.went_dark[at] |= self.ready_pods[at] == 0;
        }
    }

    pub fn outages(&self) -> Vec<Outage> {
        let dark = self
            .snapshot
            .services
            .iter()
            .enumerate()
            .filter(|(at, _)| self.went_dark[*at]);
        dark.map(|(at, service)| Outage {
            service: service.meta.key(),
            recovers: self.ready_pods[at] > 0,
        })
        .collect()
    }
}
