//! InterPodAffinity: the pod's required affinity and anti-affinity, and that of the pods already
//! running.
//!
//! Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/scheduler/framework/plugins/interpodaffinity/filtering.go#L352-L432>

use std::sync::Arc;

use crate::{
    model::{HOSTNAME_LABEL, Pod, PodAffinityTerm, Snapshot},
    scheduling::{
        Cluster, FilterFailure, Resident,
        tallies::{Counted, Question, Tally},
    },
};

pub struct Affinities<'a> {
    pod: &'a Pod,
    snapshot: &'a Snapshot,
    /// For each affinity term, the pods that match all of them.
    wanted: Vec<Arc<Tally>>,
    /// For each anti-affinity term, the pods that match it.
    avoided: Vec<Arc<Tally>>,
    /// The pods with a term that matches this one, each with that term's topology key.
    averse: Vec<(&'a str, Arc<Tally>)>,
    wanted_anywhere: i32,
    wants_itself: bool,
}

/// The pods around one node that count for the affinity and anti-affinity terms.
#[derive(Clone)]
pub struct Neighbours {
    /// Wanted pods that the trial has added to the node.
    wanted_change: i32,
    avoided: i32,
    averse: i32,
}

impl<'a> Affinities<'a> {
    /// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/scheduler/framework/plugins/interpodaffinity/filtering.go#L274-L309>
    pub fn of(pod: &'a Pod, cluster: &Cluster<'a>) -> Self {
        let snapshot = cluster.snapshot;
        let tally = |term: &'a PodAffinityTerm, all: &'a [PodAffinityTerm]| {
            cluster.tally(
                (
                    Question::new(Counted::SelectedBy(all), pod),
                    &term.topology_key,
                ),
                || {
                    cluster
                        .by_labels()
                        .maybe_selected(term.label_selector.as_ref())
                },
                |other, _| all.iter().all(|term| selects(term, pod, other, snapshot)),
                |_| true,
            )
        };
        let wanted: Vec<_> = affinity(pod)
            .iter()
            .map(|term| tally(term, affinity(pod)))
            .collect();
        let avoided = anti_affinity(pod)
            .iter()
            .map(|term| tally(term, std::slice::from_ref(term)))
            .collect();
        let mut averse = Vec::new();
        for group in cluster.by_aversion().maybe_averse_to(pod) {
            for term in anti_affinity(group.pod)
                .iter()
                .filter(|term| selects(term, group.pod, pod, snapshot))
            {
                let (question, key) =
                    (Question::of_aversion(group.pod), term.topology_key.as_str());
                let is_alike = |other, _| Question::of_aversion(other) == question;
                averse.push((
                    key,
                    cluster.tally((question.clone(), key), || vec![group], is_alike, |_| true),
                ));
            }
        }
        averse.retain(|(_, tally)| tally.total > 0);
        let wanted_anywhere = wanted.iter().map(|tally| tally.total).sum();
        let wants_itself = affinity(pod)
            .iter()
            .all(|term| selects(term, pod, pod, snapshot));
        Self {
            pod,
            snapshot,
            wanted,
            avoided,
            averse,
            wanted_anywhere,
            wants_itself,
        }
    }

    pub fn around(&self, node: usize) -> Neighbours {
        Neighbours {
            wanted_change: 0,
            avoided: self
                .avoided
                .iter()
                .filter_map(|tally| tally.around(node))
                .sum(),
            averse: self
                .averse
                .iter()
                .filter_map(|(_, tally)| tally.around(node))
                .sum(),
        }
    }

    /// Whether a new, empty node beside this one would pass.
    pub fn allows_copy_of(&self, node: usize) -> bool {
        let around = |key: &str, tally: &Tally| match key {
            HOSTNAME_LABEL => 0,
            _ => tally.around(node).unwrap_or(0),
        };
        let is_first = self.wants_itself && self.wanted_anywhere == 0;
        let mut wanted = affinity(self.pod).iter().zip(&self.wanted);
        let mut avoided = anti_affinity(self.pod).iter().zip(&self.avoided);
        wanted.all(|(term, tally)| is_first || around(&term.topology_key, tally) > 0)
            && avoided.all(|(term, tally)| around(&term.topology_key, tally) == 0)
            && self
                .averse
                .iter()
                .all(|(key, tally)| around(key, tally) == 0)
    }

