//! Where the replacements of evicted pods go.

use std::{collections::BTreeSet, sync::Arc};

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use super::DrainRequest;
use crate::{
    drainer::Drainer,
    model::{NodeSelector, Pod, Snapshot, Text},
    plan::preemption::{Budgets, make_room},
    scheduling::Cluster,
    wording::some_of,
};

/// Explaining why a pod fits nowhere examines every node, so only this many kinds of pod get the details.
const EXPLAINED: usize = 50;
/// What a machine takes to be launched and to join, for a drainer that adds nodes.
pub(super) const NEW_NODE_SECONDS: i64 = 60;

#[derive(Clone, Debug, Serialize)]
pub struct PendingPod {
    /// The pod that it replaces.
    pub pod: Text,
    pub family: Text,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Placement {
    Node(usize),
    NewNode,
    Pending,
}

pub(super) struct Replacements<'a> {
    pub snapshot: &'a Snapshot,
    pub cluster: Cluster<'a>,
    cordoned: Vec<bool>,
    adds_nodes: bool,
    pub pending: Vec<&'a Pod>,
    /// The first this many of `pending` are known to be crowded out.
    hopeless: usize,
    /// Kinds of pod that found no room. While nodes only fill up, their like need not be tried.
    crowded_out: FxHashSet<(usize, usize)>,
    reasons: FxHashMap<(usize, usize), String>,
    /// For each node, the replacements that it has taken.
    arrivals: Vec<Vec<&'a Pod>>,
    unknown_volumes: BTreeSet<String>,
    budgets: Budgets<'a>,
    lowest_priority: i32,
    /// Where the next search for victims begins.
    cursor: usize,
    /// Kinds of pod that found no victims.
    powerless: FxHashSet<(usize, usize)>,
    preempted: Vec<&'a Pod>,
    placed: usize,
    new_nodes: usize,
}

/// The same for replicas, which share their spec and labels.
fn likeness(pod: &Pod) -> (usize, usize) {
    (Arc::as_ptr(&pod.spec).addr(), pod.meta.labels.identity())
}

/// Whether other pods' moves can open a node to it.
fn depends_on_neighbours(pod: &Pod) -> bool {
    let affinity = &pod.spec.affinity;
    let terms = affinity.pod_affinity.required.len() + affinity.pod_anti_affinity.required.len();
    terms + pod.spec.topology_spread_constraints.len() > 0 || pod.spec.has_external_volumes()
}

impl<'a> Replacements<'a> {
    pub fn new(snapshot: &'a Snapshot, drainer: Drainer) -> Self {
        Self {
            snapshot,
            cluster: Cluster::new(snapshot),
            cordoned: snapshot
                .nodes
                .iter()
                .map(|node| node.unschedulable)
                .collect(),
            adds_nodes: drainer == Drainer::Karpenter,
            pending: Vec::new(),
            hopeless: 0,
            crowded_out: FxHashSet::default(),
            reasons: FxHashMap::default(),
            arrivals: vec![Vec::new(); snapshot.nodes.len()],
            unknown_volumes: BTreeSet::new(),
            budgets: Budgets::new(snapshot),
            lowest_priority: snapshot.pods.iter().map(Pod::priority).min().unwrap_or(0),
            cursor: 0,
            powerless: FxHashSet::default(),
            preempted: Vec::new(),
            placed: 0,
            new_nodes: 0,
        }
    }

    pub fn cordon(&mut self, node: usize) {
        self.cordoned[node] = true;
        self.cluster.cordon(node);
    }

    pub fn uncordon(&mut self, node: usize) {
        self.cordoned[node] = false;
        self.cluster.uncordon(node);
        self.crowded_out.clear();
        self.hopeless = 0;
        self.powerless.clear();
    }

    pub fn is_on_cordoned_node(&self, pod: &Pod) -> bool {
        self.cluster
            .position_of(&pod.node)
            .is_none_or(|node| self.cordoned[node])
    }

    pub fn has_open_node(&self) -> bool {
        self.adds_nodes
            || self
                .snapshot
                .nodes
                .iter()
                .zip(&self.cordoned)
                .any(|(node, cordoned)| node.ready && !cordoned)
    }

