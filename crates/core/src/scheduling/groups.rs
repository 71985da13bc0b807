//! Pods that selectors cannot tell apart, filed by label, so that no question walks over every pod.

use rustc_hash::FxHashMap;

use super::{Resident, tallies::Question};
use crate::model::{Operator, Pod, Requirement, Selector};

/// A key, with a value or with any.
type Label<'a> = (&'a str, Option<&'a str>);

#[derive(PartialEq, Eq, Hash)]
enum Identity<'a> {
    /// The namespace, the labels' identity, and whether it terminates.
    Labels(&'a str, usize, bool),
    Aversion(Question<'a>),
}

pub(super) struct Group<'a> {
    /// Any one of them.
    pub pod: &'a Pod,
    pub terminating: bool,
    /// One entry for each pod.
    pub nodes: Vec<u32>,
}

#[derive(Default)]
pub(super) struct Groups<'a> {
    /// Holds only pods with anti-affinity, filed under the labels that they avoid rather than those
    /// that they have.
    by_aversion: bool,
    positions: FxHashMap<Identity<'a>, usize>,
    /// The same positions by [`Resident::likeness`] and whether it terminates, which is quicker to
    /// look up.
    seen: Vec<[Option<u32>; 2]>,
    groups: Vec<Group<'a>>,
    filed: FxHashMap<Label<'a>, Vec<usize>>,
    /// Groups with an anti-affinity term that demands no particular label.
    unfiled: Vec<usize>,
}

impl<'a> Groups<'a> {
    pub fn by_labels<'r>(residents: impl Iterator<Item = (usize, &'r Resident<'a>)>) -> Self
    where
        'a: 'r,
    {
        let mut groups = Self::default();
        residents.for_each(|(node, resident)| groups.record(resident, node, 1));
        groups
    }

    pub fn by_aversion<'r>(residents: impl Iterator<Item = (usize, &'r Resident<'a>)>) -> Self
    where
        'a: 'r,
    {
        let mut groups = Self {
            by_aversion: true,
            ..Self::default()
        };
        residents.for_each(|(node, resident)| groups.record(resident, node, 1));
        groups
    }

    pub fn record(&mut self, resident: &Resident<'a>, node: usize, sign: i32) {
        if self.by_aversion && !resident.has_anti_affinity {
            return;
        }
        let Resident {
            pod,
            likeness,
            terminating,
            ..
        } = *resident;
        self.seen
            .resize(self.seen.len().max(likeness as usize + 1), [None; 2]);
        let position =
            *self.seen[likeness as usize][usize::from(terminating)].get_or_insert_with(|| {
                let key = match self.by_aversion {
                    true => Identity::Aversion(Question::of_aversion(pod)),
                    false => Identity::Labels(
                        &pod.meta.namespace,
                        pod.meta.labels.identity(),
                        terminating,
                    ),
                };
                *self.positions.entry(key).or_insert(self.groups.len()) as u32
            }) as usize;
        if position == self.groups.len() {
            self.groups.push(Group {
                pod,
                terminating,
                nodes: Vec::new(),
            });
            self.file(pod, position);
        }
        let nodes = &mut self.groups[position].nodes;
        if sign > 0 {
            nodes.push(node as u32);
        } else if let Some(at) = nodes.iter().position(|it| *it as usize == node) {
            nodes.swap_remove(at);
        }
    }

    fn file(&mut self, pod: &'a Pod, position: usize) {
        if !self.by_aversion {
            labels_on(pod).for_each(|label| self.filed.entry(label).or_default().push(position));
            return;
        }
        let terms = &pod.spec.affinity.pod_anti_affinity.required;
        for selector in terms.iter().filter_map(|term| term.label_selector.as_ref()) {
            match self.rarest_demand(selector) {
                Some(demand) => labels_of(demand)
                    .for_each(|label| self.filed.entry(label).or_default().push(position)),
                None => self.unfiled.push(position),
            }
        }
    }

    fn rarest_demand(&self, selector: &'a Selector) -> Option<&'a Requirement> {
        let demands = selector
            .requirements
            .iter()
            .filter(|it| matches!(it.operator, Operator::In | Operator::Exists));
        demands.min_by_key(|it| {
            labels_of(it)
                .map(|label| self.filed.get(&label).map_or(0, Vec::len))
                .sum::<usize>()
        })
    }

    /// Every group that the selector matches, and some others.
    pub fn maybe_selected(&self, selector: Option<&'a Selector>) -> Vec<&Group<'a>> {
        match selector.map(|selector| self.rarest_demand(selector)) {
            None => Vec::new(),
            Some(None) => self.groups.iter().collect(),
            Some(Some(demand)) => self.filed_under(labels_of(demand)),
        }
    }

    /// Every group with an anti-affinity term that matches the pod, and some others.
    pub fn maybe_averse_to(&self, pod: &'a Pod) -> Vec<&Group<'a>> {
        self.filed_under(labels_on(pod))
    }

    fn filed_under(&self, labels: impl Iterator<Item = Label<'a>>) -> Vec<&Group<'a>> {
        let lists = labels
            .filter_map(|label| self.filed.get(&label))
            .chain([&self.unfiled]);
        let mut positions: Vec<usize> = lists.flatten().copied().collect();
        positions.sort_unstable();
        positions.dedup();
        positions.into_iter().map(|at| &self.groups[at]).collect()
    }
}

fn labels_of(demand: &Requirement) -> impl Iterator<Item = Label<'_>> {
    let values = demand.values.iter().map(|value| Some(value.as_str()));
    let any = (demand.operator == Operator::Exists).then_some(None);
    values.chain(any).map(|value| (demand.key.as_str(), value))
}

fn labels_on(pod: &Pod) -> impl Iterator<Item = Label<'_>> {
    let labels = pod.meta.labels.iter();
    labels.flat_map(|(key, value)| [(key.as_str(), Some(value.as_str())), (key, None)])
}
