//! Opens and closes phases.

use super::{Mode, Notice, Stage, State, Step, View};
use crate::{
    model::Millis,
    order::{Order, Window, time_band},
};

/// How far the run has come through its order.
#[derive(Clone, Debug, Default)]
pub(super) struct Walk {
    /// The phase under way, or the next to begin.
    phase: usize,
    /// When it began.
    opened_at: Option<Millis>,
    /// For each phase that has ended: the band whose time it spent, and how much.
    spent: Vec<(usize, Millis)>,
}

impl State {
    /// The phase under way.
    pub fn phase(&self) -> Option<usize> {
        self.walk.opened_at.map(|_| self.walk.phase)
    }

    /// The pods that the phase under way waits for.
    pub fn awaited(&self) -> Vec<usize> {
        self.positions_where(|it| it.is_due && !it.is_left_behind && it.stage != Stage::Gone)
    }

    /// The time that the phase under way has, or what is left after the last.
    pub(super) fn window(&self) -> Window {
        let (
            Walk {
                phase,
                opened_at,
                spent,
            },
            start,
        ) = (&self.walk, self.spec.start);
        let Some(opened_at) = opened_at else {
            return Window::remainder(&self.order).from(start);
        };
        let of_band = spent
            .iter()
            .filter(|(band, _)| *band == time_band(&self.order, *phase));
        let spent = of_band.map(|(_, millis)| millis).sum();
        Window::open(&self.order, *phase, opened_at - start, spent).from(start)
    }

    /// When the phase under way stops holding up the next.
    pub(super) fn phase_limit(&self) -> Option<Millis> {
        let opened_at = self.walk.opened_at?;
        let timeout = self
            .spec
            .policy
            .phase_timeout_seconds
            .map(|it| opened_at + it * 1000);
        self.window().closes_at.into_iter().chain(timeout).min()
    }

    /// Takes the order of the same pods and perhaps more. A new pod whose phase has passed is
    /// stopped at once, and the phase under way waits for it.
    pub(super) fn switch_order(&mut self, order: Order) {
        let slot = self
            .order
            .phases
            .get(self.walk.phase)
            .map(|phase| phase.slot);
        let last = self.order.phases.last().map(|phase| phase.slot);
        self.walk.phase = order.phases.partition_point(|phase| match slot {
            Some(slot) => phase.slot < slot,
            None => Some(phase.slot) <= last,
        });
        self.walk
            .opened_at
            .take_if(|_| self.walk.phase == order.phases.len());
        let begun = self.walk.phase + usize::from(self.walk.opened_at.is_some());
        for (tracked, member) in self.pods.iter_mut().zip(&order.members) {
            tracked.is_due |= member.phase < begun;
        }
        self.order = order;
    }

    pub(super) fn advance(&mut self, view: &View, now: Millis, step: &mut Step) {
        if let Some(control) = self.spec.control() {
            return self.replay(control.mode, now, step);
        }
        loop {
            self.end_settled_stops();
            match self.walk_on(now) {
                None => break,
                Some(Move::Opened(phase)) => {
                    step.notices.push(Notice::PhaseBegan(phase));
                    self.leave_api_for(phase, step);
                }
                Some(Move::Closed) => {}
                Some(Move::OutOfTime(phase)) => {
                    // Its pods still get the grace of their own phase.
                    self.request_due_pods(view, now, step);
                    step.notices.push(Notice::PhaseTimedOut {
                        phase,
                        left: self.awaited(),
                    });
                    self.close_phase(now);
                }
            }
        }
    }

