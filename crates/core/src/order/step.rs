//! From what is observed and the time to the next actions. Instants are in milliseconds from the
//! start of the run.

use super::{
    Grace, Order, Timing,
    time::{self, Window},
};

/// Where a pod stands. [`step`] moves it to `Asked`; every other change is the caller's
/// observation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// To be asked as soon as its phase has come.
    Waiting,
    /// A request is on its way.
    Asked,
    /// To be asked again at that time; with none, when the caller sets it back to `Waiting`.
    Refused {
        retry_at: Option<i64>,
    },
    /// Refused for good.
    Failed,
    Stopping,
    /// It has exited, and the node still holds its volumes.
    Releasing,
    Gone,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    BeginPhase(usize),
    /// If it timed out, its pods go on stopping, and refused ones are still asked, but no phase
    /// waits for them.
    EndPhase {
        phase: usize,
        timed_out: bool,
    },
    /// Stop the pod by the ordinary means: an eviction, or in a shutdown a delete or the runtime.
    Evict {
        pod: usize,
        grace: Grace,
    },
    /// Delete it past its budget: this is the last moment at which its grace fits.
    Delete {
        pod: usize,
        grace: Grace,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// Step again on any observation, and at this time at the latest. It always lies in the future.
    Wait(Option<i64>),
    Done,
    Failed(Failure),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// A pod was refused for good, and all else that could go before it has gone.
    Refused,
    Timeout,
    Deadline,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    pub actions: Vec<Action>,
    pub next: Next,
}

#[derive(Clone, Debug)]
pub struct State {
    order: Order,
    pods: Vec<Tracked>,
    /// The phase under way, or the next to begin.
    phase: usize,
    /// When it began, and the time that it has.
    open: Option<(i64, Window)>,
    /// The milliseconds that ended phases took of each band.
    spent: Vec<i64>,
}

#[derive(Clone, Copy, Debug)]
struct Tracked {
    stage: Stage,
    /// Its phase has begun.
    released: bool,
    /// Its phase timed out.
    overdue: bool,
    deleted: bool,
}

impl State {
    pub fn new(order: Order) -> Self {
        let spent = vec![0; order.policy.bands.len()];
        let mut state = Self {
            order,
            pods: Vec::new(),
            phase: 0,
            open: None,
            spent,
        };
        state.track_new_pods();
        state
    }

    /// Takes in late arrivals. `order` is that of the same pods, gone ones included, with the new
    /// ones after them. One whose phase has passed is stopped at once, and the phase under way
    /// waits for it.
    pub fn extend(&mut self, order: Order) {
        let slot = self.order.phases.get(self.phase).map(|phase| phase.slot);
        let last = self.order.phases.last().map(|phase| phase.slot);
        self.phase = order.phases.partition_point(|phase| match slot {
            Some(slot) => phase.slot < slot,
            None => Some(phase.slot) <= last,
        });
        self.order = order;
        self.track_new_pods();
        self.open = self
            .open
            .filter(|_| self.phase < self.order.phases.len())
            .map(|(since, _)| self.open_at(since));
        let begun = self.phase + usize::from(self.open.is_some());
        for (pod, member) in self.pods.iter_mut().zip(&self.order.members) {
            pod.released |= member.phase < begun;
        }
    }

    fn track_new_pods(&mut self) {
        for member in self.order.members.iter().skip(self.pods.len()) {
            let stage = if member.already_stopping {
                Stage::Stopping
            } else {
                Stage::Waiting
            };
            self.pods.push(Tracked {
                stage,
                released: false,
                overdue: false,
                deleted: false,
            });
        }
    }

    pub fn order(&self) -> &Order {
        &self.order
    }

    pub fn stage(&self, pod: usize) -> Stage {
        self.pods[pod].stage
    }

    /// Replies and watch events cross, so a pod that is stopping or gone never moves back.
    pub fn observe(&mut self, pod: usize, stage: Stage) {
        let progress = |stage| {
            [Stage::Stopping, Stage::Releasing, Stage::Gone]
                .iter()
                .position(|it| *it == stage)
        };
        if progress(stage) >= progress(self.pods[pod].stage) {
            self.pods[pod].stage = stage;
        }
    }

    /// The phase under way.
    pub fn phase(&self) -> Option<usize> {
        self.open.map(|_| self.phase)
    }

    /// Whether the pod's turn has come.
    pub fn is_released(&self, pod: usize) -> bool {
        self.pods[pod].released
    }

    /// The pods that the phase under way waits for.
    pub fn awaited(&self) -> impl Iterator<Item = usize> {
        let holds = |pod: &Tracked| pod.released && !pod.overdue && pod.stage != Stage::Gone;
        self.pods
            .iter()
            .enumerate()
            .filter(move |(_, pod)| holds(pod))
            .map(|(at, _)| at)
    }

    /// Fits a grace given now to a later instant, for a request that has to wait.
    pub fn grace_fitter(&self) -> impl Fn(Grace, i64) -> Grace + use<> {
        let window = self.window();
        move |grace, now| window.fit(grace, now)
    }

