//! Runs `order::step` against the node.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use tokio::{
    sync::mpsc,
    time::{Instant, sleep_until},
};
use winddown_core::{
    model::{Pod, Storage, Text},
    order::{Action, Next, Order, Policy, Stage, State, Step, order, step},
    plan::agent::{StopMethod, means},
    providers::Role,
    wording::some_of,
};

use super::{
    Run,
    pod::{Progress, Stop},
};
use crate::{inventory::Found, kubelet};

struct Phases<'a> {
    run: &'a Arc<Run>,
    state: State,
    storage: Storage,
    /// In the positions of the order.
    pods: Vec<Tracked>,
    /// Running, but found in no sandbox; they are not looked for again.
    strangers: Vec<Text>,
    reports: mpsc::UnboundedSender<(usize, Progress)>,
    started: Instant,
}

struct Tracked {
    found: Found,
    means: StopMethod,
    progress: Progress,
    since: Instant,
}

/// Whether every pod stopped in time.
pub(super) async fn carry_out(run: &Arc<Run>, policy: Policy) -> bool {
    let (reports, mut reported) = mpsc::unbounded_channel();
    let inventory = run.inventory().await;
    let state = State::new(order(&[], &inventory.storage, &policy));
    let (storage, started) = (inventory.storage, Instant::now());
    let mut phases = Phases {
        run,
        state,
        storage,
        pods: Vec::new(),
        strangers: Vec::new(),
        reports,
        started,
    };
    let has_kubelet =
        !run.fence.is_raised() && matches!(kubelet::find().await, Ok(Some(it)) if !it.is_paused());
    phases.admit(inventory.pods, has_kubelet && run.api().is_some());

    let (mut running, mut is_sealed) = (run.running.subscribe(), false);
    loop {
        phases.let_go();
        let Step { actions, next } = step(&mut phases.state, started.elapsed().as_millis() as i64);
        let wake = match next {
            Next::Wait(at) => at.map(|at| started + Duration::from_millis(at.unsigned_abs())),
            _ => None,
        };
        phases.act(&actions, wake);
        match next {
            Next::Failed(_) => return false,
            // Even with every pod gone, a kubelet could start more before the machine goes down.
            Next::Done if !std::mem::replace(&mut is_sealed, true) => {
                run.fence.hold().await;
                phases.admit_latecomers().await;
                continue;
            }
            Next::Done
                if phases
                    .pods
                    .iter()
                    .all(|pod| pod.progress == Progress::Settled) =>
            {
                return true;
            }
            _ => {}
        }
        tokio::select! {
            Some((at, progress)) = reported.recv() => phases.observe(at, progress),
            _ = running.changed() => phases.look_for_surprises().await,
            () = sleep_until(wake.unwrap_or(started)), if wake.is_some() => {}
        }
    }
}