    /// Once the phase under way can do nothing but wait, lets those pods of later phases go that the
    /// plan found it to be waiting for.
    pub(super) fn let_go_out_of_turn(&mut self, step: &mut Step) {
        let options = self.spec.options();
        let Some(families) = options
            .map(|it| &it.out_of_turn)
            .filter(|it| !it.is_empty())
        else {
            return;
        };
        let (awaited, is_refused) = (self.awaited(), |&at: &usize| {
            matches!(self.pods[at].stage, Stage::Refused { .. })
        });
        if !awaited.is_empty() && awaited.iter().all(is_refused) {
            for at in self.positions_where(|it| !it.is_due && families.contains(&it.pod.family())) {
                self.pods[at].is_due = true;
                step.notices.push(Notice::OutOfTurn(at));
            }
        }
    }

    /// Opens or closes one phase, if it can.
    fn walk_on(&mut self, now: Millis) -> Option<Move> {
        let phase = self.walk.phase;
        let members = &self.order.phases.get(phase)?.pods;
        if self.walk.opened_at.is_none() {
            self.walk.opened_at = Some(now);
            members.iter().for_each(|&at| self.pods[at].is_due = true);
            Some(Move::Opened(phase))
        } else if self.awaited().is_empty() {
            self.close_phase(now);
            Some(Move::Closed)
        } else {
            self.phase_limit()
                .filter(|limit| now >= *limit)
                .map(|_| Move::OutOfTime(phase))
        }
    }

    fn close_phase(&mut self, now: Millis) {
        self.pods
            .iter_mut()
            .for_each(|it| it.is_left_behind |= it.is_due);
        let took = now - self.walk.opened_at.take().unwrap_or(now);
        self.walk
            .spent
            .push((time_band(&self.order, self.walk.phase), took));
        self.walk.phase += 1;
    }

    /// The controller walks the order afresh from its checkpoint each time, so that every replica
    /// gives the same answer, and so does one that has only just started.
    fn replay(&mut self, mode: Mode, now: Millis, step: &mut Step) {
        self.walk = Walk::default();
        let is_idle = self.checkpoint.is_idle(mode, now);
        for tracked in &mut self.pods {
            let is_unwanted = !tracked.stage.has_begun_to_stop()
                && !self.checkpoint.requested.contains(&tracked.pod);
            tracked.is_due = self.checkpoint.overdue.contains(&tracked.pod);
            tracked.is_left_behind = tracked.is_due || is_idle && is_unwanted;
        }
        if mode == Mode::Timetable {
            self.follow_timetable(now);
        } else {
            self.walk_to(now);
            self.note_phase(now, step);
            self.follow_timeout(now, step);
        }
        self.note_phase(now, step);
    }

    /// Passes the phases that nobody waits for.
    fn walk_to(&mut self, now: Millis) {
        while let Some(step) = self.walk_on(now) {
            if let Move::OutOfTime(_) = step {
                self.close_phase(now);
            }
        }
    }

    /// Passes each moment at which a phase had to end.
    fn follow_timetable(&mut self, now: Millis) {
        self.walk_to(now.min(self.spec.start));
        while let Some(limit) = self.phase_limit().filter(|limit| *limit <= now) {
            self.walk_to(limit);
        }
    }

    fn follow_timeout(&mut self, now: Millis, step: &mut Step) {
        let Some(phase) = self.phase() else { return };
        self.walk.opened_at = Some(self.checkpoint.phase_began_at.min(now));
        if self.phase_limit().is_some_and(|limit| now >= limit) {
            let left = self.awaited();
            self.checkpoint
                .overdue
                .extend(left.iter().map(|&at| &self.pods[at].pod));
            step.notices.push(Notice::PhaseTimedOut { phase, left });
            self.walk_to(now);
        }
    }

    /// A phase is known by the pods with which it began, since its position can shift.
    fn note_phase(&mut self, now: Millis, step: &mut Step) {
        let Some(phase) = self.phase() else { return };
        let awaited = self.awaited().into_iter().map(|at| &self.pods[at].pod);
        if self.checkpoint.begin_phase(awaited, now) {
            step.notices.push(Notice::PhaseBegan(phase));
        }
    }
}

enum Move {
    Opened(usize),
    Closed,
    /// It is still open.
    OutOfTime(usize),
}
