//! The scheduler's own accounting of disruption budgets, which differs from the Eviction API's.
//!
//! Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/scheduler/framework/plugins/defaultpreemption/default_preemption.go#L419-L465>

use std::borrow::Cow;

use crate::{
    model::{Budget, Pod, SelectorIndex, Snapshot},
    scheduling::Resident,
};

pub struct Budgets<'a> {
    all: &'a [Budget],
    index: SelectorIndex<'a>,
    /// The budgets that select each of the snapshot's likenesses.
    selecting: Vec<Vec<usize>>,
    /// Whether each budget's status names disrupted pods. Few do, and this spares a look at the
    /// rest.
    has_disrupted: Vec<bool>,
    /// Each budget's allowance, side by side so that they stay in the processor's cache.
    allowed: Vec<i32>,
}

impl<'a> Budgets<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let all = &snapshot.budgets[..];
        // To the scheduler, an empty selector matches nothing.
        let selector =
            |budget: &'a Budget| budget.spec.selector.as_ref().filter(|it| !it.is_empty());
        let index = SelectorIndex::new(
            all.iter()
                .map(|it| (it.meta.namespace.as_str(), selector(it))),
        );
        let (has_disrupted, allowed) = all
            .iter()
            .map(|it| {
                (
                    !it.status.disrupted_pods.is_empty(),
                    it.status.disruptions_allowed,
                )
            })
            .unzip();
        let selecting = snapshot.by_likeness(|pod| matching(&index, pod));
        Self {
            all,
            index,
            selecting,
            has_disrupted,
            allowed,
        }
    }

    pub fn get(&self, position: usize) -> &'a Budget {
        &self.all[position]
    }

    pub(super) fn ledger(&self) -> Ledger<'_, 'a> {
        Ledger {
            budgets: self,
            spent: vec![0; self.all.len()],
        }
    }

    fn selecting(&self, resident: &Resident) -> Cow<'_, [usize]> {
        let known = self.selecting.get(resident.likeness as usize);
        known.map_or_else(|| matching(&self.index, resident.pod).into(), Cow::from)
    }
}

/// To the scheduler, no budget selects a pod without labels.
fn matching(index: &SelectorIndex, Pod { meta, .. }: &Pod) -> Vec<usize> {
    if meta.labels.is_empty() {
        Vec::new()
    } else {
        index.matching(&meta.namespace, &meta.labels)
    }
}

/// Charges pods to their budgets, one node at a time.
pub(super) struct Ledger<'b, 'a> {
    budgets: &'b Budgets<'a>,
    spent: Vec<i32>,
}

/// A pod that a budget has no allowance left for.
#[derive(Clone, Copy, Debug)]
pub(super) struct PdbViolation {
    /// Its position among the pods charged.
    pub pod: usize,
    pub budget: usize,
    /// The allowance that would have covered it.
    pub needed: i32,
}

impl<'a> Ledger<'_, 'a> {
    /// Spends each budget's allowed disruptions on the pods in order, and returns those for which
    /// none is left. A pod spends one even if it is spared in the end.
    pub fn charge(&mut self, pods: &[&Resident<'a>]) -> Vec<PdbViolation> {
        let Budgets {
            all,
            has_disrupted,
            allowed,
            ..
        } = self.budgets;
        let (mut violations, mut touched) = (Vec::new(), Vec::with_capacity(pods.len()));
        for (pod, resident) in pods.iter().enumerate() {
            let is_disrupted = |at: usize| {
                has_disrupted[at] && all[at].status.disrupted_pods.has(&resident.pod.meta.name)
            };
            for &budget in self
                .budgets
                .selecting(resident)
                .iter()
                .filter(|at| !is_disrupted(**at))
            {
                touched.push(budget);
                self.spent[budget] += 1;
                if self.spent[budget] > allowed[budget] {
                    violations.push(PdbViolation {
                        pod,
                        budget,
                        needed: self.spent[budget],
                    });
                }
            }
        }
        touched
            .into_iter()
            .for_each(|budget| self.spent[budget] = 0);
        violations
    }
}
