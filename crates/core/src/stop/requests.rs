//! Which pods to evict or delete now, with how much grace, and what their replies mean.

use super::{Action, Mode, Notice, PodOutcome, Refusal, Stage, State, Step, StopStage, View, Wait};
use crate::{
    drainer::karpenter,
    model::Millis,
    order::{Grace, Window, wanted},
};

/// An unanswered eviction gets this long before a delete that is due takes its place. A pod whose
/// grace fills its phase is due for a delete from the start, and its budget may well allow it.
const EVICTION_PATIENCE_MILLIS: Millis = 2_000;

/// A request to stop one pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request {
    /// A position in [`State::pods`].
    pub pod: usize,
    pub grace: Grace,
    window: Window,
}

impl Request {
    /// For a request that had to queue: the wait comes off a grace that has to end on time.
    pub fn sent_at(self, now: Millis) -> Self {
        Self {
            grace: self.window.fit(self.grace, now),
            ..self
        }
    }

    /// What the API's answer to it means.
    pub fn reply(&self, answer: Result<(), impl Into<Refusal>>) -> Reply {
        answer.map_or_else(
            |it| Reply::Refused(it.into()),
            |()| Reply::Accepted(self.grace),
        )
    }

    /// The grace to send. `None` leaves the pod its own.
    pub fn grace_override(&self) -> Option<i64> {
        self.grace.limited_by.map(|_| self.grace.seconds)
    }
}

/// What came of an action.
#[derive(Clone, Debug)]
pub enum Reply {
    /// The pod has begun to stop, with this grace.
    Accepted(Grace),
    Refused(Refusal),
    /// In a shutdown: the stop has come this far.
    Reached(StopStage),
    /// In a shutdown: the kubelet did not stop the pod, or has started it again.
    StillRuns,
}

impl State {
    /// Gives the time at which the next pod is due.
    pub(super) fn request_due_pods(
        &mut self,
        view: &View,
        now: Millis,
        step: &mut Step,
    ) -> Option<Millis> {
        if self.spec.is_shutdown() {
            return self.stop_for_shutdown(now, step);
        }
        let (window, mut wake) = (self.window(), None);
        for at in self.positions_where(|it| it.is_due && !it.stage.has_begun_to_stop()) {
            let (evict_at, delete_at) = (self.evict_at(at, view, now), self.delete_at(at, &window));
            let is_due = |time: Option<Millis>| time.is_some_and(|time| time <= now);
            if is_due(evict_at) || is_due(delete_at) {
                self.pods[at].is_forced |= is_due(delete_at);
                self.pods[at].budget_revision = view.budgets.map_or(0, |it| it.revision());
                step.actions.push(self.evict_or_delete(at, now));
                // An eviction that hangs must not cost the deadline.
                wake = wake.into_iter().chain(self.delete_at(at, &window)).min();
            } else {
                wake = [wake, evict_at, delete_at].into_iter().flatten().min();
            }
        }
        wake
    }

    fn evict_at(&self, at: usize, view: &View, now: Millis) -> Option<Millis> {
        let tracked = &self.pods[at];
        match (self.karpenters_hold(at, now), tracked.stage) {
            (Some(Wait::DoNotDisrupt { until }), _) => until,
            (Some(_), _) => None,
            (None, Stage::Waiting) => Some(now),
            (None, Stage::Refused { retry_at }) => {
                retry_at.max(retry_at.and(self.budget_pause(at, view)))
            }
            _ => None,
        }
    }

    /// With `--delete-at-deadline`: the last moment at which the pod's grace fits.
    fn delete_at(&self, at: usize, window: &Window) -> Option<Millis> {
        let tracked = &self.pods[at];
        let may_delete = self.spec.policy.delete_at_deadline && !tracked.is_forced;
        let end = window.grace_ends_at.filter(|_| may_delete)?;
        let (grace, window) = self.grace_within(at, *window);
        let last_moment = end - window.capped(grace) * 1000;
        match tracked.stage {
            Stage::Waiting => None,
            Stage::Requested if tracked.refusal.is_none() => {
                Some(last_moment.max(tracked.last_requested + EVICTION_PATIENCE_MILLIS))
            }
            _ => Some(last_moment),
        }
    }

