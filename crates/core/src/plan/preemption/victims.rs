//! Which pods the scheduler would take off one node, and how it scores that.

use std::{cmp::Reverse, hash::BuildHasher};

use rustc_hash::FxBuildHasher;
use serde::Serialize;

use super::budgets::{Ledger, PdbViolation};
use crate::{
    model::Behaviour,
    scheduling::{FilterFailure, Incoming, Resident, Trial},
};

/// Why preemption cannot use a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Exclusion<'a> {
    Unresolvable(FilterFailure<'a>),
    NoLowerPriority(FilterFailure<'a>),
    /// The pod does not fit even with every pod of lower priority gone.
    StillFails(FilterFailure<'a>),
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

    pub fn select(&self, ledger: &mut Ledger<'_, 'a>) -> Option<Selection<'c, 'a>> {
        self.select_given(&ledger.charge(&self.removed))
    }

    /// Puts each pod back if the incoming pod still fits beside it, starting with those whose
    /// removal would violate a budget. The rest are the victims.
    ///
    /// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/scheduler/framework/plugins/defaultpreemption/default_preemption.go#L251-L353>
    pub fn select_given(&self, violations: &[PdbViolation]) -> Option<Selection<'c, 'a>> {
        let is_protected = |at: &usize| violations.binary_search_by_key(at, |it| it.pod).is_ok();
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
        let score = Score {
            violations,
            priority: victims.first()?.priority,
            priority_sum: victims
                .iter()
                .map(|victim| i64::from(victim.priority) + (1 << 31))
                .sum(),
            victims: victims.len(),
            started: Reverse(victims.iter().map(|victim| importance(victim)).min()?.1),
        };
        Some(Selection {
            node: self.node,
            victims,
            score,
        })
    }
}

impl Selection<'_, '_> {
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
