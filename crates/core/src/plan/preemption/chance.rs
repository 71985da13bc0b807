//! Where the scheduler's answer is random, and what else it may do.

use serde::Serialize;

use super::{search::Search, victims::Selection};
use crate::model::Text;

/// The defaults of `minCandidateNodesAbsolute` and `minCandidateNodesPercentage`.
///
/// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/scheduler/apis/config/v1/defaults.go#L179-L186>
const LEAST_SAMPLE: usize = 100;
const SAMPLE_PERCENT: usize = 10;
/// Pods that tie are shuffled this often, on this many of the best nodes.
const SHUFFLES: u32 = 64;
const SHUFFLED_NODES: usize = 16;
const LISTED: usize = 100;
/// Under sampling nearly any candidate can win, so only the likeliest are listed.
const LISTED_FOR_SAMPLING: usize = 5;

/// Another outcome that the scheduler may reach.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Alternative {
    pub node: Text,
    /// Sorted by name.
    pub victims: Vec<Text>,
    pub cause: Chance,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Chance {
    /// The nodes are equal on every criterion.
    NodeTie,
    /// Pods have the same priority and start time.
    PodTie,
    /// The scheduler may not look at the better nodes.
    Sampling,
}

impl Search<'_, '_> {
    /// How many candidates the scheduler compares, if that is not all of them.
    ///
    /// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/scheduler/framework/plugins/defaultpreemption/default_preemption.go#L218-L237>
    pub fn sample_size(&self) -> Option<usize> {
        let wanted = (self.resolvable_nodes() * SAMPLE_PERCENT / 100).max(LEAST_SAMPLE);
        (self.candidates.len() > wanted).then_some(wanted)
    }

    pub fn alternatives(&self) -> Vec<Alternative> {
        let Some(chosen) = self.candidates.first() else {
            return Vec::new();
        };
        // The extender leaves no tie to chance.
        if !self.budgets.policy.is_scheduler() && self.sample_size().is_none() {
            return Vec::new();
        }
        let mut ledger = self.budgets.ledger();
        let mut variants_of = |selection: &Selection| match self.clear(selection.node) {
            Some(mut cleared) if cleared.has_ties() => (0..SHUFFLES)
                .filter_map(|seed| {
                    cleared.shuffle_ties(seed);
                    cleared.select(&mut ledger)
                })
                .collect(),
            _ => Vec::new(),
        };
        let variants: Vec<Vec<_>> = self
            .candidates
            .iter()
            .take(SHUFFLED_NODES)
            .map(&mut variants_of)
            .collect();
        // An outcome is possible unless some node beats it even at that node's worst.
        let worst = |(at, selection): (usize, &Selection)| {
            variants
                .get(at)
                .into_iter()
                .flatten()
                .map(|it| it.score)
                .fold(selection.score, Ord::max)
        };
        let bar = self
            .candidates
            .iter()
            .enumerate()
            .map(worst)
            .min()
            .unwrap_or(chosen.score);
        let tied = self.candidates.iter().take_while(|it| it.score <= bar);
        let tied = tied.map(|it| {
            (
                it,
                if it.score == chosen.score {
                    Chance::NodeTie
                } else {
                    Chance::PodTie
                },
            )
        });
        let shuffled = variants
            .iter()
            .flatten()
            .filter(|it| it.score <= bar)
            .map(|it| (it, Chance::PodTie));
        let unseen = self
            .candidates
            .iter()
            .take(self.sample_size().map_or(0, |_| 1 + LISTED_FOR_SAMPLING));
        let mut outcomes: Vec<Alternative> = Vec::new();
        for (selection, cause) in tied
            .chain(shuffled)
            .chain(unseen.map(|it| (it, Chance::Sampling)))
        {
            let mut victims: Vec<Text> = selection
                .victims
                .iter()
                .map(|victim| victim.pod.key())
                .collect();
            victims.sort_unstable();
            let node = self.incoming.cluster.name_of(selection.node);
            if !outcomes
                .iter()
                .any(|known| known.node == *node && known.victims == victims)
            {
                outcomes.push(Alternative {
                    node: node.clone(),
                    victims,
                    cause,
                });
            }
            if outcomes.len() > LISTED {
                break;
            }
        }
        // The first is the chosen one.
        outcomes.split_off(1)
    }
}
