//! A pod to be scheduled, with all that its filters need to know about the whole cluster.

use super::{
    Amounts, Cluster, FilterFailure, RuledOut, Trial,
    filters::{
        attach_limits::Attachments, claims::Claims, pod_affinity::Affinities, ports::Ports,
        resources, spread::Spread, volume_restrictions::Exclusives,
    },
};
use crate::model::Pod;

/// Up to this many nodes, all are compared, as the scheduler does.
///
/// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/scheduler/schedule_one.go#L864-L890>
const SMALL_CLUSTER: usize = 100;
/// In a larger cluster, the search ends once this many nodes fit.
const ENOUGH_NODES: usize = 8;

pub struct Incoming<'c, 'a> {
    pub cluster: &'c Cluster<'a>,
    pub pod: &'a Pod,
    pub request: Amounts,
    pub(super) ports: Ports<'a>,
    pub(super) claims: Claims<'a>,
    pub(super) exclusives: Exclusives<'a>,
    pub(super) attachments: Attachments<'a>,
    pub(super) spread: Spread<'a>,
    pub(super) affinities: Affinities<'a>,
    /// For each likeness (a set of pods that selectors cannot tell apart), whether such a pod is
    /// known to matter to no filter but that of resources.
    pub(super) only_takes_room: Vec<bool>,
}

impl<'c, 'a> Incoming<'c, 'a> {
    pub(super) fn new(cluster: &'c Cluster<'a>, pod: &'a Pod) -> Self {
        Self {
            cluster,
            pod,
            request: Amounts::requested_by(&pod.spec, None, cluster.version),
            ports: Ports::of(pod, cluster.version),
            claims: Claims::of(pod, cluster.snapshot),
            exclusives: Exclusives::of(pod, cluster),
            attachments: Attachments::of(pod, &cluster.snapshot.storage),
            spread: Spread::of(pod, cluster),
            affinities: Affinities::of(pod, cluster),
            only_takes_room: Vec::new(),
        }
    }

    pub fn check(&self, node: usize) -> Result<(), FilterFailure<'a>> {
        self.check_node_itself(node)?;
        Trial::new(self, node).check()
    }

    /// Whether a pod like this could be running there, as one that came before any cordon.
    pub fn check_despite_cordon(&self, node: usize) -> bool {
        let passes = match self.cluster.is_cordoned(node) {
            true => self.pod.spec.selects_node(self.cluster.nodes[node].node),
            false => self.check_node_itself(node).is_ok(),
        };
        passes && Trial::new(self, node).check().is_ok()
    }

    /// Whether the pod's volumes and its rules about other pods allow a new, empty node with the
    /// labels of this one.
    pub fn may_join_copy_of(&self, node: usize) -> bool {
        self.claims.fault.is_none()
            && self.claims.check(self.cluster.nodes[node].node).is_ok()
            && self.spread.allows_copy_of(node)
            && self.affinities.allows_copy_of(node)
    }

    /// The least allocated of the nodes that fit. The scheduler's other scores are not modelled.
    pub fn best_node(&self) -> Option<usize> {
        self.search().map(|(best, _)| best)
    }

    /// The nodes that do not fit, grouped by reason.
    pub fn ruled_out(&self) -> Vec<RuledOut> {
        let failure = |node| Some((self.cluster.name_of(node), self.check(node).err()?));
        RuledOut::grouped(
            (0..self.cluster.nodes.len()).filter_map(failure),
            |failure| self.describe(failure),
        )
    }

    /// The claims or volumes that the input lacks, and that are taken to suit every node.
    pub fn unknown_volumes(&self) -> &[String] {
        &self.claims.unknown
    }

    /// Whether a volume has yet to be provisioned, for which its driver may lack the space.
    pub fn needs_provisioning(&self) -> bool {
        self.claims.needs_provisioning()
    }

    /// Those among which the scheduler's scores decide. In a large cluster, only some.
    pub fn fitting_nodes(&self) -> Vec<usize> {
        self.fitting(false, None)
    }

    /// How many nodes that are not shunned would take the pod, counted up to `most`.
    pub fn count_open_nodes(&self, most: usize) -> usize {
        self.fitting(false, Some(most)).len()
    }

    /// The best node and the last one examined.
    pub(super) fn search(&self) -> Option<(usize, usize)> {
        let (nodes, is_roll) = (&self.cluster.nodes, !self.cluster.shunned.is_empty());
        // It takes one node's pods before the next is reopened, so no other would score better.
        let reopened = self
            .cluster
            .reopened
            .filter(|_| !is_roll && nodes.len() > SMALL_CLUSTER);
        if let Some(node) = reopened.filter(|&it| self.check(it).is_ok()) {
            return Some((node, node));
        }
        let mut fitting = self.fitting(false, None);
        if fitting.is_empty() && is_roll {
            fitting = self.fitting(true, None);
        }
        // A roll fills empty nodes, where the scheduler's default spreading outweighs their fullness.
        let siblings = |node: usize| {
            let residents = nodes[node].residents.iter().filter(|_| is_roll);
            residents
                .filter(|it| it.pod.meta.labels.identity() == self.pod.meta.labels.identity())
                .count()
        };
        let best = fitting.iter().min_by_key(|&&node| {
            (
                siblings(node),
                resources::fullness(&self.request, &nodes[node]),
            )
        })?;
        Some((*best, *fitting.last()?))
    }

    /// The part of [`Self::check`] that turns most nodes down for a workload on nearly every node. It
    /// needs no trial.
    fn suits_neighbours(&self, node: usize) -> bool {
        self.ports
            .clash_with(&self.cluster.nodes[node].host_ports)
            .next()
            .is_none()
            && self
                .affinities
                .check(&self.affinities.around(node), node)
                .is_ok()
            && self.spread.allows(node)
    }

    fn fitting(&self, is_shunned: bool, most: Option<usize>) -> Vec<usize> {
        let eligible = self.cluster.node_set(&self.pod.spec, true, true, &[]);
        let (start, wanted) = match eligible.nodes.len() <= SMALL_CLUSTER {
            true => (0, SMALL_CLUSTER),
            false => (
                eligible
                    .nodes
                    .partition_point(|node| (*node as usize) < self.cluster.cursor),
                ENOUGH_NODES,
            ),
        };
        let (before, after) = eligible.nodes.split_at(start);
        let reopened = (self.cluster.reopened)
            .filter(|&node| eligible.nodes.len() > SMALL_CLUSTER && eligible.holds[node]);
        let has_room = |&node: &usize| self.cluster.headroom[node].holds(&self.request);
        let fits = |&node: &usize| {
            self.cluster.is_shunned(node) == is_shunned
                && self.suits_neighbours(node)
                && self.check(node).is_ok()
        };
        let in_turn = after.iter().chain(before).map(|node| *node as usize);
        let others = in_turn.filter(has_room).filter(|&it| Some(it) != reopened);
        let all = reopened.into_iter().chain(others);
        all.filter(fits).take(most.unwrap_or(wanted)).collect()
    }
}
