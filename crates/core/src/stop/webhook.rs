//! Whether another tool's eviction may go ahead.

use super::{Mode, Notice, Spec, State, Step, View};
use crate::{
    drainer::karpenter,
    model::{Millis, Pod, Storage},
    order::{Grace, order},
};

/// How long the leader has to evict a pod itself. It covers a change of leader.
const TAKEOVER_MILLIS: Millis = 15_000;
/// Lets Karpenter, which may pause 10 s between tries, evict a pod before it would delete it.
const BEFORE_DELETE_MILLIS: Millis = 15_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turn {
    /// The pod is no part of the drain.
    NotDrained,
    /// Its phase has not come. The pod is named by its position.
    Held(usize),
    /// The leader evicts it with this shorter grace. Once a pod is stopping, no later request
    /// hurries it, so this one has to be refused.
    TakenOver(Grace),
    InTurn,
}

/// Answers a request to evict a pod of the view, with its own grace or with `grace_seconds`.
pub fn review(
    state: &mut State,
    view: &View,
    pod: &Pod,
    grace_seconds: Option<i64>,
    now: Millis,
) -> (Turn, Vec<Notice>) {
    let is_drained = |it: &super::Control| it.drainer.skips(pod, true, now).is_none();
    let Some(control) = state.spec.control().filter(is_drained) else {
        return (Turn::NotDrained, Vec::new());
    };
    let mut step = Step::default();
    state.checkpoint.note_request(pod, control.mode, now);
    state.track(view, now, &mut step);
    state.release_volumes(view, now, &mut step);
    state.advance(view, now, &mut step);

    let gives_up_at = control
        .drainer
        .patience_millis()
        .map(|it| state.checkpoint.requested_at + it);
    // A delete passes budgets, which is worse than an eviction out of turn. A timetable has made
    // room for each pod's grace.
    let is_last_chance = control.mode != Mode::Timetable && state.spec.is_last_chance(pod, now);
    let is_out_of_time = is_last_chance || gives_up_at.is_some_and(|at| now >= at);
    let turn = match state.position_of(pod) {
        None => Turn::NotDrained,
        Some(at) if is_out_of_time || state.pods[at].stage.has_begun_to_stop() => Turn::InTurn,
        Some(at) if !state.pods[at].is_due => Turn::Held(at),
        Some(at) => (state.leaders_grace(at, now))
            .filter(|grace| grace.seconds < grace_seconds.unwrap_or(pod.grace_seconds()))
            .map_or(Turn::InTurn, Turn::TakenOver),
    };
    (turn, step.notices)
}

/// False for a pod of the first phase, which is in turn whenever a drain of its node begins.
pub fn could_be_held(pod: &Pod, neighbours: &[Pod], storage: &Storage, spec: &Spec) -> bool {
    let others = neighbours
        .iter()
        .filter(|it| it.meta.uid != pod.meta.uid && !it.is_static());
    let pods: Vec<&Pod> = [pod].into_iter().chain(others).collect();
    order(&pods, storage, &spec.policy).members[0].phase > 0
}

impl Spec {
    /// Whether Karpenter is about to delete the pod.
    pub fn is_last_chance(&self, pod: &Pod, now: Millis) -> bool {
        let deadline = self.control().and_then(|it| it.deadline);
        deadline.is_some_and(|at| now >= karpenter::deletes_at(pod, at) - BEFORE_DELETE_MILLIS)
    }
}

impl State {
    /// The grace with which the leader is about to evict the pod. A leader that cannot evict must
    /// not hold up the drain, so it has to show in time that it is trying.
    fn leaders_grace(&self, at: usize, now: Millis) -> Option<Grace> {
        let will_evict = self.spec.leader_evicts()
            && self.phase() == Some(self.order.members[at].phase)
            && self.karpenters_hold(at, now).is_none()
            && now - self.checkpoint.leader_active_at(&self.pods[at].pod) < TAKEOVER_MILLIS;
        will_evict.then(|| self.request(at, now).grace)
    }

    /// The pods that Karpenter may delete before their phase begins. A delete passes no webhook.
    pub fn deleted_early(&self) -> Vec<usize> {
        let control = self.spec.control().filter(|it| it.mode == Mode::Timetable);
        let Some(deadline) = control.and_then(|it| it.deadline) else {
            return Vec::new();
        };
        let mut held = self.positions_where(|it| !it.is_due && !it.stage.has_begun_to_stop());
        held.retain(|&at| {
            let phase = &self.order.phases[self.order.members[at].phase];
            karpenter::deletes_at(&self.pods[at].pod, deadline)
                < self.spec.start + phase.start_seconds * 1000
        });
        held
    }
}
