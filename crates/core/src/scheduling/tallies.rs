//! Pods counted by the domain of their node. A large count is kept, and follows the pods' moves.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, PoisonError},
};

use rustc_hash::FxHashMap;

use super::{
    Cluster, Resident,
    groups::Group,
    topology::{Demands, Domains},
};
use crate::model::{Labels, Pod, PodAffinityTerm, SpreadConstraint};

/// Fewer pods are counted again each time.
const KEPT_FROM: i32 = 16;

#[derive(Clone)]
pub(super) struct Tally {
    pub domains: Domains,
    pub total: i32,
    counts: FxHashMap<u32, i32>,
    /// How many domains have each count above zero.
    histogram: BTreeMap<i32, usize>,
}

impl Tally {
    fn change(&mut self, node: u32, sign: i32) {
        let Some(domain) = self.domains[node as usize] else {
            return;
        };
        let count = self.counts.entry(domain).or_default();
        match self.histogram.get_mut(count) {
            Some(1) => _ = self.histogram.remove(count),
            Some(domains) => *domains -= 1,
            None => {}
        }
        *count += sign;
        self.total += sign;
        match *count {
            0 => _ = self.counts.remove(&domain),
            count => *self.histogram.entry(count).or_default() += 1,
        }
    }

    /// `None` if the node lacks the label.
    pub fn around(&self, node: usize) -> Option<i32> {
        self.domains[node].map(|domain| self.counts.get(&domain).copied().unwrap_or(0))
    }

    /// The two smallest counts among this many domains.
    pub fn least(&self, domains: usize) -> [i32; 2] {
        let groups = [(0, domains - self.counts.len())]
            .into_iter()
            .chain(self.histogram.iter().map(|it| (*it.0, *it.1)));
        let mut counts = groups.flat_map(|(count, domains)| std::iter::repeat_n(count, domains));
        [(); 2].map(|()| counts.next().unwrap_or(i32::MAX))
    }
}

/// Which pods are counted.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Counted<'a> {
    SelectedBy(&'a [PodAffinityTerm]),
    /// Those that have these anti-affinity terms themselves.
    Having(&'a [PodAffinityTerm]),
    Spreading(&'a SpreadConstraint, Demands<'a>),
}

/// A rule, with as much of its pod as its meaning depends on.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Question<'a> {
    counted: Counted<'a>,
    namespace: &'a str,
    labels: Option<&'a Labels>,
}

impl<'a> Question<'a> {
    pub fn new(counted: Counted<'a>, owner: &'a Pod) -> Self {
        let reads_labels = match &counted {
            Counted::SelectedBy(terms) | Counted::Having(terms) => terms
                .iter()
                .any(|it| it.match_label_keys.len() + it.mismatch_label_keys.len() > 0),
            Counted::Spreading(constraint, _) => !constraint.match_label_keys.is_empty(),
        };
        Self {
            counted,
            namespace: &owner.meta.namespace,
            labels: reads_labels.then_some(&owner.meta.labels),
        }
    }

    /// Equal for pods that keep the same others away.
    pub fn of_aversion(pod: &'a Pod) -> Self {
        Self::new(
            Counted::Having(&pod.spec.affinity.pod_anti_affinity.required),
            pod,
        )
    }
}

/// A tally, and the number of moves that it has seen.
type Kept = (Arc<Tally>, usize);

#[derive(Default)]
pub(super) struct Tallies<'a> {
    /// By question and topology key.
    kept: Mutex<FxHashMap<(Question<'a>, &'a str), Kept>>,
    moves: Vec<(Resident<'a>, u32, i32)>,
}

impl<'a> Tallies<'a> {
    pub fn record(&mut self, resident: &Resident<'a>, node: usize, sign: i32) {
        if self.kept.get_mut().is_ok_and(|it| !it.is_empty()) {
            self.moves.push((*resident, node as u32, sign));
        }
    }

    pub fn note_cordon(&mut self) {
        let kept = self.kept.get_mut().unwrap_or_else(PoisonError::into_inner);
        kept.retain(|(it, _), _| !matches!(&it.counted, Counted::Spreading(_, nodes) if nodes.heeds_cordons()));
    }
}

impl<'a> Cluster<'a> {
    /// `counts` takes a pod and whether it terminates. `groups` holds every pod that it accepts.
    /// Only pods on the nodes that pass `is_on` are counted.
    pub(super) fn tally<'c>(
        &'c self,
        (question, key): (Question<'a>, &'a str),
        groups: impl FnOnce() -> Vec<&'c Group<'a>>,
        counts: impl Fn(&'a Pod, bool) -> bool,
        is_on: impl Fn(u32) -> bool,
    ) -> Arc<Tally> {
        let Tallies { kept, moves } = &self.tallies;
        let (mut kept, name) = (
            kept.lock().unwrap_or_else(PoisonError::into_inner),
            (question, key),
        );
        if let Some((tally, seen)) = kept.get_mut(&name)
            && moves.len() - *seen <= tally.total as usize
        {
            for (resident, node, sign) in &moves[std::mem::replace(seen, moves.len())..] {
                if is_on(*node) && counts(resident.pod, resident.terminating) {
                    Arc::make_mut(tally).change(*node, *sign);
                }
            }
            return tally.clone();
        }
        let mut tally = Tally {
            domains: self.domains(key),
            total: 0,
            counts: FxHashMap::default(),
            histogram: BTreeMap::new(),
        };
        let matching = groups()
            .into_iter()
            .filter(|it| counts(it.pod, it.terminating));
        matching
            .flat_map(|it| &it.nodes)
            .filter(|it| is_on(**it))
            .for_each(|it| tally.change(*it, 1));
        let tally = Arc::new(tally);
        match tally.total >= KEPT_FROM {
            true => kept.insert(name, (tally.clone(), moves.len())),
            false => kept.remove(&name),
        };
        tally
    }
}
