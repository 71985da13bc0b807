//! Where the replacements of evicted pods go.

use std::{cell::OnceCell, collections::BTreeSet, ptr, sync::Arc};

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use super::{
    blockers::Cause,
    new_nodes::{NewNodes, is_pinned},
    recovery::Outlook,
};
use crate::{
    drainer::Drainer,
    model::{Node, Pod, Snapshot, Text},
    plan::preemption::{Budgets, make_room},
    scheduling::Cluster,
};

/// Explaining why a pod fits nowhere examines every node, so only this many kinds of pod get the details.
const EXPLAINED: usize = 50;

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

pub(super) struct Placed<'a> {
    pub placement: Placement,
    /// The pods that the scheduler preempts for it.
    pub victims: Vec<&'a Pod>,
    /// Who adds the node.
    pub launch: Option<Cause>,
}

pub(super) struct Replacements<'a> {
    snapshot: &'a Snapshot,
    outlook: Outlook<'a>,
    drainer: Drainer,
    drained: &'a [&'a Node],
    pub cluster: Cluster<'a>,
    new_nodes: OnceCell<NewNodes<'a>>,
    /// By address, for each pod that is no longer where the snapshot has it.
    moved: FxHashMap<usize, Placement>,
    pub pending: Vec<&'a Pod>,
    /// The first this many of `pending` are known to be crowded out.
    hopeless: usize,
    /// Kinds of pod that found no room. While nodes only fill up, their like need not be tried.
    crowded_out: FxHashSet<Likeness>,
    /// Kinds of pod that no autoscaler serves.
    unserved: FxHashSet<Likeness>,
    reasons: FxHashMap<Likeness, String>,
    /// For each node, the replacements that it has taken.
    arrivals: Vec<Vec<&'a Pod>>,
    pub unknown_volumes: BTreeSet<String>,
    budgets: Budgets<'a>,
    lowest_priority: i32,
    /// Where the next search for victims begins.
    cursor: usize,
    /// Kinds of pod that found no victims.
    powerless: FxHashSet<Likeness>,
    pub preempted: Vec<&'a Pod>,
    /// Some pod found a node, and some pod found none.
    pub outcomes: (bool, bool),
    pub has_added_nodes: bool,
}

/// The same for replicas, which share their spec and labels.
type Likeness = (usize, usize);

fn likeness(pod: &Pod) -> Likeness {
    (Arc::as_ptr(&pod.spec).addr(), pod.meta.labels.identity())
}

/// Whether other pods' moves can open a node to it.
fn depends_on_neighbours(pod: &Pod) -> bool {
    let affinity = &pod.spec.affinity;
    let terms = affinity.pod_affinity.required.len() + affinity.pod_anti_affinity.required.len();
    terms + pod.spec.topology_spread_constraints.len() > 0 || pod.spec.has_external_volumes()
}

impl<'a> Replacements<'a> {
    pub fn new(outlook: Outlook<'a>, drainer: Drainer, drained: &'a [&'a Node]) -> Self {
        let snapshot = outlook.snapshot;
        Self {
            snapshot,
            outlook,
            drainer,
            drained,
            cluster: Cluster::new(snapshot),
            new_nodes: OnceCell::new(),
            moved: FxHashMap::default(),
            pending: Vec::new(),
            hopeless: 0,
            crowded_out: FxHashSet::default(),
            unserved: FxHashSet::default(),
            reasons: FxHashMap::default(),
            arrivals: vec![Vec::new(); snapshot.nodes.len()],
            unknown_volumes: BTreeSet::new(),
            budgets: Budgets::new(snapshot),
            lowest_priority: snapshot.pods.iter().map(Pod::priority).min().unwrap_or(0),
            cursor: 0,
            powerless: FxHashSet::default(),
            preempted: Vec::new(),
            outcomes: (false, false),
            has_added_nodes: false,
        }
    }

    fn new_nodes(&self) -> &NewNodes<'a> {
        self.new_nodes
            .get_or_init(|| NewNodes::new(self.outlook, self.drainer, self.drained))
    }

    pub fn position_of(&self, node: &str) -> Option<usize> {
        self.cluster.position_of(node)
    }

    pub fn cordon(&mut self, node: usize) {
        self.cluster.cordon(node);
    }

    pub fn uncordon(&mut self, node: usize) {
        self.cluster.uncordon(node);
        self.note_new_room();
    }

