//! Which pods the scheduler would take off one node, and how it scores that.

use std::{cmp::Reverse, hash::BuildHasher};

use rustc_hash::FxBuildHasher;
use serde::Serialize;

use super::{
    Policy,
    budgets::{Ledger, PdbViolation},
};
use crate::{
    model::Behaviour,
    scheduling::{Amounts, FilterFailure, Incoming, Resident, Trial},
};

/// Why preemption cannot use a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Exclusion<'a> {
    Unresolvable(FilterFailure<'a>),
    NoLowerPriority(FilterFailure<'a>),
    /// The pod does not fit even with every pod of lower priority gone.
    StillFails(FilterFailure<'a>),
    /// Under [`Policy::KeepBudgets`].
    BreaksBudget,
}

/// The criteria by which the scheduler compares nodes, in its order. The lowest score wins.
///
/// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/scheduler/framework/preemption/preemption.go#L311-L397>
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Score {
    pub violations: usize,
    /// The first victim's priority, which in older versions need not be the highest.
    pub priority: i32,
    /// Each priority is raised by 2^31, so a longer list nearly always loses here.
    pub priority_sum: i64,
    pub victims: usize,
    /// In place of `violations`, where budgets only break ties.
    pub tie_violations: usize,
    pub started: Reverse<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Criterion {
    OnlyCandidate,
    BudgetViolations,
    HighestPriority,
    PrioritySum,
    VictimCount,
    StartTime,
    Tie,
}

impl Score {
    pub fn first_difference(&self, other: &Self) -> Criterion {
        let steps = [
            (
                self.violations != other.violations,
                Criterion::BudgetViolations,
            ),
            (self.priority != other.priority, Criterion::HighestPriority),
            (
                self.priority_sum != other.priority_sum,
                Criterion::PrioritySum,
            ),
            (self.victims != other.victims, Criterion::VictimCount),
            (
                self.tie_violations != other.tie_violations,
                Criterion::BudgetViolations,
            ),
            (self.started != other.started, Criterion::StartTime),
        ];
        steps
            .into_iter()
            .find(|(differs, _)| *differs)
            .map_or(Criterion::Tie, |(_, criterion)| criterion)
    }
}

/// A node with all of its lower-priority pods taken off, on which the incoming pod then fits.
#[derive(Clone)]
pub(super) struct Cleared<'c, 'a> {
    pub node: usize,
    /// Most important first.
    pub removed: Vec<&'c Resident<'a>>,
    trial: Trial<'c, 'a>,
    sorts_again: bool,
}

#[derive(Clone)]
pub(super) struct Selection<'c, 'a> {
    pub node: usize,
    pub victims: Vec<&'c Resident<'a>>,
    pub score: Score,
}

/// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/scheduler/util/utils.go#L89-L96>
fn importance(resident: &Resident) -> (Reverse<i32>, i64) {
    (Reverse(resident.priority), resident.started)
}

impl<'c, 'a> Cleared<'c, 'a> {
    pub fn new(
        incoming: &'c Incoming<'c, 'a>,
        node: usize,
        failure: FilterFailure<'a>,
    ) -> Result<Self, Exclusion<'a>> {
        if !failure.is_resolvable() {
            return Err(Exclusion::Unresolvable(failure));
        }
        let (residents, priority) = (incoming.cluster.residents(node), incoming.pod.priority());
        let mut removed: Vec<&Resident> = Vec::with_capacity(residents.len());
        removed.extend(residents.iter().filter(|it| it.priority < priority));
        if removed.is_empty() {
            return Err(Exclusion::NoLowerPriority(failure));
        }
        let mut trial = Trial::new(incoming, node);
        removed.iter().for_each(|resident| trial.take_off(resident));
        trial.check().map_err(|failure| match failure {
            FilterFailure::Resources {
                oversized: true, ..
            } => Exclusion::Unresolvable(failure),
            _ => Exclusion::StillFails(failure),
        })?;
        removed.sort_by_key(|resident| importance(resident));
        Ok(Self {
            node,
            removed,
            trial,
            sorts_again: incoming.cluster.version.has(Behaviour::VictimsSortedAgain),
        })
    }

    /// Whether the scheduler's sort leaves the order of some pods open.
    pub fn has_ties(&self) -> bool {
        self.removed
            .windows(2)
            .any(|pair| importance(pair[0]) == importance(pair[1]))
    }

    /// Puts equally important pods in another order, the same for the same seed.
    pub fn shuffle_ties(&mut self, seed: u32) {
        let luck =
            |it: &Resident| FxBuildHasher.hash_one(format!("{seed} {} {seed}", it.pod.key()));
        self.removed
            .sort_by_cached_key(|resident| (importance(resident), luck(resident)));
    }

    /// The same by chance.
    pub fn shuffle_ties_by(&mut self, luck: &mut fastrand::Rng) {
        self.removed
            .chunk_by_mut(|a, b| importance(a) == importance(b))
            .for_each(|it| luck.shuffle(it));
    }

    pub fn select(&self, ledger: &mut Ledger<'_, 'a>) -> Option<Selection<'c, 'a>> {
        let violations = ledger.charge(&self.removed);
        match ledger.policy() {
            Policy::Scheduler => self.select_given(&violations),
            Policy::PriorityFirst => self.select_by_priority(&violations, ledger),
            Policy::KeepBudgets => self.select_within_budgets(&violations, ledger),
        }
    }

    /// Among pods of one priority, those under a spent budget are put back first.
    fn select_by_priority(
        &self,
        violations: &[PdbViolation],
        ledger: &mut Ledger<'_, 'a>,
    ) -> Option<Selection<'c, 'a>> {
        let mut order = Vec::from_iter(0..self.removed.len());
        order.sort_by_key(|at| {
            (
                Reverse(self.removed[*at].priority),
                !is_among(violations, *at),
            )
        });
        let victims = self.put_back(order.into_iter().map(|at| self.removed[at]));
        Selection::of(self.node, victims, ledger)
    }

    /// The scheduler's own victims, if they break no budget. It spends an allowance on the most
    /// important pods, so it can miss a way that spends it on the least important or the largest.
    fn select_within_budgets(
        &self,
        violations: &[PdbViolation],
        ledger: &mut Ledger<'_, 'a>,
    ) -> Option<Selection<'c, 'a>> {
        let attempt = |pods: &[&'c Resident<'a>],
                       violations: &[PdbViolation],
                       ledger: &mut Ledger<'_, 'a>| {
            let (mut order, others): (Vec<_>, Vec<_>) =
                (0..pods.len()).partition(|at| is_among(violations, *at));
            let protected = order.len();
            order.extend(others);
            let mut order = Vec::from_iter(order.into_iter().map(|at| pods[at]));
            order[protected..].sort_by_key(|it| importance(it));
            Selection::of(self.node, self.put_back(order.into_iter()), ledger)
                .filter(|it| it.score.violations == 0)
        };
        if let Some(selection) = attempt(&self.removed, violations, ledger) {
            return Some(selection);
        }
        let least_important = Vec::from_iter(self.removed.iter().rev().copied());
        let sizes = [
            |it: &Amounts| it.cpu(),
            |it: &Amounts| it.memory(),
            |it: &Amounts| it.iter().skip(2).map(|it| it.1).max().unwrap_or(0),
        ];
        let largest = sizes.map(|size| {
            let mut pods = least_important.clone();
            pods.sort_by_key(|it| Reverse(size(self.trial.request_of(it))));
            pods
        });
        let orders = [&least_important].into_iter().chain(&largest);
        orders
            .filter_map(|pods| attempt(pods, &ledger.charge(pods), ledger))
            .min_by_key(|it| it.score)
    }

    /// Gives those that do not fit beside the incoming pod.
    fn put_back(&self, pods: impl Iterator<Item = &'c Resident<'a>>) -> Vec<&'c Resident<'a>> {
        let mut trial = self.trial.clone();
        pods.filter(|it| !trial.try_put_back(it)).collect()
    }

    /// Puts each pod back if the incoming pod still fits beside it, starting with those whose
    /// removal would violate a budget. The rest are the victims.
    ///
    /// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/scheduler/framework/plugins/defaultpreemption/default_preemption.go#L251-L353>
    pub fn select_given(&self, violations: &[PdbViolation]) -> Option<Selection<'c, 'a>> {
        let is_protected = |at: &usize| is_among(violations, *at);
        let mut trial = self.trial.clone();
        let mut must_go = |resident: &&Resident<'a>| !trial.try_put_back(resident);
        let pods = |protected| {
            (0..self.removed.len())
                .filter(move |at| is_protected(at) == protected)
                .map(|at| self.removed[at])
        };
        let mut victims: Vec<_> = pods(true).filter(&mut must_go).collect();
        let violations = victims.len();
        victims.extend(pods(false).filter(must_go));
        if self.sorts_again {
            victims.sort_by_key(|resident| importance(resident));
        }
        Selection::scored(self.node, victims, violations)
    }
}

fn is_among(violations: &[PdbViolation], pod: usize) -> bool {
    violations.binary_search_by_key(&pod, |it| it.pod).is_ok()
}

impl<'c, 'a> Selection<'c, 'a> {
    /// With the violations that these victims cause, and scored by the ledger's policy.
    pub fn of(
        node: usize,
        mut victims: Vec<&'c Resident<'a>>,
        ledger: &mut Ledger<'_, 'a>,
    ) -> Option<Self> {
        victims.sort_by_key(|it| importance(it));
        let mut violations = ledger.charge(&victims);
        violations.dedup_by_key(|it| it.pod);
        let mut selection = Self::scored(node, victims, violations.len())?;
        if ledger.policy() == Policy::PriorityFirst {
            selection.score.tie_violations = std::mem::take(&mut selection.score.violations);
        }
        Some(selection)
    }

    pub fn scored(node: usize, victims: Vec<&'c Resident<'a>>, violations: usize) -> Option<Self> {
        let score = Score {
            violations,
            priority: victims.first()?.priority,
            priority_sum: victims
                .iter()
                .map(|victim| i64::from(victim.priority) + (1 << 31))
                .sum(),
            victims: victims.len(),
            tie_violations: 0,
            started: Reverse(victims.iter().map(|victim| importance(victim)).min()?.1),
        };
        Some(Self {
            node,
            victims,
            score,
        })
    }

    pub fn highest_priority(&self) -> i32 {
        self.victims
            .iter()
            .map(|victim| victim.priority)
            .max()
            .unwrap_or(i32::MIN)
    }

    pub fn takes(&self, resident: &Resident) -> bool {
        self.victims
            .iter()
            .any(|victim| std::ptr::eq(victim.pod, resident.pod))
    }
}
