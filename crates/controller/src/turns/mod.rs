//! Whose turn it is on one node. No I/O and no clock.
//!
//! Each question replays `core::order::step` from the node's pods and the drain's [`Progress`], so
//! every replica gives the same answer, and so does one that has only just started.

#[cfg(test)]
mod tests;

use std::{collections::HashMap, sync::Arc};

use winddown_core::{
    model::{Pod, Storage},
    order::{Action, Grace, Next, Stage, State, karpenter_group, order, step},
    wording::some_of,
};

use crate::{
    drainer::is_over,
    progress::{Pods, Progress},
    rules::{Mode, Rules},
};

/// Drainers ask again within seconds. After this silence it is another run, whose phase gets its
/// whole timeout.
const NEW_RUN_AFTER_MILLIS: i64 = 60_000;

/// One replica's record of a drain.
#[derive(Debug, Default)]
pub struct Drain {
    pub progress: Progress,
    /// Every pod that has been part of it. Those that have gone stay, or their providers would fall
    /// back a phase.
    members: Vec<Arc<Pod>>,
    /// Pods whose hold this replica has reported.
    reported: Pods,
}

/// A change that deserves an event on the node.
#[derive(Debug, PartialEq)]
pub enum News {
    PhaseBegan(String),
    PhaseTimedOut(String),
}

/// Pods are named by position, as in the order.
pub struct Turns {
    pub pods: Vec<Arc<Pod>>,
    pub state: State,
    pub news: Vec<News>,
    /// For each pod that may be evicted now, the grace that fits.
    due: Vec<Option<Grace>>,
    /// With no deadline, Karpenter touches no later group than the first that has a pod left. Nor
    /// does the leader.
    last_open_group: u8,
}

impl Drain {
    /// Notes that someone wants the pod evicted.
    pub fn ask(&mut self, pod: &Pod, rules: &Rules, now: i64) {
        let progress = &mut self.progress;
        let silence = now - progress.heard_at;
        if silence >= NEW_RUN_AFTER_MILLIS && !rules.leader_evicts() {
            progress.phase_began_at = now;
        }
        // Each change is a write to the ConfigMap.
        if silence >= NEW_RUN_AFTER_MILLIS / 4 {
            progress.heard_at = now;
        }
        if progress.asked.contains(pod) {
            return;
        }
        // A phase that only a lone eviction waited for must not have timed out when a real drain
        // begins.
        if is_idle(progress, rules, now) && !progress.phase.meets(&progress.asked) {
            progress.phase_began_at = now;
        }
        progress.asked.add([pod].into_iter().collect());
        progress.asked_at = now;
    }

    /// True the first time for each pod.
    pub fn report_hold(&mut self, pod: &Pod) -> bool {
        let is_new = !self.reported.contains(pod);
        self.reported.add([pod].into_iter().collect());
        is_new
    }

    pub fn turns(&mut self, rules: &Rules, on_node: &[Arc<Pod>], now: i64) -> Turns {
        let stages = self.take_in(rules, on_node, now);
        let pods: Vec<&Pod> = self.members.iter().map(|pod| &**pod).collect();
        let mut state = State::new(order(&pods, &Storage::default(), &rules.policy));
        let idle = is_idle(&self.progress, rules, now);
        for (at, (pod, &stage)) in pods.iter().zip(&stages).enumerate() {
            let is_left_alone =
                idle && stage == Stage::Waiting && !self.progress.asked.contains(pod);
            state.observe(
                at,
                if is_left_alone || self.progress.overdue.contains(pod) {
                    Stage::Gone
                } else {
                    stage
                },
            );
        }

        let left = pods
            .iter()
            .zip(&stages)
            .filter(|(_, stage)| **stage != Stage::Gone && rules.mode == Mode::Phases);
        let last_open_group = left
            .map(|(pod, _)| karpenter_group(pod))
            .min()
            .unwrap_or(u8::MAX);
        let due = vec![None; pods.len()];
        let mut turns = Turns {
            pods: self.members.clone(),
            state,
            news: Vec::new(),
            due,
            last_open_group,
        };
        let elapsed = match rules.mode {
            Mode::Deadline { start, .. } => turns.follow_timetable(now - start),
            Mode::Gate { .. } | Mode::Phases => turns.follow_timeout(&mut self.progress, now),
        };
        turns.note_phase(&mut self.progress, now);

        let gave_up = rules
            .drainer
            .patience_millis()
            .is_some_and(|most| now - self.progress.asked_at >= most);
        for at in (0..pods.len()).filter(|&at| stages[at] == Stage::Waiting) {
            let is_overdue = self.progress.overdue.contains(pods[at]);
            turns.state.observe(
                at,
                if is_overdue {
                    Stage::Gone
                } else {
                    Stage::Waiting
                },
            );
            if gave_up || is_overdue || turns.state.is_released(at) {
                turns.due[at] = Some(turns.state.order().members[at].grace);
            }
        }
        // Asked anew, each pod gets the grace that fits now.
        for action in step(&mut turns.state, elapsed).actions {
            if let Action::Evict { pod, grace } = action {
                turns.due[pod] = Some(grace);
            }
        }
        turns
    }

