//! The Eviction API's rules, and each budget's allowance as the drain spends and regains it.

use std::ptr;

use rayon::prelude::*;

use super::{
    motion::is_replaced_after_exit,
    recovery::{Outlook, Recovery},
};
use crate::model::{Amount, Budget, BudgetOperator, Pod, SelectorIndex, Snapshot};

pub(super) struct PdbStates<'a> {
    index: SelectorIndex<'a>,
    pub all: Vec<PdbState<'a>>,
}

pub(super) struct PdbState<'a> {
    pub budget: &'a Budget,
    pub pods: Vec<&'a Pod>,
    /// Healthy pods beyond those that it needs. An eviction needs one.
    pub slack: i32,
    pub expected: i32,
    pub desired: i32,
    /// The controller cannot size the pods' owner, so it allows nothing.
    pub unsized_owner: bool,
    /// It allowed nothing before the drain began.
    pub began_spent: bool,
    /// Its status counts healthy pods that the input lacks.
    pub has_unseen_pods: bool,
    /// Its operator makes an evicted pod again only on the same node.
    pub returned_by: Option<&'a BudgetOperator>,
    /// Ready pods that it does not count, because it has just allowed their eviction.
    pub disrupted: Vec<&'a Pod>,
    pub has_starting_pods: bool,
    /// It has an extra pod, beyond those that it expects.
    pub has_copy: bool,
    /// Unhealthy pods that need repair, or a node.
    pub broken: Vec<&'a Pod>,
    /// Evicted pods whose replacement fits nowhere.
    pub lost: Vec<&'a Pod>,
}

fn counts_pods(budget: &Budget) -> bool {
    matches!(budget.spec.min_available, Some(Amount::Pods(_)))
}

/// In a cluster that is changing, a status lags behind the pods. It is still the only source where
/// the input may lack pods, or lacks their controller.
fn can_derive_status(budget: &Budget, pods: &[&Pod], snapshot: &Snapshot) -> bool {
    let is_stale = budget.status.observed_generation < budget.meta.generation
        || budget.status == Default::default();
    let is_sized =
        || counts_pods(budget) || pods.iter().all(|it| snapshot.workload_of(it).is_some());
    !budget.sync_failed() && (is_stale || snapshot.taken_at.is_some() && is_sized())
}

impl<'a> PdbState<'a> {
    fn open(budget: &'a Budget, pods: Vec<&'a Pod>, outlook: Outlook<'a>) -> Self {
        let snapshot = outlook.snapshot;
        let derived = can_derive_status(budget, &pods, snapshot)
            .then(|| budget.derive_status(&pods, snapshot));
        let status = derived.as_ref().unwrap_or(&budget.status);
        let slack = match status.disruptions_allowed {
            allowed @ 1.. => allowed,
            _ => status
                .current_healthy
                .saturating_sub(status.desired_healthy)
                .min(0),
        };
        let (serving, others): (Vec<&Pod>, Vec<&Pod>) = pods.iter().partition(|it| it.is_serving());
        // A ReplicaSet has replaced its terminating pod already.
        let replaced = others
            .iter()
            .filter(|it| it.is_terminating() && !is_replaced_after_exit(it));
        let replaced = replaced.count() as i32 * i32::from(counts_pods(budget));
        let unhealthy = others
            .into_iter()
            .filter(|it| !it.is_finished() && !it.is_terminating());
        let (starting, broken): (Vec<_>, Vec<_>) = unhealthy
            .partition(|it| !it.node.is_empty() && outlook.recovery_of(it) == Recovery::Expected);
        let operator = pods
            .first()
            .and_then(|pod| snapshot.operator_of(budget, pod));
        Self {
            budget,
            slack,
            expected: status.expected_pods.saturating_sub(replaced),
            desired: status.desired_healthy,
            unsized_owner: status.conditions.iter().any(|it| it.reason == "SyncFailed"),
            began_spent: slack <= 0,
            has_unseen_pods: status.current_healthy > serving.len() as i32,
            returned_by: operator.filter(|it| it.stays_on_node),
            disrupted: (serving.into_iter())
                .filter(|it| status.disrupted_pods.has(&it.meta.name))
                .collect(),
            has_copy: !counts_pods(budget)
                && pods
                    .iter()
                    .any(|it| it.is_released() && !it.is_terminating()),
            has_starting_pods: !starting.is_empty(),
            broken,
            lost: Vec::new(),
            pods,
        }
    }

