//! Tries preemption on every node, and ranks the nodes on which it works.
//!
//! Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/scheduler/framework/preemption/preemption.go#L404-L457>

use rayon::prelude::*;

use super::{
    Budgets, Policy,
    victims::{Cleared, Exclusion, Selection},
};
use crate::scheduling::{FilterFailure, Incoming, RuledOut};

const NODES_PER_LEDGER: usize = 64;

pub(super) struct Search<'c, 'a> {
    pub incoming: &'c Incoming<'c, 'a>,
    pub budgets: &'c Budgets<'a>,
    failures: Vec<FilterFailure<'a>>,
    /// Best first.
    pub candidates: Vec<Selection<'c, 'a>>,
    excluded: Vec<(usize, Exclusion<'a>)>,
}

/// Why the pod fits no node, or else the nodes that it fits.
pub(super) fn failures<'a>(
    incoming: &Incoming<'_, 'a>,
) -> Result<Vec<FilterFailure<'a>>, Vec<usize>> {
    let nodes = 0..incoming.cluster.snapshot.nodes.len();
    let checks: Vec<_> = nodes
        .clone()
        .into_par_iter()
        .map(|node| incoming.check(node).err())
        .collect();
    checks
        .iter()
        .copied()
        .collect::<Option<_>>()
        .ok_or_else(|| nodes.filter(|at| checks[*at].is_none()).collect())
}

impl<'c, 'a> Search<'c, 'a> {
    pub fn run(
        incoming: &'c Incoming<'c, 'a>,
        budgets: &'c Budgets<'a>,
        failures: Vec<FilterFailure<'a>>,
    ) -> Self {
        let tried: Vec<_> = (failures
            .par_iter()
            .enumerate()
            .with_min_len(NODES_PER_LEDGER))
        .map_init(
            || budgets.ledger(),
            |ledger, (node, failure)| {
                Cleared::new(incoming, node, *failure)?
                    .select(ledger)
                    .ok_or(match budgets.policy {
                        Policy::KeepBudgets => Exclusion::BreaksBudget,
                        _ => Exclusion::StillFails(*failure),
                    })
            },
        )
        .collect();
        let (mut candidates, mut excluded) = (Vec::new(), Vec::new());
        for (node, result) in tried.into_iter().enumerate() {
            match result {
                Ok(selection) => candidates.push(selection),
                Err(exclusion) => excluded.push((node, exclusion)),
            }
        }
        candidates.sort_unstable_by_key(|it| (it.score, it.node));
        Self {
            incoming,
            budgets,
            failures,
            candidates,
            excluded,
        }
    }

    /// What would be chosen if there were no budgets, if all its victims are below this priority.
    pub fn unbudgeted_below(&self, priority: i32) -> Option<Selection<'c, 'a>> {
        let has_lower = |node: &usize| {
            self.incoming
                .cluster
                .residents(*node)
                .iter()
                .any(|it| it.priority < priority)
        };
        let nodes = self
            .candidates
            .par_iter()
            .map(|it| it.node)
            .filter(has_lower);
        let best = nodes
            .filter_map(|node| self.clear(node)?.select_given(&[]))
            .min_by_key(|it| (it.score, it.node));
        best.filter(|best| best.highest_priority() < priority)
    }

    pub fn clear(&self, node: usize) -> Option<Cleared<'c, 'a>> {
        Cleared::new(self.incoming, node, self.failures[node]).ok()
    }

    /// How many nodes the scheduler draws its sample from.
    pub fn resolvable_nodes(&self) -> usize {
        self.failures
            .iter()
            .filter(|failure| failure.is_resolvable())
            .count()
    }

    pub fn is_held_by_budget(&self) -> bool {
        self.excluded
            .iter()
            .any(|it| it.1 == Exclusion::BreaksBudget)
    }

    pub fn shortage_on(&self, node: usize) -> String {
        self.incoming.describe(self.failures[node])
    }

    pub fn ruled_out(&self) -> Vec<RuledOut> {
        let Incoming { cluster, .. } = self.incoming;
        let describe = |failure| self.incoming.describe(failure);
        RuledOut::grouped(
            self.excluded
                .iter()
                .map(|(node, why)| (cluster.name_of(*node), *why)),
            |why| match why {
                Exclusion::Unresolvable(failure) => describe(failure),
                Exclusion::BreaksBudget => "making room would break a budget".into(),
                Exclusion::NoLowerPriority(failure) => {
                    format!("{}, and no pod of lower priority", describe(failure))
                }
                Exclusion::StillFails(failure) => {
                    format!(
                        "{}, even without its lower-priority pods",
                        describe(failure)
                    )
                }
            },
        )
    }
}