    /// Karpenter evicts no pod that asks not to be disrupted. With no deadline, it touches no later
    /// group than the first that has a pod left. The leader does as it would.
    pub(super) fn karpenters_hold(&self, at: usize, now: Millis) -> Option<Wait> {
        let pod = Some(&self.pods[at].pod).filter(|_| self.spec.is_karpenters())?;
        if pod.must_not_be_disrupted(Some(now)) {
            return Some(Wait::DoNotDisrupt {
                until: pod.do_not_disrupt_ends(now),
            });
        }
        let mut left = self.pods.iter().filter(|it| it.stage != Stage::Gone);
        let waits = self
            .spec
            .control()
            .is_some_and(|control| control.mode == Mode::Phases)
            && left.any(|other| karpenter::group(&other.pod) < karpenter::group(pod));
        waits.then_some(Wait::EarlierPhase)
    }

    /// What the pod would get if time were no object, and what limits that.
    fn grace_within(&self, at: usize, window: Window) -> (Grace, Window) {
        let (member, policy) = (&self.order.members[at], &self.spec.policy);
        if policy.caps_grace && Some(member.phase) != self.phase() {
            // A pod that is late for its phase keeps the cap of its own band.
            (member.grace, window.uncapped())
        } else {
            (wanted(member.requested_seconds, policy), window)
        }
    }

    /// With the grace that fits now.
    pub(super) fn request(&self, at: usize, now: Millis) -> Request {
        let (grace, window) = self.grace_within(at, self.window());
        Request {
            pod: at,
            grace,
            window,
        }
        .sent_at(now)
    }

    pub(super) fn note_request(&mut self, request: Request, outcome: PodOutcome, now: Millis) {
        let tracked = &mut self.pods[request.pod];
        tracked.first_requested.get_or_insert(now);
        (tracked.stage, tracked.last_requested) = (Stage::Requested, now);
        (tracked.grace, tracked.outcome) = (Some(request.grace), Some(outcome));
    }

    fn evict_or_delete(&mut self, at: usize, now: Millis) -> Action {
        let request = self.request(at, now);
        let (action, outcome) = if self.pods[at].is_forced {
            (Action::Delete(request), PodOutcome::DeletedAtDeadline)
        } else if self
            .spec
            .options()
            .is_some_and(|options| options.disable_eviction)
        {
            (Action::Delete(request), PodOutcome::Deleted)
        } else {
            (Action::Evict(request), PodOutcome::Evicted)
        };
        self.note_request(request, outcome, now);
        action
    }

    /// Takes in what came of an action on the pod at this position.
    pub fn record(&mut self, at: usize, reply: Reply, now: Millis) -> Option<Notice> {
        match reply {
            Reply::Accepted(grace) => return Some(self.note_acceptance(at, grace, now)),
            Reply::Refused(refusal) => return self.note_refusal(at, refusal, now),
            Reply::Reached(stage) => self.note_stop_stage(at, stage),
            Reply::StillRuns => self.hand_to_runtime(at),
        }
        None
    }

    fn note_acceptance(&mut self, at: usize, grace: Grace, now: Millis) -> Notice {
        let tracked = &mut self.pods[at];
        tracked.grace = Some(grace);
        // The record of a delete at the deadline names the refusal that it passed.
        tracked.refusal.take_if(|_| !tracked.is_forced);
        if self.spec.is_dry_run() {
            tracked.stage = Stage::Gone;
        } else if !tracked.stage.has_begun_to_stop() {
            // Otherwise the watch was quicker than the reply.
            (tracked.stage, tracked.stopped) = (Stage::Stopping, Some(now));
        }
        Notice::Accepted(at)
    }
}
