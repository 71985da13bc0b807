//! The times during a drain at which a workload had no Ready pod.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use crate::model::{Millis, Node, Pod, Snapshot, Text};

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ObservedOutage {
    /// Such as `Deployment/shop/web`.
    pub workload: String,
    /// From the start of the whole drain.
    pub start_seconds: f64,
    /// Until a pod was Ready again, or else until the drain ended.
    pub seconds: f64,
    pub recovered: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FewestReady {
    pub workload: String,
    pub ready_before: usize,
    pub fewest_ready: usize,
}

#[derive(Default)]
struct Watched {
    /// The UIDs of its Ready pods.
    ready: FxHashSet<Text>,
    dark_since: Option<Millis>,
    /// How many were Ready at first, and the fewest since.
    counts: Option<(usize, usize)>,
}

/// Follows the Ready pods of workloads.
pub struct Availability<'a> {
    snapshot: &'a Snapshot,
    start: Millis,
    /// By namespace, then by the workload's name.
    workloads: BTreeMap<Text, FxHashMap<String, Watched>>,
    over: Vec<ObservedOutage>,
}

impl<'a> Availability<'a> {
    /// For each workload that has a Ready pod on the nodes.
    pub fn of_all(snapshot: &'a Snapshot, nodes: &[&Node], start: Millis) -> Self {
        let mut workloads = BTreeMap::<Text, FxHashMap<_, _>>::new();
        let pods = nodes.iter().flat_map(|it| snapshot.pods_on(it.name()));
        for pod in pods.filter(|it| it.is_serving() && it.is_meant_to_serve()) {
            let namespace = workloads.entry(pod.meta.namespace.clone()).or_default();
            namespace.insert(pod.manager_name(snapshot), Watched::default());
        }
        Self {
            snapshot,
            start,
            workloads,
            over: Vec::new(),
        }
    }

    /// For each workload that has Ready pods on the nodes, and nowhere else.
    pub fn of_exposed(snapshot: &'a Snapshot, nodes: &[&Node], start: Millis) -> Self {
        let Self { mut workloads, .. } = Self::of_all(snapshot, nodes, start);
        let drained: FxHashSet<&str> = nodes.iter().map(|it| it.name()).collect();
        let elsewhere = snapshot
            .pods
            .iter()
            .filter(|it| it.is_serving() && !drained.contains(&*it.node));
        for pod in elsewhere {
            if let Some(namespace) = workloads.get_mut(&pod.meta.namespace) {
                namespace.remove(&pod.manager_name(snapshot));
            }
        }
        workloads.retain(|_, namespace| !namespace.is_empty());
        Self {
            snapshot,
            start,
            workloads,
            over: Vec::new(),
        }
    }

    /// Those whose pods have to be watched.
    pub fn namespaces(&self) -> BTreeSet<Text> {
        self.workloads.keys().cloned().collect()
    }

    /// These are all the pods of the namespace.
    pub fn see_all(&mut self, namespace: &str, pods: &[Pod], now: Millis) {
        let Some(workloads) = self.workloads.get_mut(namespace) else {
            return;
        };
        workloads.values_mut().for_each(|it| it.ready.clear());
        for pod in pods.iter().filter(|it| it.is_serving()) {
            if let Some(watched) = workloads.get_mut(&pod.manager_name(self.snapshot)) {
                watched.ready.insert(pod.meta.uid.clone());
            }
        }
        for (name, watched) in workloads {
            self.over.extend(watched.update(name, self.start, now));
        }
    }

    pub fn see(&mut self, pod: &Pod, is_removed: bool, now: Millis) {
        let name = pod.manager_name(self.snapshot);
        let namespace = self.workloads.get_mut(&pod.meta.namespace);
        if let Some(watched) = namespace.and_then(|it| it.get_mut(&name)) {
            match pod.is_serving() && !is_removed {
                true => watched.ready.insert(pod.meta.uid.clone()),
                false => watched.ready.remove(&pod.meta.uid),
            };
            self.over.extend(watched.update(&name, self.start, now));
        }
    }

    pub fn fewest_ready(&self) -> Vec<FewestReady> {
        let counted = self
            .workloads
            .values()
            .flatten()
            .filter_map(|(name, watched)| {
                let (ready_before, fewest_ready) = watched.counts?;
                Some(FewestReady {
                    workload: name.clone(),
                    ready_before,
                    fewest_ready,
                })
            });
        let mut all: Vec<_> = counted.collect();
        all.sort_by(|a, b| (a.fewest_ready, &a.workload).cmp(&(b.fewest_ready, &b.workload)));
        all
    }

    pub fn into_outages(mut self, now: Millis) -> Vec<ObservedOutage> {
        for (name, watched) in self.workloads.values().flatten() {
            let lasting = watched
                .dark_since
                .map(|since| outage(name, since - self.start, now - since, false));
            self.over.extend(lasting);
        }
        self.over.sort_by(|a, b| a.workload.cmp(&b.workload));
        self.over
    }
}

impl Watched {
    /// Gives an outage that has just ended.
    fn update(&mut self, name: &str, start: Millis, now: Millis) -> Option<ObservedOutage> {
        let (_, fewest) = self.counts.get_or_insert((self.ready.len(), usize::MAX));
        *fewest = self.ready.len().min(*fewest);
        if self.ready.is_empty() {
            self.dark_since.get_or_insert(now);
            return None;
        }
        let since = self.dark_since.take()?;
        Some(outage(name, since - start, now - since, true))
    }
}

fn outage(workload: &str, began: Millis, lasted: Millis, recovered: bool) -> ObservedOutage {
    ObservedOutage {
        workload: workload.into(),
        start_seconds: began as f64 / 1000.0,
        seconds: lasted as f64 / 1000.0,
        recovered,
    }
}
