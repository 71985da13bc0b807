//! What runs where, as the scheduler's cache holds it.

use std::sync::OnceLock;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::{
    Amounts, Incoming, Resident,
    filters::{
        ports::{self, HostPort},
        resources::Headroom,
    },
    groups::Groups,
    resident::Pattern,
    tallies::Tallies,
    topology::Topology,
};
use crate::model::{Node, Pod, Snapshot, Text, Version, VolumeAttachment};

pub struct Cluster<'a> {
    pub snapshot: &'a Snapshot,
    /// The scheduler's version: the one stated, else that of the newest kubelet.
    pub version: Version,
    pub(super) nodes: Vec<NodeState<'a>>,
    /// By [`Resident::likeness`].
    patterns: Vec<Pattern>,
    pub(super) topology: Topology<'a>,
    pub(super) tallies: Tallies<'a>,
    /// Where the next search for a node starts, so that pods spread over a large cluster.
    pub(super) cursor: usize,
    /// The node that was last uncordoned. After a drain it is the emptiest, so no search skips it.
    pub(super) reopened: Option<usize>,
    /// For each node, in one block of memory, because a full cluster is searched from end to end.
    pub(super) headroom: Vec<Headroom>,
    cordoned_count: usize,
    /// For each node, whether it takes only pods that fit nowhere else. Empty outside a roll.
    pub(super) shunned: Vec<bool>,
    // Most questions need none of these, so each is built on first use and kept up to date from
    // then on.
    by_labels: OnceLock<Groups<'a>>,
    by_aversion: OnceLock<Groups<'a>>,
    claim_users: OnceLock<FxHashMap<(&'a str, &'a str), i32>>,
    attachments: OnceLock<FxHashMap<&'a str, Vec<&'a VolumeAttachment>>>,
}

/// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/scheduler/framework/types.go#L166-L214>
pub(super) struct NodeState<'a> {
    pub node: &'a Node,
    pub cordoned: bool,
    /// `None` for a node whose size the input does not give. It has no limits.
    pub allocatable: Option<Amounts>,
    pub free: Amounts,
    pub free_slots: i64,
    pub residents: Vec<Resident<'a>>,
    /// Those of the residents, once for each that holds it.
    pub host_ports: Vec<HostPort<'a>>,
    /// Pending pods that wait for this node.
    pub nominated: Vec<Resident<'a>>,
}

impl<'a> NodeState<'a> {
    fn new(node: &'a Node, snapshot: &'a Snapshot, patterns: &[Pattern], version: Version) -> Self {
        let range = snapshot.pod_range(node.name());
        let (pods, likenesses) = (
            &snapshot.pods[range.clone()],
            &snapshot.likenesses.of_pod[range],
        );
        let allocatable = (!node.allocatable.is_empty()).then(|| Amounts::of(&node.allocatable));
        let mut state = Self {
            node,
            cordoned: node.unschedulable,
            free: allocatable.clone().unwrap_or_default(),
            free_slots: node
                .allocatable
                .get("pods")
                .map_or(i64::from(i32::MAX), |pods| pods.units()),
            allocatable,
            residents: Vec::with_capacity(pods.len()),
            host_ports: Vec::new(),
            nominated: Vec::new(),
        };
        for (pod, &likeness) in pods
            .iter()
            .zip(likenesses)
            .filter(|(pod, _)| is_visible(pod))
        {
            let resident = Resident::running(pod, likeness, patterns);
            state.charge(&patterns[likeness as usize].request, 1);
            state.hold_ports(&resident, version, 1);
            state.residents.push(resident);
        }
        state
    }

    fn hold_ports(&mut self, resident: &Resident<'a>, version: Version, sign: i32) {
        if !resident.has_host_ports {
            return;
        }
        for port in ports::held_by(resident.pod, version) {
            if sign > 0 {
                self.host_ports.push(port);
            } else if let Some(at) = self.host_ports.iter().position(|it| *it == port) {
                self.host_ports.swap_remove(at);
            }
        }
    }

    fn charge(&mut self, request: &Amounts, sign: i32) {
        self.free.add(request, -sign);
        self.free_slots = self.free_slots.saturating_sub(sign.into());
    }
}

fn is_visible(pod: &Pod) -> bool {
    pod.is_in_api() && !pod.is_finished()
}