impl Phases<'_> {
    fn admit(&mut self, mut arrivals: Vec<Found>, may_use_kubelet: bool) {
        // A pod that is terminating already is seen through at its turn, because a fenced kubelet
        // cannot finish it.
        arrivals
            .iter_mut()
            .for_each(|found| found.pod.meta.deletion_timestamp = None);
        let known = self.pods.len();
        let pods: Vec<&Pod> = self
            .pods
            .iter()
            .map(|it| &it.found)
            .chain(&arrivals)
            .map(|it| &it.pod)
            .collect();
        let order = order(&pods, &self.storage, &self.state.order().policy);
        let mut means = means(&order, &pods)
            .into_iter()
            .skip(known)
            .filter(|_| may_use_kubelet);
        self.run.journal.plan(&order.planned(&pods, drop), &pods);
        match known {
            0 => self.state = State::new(order),
            _ => self.state.extend(order),
        }
        self.pods.extend(arrivals.into_iter().map(|found| Tracked {
            found,
            means: means.next().unwrap_or(StopMethod::Runtime),
            progress: Progress::Waiting,
            since: Instant::now(),
        }));
    }

    fn position_of(&self, uid: &str) -> Option<usize> {
        self.pods
            .iter()
            .position(|it| it.found.pod.kubelet_uid() == uid)
    }

    /// They are stopped through the runtime: one that came in spite of the node's mark would come
    /// again.
    async fn admit_latecomers(&mut self) {
        let mut arrivals = self.run.inventory().await.pods;
        arrivals.retain(|found| self.position_of(found.pod.kubelet_uid()).is_none());
        if !arrivals.is_empty() {
            let names = some_of(arrivals.iter().map(|found| found.pod.key()));
            self.run
                .journal
                .note(format!("{names} started during the shutdown."));
            self.admit(arrivals, false);
        }
    }

    async fn look_for_surprises(&mut self) {
        let (mut strangers, mut restarted) = (Vec::new(), Vec::new());
        {
            let running = self.run.running.borrow();
            for uid in running
                .containers
                .iter()
                .map(|container| container.pod_uid())
            {
                let had_ended = |it: &Tracked| {
                    it.progress == Progress::Settled && running.asked > Some(it.since)
                };
                match self.position_of(uid) {
                    Some(at) if had_ended(&self.pods[at]) && !restarted.contains(&at) => {
                        restarted.push(at)
                    }
                    None if !self.strangers.iter().any(|known| known == uid) => {
                        strangers.push(uid.into())
                    }
                    _ => {}
                }
            }
        }
        for at in restarted {
            self.run.journal.note(format!(
                "{} started again, and was stopped again.",
                self.pods[at].found.pod.key()
            ));
            self.pods[at].means = StopMethod::Runtime;
            self.start(
                at,
                self.state.order().members[at].grace.seconds,
                Instant::now(),
            );
        }
        if !strangers.is_empty() {
            self.strangers.append(&mut strangers);
            self.admit_latecomers().await;
        }
    }

    fn observe(&mut self, at: usize, progress: Progress) {
        (self.pods[at].progress, self.pods[at].since) = (progress, Instant::now());
        self.state.observe(at, Stage::Releasing);
    }

    /// Statuses and network teardowns go on behind the next phase, unless that phase stops what
    /// they need.
    fn let_go(&mut self) {
        let needed = [Role::Cni, Role::ApiPath, Role::ApiServer];
        let is_last_chance = self
            .state
            .phase()
            .is_some_and(|phase| provides(self.state.order(), phase + 1, &needed));
        let is_unsettled =
            |it: &Tracked| matches!(it.progress, Progress::Exited | Progress::Released);
        if !(is_last_chance && self.pods.iter().any(is_unsettled)) {
            let released = self
                .pods
                .iter()
                .enumerate()
                .filter(|(_, it)| it.progress >= Progress::Released);
            released.for_each(|(at, _)| self.state.observe(at, Stage::Gone));
        }
    }

    /// `closes_at` is when the phase under way has to be over.
    fn act(&mut self, actions: &[Action], closes_at: Option<Instant>) {
        let mut stops = Vec::new();
        for action in actions {
            let order = self.state.order();
            match *action {
                Action::BeginPhase(phase) => {
                    tracing::info!(
                        "phase {} of {}: {}",
                        phase + 1,
                        order.phases.len(),
                        order.title(phase)
                    );
                    self.run.publish_in_background();
                    if provides(order, phase, &[Role::ApiPath, Role::ApiServer]) {
                        self.run.api_is_closed.store(true, Ordering::Relaxed);
                    }
                }
                Action::EndPhase {
                    phase,
                    timed_out: true,
                } => {
                    self.run.journal.note(format!(
                        "Phase {} ({}) ran out of time.",
                        phase + 1,
                        order.title(phase)
                    ));
                }
                Action::EndPhase { .. } => {}
                Action::Evict { pod, grace } | Action::Delete { pod, grace } => {
                    stops.push((pod, grace.seconds))
                }
            }
        }
        // The fence waits for the kubelet's share of the phase, for as long as no other pod loses
        // grace by it.
        let fenced = stops
            .iter()
            .filter(|(at, _)| self.pods[*at].means == StopMethod::Runtime);
        let kept = fenced.map(|(_, grace)| *grace).max().unwrap_or(0)
            + self.state.order().policy.margin_seconds;
        let fence_by =
            closes_at.and_then(|at| at.checked_sub(Duration::from_secs(kept.unsigned_abs())));
        for (at, grace) in stops {
            self.start(at, grace, fence_by.unwrap_or(self.started));
        }
    }

    fn start(&mut self, at: usize, grace_seconds: i64, fence_by: Instant) {
        let (tracked, reports) = (&mut self.pods[at], self.reports.clone());
        tracked.progress = Progress::Asked;
        let stop = Stop {
            run: self.run.clone(),
            found: tracked.found.clone(),
            grace_seconds,
            fence_by,
        };
        let with_kubelet =
            (tracked.means == StopMethod::Kubelet).then(|| self.run.with_kubelet.count());
        tokio::spawn(stop.carry_out(with_kubelet, move |progress| {
            _ = reports.send((at, progress))
        }));
    }
}

fn provides(order: &Order, phase: usize, roles: &[Role]) -> bool {
    let providers = &order.dependencies.providers;
    providers.iter().any(|provider| {
        order.members[provider.pod].phase == phase && roles.contains(&provider.role)
    })
}