    /// Brings the members up to date, and tells where each stands.
    fn take_in(&mut self, rules: &Rules, on_node: &[Arc<Pod>], now: i64) -> Vec<Stage> {
        let is_part = |pod: &&Arc<Pod>| {
            !is_over(pod, now) && rules.drainer.takes(pod, self.progress.asked.contains(pod))
        };
        let mut present: HashMap<&str, _> = on_node
            .iter()
            .filter(is_part)
            .map(|pod| (&*pod.meta.uid, pod))
            .collect();
        let stage_of = |pod: &Pod| {
            if pod.is_terminating() {
                Stage::Stopping
            } else {
                Stage::Waiting
            }
        };
        let mut stages = Vec::with_capacity(on_node.len());
        for member in &mut self.members {
            let current = present.remove(&*member.meta.uid);
            stages.push(current.map_or(Stage::Gone, |pod| stage_of(pod)));
            *member = current.unwrap_or(member).clone();
        }
        for pod in on_node
            .iter()
            .filter(|pod| present.contains_key(&*pod.meta.uid))
        {
            stages.push(stage_of(pod));
            self.members.push(pod.clone());
        }
        stages
    }
}

fn is_idle(progress: &Progress, rules: &Rules, now: i64) -> bool {
    matches!(rules.mode, Mode::Gate { idle_millis } if now - progress.asked_at >= idle_millis)
}

impl Turns {
    /// Passes each moment at which a phase had to end.
    fn follow_timetable(&mut self, elapsed: i64) -> i64 {
        let mut at = elapsed.min(0);
        while let Next::Wait(Some(next)) = step(&mut self.state, at).next
            && next <= elapsed
        {
            at = next;
        }
        elapsed
    }

    /// Time 0 is the start of the phase under way.
    fn follow_timeout(&mut self, progress: &mut Progress, now: i64) -> i64 {
        step(&mut self.state, 0);
        self.note_phase(progress, now);
        let (elapsed, phase) = ((now - progress.phase_began_at).max(0), self.state.phase());
        let awaited: Vec<usize> = self.state.awaited().collect();
        step(&mut self.state, elapsed);
        if let Some(phase) = phase.filter(|_| self.state.phase() != phase) {
            let left = some_of(awaited.iter().map(|&at| self.pods[at].key()));
            self.news.push(News::PhaseTimedOut(format!(
                "{} timed out; no longer waiting for {left}",
                self.title(phase)
            )));
            progress
                .overdue
                .add(awaited.iter().map(|&at| &*self.pods[at]).collect());
        }
        elapsed
    }

    fn note_phase(&mut self, progress: &mut Progress, now: i64) {
        let Some(phase) = self.state.phase() else {
            return;
        };
        let awaited: Pods = self.state.awaited().map(|at| &*self.pods[at]).collect();
        if !awaited.meets(&progress.phase) {
            (progress.phase, progress.phase_began_at) = (awaited, now);
            self.news.push(News::PhaseBegan(format!(
                "{} began: {}",
                self.title(phase),
                self.awaited()
            )));
        }
    }

    fn title(&self, phase: usize) -> String {
        format!("Phase \"{}\"", self.state.order().title(phase))
    }

    fn awaited(&self) -> String {
        some_of(self.state.awaited().map(|at| self.pods[at].key()))
    }

    /// `None` for a pod that is no part of the drain.
    pub fn position_of(&self, pod: &Pod) -> Option<usize> {
        self.pods
            .iter()
            .position(|member| member.meta.uid == pod.meta.uid)
    }

    /// The grace that fits, if the pod's turn has come, it is not stopping yet, and the leader may
    /// evict it.
    pub fn due(&self, at: usize, now: i64) -> Option<Grace> {
        let pod = &self.pods[at];
        self.due[at].filter(|_| {
            karpenter_group(pod) <= self.last_open_group && !pod.must_not_be_disrupted(Some(now))
        })
    }

    pub fn is_in_phase_under_way(&self, at: usize) -> bool {
        self.state.phase() == Some(self.state.order().members[at].phase)
    }

    /// What the pod waits for, if its turn is still to come.
    pub fn wait_of(&self, at: usize) -> Option<String> {
        let is_pending = self.due[at].is_none() && self.state.stage(at) == Stage::Waiting;
        let (order, under_way) = (
            self.state.order(),
            self.state.phase().filter(|_| is_pending)?,
        );
        let (own, awaited) = (order.title(order.members[at].phase), self.awaited());
        Some(format!(
            "{} ({own}) waits for {awaited} ({})",
            self.pods[at].key(),
            order.title(under_way)
        ))
    }
}
