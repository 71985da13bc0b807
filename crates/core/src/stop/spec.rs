//! Who stops the pods, and under which policy.

use super::FenceKind;
use crate::{
    drainer::{
        ControllerConfig, DrainOptions, Drainer,
        karpenter::{self, Membership},
    },
    model::Millis,
    order::{Policy, Timing},
};

#[derive(Clone, Debug)]
pub struct Spec {
    pub policy: Policy,
    pub actor: Actor,
    /// The policy's deadline and timeout count from here.
    pub start: Millis,
}

#[derive(Clone, Debug)]
pub enum Actor {
    /// `winddown drain`. In a dry run no pod stops, so none is waited for.
    Drain {
        options: DrainOptions,
        is_dry_run: bool,
    },
    /// `winddown controller`, which puts another tool's drain in order.
    Controller(Control),
    /// `winddown agent`. It needs a working API and kubelet to have the kubelet stop pods.
    Agent {
        may_use_kubelet: bool,
        fence: FenceKind,
    },
    /// Another tool on its own, as a plan imitates it. It takes every pod in the view, and knows no
    /// providers.
    Other(Drainer),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Control {
    pub drainer: Drainer,
    pub mode: Mode,
    /// Karpenter's, at which it has deleted whatever is left.
    pub deadline: Option<Millis>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    /// The drainer evicts, and the webhook only holds pods back. After this long without an
    /// eviction request for a new pod, it stops waiting for pods that were never requested.
    Webhook { idle_millis: Millis },
    /// The leader evicts, and each phase has a timeout.
    Phases,
    /// The leader evicts, by a timetable that ends at Karpenter's deadline.
    Timetable,
}

impl Spec {
    pub fn of_drain(options: &DrainOptions, is_dry_run: bool, start: Millis) -> Self {
        let actor = Actor::Drain {
            options: options.clone(),
            is_dry_run,
        };
        Self {
            policy: options.policy(),
            actor,
            start,
        }
    }

    /// For any drainer but Karpenter, and for Karpenter until a node's removal is committed.
    pub fn of_webhook(drainer: Drainer, config: &ControllerConfig) -> Self {
        let mut policy = config.policy();
        if drainer == Drainer::Karpenter {
            policy.group_of = Some(karpenter::group);
        }
        let mode = Mode::Webhook {
            idle_millis: config.idle_seconds() * 1000,
        };
        let actor = Actor::Controller(Control {
            drainer,
            mode,
            deadline: None,
        });
        Self {
            policy,
            actor,
            start: 0,
        }
    }

    /// For a node that Karpenter has been removing since `deleted_at`. If its pool has a valid
    /// annotation, the leader evicts.
    pub fn of_karpenter(node: &Membership, deleted_at: Millis, config: &ControllerConfig) -> Self {
        let (drainer, deadline) = (Drainer::Karpenter, node.deadline(deleted_at));
        let period = node.termination_grace_period();
        let asked_for = node
            .pool
            .and_then(|pool| Policy::of_node_pool(&pool.meta.annotations, period).ok()?);
        let (policy, mode, start) = match (asked_for, deadline) {
            (
                Some(
                    policy @ Policy {
                        timing: Timing::Deadline(seconds),
                        ..
                    },
                ),
                Some(end),
            ) => (policy, Mode::Timetable, end - seconds * 1000),
            (Some(mut policy), _) => {
                policy.phase_timeout_seconds = Some(config.phase_timeout_seconds());
                (policy, Mode::Phases, 0)
            }
            (None, _) => {
                let idle_millis = config.idle_seconds() * 1000;
                (
                    Self::of_webhook(drainer, config).policy,
                    Mode::Webhook { idle_millis },
                    0,
                )
            }
        };
        Self {
            policy,
            actor: Actor::Controller(Control {
                drainer,
                mode,
                deadline,
            }),
            start,
        }
    }

    pub fn control(&self) -> Option<Control> {
        match self.actor {
            Actor::Controller(control) => Some(control),
            _ => None,
        }
    }

    pub fn leader_evicts(&self) -> bool {
        self.control()
            .is_some_and(|it| matches!(it.mode, Mode::Phases | Mode::Timetable))
    }

    pub(super) fn options(&self) -> Option<&DrainOptions> {
        match &self.actor {
            Actor::Drain { options, .. } => Some(options),
            _ => None,
        }
    }

    pub(super) fn is_dry_run(&self) -> bool {
        matches!(
            self.actor,
            Actor::Drain {
                is_dry_run: true,
                ..
            }
        )
    }

    pub(super) fn is_shutdown(&self) -> bool {
        matches!(self.actor, Actor::Agent { .. })
    }

    pub(super) fn is_karpenters(&self) -> bool {
        matches!(self.actor, Actor::Other(Drainer::Karpenter))
            || self
                .control()
                .is_some_and(|it| it.drainer == Drainer::Karpenter)
    }
}
