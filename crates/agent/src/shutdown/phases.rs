//! The shutdown's loop: observe the runtime, decide, act, record.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, atomic::Ordering},
};

use tokio::{sync::mpsc, time::Instant};
use winddown_cluster::Clock;
use winddown_core::{
    model::{Pod, Snapshot, Text},
    order::Policy,
    stop::{self, Action, Actor, Next, Notice, Reply, Spec, State, StopMethod, StopStage, View},
    wording::some_of,
};

use super::{Run, pod::Stop};
use crate::inventory::Found;

struct Phases<'a> {
    run: &'a Arc<Run>,
    state: State,
    /// In the positions of `state`.
    pods: Vec<Found>,
    /// When each pod was seen to have ended for good.
    settled: HashMap<usize, Instant>,
    /// The UIDs of all pods that have been seen to run.
    seen: BTreeSet<Text>,
    replies: mpsc::UnboundedSender<(usize, Reply)>,
}

/// Whether every pod stopped in time.
pub(super) async fn carry_out(run: &Arc<Run>, policy: Policy, has_kubelet: bool) -> bool {
    let (replies, mut replied) = mpsc::unbounded_channel();
    let (inventory, clock, mut snapshot) =
        (run.inventory().await, Clock::steady(), Snapshot::default());
    snapshot.storage = inventory.storage;
    let may_use_kubelet = has_kubelet && !run.fence.has_paused() && run.api().is_some();
    let state = State::new(Spec {
        policy,
        actor: Actor::Agent {
            may_use_kubelet,
            fence: run.fence.fencing.kind,
        },
        start: clock.now(),
    });
    let (pods, settled, seen) = Default::default();
    let (mut phases, mut running) = (
        Phases {
            run,
            state,
            pods,
            settled,
            seen,
            replies,
        },
        run.running.subscribe(),
    );
    // An earlier agent may have had some pods stopped already.
    let waiting = inventory
        .pods
        .iter()
        .filter(|it| run.journal.told(&it.pod).is_none());
    run.fence
        .spare(waiting.map(|it| it.pod.kubelet_uid().into()).collect());
    phases.admit(inventory.pods);
    loop {
        let (pods, known) = (
            phases.pods.iter().map(|it| &it.pod).collect::<Vec<&Pod>>(),
            phases.state.pods().len(),
        );
        let step = stop::step(&mut phases.state, &View::of(&pods, &snapshot), clock.now());
        if pods.len() > known {
            run.journal
                .plan(&phases.state.order().planned(&pods, drop), &pods);
        }
        step.notices
            .into_iter()
            .for_each(|notice| phases.tell(notice));
        step.actions
            .into_iter()
            .for_each(|action| phases.act(action));
        let wake = match step.next {
            Next::Wait(wake) => wake,
            Next::Failed(_) => return false,
            Next::Done => {
                run.fence.hold().await;
                match phases.admit_latecomers().await {
                    true => continue,
                    false => return true,
                }
            }
        };
        tokio::select! {
            Some((at, reply)) = replied.recv() => {
                if matches!(reply, Reply::Reached(StopStage::Settled)) {
                    phases.settled.insert(at, Instant::now());
                }
                phases.state.record(at, reply, clock.now());
            }
            _ = running.changed() => phases.look_for_surprises(clock).await,
            () = clock.sleep_until(wake.unwrap_or_default()), if wake.is_some() => {}
        }
    }
}

impl Phases<'_> {
    fn admit(&mut self, arrivals: Vec<Found>) {
        self.seen
            .extend(arrivals.iter().map(|it| it.pod.kubelet_uid().into()));
        self.pods.extend(arrivals);
    }

    fn position_of(&self, uid: &str) -> Option<usize> {
        self.pods.iter().position(|it| it.pod.kubelet_uid() == uid)
    }

    /// Whether there were any.
    async fn admit_latecomers(&mut self) -> bool {
        let mut arrivals = self.run.inventory().await.pods;
        arrivals.retain(|found| self.position_of(found.pod.kubelet_uid()).is_none());
        let names = some_of(arrivals.iter().map(|found| found.pod.key()));
        if !names.is_empty() {
            self.run
                .journal
                .note(format!("{names} started during the shutdown."));
            self.admit(arrivals);
        }
        !names.is_empty()
    }

    async fn look_for_surprises(&mut self, clock: Clock) {
        let mut has_strangers = false;
        {
            let running = self.run.running.borrow();
            for uid in running
                .containers
                .iter()
                .map(|container| container.pod_uid())
            {
                has_strangers |= self.seen.insert(uid.into());
                let had_ended = |at: &usize| {
                    self.settled
                        .get(at)
                        .is_some_and(|it| running.asked > Some(*it))
                };
                if let Some(at) = self.position_of(uid).filter(had_ended) {
                    let key = self.pods[at].pod.key();
                    self.run
                        .journal
                        .note(format!("{key} started again, and was stopped again."));
                    self.settled.remove(&at);
                    self.state.record(at, Reply::StillRuns, clock.now());
                }
            }
        }
        if has_strangers {
            self.admit_latecomers().await;
        }
    }

    fn tell(&self, notice: Notice) {
        let order = self.state.order();
        match notice {
            Notice::PhaseBegan(phase) => {
                tracing::info!(
                    "phase {} of {}: {}",
                    phase + 1,
                    order.phases.len(),
                    order.title(phase)
                );
                self.run.publish_in_background();
            }
            Notice::PhaseTimedOut { phase, .. } => {
                let (number, title) = (phase + 1, order.title(phase));
                self.run
                    .journal
                    .note(format!("Phase {number} ({title}) ran out of time."));
            }
            _ => {}
        }
    }

    fn act(&self, action: Action) {
        let (request, method) = match action {
            Action::Fence => return self.run.fence.raise(),
            Action::LeaveApi => return self.run.api_is_closed.store(true, Ordering::Relaxed),
            Action::Evict(request) | Action::Delete(request) => (request, StopMethod::Kubelet),
            Action::StopContainers(request) => (request, StopMethod::Runtime),
        };
        let (run, found, replies) = (
            self.run.clone(),
            self.pods[request.pod].clone(),
            self.replies.clone(),
        );
        run.fence.shut_out(found.pod.kubelet_uid());
        let stop = Stop {
            run,
            found,
            grace_seconds: request.grace.seconds,
        };
        tokio::spawn(stop.carry_out(method, move |reply| _ = replies.send((request.pod, reply))));
    }
}
