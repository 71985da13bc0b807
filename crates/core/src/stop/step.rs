//! One round of the loop: from what is seen and the time to the next actions.

use super::{Request, Stage, State, StopStage, View};
use crate::{
    drainer::{Objection, Skip},
    model::{Millis, Text},
    order::Timing,
};

#[derive(Clone, Debug, Default)]
pub struct Step {
    pub actions: Vec<Action>,
    pub notices: Vec<Notice>,
    pub next: Next,
}

/// Something to do. Each request is answered with [`State::record`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Evict(Request),
    /// It passes every budget, and takes the place of an eviction that is still unanswered.
    Delete(Request),
    /// Leave no more pods to the kubelet, and pause it if that is the fence.
    Fence,
    /// Through the container runtime, once the fence is up.
    StopContainers(Request),
    /// The API server or the way to it stops now, so send it nothing more.
    LeaveApi,
}

/// Something to tell the user. Pods are named by their position in [`State::pods`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notice {
    PhaseBegan(usize),
    /// These pods go on stopping, and refused ones are still tried, but no phase waits for them.
    PhaseTimedOut {
        phase: usize,
        left: Vec<usize>,
    },
    Arrived(usize),
    /// It goes before its phase, because an earlier one cannot end otherwise.
    OutOfTurn(usize),
    Accepted(usize),
    /// For another reason than the last time.
    Refused(usize),
    RefusedForGood(usize),
    Removed(usize),
    /// A flag has overridden the objection to these pods.
    Overridden(Objection, Vec<Text>),
    Skipped(Skip, Vec<Text>),
    /// Pods that need each other, in words.
    Cycle(String),
    DetachTimedOut(Vec<Text>),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Next {
    /// Step again on any observation, and at this time at the latest. It lies in the future.
    Wait(Option<Millis>),
    #[default]
    Done,
    Failed(Failure),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// Some pods need a flag.
    Objections,
    /// A pod was refused for good, and all else that could go before it has gone.
    Refused,
    Timeout,
    Deadline,
    /// New pods can land on the node again.
    Uncordoned,
}

pub fn step(state: &mut State, view: &View, now: Millis) -> Step {
    let mut step = Step::default();
    let is_first = !state.has_begun;
    state.track(view, now, &mut step);
    let barriers = [
        state.give_up_long_deletions(now),
        state.release_volumes(view, now, &mut step),
    ];
    let timeout = state
        .spec
        .policy
        .timeout_millis
        .map(|it| state.spec.start + it);
    if view.is_uncordoned {
        step.next = Next::Failed(Failure::Uncordoned);
    } else if is_first && !state.objections.is_empty() {
        // Like kubectl, it touches no pod.
        step.next = Next::Failed(Failure::Objections);
    } else if timeout.is_some_and(|at| now >= at) && !state.is_over() {
        step.next = Next::Failed(Failure::Timeout);
    } else {
        state.retry_freed_pods(view);
        state.advance(view, now, &mut step);
        state.let_go_out_of_turn(&mut step);
        let retry = state.request_due_pods(view, now, &mut step);
        let wakes = barriers.into_iter().chain([retry, timeout]);
        step.next = state.next(wakes.flatten().min(), now);
    }
    step
}

impl State {
    /// Takes in the pods without acting on them, so that their order can be read.
    pub fn observe(&mut self, view: &View, now: Millis) {
        self.track(view, now, &mut Step::default());
    }

    pub(super) fn is_over(&self) -> bool {
        self.pods.iter().all(|it| it.stage == Stage::Gone)
    }

    fn next(&self, wake: Option<Millis>, now: Millis) -> Next {
        if self.is_over() {
            let is_settled = self
                .pods
                .iter()
                .all(|it| it.stop_stage == StopStage::Settled);
            return match self.objections.is_empty() {
                _ if self.spec.is_shutdown() && !is_settled => Next::Wait(None),
                true => Next::Done,
                false => Next::Failed(Failure::Objections),
            };
        }
        let (limit, deadline) = (self.phase_limit(), self.final_deadline());
        let mut due = self.pods.iter().filter(|it| it.is_due);
        let is_stuck = due.all(|it| matches!(it.stage, Stage::Failed | Stage::Gone));
        if is_stuck && self.spec.policy.timing == Timing::Untimed && limit.is_none() {
            Next::Failed(Failure::Refused)
        } else if deadline.is_some_and(|at| now >= at) {
            Next::Failed(Failure::Deadline)
        } else {
            Next::Wait([wake, limit, deadline].into_iter().flatten().min())
        }
    }

    /// When the run fails, once its last phase is over.
    fn final_deadline(&self) -> Option<Millis> {
        let seconds = self
            .order
            .deadline_seconds()
            .filter(|_| self.phase().is_none())?;
        // A pod that is killed at the deadline is reported a moment later.
        let moving = [Stage::Requested, Stage::Stopping, Stage::Releasing];
        let is_moving = self.pods.iter().any(|it| moving.contains(&it.stage));
        let slack = 2 * self.spec.policy.margin_seconds * i64::from(is_moving);
        Some(self.spec.start + (seconds + slack) * 1000)
    }
}
