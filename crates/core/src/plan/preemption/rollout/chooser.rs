//! Finds the node and the victims for one preemptor after another.

use std::{cmp::Reverse, collections::BinaryHeap, ptr};

use fastrand::Rng;

use super::{
    super::{
        Budgets,
        victims::{Cleared, Score},
    },
    SMALL_CLUSTER,
};
use crate::{
    model::Pod,
    scheduling::{Cluster, Resident},
};

/// In a large cluster, so many nodes are compared for a pod that is not the rollout's template.
const SAMPLE: usize = 3;

pub(super) struct Room<'a> {
    pub node: usize,
    pub victims: Vec<Resident<'a>>,
    score: Score,
}

pub(super) struct Chooser<'a> {
    template: &'a Pod,
    /// In a large cluster: each node's score for the template, as it was when last looked at.
    ranking: BinaryHeap<Reverse<(Score, u32, usize)>>,
    /// The nodes whose pods have changed since.
    pub changed: Vec<usize>,
    cursor: usize,
}

impl<'a> Chooser<'a> {
    pub fn new(template: &'a Pod) -> Self {
        Self {
            template,
            ranking: BinaryHeap::new(),
            changed: Vec::new(),
            cursor: 0,
        }
    }

    pub fn choose(
        &mut self,
        cluster: &Cluster<'a>,
        budgets: &Budgets<'a>,
        (pod, pinned_to): (&'a Pod, Option<usize>),
        luck: &mut Option<Rng>,
    ) -> Option<Room<'a>> {
        let (incoming, mut ledger, nodes) = (
            cluster.incoming(pod),
            budgets.ledger(),
            cluster.snapshot.nodes.len(),
        );
        let mut look_at = |node: usize| {
            let mut cleared = Cleared::new(&incoming, node, incoming.check(node).err()?).ok()?;
            luck.iter_mut().for_each(|it| cleared.shuffle_ties_by(it));
            let selection = cleared.select(&mut ledger)?;
            let victims = selection.victims.into_iter().copied().collect();
            Some((
                Room {
                    node,
                    victims,
                    score: selection.score,
                },
                luck.as_mut().map_or(0, |it| it.u32(..)),
            ))
        };
        if let Some(node) = pinned_to {
            return look_at(node).map(|it| it.0);
        } else if nodes <= SMALL_CLUSTER || !ptr::eq(pod, self.template) {
            let start = if nodes <= SMALL_CLUSTER {
                0
            } else {
                self.cursor
            };
            let rooms = (start..nodes).chain(0..start).filter_map(look_at).take(
                if nodes <= SMALL_CLUSTER {
                    nodes
                } else {
                    SAMPLE
                },
            );
            let best = rooms.min_by_key(|(room, lot)| (room.score, *lot))?.0;
            self.cursor = best.node + 1;
            return Some(best);
        }
        let mut stale = std::mem::take(&mut self.changed);
        stale.sort_unstable();
        stale.dedup();
        let entry = |(room, lot): (Room, u32)| Reverse((room.score, lot, room.node));
        let is_built = !self.ranking.is_empty();
        for stale in [stale, (0..nodes).collect()]
            .into_iter()
            .skip(usize::from(!is_built))
        {
            self.ranking
                .extend(stale.into_iter().filter_map(&mut look_at).map(entry));
            while let Some(Reverse((score, _, node))) = self.ranking.pop() {
                match look_at(node) {
                    Some((room, _)) if room.score <= score => return Some(room),
                    worse => self.ranking.extend(worse.map(entry)),
                }
            }
        }
        None
    }
}