impl<'a> Cluster<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let newest = || snapshot.nodes.iter().map(|node| node.version).max();
        let version = snapshot
            .stated_version
            .or_else(newest)
            .unwrap_or(Version::NEWEST)
            .nearest_known();
        let patterns =
            snapshot.by_likeness(|pod| Pattern::of(pod, pod.status.resize.as_deref(), version));
        let nodes: Vec<_> = snapshot
            .nodes
            .par_iter()
            .map(|node| NodeState::new(node, snapshot, &patterns, version))
            .collect();
        let (topology, by_labels, by_aversion, claim_users, attachments) = Default::default();
        let mut cluster = Self {
            snapshot,
            version,
            headroom: nodes.iter().map(Headroom::of).collect(),
            nodes,
            patterns,
            topology,
            tallies: Tallies::default(),
            cursor: 0,
            reopened: None,
            cordoned_count: snapshot.nodes.iter().filter(|it| it.unschedulable).count(),
            shunned: Vec::new(),
            by_labels,
            by_aversion,
            claim_users,
            attachments,
        };
        for pod in snapshot.pods_on("").iter().filter(|pod| is_visible(pod)) {
            if let Some(node) = cluster.position_of(&pod.status.nominated_node) {
                let resident = cluster.fresh(pod);
                cluster.nodes[node].nominated.push(resident);
            }
        }
        cluster
    }

    /// A pod that is newly made from this one's labels and spec, and so is not being resized.
    fn fresh(&mut self, pod: &'a Pod) -> Resident<'a> {
        let position = self
            .snapshot
            .pods
            .element_offset(pod)
            .filter(|_| pod.status.resize.is_none());
        let likeness = position
            .map(|at| self.snapshot.likenesses.of_pod[at])
            .unwrap_or_else(|| {
                self.patterns.push(Pattern::of(pod, None, self.version));
                self.patterns.len() as u32 - 1
            });
        Resident::fresh(pod, likeness, &self.patterns)
    }

    pub(super) fn request_of(&self, resident: &Resident) -> &Amounts {
        &self.patterns[resident.likeness as usize].request
    }

    pub fn position_of(&self, node: &str) -> Option<usize> {
        self.snapshot
            .nodes
            .binary_search_by(|it| it.name().cmp(node))
            .ok()
    }

    pub fn name_of(&self, node: usize) -> &'a Text {
        &self.snapshot.nodes[node].meta.name
    }

    pub fn residents(&self, node: usize) -> &[Resident<'a>] {
        &self.nodes[node].residents
    }

    /// What is not requested yet. `None` if the node's size is unknown.
    pub fn free(&self, node: usize) -> Option<&Amounts> {
        self.nodes[node]
            .allocatable
            .as_ref()
            .map(|_| &self.nodes[node].free)
    }

    /// What a new node like this one would have free once its DaemonSets run. `None` if the node's
    /// size is unknown.
    pub fn free_on_copy_of(&self, node: usize) -> Option<Amounts> {
        let mut free = self.nodes[node].allocatable.clone()?;
        let residents = self.nodes[node].residents.iter();
        residents
            .filter(|it| it.pod.is_controlled_by("DaemonSet") || it.pod.is_static())
            .for_each(|it| free.add(self.request_of(it), -1));
        Some(free)
    }

    pub fn is_cordoned(&self, node: usize) -> bool {
        self.nodes[node].cordoned
    }

    pub fn cordoned_count(&self) -> usize {
        self.cordoned_count
    }

    pub fn cordon(&mut self, node: usize) {
        self.set_cordon(node, true);
    }

    pub fn uncordon(&mut self, node: usize) {
        self.set_cordon(node, false);
        self.reopened = Some(node);
    }

    fn set_cordon(&mut self, node: usize, is_cordoned: bool) {
        let was_cordoned = std::mem::replace(&mut self.nodes[node].cordoned, is_cordoned);
        self.cordoned_count =
            self.cordoned_count + usize::from(is_cordoned) - usize::from(was_cordoned);
        self.topology.note_change(node, &self.nodes[node]);
        self.tallies.note_cordon();
    }

    /// As a `PreferNoSchedule` taint on these nodes, and on no others, would.
    pub fn shun(&mut self, nodes: impl Iterator<Item = usize>) {
        self.shunned = vec![false; self.nodes.len()];
        nodes.for_each(|node| self.shunned[node] = true);
    }

    pub fn is_shunned(&self, node: usize) -> bool {
        self.shunned.get(node) == Some(&true)
    }

    /// Takes a pod of the snapshot off the node that it names.
    pub fn remove(&mut self, pod: &Pod) {
        if let Some(node) = self.position_of(&pod.node) {
            self.remove_from(pod, node);
        }
    }

    /// Takes this very pod off a node, if it is there.
    pub fn remove_from(&mut self, pod: &Pod, node: usize) {
        let residents = &mut self.nodes[node].residents;
        if let Some(at) = residents.iter().position(|it| std::ptr::eq(it.pod, pod)) {
            let resident = residents.remove(at);
            self.record(&resident, node, -1);
        }
    }

    /// This very pod begins to stop, and keeps its room. Gives it as it was.
    pub fn terminate(&mut self, pod: &Pod, node: usize) -> Option<Resident<'a>> {
        let running = self.take_where(pod, node, false)?;
        let resident = Resident {
            terminating: true,
            ..running
        };
        self.record(&resident, node, 1);
        self.nodes[node].residents.push(resident);
        Some(running)
    }

    /// Takes a pod off that has stopped, and not a replacement that it stands for.
    pub fn remove_terminated(&mut self, pod: &Pod, node: usize) {
        self.take_where(pod, node, true);
    }

    fn take_where(&mut self, pod: &Pod, node: usize, terminating: bool) -> Option<Resident<'a>> {
        let residents = &mut self.nodes[node].residents;
        let at = residents
            .iter()
            .position(|it| std::ptr::eq(it.pod, pod) && it.terminating == terminating)?;
        let resident = residents.remove(at);
        self.record(&resident, node, -1);
        Some(resident)
    }

    /// Starts a pod with this one's labels and spec on a node, whether or not it fits. A pod that
    /// was removed can stand for its own replacement.
    pub fn add(&mut self, pod: &'a Pod, node: usize) {
        let resident = self.fresh(pod);
        self.record(&resident, node, 1);
        self.nodes[node].residents.push(resident);
    }

    /// Adds a pod like this one to the node that would take it. If none would,
    /// [`Incoming::ruled_out`] says why.
    pub fn place(&mut self, pod: &'a Pod) -> Option<usize> {
        let (node, last_examined) = self.incoming(pod).search()?;
        self.cursor = last_examined + 1;
        self.add(pod, node);
        Some(node)
    }

    /// Prepares to schedule a pod with this one's labels and spec. The node that it is on plays no
    /// part.
    pub fn incoming(&self, pod: &'a Pod) -> Incoming<'_, 'a> {
        Incoming::new(self, pod)
    }

    fn record(&mut self, resident: &Resident<'a>, node: usize, sign: i32) {
        self.nodes[node].charge(&self.patterns[resident.likeness as usize].request, sign);
        self.headroom[node] = Headroom::of(&self.nodes[node]);
        self.nodes[node].hold_ports(resident, self.version, sign);
        self.tallies.record(resident, node, sign);
        for groups in [&mut self.by_labels, &mut self.by_aversion]
            .into_iter()
            .filter_map(OnceLock::get_mut)
        {
            groups.record(resident, node, sign);
        }
        if let Some(users) = self.claim_users.get_mut() {
            resident
                .named_claims()
                .for_each(|claim| *users.entry(claim).or_default() += sign);
        }
    }

    fn everyone(&self) -> impl Iterator<Item = (usize, &Resident<'a>)> {
        self.nodes
            .iter()
            .enumerate()
            .flat_map(|(node, state)| state.residents.iter().map(move |it| (node, it)))
    }

    pub(super) fn by_labels(&self) -> &Groups<'a> {
        self.by_labels
            .get_or_init(|| Groups::by_labels(self.everyone()))
    }

    pub(super) fn by_aversion(&self) -> &Groups<'a> {
        self.by_aversion
            .get_or_init(|| Groups::by_aversion(self.everyone()))
    }

    pub(super) fn claim_is_used(&self, claim: (&'a str, &'a str)) -> bool {
        let count = || {
            let mut users = FxHashMap::default();
            self.everyone()
                .flat_map(|(_, it)| it.named_claims())
                .for_each(|it| *users.entry(it).or_default() += 1);
            users
        };
        self.claim_users
            .get_or_init(count)
            .get(&claim)
            .is_some_and(|users| *users > 0)
    }

    pub(super) fn attachments_on(&self, node: usize) -> &[&'a VolumeAttachment] {
        let index = || {
            let mut by_node = FxHashMap::<_, Vec<_>>::default();
            for attachment in &self.snapshot.storage.attachments {
                by_node
                    .entry(attachment.spec.node_name.as_str())
                    .or_default()
                    .push(attachment);
            }
            by_node
        };
        self.attachments
            .get_or_init(index)
            .get(self.name_of(node).as_str())
            .map_or(&[], Vec::as_slice)
    }
}