    fn note_new_room(&mut self) {
        self.crowded_out.clear();
        self.hopeless = 0;
        self.powerless.clear();
    }

    pub fn placement_of(&self, pod: &Pod) -> Placement {
        let moved = self.moved.get(&ptr::from_ref(pod).addr()).copied();
        let own = || self.position_of(&pod.node).map(Placement::Node);
        moved.or_else(own).unwrap_or(Placement::Pending)
    }

    /// `home` is where the snapshot has the pod.
    pub fn has_left(&self, pod: &Pod, home: usize) -> bool {
        let moved = self.moved.get(&ptr::from_ref(pod).addr());
        moved.is_some_and(|it| *it != Placement::Node(home))
    }

    pub fn is_on_cordoned_node(&self, pod: &Pod) -> bool {
        matches!(self.placement_of(pod), Placement::Node(node) if self.cluster.is_cordoned(node))
    }

    pub fn has_open_node(&self) -> bool {
        let mut nodes = self.snapshot.nodes.iter().enumerate();
        nodes.any(|(at, node)| node.ready && !self.cluster.is_cordoned(at))
            || self.new_nodes().exist()
    }

    /// Whether this many more pods like this one would find a node, without placing them.
    pub fn has_room_for(&mut self, pod: &'a Pod, count: usize) -> bool {
        let nodes: Vec<usize> = (0..count).map_while(|_| self.cluster.place(pod)).collect();
        let fits = nodes.len() == count || self.new_nodes().could_hold(pod, &self.cluster);
        nodes
            .into_iter()
            .for_each(|node| self.cluster.remove_from(pod, node));
        fits
    }

    pub fn fits_now(&self, pod: &'a Pod) -> bool {
        self.cluster.incoming(pod).best_node().is_some()
    }

    /// No autoscaler adds a node for its like, whatever its settings suggest.
    pub fn note_unserved(&mut self, pod: &Pod) {
        self.unserved.insert(likeness(pod));
    }

    pub fn arrivals(&self, node: usize) -> &[&'a Pod] {
        &self.arrivals[node]
    }

    pub fn forget_arrivals(&mut self, node: usize) {
        self.arrivals[node].clear();
    }

