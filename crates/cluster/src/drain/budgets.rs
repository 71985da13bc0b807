//! Watches the budgets that have refused a pod, so that it is asked again the moment that one has
//! room.

use futures::{
    StreamExt,
    stream::{BoxStream, SelectAll},
};
use rustc_hash::FxHashMap;
use winddown_core::{
    model::{Budget, Pod, Text},
    order::Stage,
};
use winddown_input::Kind;

use super::node::NodeDrain;
use crate::{Change, Cluster, ErrorKind, Scope};

#[derive(Default)]
pub(super) struct Budgets {
    pub changes: SelectAll<BoxStream<'static, (Text, Change<Budget>)>>,
    /// For each namespace that is watched: whether its watch works.
    namespaces: FxHashMap<Text, bool>,
    /// By UID, each with the count of `updates` at which it last changed.
    known: FxHashMap<Text, (Budget, u64)>,
    updates: u64,
    /// For each pod, the count of `updates` at which it was last asked.
    asked_at: FxHashMap<usize, u64>,
}

fn covers(budget: &Budget, pod: &Pod) -> bool {
    let selects = budget
        .spec
        .selector
        .as_ref()
        .is_some_and(|selector| selector.matches(&pod.meta.labels));
    budget.meta.namespace == pod.meta.namespace && selects
}

impl Budgets {
    /// Starts to watch a namespace if need be, and tells whether the watch can be relied on.
    pub fn watch(&mut self, cluster: &Cluster, namespace: &Text) -> bool {
        *self.namespaces.entry(namespace.clone()).or_insert_with(|| {
            let (scope, namespace) = (
                Scope {
                    namespace: Some(namespace.to_string()),
                    ..Scope::default()
                },
                namespace.clone(),
            );
            let changes = cluster.watch(Kind::PodDisruptionBudget, &scope);
            self.changes.push(
                changes
                    .map(move |change| (namespace.clone(), change))
                    .boxed(),
            );
            true
        })
    }

    pub fn note_asked(&mut self, pod: usize) {
        self.asked_at.insert(pod, self.updates);
    }

    /// Spends the disruption here too, as the watch may take a moment to show it.
    pub fn note_accepted(&mut self, at: usize, pod: &Pod) {
        for (budget, changed_at) in self
            .known
            .values_mut()
            .filter(|(budget, _)| covers(budget, pod))
        {
            if Some(&*changed_at) <= self.asked_at.get(&at) {
                budget.status.disruptions_allowed -= 1;
            }
        }
    }

    fn store(&mut self, budget: Budget) {
        self.updates += 1;
        self.known
            .insert(budget.meta.uid.clone(), (budget, self.updates));
    }
}

impl NodeDrain<'_> {
    pub(super) fn on_budgets(&mut self, namespace: Text, change: Change<Budget>) {
        self.budgets
            .namespaces
            .insert(namespace.clone(), !matches!(change, Change::Lost(_)));
        match change {
            Change::Listed(budgets) => {
                self.budgets
                    .known
                    .retain(|_, (budget, _)| budget.meta.namespace != namespace);
                budgets
                    .into_iter()
                    .for_each(|budget| self.budgets.store(budget));
            }
            Change::Changed(budget) => self.budgets.store(budget),
            Change::Removed(budget) => drop(self.budgets.known.remove(&budget.meta.uid)),
            // The pods are then asked on a timer, and their own replies say what is wrong.
            Change::Lost(_) => return,
        }
        for at in self.held_by_budgets() {
            let pod = &self.taken[at].pod;
            if pod.meta.namespace == namespace
                && !self
                    .budgets
                    .known
                    .values()
                    .any(|(budget, _)| covers(budget, pod))
            {
                self.state.observe(at, Stage::Waiting);
            }
        }
    }

    fn held_by_budgets(&self) -> Vec<usize> {
        let is_held = |&at: &usize| {
            matches!(self.state.stage(at), Stage::Refused { .. })
                && self.taken[at]
                    .refused
                    .as_ref()
                    .is_some_and(|(fault, _)| fault.kind == ErrorKind::Budget)
        };
        (0..self.taken.len()).filter(is_held).collect()
    }

    /// Wakes as many pods as each budget has room for, among those that were refused before it last
    /// changed.
    pub(super) fn retry_freed_pods(&mut self) {
        let held = self.held_by_budgets();
        for (budget, changed_at) in self.budgets.known.values().filter(|_| !held.is_empty()) {
            let is_covered = |&at: &usize| covers(budget, &self.taken[at].pod);
            let on_its_way = |&at: &usize| {
                self.state.is_released(at)
                    && matches!(self.state.stage(at), Stage::Asked | Stage::Waiting)
            };
            let allowed = usize::try_from(budget.status.disruptions_allowed).unwrap_or(0);
            let room = allowed.saturating_sub(
                (0..self.taken.len())
                    .filter(on_its_way)
                    .filter(is_covered)
                    .count(),
            );
            let stale = held
                .iter()
                .copied()
                .filter(|at| self.budgets.asked_at.get(at) < Some(changed_at));
            for at in stale.filter(is_covered).take(room) {
                self.state.observe(at, Stage::Waiting);
            }
        }
    }

    /// For a stall warning: who should have freed the pod's budget.
    pub(super) fn advice_on_budget(&self, at: usize) -> String {
        let taken = &self.taken[at];
        let is_budget = taken.stopped.is_none()
            && taken
                .refused
                .as_ref()
                .is_some_and(|it| it.0.kind == ErrorKind::Budget);
        let known = self
            .budgets
            .known
            .values()
            .map(|(budget, _)| budget)
            .chain(&self.drain.snapshot.budgets);
        let Some(budget) = known
            .into_iter()
            .find(|budget| is_budget && covers(budget, &taken.pod))
        else {
            return String::new();
        };
        let is_rolling = budget.status.current_healthy < budget.status.expected_pods;
        match &budget.meta.owner {
            _ if is_rolling => "; a replacement may be pending or unready".to_owned(),
            Some(owner) => format!(
                "; the operator of {} {} has not reacted to the cordon",
                owner.kind, owner.name
            ),
            None => {
                "; if an operator manages this budget, it has not reacted to the cordon".to_owned()
            }
        }
    }
}
