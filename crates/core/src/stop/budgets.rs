//! Tries a pod that a disruption budget refused again the moment that the budget has room.

use std::collections::BTreeMap;

use super::{ErrorKind, Stage, State, TrackedPod, View};
use crate::model::{Budget, Millis, Pod, Text};

/// While its budget is watched, a pod is tried this often only for the sake of operators that act
/// on the attempt itself.
const WATCHED_PAUSE_MILLIS: Millis = 10_000;

/// The budgets that the caller watches. Every change gets a revision, which tells whether it came
/// before or after a request.
#[derive(Debug, Default)]
pub struct Budgets {
    /// Only those whose watch works.
    namespaces: BTreeMap<Text, Namespace>,
    revision: u64,
}

#[derive(Debug, Default)]
struct Namespace {
    /// By name, each with the revision of its last change.
    budgets: BTreeMap<Text, (Budget, u64)>,
    /// That of the last change to any of them.
    revision: u64,
}

impl Budgets {
    pub(super) fn revision(&self) -> u64 {
        self.revision
    }

    fn change(&mut self, namespace: &Text) -> &mut Namespace {
        self.revision += 1;
        let changed = self.namespaces.entry(namespace.clone()).or_default();
        changed.revision = self.revision;
        changed
    }

    pub fn replace(&mut self, namespace: &Text, budgets: Vec<Budget>) {
        self.change(namespace).budgets.clear();
        budgets.into_iter().for_each(|budget| self.put(budget));
    }

    pub fn put(&mut self, budget: Budget) {
        let namespace = self.change(&budget.meta.namespace);
        namespace
            .budgets
            .insert(budget.meta.name.clone(), (budget, namespace.revision));
    }

    pub fn remove(&mut self, budget: &Budget) {
        self.change(&budget.meta.namespace)
            .budgets
            .remove(&budget.meta.name);
    }

    /// The watch has failed, so the namespace's pods are tried on a timer.
    pub fn forget(&mut self, namespace: &str) {
        self.namespaces.remove(namespace);
    }

    pub fn of(&self, pod: &Pod) -> Option<&Budget> {
        self.with_revision(pod).map(|(budget, _)| budget)
    }

    fn with_revision(&self, pod: &Pod) -> Option<&(Budget, u64)> {
        let mut budgets = self.namespaces.get(&pod.meta.namespace)?.budgets.values();
        budgets.find(|(budget, _)| budget.selects(pod))
    }
}

impl TrackedPod {
    pub fn waits_for_budget(&self) -> bool {
        matches!(self.stage, Stage::Refused { .. } | Stage::Requested)
            && self
                .refusal
                .as_ref()
                .is_some_and(|it| it.kind == ErrorKind::Budget)
    }
}

impl State {
    /// Until when a pod need not be tried, because a watch will tell when its budget has room.
    pub(super) fn budget_pause(&self, at: usize, view: &View) -> Option<Millis> {
        let tracked = &self.pods[at];
        view.budgets?
            .of(&tracked.pod)
            .filter(|_| tracked.waits_for_budget() && tracked.refusals > 0)?;
        Some(tracked.last_requested + WATCHED_PAUSE_MILLIS)
    }

    /// Frees as many pods as each budget has room for, among those refused before it last changed.
    pub(super) fn retry_freed_pods(&mut self, view: &View) {
        let Some(budgets) = view.budgets else { return };
        for at in self.positions_where(|it| it.waits_for_budget() && it.stage != Stage::Requested) {
            let TrackedPod {
                pod,
                budget_revision,
                ..
            } = &self.pods[at];
            let is_freed = match (
                budgets.with_revision(pod),
                budgets.namespaces.get(&pod.meta.namespace),
            ) {
                (Some((budget, revision)), _) => {
                    revision > budget_revision && self.has_room(budget, *revision)
                }
                // Its budget has been deleted.
                (None, namespace) => namespace.is_some_and(|it| it.revision > *budget_revision),
            };
            if is_freed {
                self.pods[at].stage = Stage::Waiting;
            }
        }
    }

    /// Also counts the evictions that the watch cannot show yet.
    fn has_room(&self, budget: &Budget, revision: u64) -> bool {
        let spends = |it: &&TrackedPod| match it.stage {
            Stage::Waiting | Stage::Requested => it.is_due,
            stage => stage.has_begun_to_stop() && it.budget_revision >= revision,
        };
        let spending = self
            .pods
            .iter()
            .filter(spends)
            .filter(|it| budget.selects(&it.pod));
        i64::from(budget.status.disruptions_allowed) > spending.count() as i64
    }
}
