//! The scheduler's own accounting of disruption budgets, which differs from the Eviction API's.

use std::ptr;

use rustc_hash::FxHashMap;

use crate::{
    model::{Budget, Pod, SelectorIndex},
    scheduling::Resident,
};

pub struct Budgets<'a> {
    all: &'a [Budget],
    index: SelectorIndex<'a>,
    /// Whether each budget's status names disrupted pods. Few do, and this spares a look at the rest.
    has_disrupted: Vec<bool>,
    /// Side by side, because a drain's plan starts thousands of ledgers from it.
    allowed: Vec<i32>,
}

impl<'a> Budgets<'a> {
    pub fn new(all: &'a [Budget]) -> Self {
        // To the scheduler, an empty selector matches nothing.
        let selector = |budget: &'a Budget| budget.spec.selector.as_ref().filter(|it| !it.is_empty());
        let index = SelectorIndex::new(all.iter().map(|it| (it.meta.namespace.as_str(), selector(it))));
        let (has_disrupted, allowed) =
            all.iter().map(|it| (!it.status.disrupted_pods.is_empty(), it.status.disruptions_allowed)).unzip();
        Self { all, index, has_disrupted, allowed }
    }

    pub fn get(&self, position: usize) -> &'a Budget {
        &self.all[position]
    }

    pub(super) fn ledger(&self) -> Ledger<'_, 'a> {
        Ledger {
            budgets: self,
            allowed: self.allowed.clone(),
            spent: vec![0; self.all.len()],
            selecting: FxHashMap::default(),
        }
    }
}

/// Charges pods to their budgets, one node at a time.
pub(super) struct Ledger<'b, 'a> {
    budgets: &'b Budgets<'a>,
    pub allowed: Vec<i32>,
    spent: Vec<i32>,
    /// The budgets that select a pod, by the address of [`Resident::like`].
    selecting: FxHashMap<usize, Vec<usize>>,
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
        let Budgets { all, index, has_disrupted, .. } = self.budgets;
        let (mut overdrafts, mut touched) = (Vec::new(), Vec::with_capacity(pods.len()));
        for (pod, resident) in pods.iter().enumerate() {
            let Pod { meta, .. } = resident.like;
            let selecting = self.selecting.entry(ptr::from_ref(resident.like).addr()).or_insert_with(|| {
                if meta.labels.is_empty() { Vec::new() } else { index.matching(&meta.namespace, &meta.labels) }
            });
            let is_disrupted =
                |at: usize| has_disrupted[at] && all[at].status.disrupted_pods.has(&resident.pod.meta.name);
            for &budget in selecting.iter().filter(|at| !is_disrupted(**at)) {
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