    fn window(&self) -> Window {
        self.open
            .map_or_else(|| Window::remainder(&self.order), |(_, window)| window)
    }

    fn open_at(&self, since: i64) -> (i64, Window) {
        (
            since,
            Window::open(
                &self.order,
                self.phase,
                since,
                self.spent[time::time_band(&self.order, self.phase)],
            ),
        )
    }

    /// When the phase under way stops holding up the next.
    fn phase_limit(&self) -> Option<i64> {
        let (since, window) = self.open?;
        let timeout = self
            .order
            .policy
            .phase_timeout_seconds
            .map(|seconds| since + seconds * 1000);
        window.closes_at.into_iter().chain(timeout).min()
    }

    /// Asks for each released pod that is due, and gives the time at which the next one will be.
    fn ask(&mut self, now: i64, actions: &mut Vec<Action>) -> Option<i64> {
        let window = self.window();
        let policy = &self.order.policy;
        let mut wake = None;
        for (at, (pod, member)) in self.pods.iter_mut().zip(&self.order.members).enumerate() {
            let retry_at = match pod.stage {
                _ if !pod.released => continue,
                Stage::Waiting => Some(now),
                Stage::Refused { retry_at } => retry_at,
                Stage::Failed => None,
                _ => continue,
            };
            let is_late = Some(member.phase) != self.open.map(|_| self.phase);
            let capped = is_late && policy.caps_grace;
            let wanted = if capped {
                member.grace
            } else {
                time::wanted(member.requested_seconds, policy)
            };
            let grace = window.fit(wanted, now);
            let may_delete =
                policy.delete_at_deadline && pod.stage != Stage::Waiting && !pod.deleted;
            let delete_at = window
                .grace_ends_at
                .filter(|_| may_delete)
                .map(|end| end - window.capped(wanted) * 1000);
            let deletes = delete_at.is_some_and(|at| at <= now);
            if deletes || retry_at.is_some_and(|at| at <= now) {
                (pod.stage, pod.deleted) = (Stage::Asked, pod.deleted || deletes);
                actions.push(if pod.deleted {
                    Action::Delete { pod: at, grace }
                } else {
                    Action::Evict { pod: at, grace }
                });
            } else {
                wake = [wake, retry_at, delete_at].into_iter().flatten().min();
            }
        }
        wake
    }
}

/// Reads no clock and does no I/O: the same observations at the same times give the same actions.
pub fn step(state: &mut State, now: i64) -> Step {
    let mut actions = Vec::new();
    let is_over = |state: &State| state.pods.iter().all(|pod| pod.stage == Stage::Gone);
    let timeout = state.order.policy.timeout_millis;
    if timeout.is_some_and(|at| now >= at) && !is_over(state) {
        return Step {
            actions,
            next: Next::Failed(Failure::Timeout),
        };
    }
    while state.phase < state.order.phases.len() {
        let phase = state.phase;
        if state.open.is_none() {
            state.open = Some(state.open_at(now));
            state.order.phases[phase]
                .pods
                .iter()
                .for_each(|&pod| state.pods[pod].released = true);
            actions.push(Action::BeginPhase(phase));
        }
        let timed_out = state.awaited().next().is_some();
        if timed_out && state.phase_limit().is_none_or(|limit| now < limit) {
            break;
        }
        if timed_out {
            state.ask(now, &mut actions);
            state
                .pods
                .iter_mut()
                .for_each(|pod| pod.overdue |= pod.released);
        }
        actions.push(Action::EndPhase { phase, timed_out });
        state.spent[time::time_band(&state.order, phase)] +=
            state.open.take().map_or(0, |(since, _)| now - since);
        state.phase += 1;
    }
    let wake = state.ask(now, &mut actions);

    let policy = &state.order.policy;
    let limit = state.phase_limit();
    // A pod that is killed at the deadline is reported a moment later.
    let in_motion =
        |pod: &Tracked| matches!(pod.stage, Stage::Asked | Stage::Stopping | Stage::Releasing);
    let slack = if state.pods.iter().any(in_motion) {
        2 * policy.margin_seconds
    } else {
        0
    };
    let deadline = state
        .order
        .deadline_seconds()
        .filter(|_| state.open.is_none())
        .map(|at| (at + slack) * 1000);
    let may_go = |pod: &Tracked| pod.released && !matches!(pod.stage, Stage::Failed | Stage::Gone);
    let is_stuck =
        policy.timing == Timing::Untimed && limit.is_none() && !state.pods.iter().any(may_go);
    let next = if is_over(state) {
        Next::Done
    } else if is_stuck {
        Next::Failed(Failure::Refused)
    } else if deadline.is_some_and(|at| now >= at) {
        Next::Failed(Failure::Deadline)
    } else {
        Next::Wait([wake, limit, deadline, timeout].into_iter().flatten().min())
    };
    Step { actions, next }
}