    pub fn take_arrivals(&mut self, node: usize) -> Vec<&'a Pod> {
        std::mem::take(&mut self.arrivals[node])
    }

    /// Also gives the pods that the scheduler preempts for it.
    pub fn place(&mut self, pod: &'a Pod) -> (Placement, Vec<&'a Pod>) {
        self.placed += 1;
        if pod.spec.has_external_volumes() {
            self.unknown_volumes
                .extend(self.cluster.incoming(pod).unknown_volumes().iter().cloned());
        }
        let found = if self.crowded_out.contains(&likeness(pod)) {
            None
        } else {
            self.cluster.place(pod)
        };
        if found.is_none() && !depends_on_neighbours(pod) {
            self.crowded_out.insert(likeness(pod));
        }
        if let Some((node, victims)) = found
            .map(|node| (node, Vec::new()))
            .or_else(|| self.preempt(pod))
        {
            self.arrivals[node].push(pod);
            return (Placement::Node(node), victims);
        }
        if self.adds_nodes && !self.is_pinned(pod) {
            self.new_nodes += 1;
            return (Placement::NewNode, Vec::new());
        }
        self.pending.push(pod);
        (Placement::Pending, Vec::new())
    }

    fn preempt(&mut self, pod: &'a Pod) -> Option<(usize, Vec<&'a Pod>)> {
        if pod.priority() <= self.lowest_priority || self.powerless.contains(&likeness(pod)) {
            return None;
        }
        let Some((node, victims)) = make_room(&self.cluster, &self.budgets, pod, self.cursor)
        else {
            self.powerless.insert(likeness(pod));
            return None;
        };
        victims
            .iter()
            .for_each(|victim| self.cluster.remove_from(victim, node));
        self.arrivals[node].retain(|it| !victims.iter().any(|victim| std::ptr::eq(*it, *victim)));
        self.cluster.add(pod, node);
        self.preempted.extend(&victims);
        self.cursor = node + 1;
        Some((node, victims))
    }

    /// Whether the scheduler took it off a node whose turn has not come yet.
    pub fn is_preempted(&self, pod: &Pod, node: usize) -> bool {
        let is_visible = pod.is_in_api() && !pod.is_finished();
        is_visible
            && !self.preempted.is_empty()
            && !self
                .cluster
                .residents(node)
                .iter()
                .any(|it| std::ptr::eq(it.pod, pod))
    }

    /// The pending pods that are worth another try. They are no longer counted as pending.
    pub fn take_hopeful(&mut self) -> Vec<&'a Pod> {
        let hopeful = self
            .pending
            .extract_if(self.hopeless.., |pod| {
                !self.crowded_out.contains(&likeness(pod))
            })
            .collect();
        self.hopeless = self.pending.len();
        hopeful
    }

    /// Whether the pod or one of its volumes names the very node that it is on.
    fn is_pinned(&self, pod: &Pod) -> bool {
        const HOSTNAME: &str = "kubernetes.io/hostname";
        let names_node = |selector: &NodeSelector| {
            let mut terms = selector.node_selector_terms.iter();
            terms.all(|term| {
                term.match_expressions
                    .iter()
                    .chain(&term.match_fields)
                    .any(|it| {
                        (it.key == HOSTNAME || it.key == "metadata.name")
                            && it.operator == crate::model::Operator::In
                            && it.values.len() == 1
                    })
            })
        };
        let storage = &self.snapshot.storage;
        let volume = |claim: Text| {
            storage.volume(&storage.claim(&pod.meta.namespace, &claim)?.spec.volume_name)
        };
        let of_volumes = pod
            .claim_names()
            .filter_map(volume)
            .filter_map(|volume| volume.spec.node_affinity.as_ref());
        pod.spec.node_selector.has(HOSTNAME)
            || of_volumes
                .chain(&pod.spec.affinity.node_affinity.required)
                .any(names_node)
    }

    pub fn why_pending(&mut self, pod: &'a Pod) -> String {
        if self.reasons.len() >= EXPLAINED && !self.reasons.contains_key(&likeness(pod)) {
            return "no node passes the scheduler's filters".to_owned();
        }
        let explain = || {
            let groups = self.cluster.incoming(pod).ruled_out();
            groups
                .iter()
                .map(|it| format!("{} {}", it.nodes.len(), it.reason))
                .collect::<Vec<_>>()
                .join(", ")
        };
        self.reasons
            .entry(likeness(pod))
            .or_insert_with(explain)
            .clone()
    }

    pub fn remedy_for(&self, pod: &Pod) -> &'static str {
        if self.is_pinned(pod) {
            "the pod or its volume is pinned to this node: unpin it, or let the budget allow one more disruption"
        } else if self.cordoned.iter().filter(|cordoned| **cordoned).count() > 1 {
            "add a node that fits it, free room, or drain fewer nodes at a time (`plan drain --rolling` tries one by one)"
        } else {
            "add a node that fits it, or free room on another"
        }
    }

    pub fn pending_pods(&mut self) -> Vec<PendingPod> {
        let mut pods = self.pending.clone();
        pods.sort_by_key(|pod| pod.meta.sort_key());
        pods.into_iter()
            .map(|pod| PendingPod {
                pod: pod.key(),
                family: pod.family(),
                reason: self.why_pending(pod),
            })
            .collect()
    }

    pub fn assumptions(&self, request: &DrainRequest) -> impl Iterator<Item = String> {
        let ready = format!(
            "A replacement is Ready {} s after it finds a node (--ready-after).",
            request.ready_seconds
        );
        let launched = format!(
            "Where no node has room, Karpenter launches one in {NEW_NODE_SECONDS} s, within its limits."
        );
        let volumes = format!(
            "Not in the input, and taken to suit any node: {}.",
            some_of(&self.unknown_volumes)
        );
        let victims = some_of(self.preempted.iter().map(|pod| pod.key()));
        let preempting =
            format!("To find room, replacements of higher priority preempt {victims}.");
        let stated = [
            (!victims.is_empty(), preempting),
            (self.placed > 0, ready),
            (self.new_nodes > 0, launched),
            (!self.unknown_volumes.is_empty(), volumes),
        ];
        stated
            .into_iter()
            .filter_map(|(applies, text)| applies.then_some(text))
    }
}