    /// It would refuse even with every pod healthy.
    pub fn never_allows(&self) -> bool {
        self.unsized_owner || self.expected.saturating_add(self.has_copy.into()) <= self.desired
    }

    fn allows(&self, ready: bool) -> bool {
        let always = self.budget.spec.unhealthy_pod_eviction_policy == "AlwaysAllow";
        let is_met = self.slack >= 0 && self.desired > 0;
        let has_allowance =
            self.slack > 0 && !self.unsized_owner && (self.expected > 0 || !self.began_spent);
        has_allowance || !ready && (always || is_met)
    }
}

impl<'a> PdbStates<'a> {
    pub fn new(outlook: Outlook<'a>) -> Self {
        let snapshot = outlook.snapshot;
        let selected = snapshot.budgets.par_iter().zip(snapshot.pods_by_budget());
        Self {
            index: SelectorIndex::of_budgets(&snapshot.budgets),
            all: selected
                .map(|(budget, pods)| PdbState::open(budget, pods, outlook))
                .collect(),
        }
    }

    /// The positions of the budgets that select a pod.
    pub fn of(&self, pod: &Pod) -> Vec<usize> {
        self.index.matching(&pod.meta.namespace, &pod.meta.labels)
    }

    /// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/registry/core/pod/storage/eviction.go>
    pub fn allow_eviction(&self, budgets: &[usize], running: bool, ready: bool) -> bool {
        match budgets {
            [] => true,
            _ if !running => true,
            [only] => self.all[*only].allows(ready),
            _ => false,
        }
    }

    fn change(&mut self, pod: &Pod, mut change: impl FnMut(&mut PdbState<'a>)) -> Vec<usize> {
        let budgets = self.of(pod);
        budgets.iter().for_each(|&at| change(&mut self.all[at]));
        budgets
    }

    /// The pod is told to stop, by an eviction or past its budget.
    pub fn lose(&mut self, pod: &Pod, ready: bool) {
        self.change(pod, |pdb| {
            let was_counted = pdb.disrupted.extract_if(.., |it| ptr::eq(*it, pod)).count() == 0;
            pdb.slack -= i32::from(ready && was_counted);
            pdb.broken.retain(|it| !ptr::eq(*it, pod));
            pdb.lost.retain(|it| !ptr::eq(*it, pod));
        });
    }

    /// There will be one more such pod (1), or one fewer (-1).
    pub fn expect(&mut self, pod: &Pod, change: i32) {
        self.change(pod, |pdb| {
            pdb.expected += change * i32::from(counts_pods(pdb.budget))
        });
    }

    /// A pod is Ready. Gives the budgets that gain by it.
    pub fn regain(&mut self, pod: &Pod) -> Vec<usize> {
        self.change(pod, |pdb| {
            pdb.slack += 1;
            pdb.broken.retain(|it| !ptr::eq(*it, pod));
            pdb.lost.retain(|it| !ptr::eq(*it, pod));
        })
    }

    pub fn note_copy(&mut self, pod: &Pod) {
        self.change(pod, |pdb| pdb.has_copy = true);
    }

    pub fn note_broken(&mut self, pod: &'a Pod) {
        self.change(pod, |pdb| pdb.broken.push(pod));
    }

    pub fn note_lost(&mut self, pod: &'a Pod) {
        self.change(pod, |pdb| pdb.lost.push(pod));
    }
}
