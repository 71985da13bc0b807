//! The scheduler's own accounting of disruption budgets, which differs from the Eviction API's.

use rustc_hash::FxHashMap;

use crate::{
    model::{Budget, Pod, SelectorIndex},
    scheduling::Resident,
};

pub struct Budgets<'a> {
    all: &'a [Budget],
    index: SelectorIndex<'a>,
}

impl<'a> Budgets<'a> {
    pub fn new(all: &'a [Budget]) -> Self {
        // To the scheduler, an empty selector matches nothing.
        let selector = |budget: &'a Budget| budget.spec.selector.as_ref().filter(|it| !it.is_empty());
        Self { all, index: SelectorIndex::new(all.iter().map(|it| (it.meta.namespace.as_str(), selector(it)))) }
    }

    pub fn get(&self, position: usize) -> &'a Budget {
        &self.all[position]
    }

    pub(super) fn ledger(&self) -> Ledger<'_, 'a> {
        let allowed = self.all.iter().map(|budget| budget.status.disruptions_allowed).collect();
        Ledger { budgets: self, allowed, spent: vec![0; self.all.len()], selecting: FxHashMap::default() }
    }
}

/// Charges pods to their budgets, one node at a time.
pub(super) struct Ledger<'b, 'a> {
    budgets: &'b Budgets<'a>,
    pub allowed: Vec<i32>,
    spent: Vec<i32>,
    selecting: FxHashMap<(&'a str, usize), Vec<usize>>,
}

/// A pod that a budget has no allowance left for.
#[derive(Clone, Copy, Debug)]
pub(super) struct Overdraft {
    /// Its position among the pods charged.
    pub pod: usize,
    pub budget: usize,
    /// The allowance that would have covered it.
    pub needed: i32,
}

impl<'a> Ledger<'_, 'a> {
    /// The allowance goes to the first pods, even if they are spared in the end.
    pub fn charge(&mut self, pods: &[&Resident<'a>]) -> Vec<Overdraft> {
        let Budgets { all, index } = self.budgets;
        let (mut overdrafts, mut touched) = (Vec::new(), Vec::with_capacity(pods.len()));
        for (pod, resident) in pods.iter().enumerate() {
            let Pod { meta, .. } = resident.pod;
            if all.is_empty() || meta.labels.is_empty() {
                continue;
            }
            let selecting = (self.selecting.entry((&meta.namespace, meta.labels.identity())))
                .or_insert_with(|| index.matching(&meta.namespace, &meta.labels));
            for &budget in selecting.iter().filter(|at| !all[**at].status.disrupted_pods.has(&meta.name)) {
                touched.push(budget);
                self.spent[budget] += 1;
                if self.spent[budget] > self.allowed[budget] {
                    overdrafts.push(Overdraft { pod, budget, needed: self.spent[budget] });
                }
            }
        }
        touched.into_iter().for_each(|budget| self.spent[budget] = 0);
        overdrafts
    }
}
