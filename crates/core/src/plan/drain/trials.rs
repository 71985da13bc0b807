//! Runs the simulation again with something changed, to test a verdict or a way out.

use std::collections::BTreeSet;

use super::{
    answer::Unknown,
    blockers::{Blocker, BlockerClass},
    luck::Luck,
    simulation::Simulation,
};
use crate::{drainer::Drainer, model::Text};

/// A race between two pods is missed once in 2^this plans.
const MOST_RUNS: usize = 16;
/// Each run costs time for every pod of the cluster, so a large one gets fewer.
const PODS_IN_ALL_RUNS: usize = 100_000;

impl Simulation<'_> {
    /// The families of later phases that have to go early for the drain to end, as when a
    /// replacement needs pod affinity to one. None is included that can keep its turn.
    pub fn families_out_of_turn(&self) -> BTreeSet<Text> {
        let mut candidates = Vec::new();
        for (node_at, it) in self
            .nodes
            .iter()
            .enumerate()
            .filter(|_| self.request.drainer == Drainer::Winddown)
        {
            let phase_of = |at: usize| it.state.order().members[at].phase;
            // It was given up, and could go now that the later phases have run.
            let is_freed = |&at: &usize| {
                it.pods[at].was_refused
                    && it.pods[at].stop.is_none()
                    && self.allows_eviction((node_at, at))
            };
            if let Some(first) = (0..it.pods.len()).filter(is_freed).map(phase_of).min() {
                let later = (0..it.pods.len()).filter(|&at| phase_of(at) > first);
                candidates.extend(later.map(|at| (phase_of(at), it.script.pods[at].family())));
            }
        }
        candidates.sort();
        let blocked_with = |families: &BTreeSet<Text>| {
            let mut request = self.request.clone();
            request.options.out_of_turn = families.clone();
            Simulation::run(self.setting, &request, Luck::default()).count_blocked()
        };
        let mut families: BTreeSet<Text> = candidates.iter().map(|it| it.1.clone()).collect();
        let fewest = (!families.is_empty()).then(|| blocked_with(&families));
        let Some(fewest) = fewest.filter(|it| *it < self.count_blocked()) else {
            return BTreeSet::new();
        };
        for (_, family) in candidates.into_iter().rev() {
            if families.remove(&family) && blocked_with(&families) > fewest {
                families.insert(family);
            }
        }
        families
    }

    fn count_blocked(&self) -> usize {
        self.all_blockers().iter().filter(|it| it.blocks()).count()
    }

    /// Whether the order in which things happen could matter: pods compete for room, a
    /// StatefulSet waits for an earlier pod, or the cluster changes by itself.
    fn has_races(&self) -> bool {
        let pods = || self.nodes.iter().flat_map(|it| &it.pods);
        let is_contested =
            self.replacements.outcomes == (true, true) || !self.controllers.held_back.is_empty();
        let is_moving = self.controllers.has_stirred
            || !self.setting.motion.changes.is_empty()
            || self.starting_on_drained_nodes().next().is_some();
        pods().any(|it| it.was_refused) && is_contested
            || pods().any(|it| !it.budgets.is_empty()) && is_moving
    }

    /// Looks for an order of events that gives the other verdict. If there is one, no blocker is
    /// certain, and the result says so.
    pub fn doubt_by_luck(&self, blockers: &mut [Blocker]) -> Option<Unknown> {
        let is_settled = |it: &Blocker| {
            it.blocks() && (it.class == BlockerClass::NeedsFlag || it.class.is_about_removal())
        };
        if !self.has_races() || blockers.iter().any(is_settled) {
            return None;
        }
        let runs = (PODS_IN_ALL_RUNS / self.snapshot.pods.len().max(1)).min(MOST_RUNS) as u64;
        let first_block = |blockers: &[Blocker]| blockers.iter().find(|it| it.blocks()).cloned();
        let usual = first_block(blockers);
        let run = |seed| {
            first_block(&Simulation::run(self.setting, self.request, Luck(seed)).all_blockers())
        };
        let other = (1..=runs)
            .map(run)
            .find(|it| it.is_some() != usual.is_some())?;
        blockers
            .iter_mut()
            .for_each(|it| it.uncertain |= it.class.blocks());
        let Blocker {
            pod,
            message,
            remedy,
            ..
        } = usual.or(other)?;
        Some(Unknown::new(
            format!("It depends on which pods are quickest. At worst {pod} stays: {message}."),
            format!("{remedy}; or plan again when the cluster is still"),
        ))
    }
}
