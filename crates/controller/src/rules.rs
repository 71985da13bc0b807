//! Which policy and which clock govern a node's drain.

use winddown_core::{
    model::{Node, NodeClaim, NodePool, Timestamp},
    order::{Policy, Timing, karpenter_group},
};

use crate::{Config, drainer::Drainer};

/// Karpenter's deadline. It obeys a value that someone else has put there.
const DEADLINE_ANNOTATION: &str = "karpenter.sh/nodeclaim-termination-timestamp";

#[derive(Clone, Debug)]
pub struct Rules {
    pub drainer: Drainer,
    pub policy: Policy,
    pub mode: Mode,
}

/// Instants are in milliseconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    /// The drainer evicts, and the gate only holds. Once no new pod has been asked for in this
    /// long, those that never were are taken to be no part of the drain.
    Gate { idle_millis: i64 },
    /// The leader evicts, and each phase has its timeout.
    Phases,
    /// The leader evicts, by a timetable that ends at Karpenter's deadline.
    Deadline { start: i64, end: i64 },
}

impl Rules {
    pub fn of_gate(drainer: Drainer, config: &Config) -> Self {
        let mut policy = config.policy.clone();
        if drainer == Drainer::Karpenter {
            policy.group_of = Some(karpenter_group);
        }
        Self {
            drainer,
            policy,
            mode: Mode::Gate {
                idle_millis: config.idle_seconds * 1000,
            },
        }
    }

    /// `None` unless the pool has a valid annotation and the deletion is committed: a taint alone
    /// can be rolled back.
    pub fn of_pool(
        pool: &NodePool,
        claim: &NodeClaim,
        node: &Node,
        config: &Config,
    ) -> Option<Self> {
        let deleted = claim
            .meta
            .deletion_timestamp
            .or(node.meta.deletion_timestamp)?
            .as_millisecond();
        let mut policy =
            Policy::of_node_pool(&pool.meta.annotations, claim.spec.termination_grace_period)
                .ok()??;
        let mode = if let Timing::Deadline(seconds) = policy.timing {
            let stated = claim
                .meta
                .annotations
                .value(DEADLINE_ANNOTATION)
                .and_then(|it| it.parse::<Timestamp>().ok());
            let end = stated.map_or(deleted + seconds * 1000, Timestamp::as_millisecond);
            Mode::Deadline {
                start: end - seconds * 1000,
                end,
            }
        } else {
            policy.phase_timeout_seconds = Some(config.phase_timeout_seconds);
            Mode::Phases
        };
        Some(Self {
            drainer: Drainer::Karpenter,
            policy,
            mode,
        })
    }

    pub fn leader_evicts(&self) -> bool {
        !matches!(self.mode, Mode::Gate { .. })
    }
}
