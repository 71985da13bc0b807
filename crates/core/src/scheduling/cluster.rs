//! What runs where, as the scheduler's cache holds it.

use std::sync::{Arc, OnceLock};

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::{Amounts, Incoming, groups::Groups, topology::Topology};
use crate::model::{Node, Pod, Snapshot, Text, Version, VolumeAttachment, VolumeSource};

pub struct Cluster<'a> {
    pub snapshot: &'a Snapshot,
    /// The scheduler's: the one stated, else that of the newest kubelet.
    pub version: Version,
    pub(super) nodes: Vec<NodeState<'a>>,
    pub(super) topology: Topology<'a>,
    /// Where the next search for a node starts, so that pods spread over a large cluster.
    pub(super) cursor: usize,
    // Most questions need none of these, so each is built on first use and kept up to date from then on.
    by_labels: OnceLock<Groups<'a>>,
    by_aversion: OnceLock<Groups<'a>>,
    claim_users: OnceLock<FxHashMap<(&'a str, &'a str), i32>>,
    attachments: OnceLock<FxHashMap<&'a str, Vec<&'a VolumeAttachment>>>,
}

pub(super) struct NodeState<'a> {
    pub node: &'a Node,
    pub cordoned: bool,
    /// `None` for a node whose size the input does not give. It has no limits.
    pub allocatable: Option<Amounts>,
    pub free: Amounts,
    pub free_slots: i64,
    pub residents: Vec<Resident<'a>>,
    /// Pending pods that wait for this node.
    pub nominated: Vec<Resident<'a>>,
}

/// A pod that takes up room on a node.
#[derive(Clone, Debug)]
pub struct Resident<'a> {
    pub pod: &'a Pod,
    /// A pod with the same namespace, labels and spec. Replicas share one, which stays in the processor's cache and
    /// lets answers be remembered by its address.
    pub like: &'a Pod,
    pub request: Amounts,
    pub priority: i32,
    /// `status.startTime` in seconds. A pod without one counts as the youngest.
    pub started: i64,
    pub terminating: bool,
    pub(super) has_anti_affinity: bool,
    pub(super) has_claims: bool,
}

impl<'a> Resident<'a> {
    /// A pod that is newly made from this one's labels and spec.
    fn fresh(pod: &'a Pod, version: Version) -> Self {
        let is_claim = |source: &VolumeSource| matches!(source, VolumeSource::Claim(_) | VolumeSource::Ephemeral(_));
        Self {
            pod,
            like: pod,
            request: Amounts::requested_by(&pod.spec, None, version),
            priority: pod.priority(),
            started: i64::MAX,
            terminating: false,
            has_anti_affinity: !pod.spec.affinity.pod_anti_affinity.required.is_empty(),
            has_claims: pod.spec.volumes.iter().any(|volume| is_claim(&volume.source)),
        }
    }

    /// The claims that the pod names, each with its namespace.
    pub(super) fn named_claims(&self) -> impl Iterator<Item = (&'a str, &'a str)> + use<'a> {
        let pod = self.pod;
        let volumes = if self.has_claims { &pod.spec.volumes[..] } else { &[] };
        volumes.iter().filter_map(move |volume| match &volume.source {
            VolumeSource::Claim(name) => Some((pod.meta.namespace.as_str(), name.as_str())),
            _ => None,
        })
    }
}

/// One resident for each namespace, label set and spec, the last two by address.
type Replicas<'a> = FxHashMap<(Text, usize, usize), Resident<'a>>;

impl<'a> NodeState<'a> {
    fn new(node: &'a Node, pods: &'a [Pod], version: Version, known: &mut Replicas<'a>) -> Self {
        let allocatable = (!node.allocatable.is_empty()).then(|| Amounts::of(&node.allocatable));
        let mut state = Self {
            node,
            cordoned: node.unschedulable,
            free: allocatable.clone().unwrap_or_default(),
            free_slots: node.allocatable.get("pods").map_or(i64::from(i32::MAX), |pods| pods.units()),
            allocatable,
            residents: Vec::with_capacity(pods.len()),
            nominated: Vec::new(),
        };
        for pod in pods.iter().filter(|pod| is_visible(pod)) {
            let key = (pod.meta.namespace.clone(), pod.meta.labels.identity(), Arc::as_ptr(&pod.spec).addr());
            let like = known.entry(key).or_insert_with(|| Resident::fresh(pod, version));
            let started = pod.status.start_time.map_or(i64::MAX, |time| time.as_second());
            let mut resident = Resident { pod, started, terminating: pod.is_terminating(), ..like.clone() };
            if let Some(resize) = &pod.status.resize {
                resident.request = Amounts::requested_by(&pod.spec, Some(resize), version);
            }
            state.charge(&resident, 1);
            state.residents.push(resident);
        }
        state
    }

    fn charge(&mut self, resident: &Resident, sign: i32) {
        self.free.add(&resident.request, -sign);
        self.free_slots = self.free_slots.saturating_sub(sign.into());
    }
}