    /// Whether all of these pods, each with the node that it leaves, would find another.
    pub fn has_room_for_all(&mut self, pods: &[(&'a Pod, usize)]) -> bool {
        let in_the_way = || pods.iter().filter(|it| depends_on_neighbours(it.0));
        in_the_way().for_each(|&(pod, node)| self.cluster.remove_from(pod, node));
        let mut placed = Vec::new();
        let fits = pods.iter().all(|&(pod, _)| match self.cluster.place(pod) {
            Some(node) => {
                placed.push((pod, node));
                true
            }
            None => self.new_nodes().could_hold(pod, &self.cluster),
        });
        placed
            .into_iter()
            .for_each(|(pod, node)| self.cluster.remove_from(pod, node));
        in_the_way().for_each(|&(pod, node)| self.cluster.add(pod, node));
        fits
    }

    /// Places a second pod like this one, which stays on `home`. From then on the pod's placement is
    /// that of its copy.
    pub fn place_copy(&mut self, pod: &'a Pod, home: usize) -> Option<Placed<'a>> {
        let outcomes = self.outcomes;
        let placed = self.place(pod);
        if placed.placement != Placement::Pending {
            return Some(placed);
        }
        self.pending.pop();
        self.outcomes = outcomes;
        self.moved
            .insert(ptr::from_ref(pod).addr(), Placement::Node(home));
        None
    }

    pub fn remove_original(&mut self, pod: &Pod, home: usize) {
        self.cluster.remove_from(pod, home);
    }

    /// Takes the pod off its node, or out of the scheduler's queue.
    pub fn withdraw(&mut self, pod: &Pod) {
        match self.placement_of(pod) {
            Placement::Node(node) => {
                self.cluster.remove_from(pod, node);
                if !self.cluster.is_cordoned(node) {
                    self.arrivals[node].retain(|it| !ptr::eq(*it, pod));
                    self.note_new_room();
                }
            }
            Placement::NewNode => {}
            Placement::Pending => {
                self.pending.retain(|it| !ptr::eq(*it, pod));
                self.hopeless = 0;
            }
        }
        self.moved
            .insert(ptr::from_ref(pod).addr(), Placement::Pending);
    }

    pub fn place(&mut self, pod: &'a Pod) -> Placed<'a> {
        if pod.spec.has_external_volumes() {
            let incoming = self.cluster.incoming(pod);
            self.unknown_volumes
                .extend(incoming.unknown_volumes().iter().cloned());
        }
        let found = match self.crowded_out.contains(&likeness(pod)) {
            true => None,
            false => self.cluster.place(pod),
        };
        if found.is_none() && !depends_on_neighbours(pod) {
            self.crowded_out.insert(likeness(pod));
        }
        let found = found
            .map(|node| (node, Vec::new()))
            .or_else(|| self.preempt(pod));
        let launch = found.is_none().then(|| self.launch_node(pod)).flatten();
        let placement = match (&found, &launch) {
            (Some((node, _)), _) => Placement::Node(*node),
            (_, Some(_)) => Placement::NewNode,
            _ => Placement::Pending,
        };
        match placement {
            Placement::Node(node) => self.arrivals[node].push(pod),
            Placement::NewNode => self.has_added_nodes = true,
            Placement::Pending => self.pending.push(pod),
        }
        self.outcomes.0 |= placement != Placement::Pending;
        self.outcomes.1 |= placement == Placement::Pending;
        self.moved.insert(ptr::from_ref(pod).addr(), placement);
        Placed {
            placement,
            victims: found.map(|it| it.1).unwrap_or_default(),
            launch,
        }
    }

    fn launch_node(&mut self, pod: &'a Pod) -> Option<Cause> {
        if self.unserved.contains(&likeness(pod)) || !self.new_nodes().exist() {
            return None;
        }
        let launch = self.new_nodes.get_mut()?.take(pod, &self.cluster);
        if launch.is_none() && !depends_on_neighbours(pod) {
            self.note_unserved(pod);
        }
        launch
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
        for victim in &victims {
            self.cluster.remove_from(victim, node);
            self.moved
                .insert(ptr::from_ref(*victim).addr(), Placement::Pending);
        }
        self.arrivals[node].retain(|it| !victims.iter().any(|victim| ptr::eq(*it, *victim)));
        self.cluster.add(pod, node);
        self.preempted.extend(&victims);
        self.cursor = node + 1;
        Some((node, victims))
    }

    /// The pending pods that are worth another try. They are no longer counted as pending.
    pub fn take_hopeful(&mut self) -> Vec<&'a Pod> {
        let is_hopeful = |pod: &mut &Pod| !self.crowded_out.contains(&likeness(pod));
        let hopeful = self
            .pending
            .extract_if(self.hopeless.., is_hopeful)
            .collect();
        self.hopeless = self.pending.len();
        hopeful
    }

    pub fn why_pending(&mut self, pod: &'a Pod) -> String {
        if self.reasons.len() >= EXPLAINED && !self.reasons.contains_key(&likeness(pod)) {
            return "no node passes the scheduler's filters".to_owned();
        }
        let explain = || {
            let groups = self.cluster.incoming(pod).ruled_out();
            let groups = groups
                .iter()
                .map(|it| format!("{} {}", it.nodes.len(), it.reason));
            groups.collect::<Vec<_>>().join(", ")
        };
        self.reasons
            .entry(likeness(pod))
            .or_insert_with(explain)
            .clone()
    }

    pub fn remedy_for(&self, pod: &Pod) -> &'static str {
        if is_pinned(pod, self.snapshot) {
            "the pod or its volume is pinned to this node: unpin it, or let the budget allow one more disruption"
        } else if self.new_nodes().exist() {
            self.new_nodes().why_ignored(pod).unwrap_or("no pool of the autoscaler suits the pod within its limits: raise a limit, add a pool, relax the pod's rules, or free room")
        } else if self.cluster.cordoned_count() > 1 {
            "add a node that fits it, free room, or drain fewer nodes at a time (`plan drain --rolling` tries one by one)"
        } else {
            "add a node that fits it, or free room on another"
        }
    }

    /// Pods that were pending before the drain are left out.
    pub fn pending_pods(&mut self) -> Vec<PendingPod> {
        let mut pods = self.pending.clone();
        pods.retain(|pod| !pod.node.is_empty());
        pods.sort_by_key(|pod| pod.meta.sort_key());
        let pending = |pod: &'a Pod| PendingPod {
            pod: pod.key(),
            family: pod.family(),
            reason: self.why_pending(pod),
        };
        pods.into_iter().map(pending).collect()
    }
}