    /// With nothing to check at first, the scheduler skips the filter, even for nominated pods.
    fn is_skipped(&self) -> bool {
        self.wanted.is_empty() && self.avoided.is_empty() && self.averse.is_empty()
    }

    /// Whether a term of either pod selects the other.
    pub fn counts(&self, other: &Pod) -> bool {
        let any = |terms: &[PodAffinityTerm], owner, target| {
            terms
                .iter()
                .any(|term| selects(term, owner, target, self.snapshot))
        };
        !self.is_skipped()
            && (any(affinity(self.pod), self.pod, other)
                || any(anti_affinity(self.pod), self.pod, other)
                || any(anti_affinity(other), other, self.pod))
    }

    pub fn change(&self, neighbours: &mut Neighbours, resident: &Resident, node: usize, sign: i32) {
        if self.is_skipped() {
            return;
        }
        let (pod, other, labels) = (
            self.pod,
            resident.pod,
            &self.snapshot.nodes[node].meta.labels,
        );
        let objections = |owner, target| {
            let terms = anti_affinity(owner)
                .iter()
                .filter(|term| selects(term, owner, target, self.snapshot));
            terms.filter(|term| labels.has(&term.topology_key)).count() as i32
        };
        if affinity(pod)
            .iter()
            .all(|term| selects(term, pod, other, self.snapshot))
        {
            neighbours.wanted_change += sign;
        }
        neighbours.avoided += sign * objections(pod, other);
        if resident.has_anti_affinity {
            neighbours.averse += sign * objections(other, pod);
        }
    }

    pub fn check(
        &self,
        neighbours: &Neighbours,
        node: usize,
    ) -> Result<(), FilterFailure<'static>> {
        let change = neighbours.wanted_change;
        // The first of a set of pods that want each other may go anywhere.
        let is_first =
            self.wants_itself && self.wanted_anywhere + change * self.wanted.len() as i32 == 0;
        if !self.wanted.iter().all(|tally| {
            tally
                .around(node)
                .is_some_and(|count| is_first || count + change > 0)
        }) {
            return Err(FilterFailure::PodAffinity);
        }
        match neighbours {
            Neighbours { avoided: 1.., .. } => Err(FilterFailure::PodAntiAffinity),
            Neighbours { averse: 1.., .. } => Err(FilterFailure::ExistingAntiAffinity),
            _ => Ok(()),
        }
    }
}

fn affinity(pod: &Pod) -> &[PodAffinityTerm] {
    &pod.spec.affinity.pod_affinity.required
}

fn anti_affinity(pod: &Pod) -> &[PodAffinityTerm] {
    &pod.spec.affinity.pod_anti_affinity.required
}

fn selects(term: &PodAffinityTerm, owner: &Pod, other: &Pod, snapshot: &Snapshot) -> bool {
    let (own, labels) = (&owner.meta.labels, &other.meta.labels);
    let agrees = |key| own.get(key).map(|value| labels.get(key) == Some(value));
    covers(term, owner, &other.meta.namespace, snapshot)
        && term
            .label_selector
            .as_ref()
            .is_some_and(|selector| selector.matches(labels))
        && term
            .match_label_keys
            .iter()
            .all(|key| agrees(key) != Some(false))
        && term
            .mismatch_label_keys
            .iter()
            .all(|key| agrees(key) != Some(true))
}

fn covers(term: &PodAffinityTerm, owner: &Pod, namespace: &str, snapshot: &Snapshot) -> bool {
    let listed = term.namespaces.iter().any(|it| it == namespace);
    let Some(selector) = &term.namespace_selector else {
        return listed || (term.namespaces.is_empty() && owner.meta.namespace == namespace);
    };
    // The API server gives every namespace this label, so it is known even when the object is not
    // in the input.
    let label = |key| match key {
        "kubernetes.io/metadata.name" => Some(namespace),
        key => snapshot.namespace(namespace)?.labels.value(key),
    };
    listed
        || selector
            .requirements
            .iter()
            .all(|it| it.accepts(label(&it.key)))
}