fn is_visible(pod: &Pod) -> bool {
    pod.is_in_api() && !pod.is_finished()
}

impl<'a> Cluster<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let newest = || snapshot.nodes.iter().map(|node| node.version).max();
        let version = snapshot.stated_version.or_else(newest).unwrap_or(Version::NEWEST).nearest_known();
        let share = snapshot.nodes.len().div_ceil(rayon::current_num_threads()).max(1);
        let nodes = (snapshot.nodes.par_iter().with_min_len(share / 2 + 1))
            .map_init(FxHashMap::default, |known, node| {
                NodeState::new(node, snapshot.pods_on(node.name()), version, known)
            })
            .collect();
        let (topology, by_labels, by_aversion, claim_users, attachments) = Default::default();
        let mut cluster =
            Self { snapshot, version, nodes, topology, cursor: 0, by_labels, by_aversion, claim_users, attachments };
        for pod in snapshot.pods_on("").iter().filter(|pod| is_visible(pod)) {
            if let Some(node) = cluster.position_of(&pod.status.nominated_node) {
                cluster.nodes[node].nominated.push(Resident::fresh(pod, version));
            }
        }
        cluster
    }

    pub fn position_of(&self, node: &str) -> Option<usize> {
        self.snapshot.nodes.binary_search_by(|it| it.name().cmp(node)).ok()
    }

    pub fn name_of(&self, node: usize) -> &'a Text {
        &self.snapshot.nodes[node].meta.name
    }

    pub fn residents(&self, node: usize) -> &[Resident<'a>] {
        &self.nodes[node].residents
    }

    /// What is not requested yet. `None` if the node's size is unknown.
    pub fn free(&self, node: usize) -> Option<&Amounts> {
        self.nodes[node].allocatable.as_ref().map(|_| &self.nodes[node].free)
    }

    pub fn cordon(&mut self, node: usize) {
        self.nodes[node].cordoned = true;
        self.topology.forget_node_sets();
    }

    pub fn uncordon(&mut self, node: usize) {
        self.nodes[node].cordoned = false;
        self.topology.forget_node_sets();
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

    /// Starts a pod with this one's labels and spec on a node, whether or not it fits. A pod that was removed can
    /// stand for its own replacement.
    pub fn add(&mut self, pod: &'a Pod, node: usize) {
        let resident = Resident::fresh(pod, self.version);
        self.record(&resident, node, 1);
        self.nodes[node].residents.push(resident);
    }

    /// Adds a pod like this one to the node that would take it. If none would, [`Incoming::ruled_out`] says why.
    pub fn place(&mut self, pod: &'a Pod) -> Option<usize> {
        let (node, last_examined) = self.incoming(pod).search()?;
        self.cursor = last_examined + 1;
        self.add(pod, node);
        Some(node)
    }

    /// Prepares to schedule a pod with this one's labels and spec. The node that it is on plays no part.
    pub fn incoming(&self, pod: &'a Pod) -> Incoming<'_, 'a> {
        Incoming::new(self, pod)
    }

    fn record(&mut self, resident: &Resident<'a>, node: usize, sign: i32) {
        self.nodes[node].charge(resident, sign);
        for groups in [&mut self.by_labels, &mut self.by_aversion].into_iter().filter_map(OnceLock::get_mut) {
            groups.record(resident, node, sign);
        }
        if let Some(users) = self.claim_users.get_mut() {
            resident.named_claims().for_each(|claim| *users.entry(claim).or_default() += sign);
        }
    }

    fn everyone(&self) -> impl Iterator<Item = (usize, &Resident<'a>)> {
        self.nodes.iter().enumerate().flat_map(|(node, state)| state.residents.iter().map(move |it| (node, it)))
    }

    pub(super) fn by_labels(&self) -> &Groups<'a> {
        self.by_labels.get_or_init(|| Groups::by_labels(self.everyone()))
    }

    pub(super) fn by_aversion(&self) -> &Groups<'a> {
        self.by_aversion.get_or_init(|| Groups::by_aversion(self.everyone()))
    }

    pub(super) fn claim_is_used(&self, claim: (&'a str, &'a str)) -> bool {
        let count = || {
            let mut users = FxHashMap::default();
            self.everyone().flat_map(|(_, it)| it.named_claims()).for_each(|it| *users.entry(it).or_default() += 1);
            users
        };
        self.claim_users.get_or_init(count).get(&claim).is_some_and(|users| *users > 0)
    }

    pub(super) fn attachments_on(&self, node: usize) -> &[&'a VolumeAttachment] {
        let index = || {
            let mut by_node = FxHashMap::<_, Vec<_>>::default();
            for attachment in &self.snapshot.storage.attachments {
                by_node.entry(attachment.spec.node_name.as_str()).or_default().push(attachment);
            }
            by_node
        };
        self.attachments.get_or_init(index).get(self.name_of(node).as_str()).map_or(&[], Vec::as_slice)
    }
}
