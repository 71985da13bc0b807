//! One shutdown, from its announcement to the machine's end or its cancellation.
//!
//! `phases` asks `winddown_core::stop` what to do, and starts a task for each pod; `pod` takes that pod through
//! its stop, by the kubelet or by `containers`. `companion` only watches.

mod companion;
mod containers;
mod hook;
mod journal;
mod mounts;
mod phases;
mod pod;
mod processes;
mod tally;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

pub use journal::Journal;
use tally::Tally;
use tokio::{
    sync::watch,
    task::JoinSet,
    time::{Instant, sleep, timeout, timeout_at},
};
use winddown_cluster::{ApiError, Cluster};
use winddown_core::{
    plan::observed::{ShutdownOutcome, ShutdownOwner},
    stop::FenceKind,
    wording::some_of,
};

use crate::{
    api::mark,
    arming::Role,
    cri::{Container, Runtime, persist},
    fence::{Fence, Fencing},
    host::Host,
    inventory::Inventory,
    logind::Logind,
};

const API_TIMEOUT: Duration = Duration::from_secs(3);
const SILENT_API_TIMEOUT: Duration = Duration::from_millis(500);
/// The runtime tells nobody when a container ends or starts, so it is asked.
const QUICK_POLL: Duration = Duration::from_millis(20);
const SLOW_POLL: Duration = Duration::from_millis(200);

/// What the tasks of one shutdown share.
struct Run {
    host: Arc<Host>,
    runtime: Runtime,
    fence: Fence,
    journal: Journal,
    running: watch::Sender<Running>,
    cancelled: watch::Sender<bool>,
    /// The path to the API has been told to stop.
    api_is_closed: AtomicBool,
    /// The last request timed out.
    api_is_silent: AtomicBool,
    marking: Tally,
    /// Pods that a kubelet would take for a success, until it no longer can.
    completing: Tally,
}

#[derive(Default)]
struct Running {
    /// When the runtime was asked. `None` before its first answer.
    asked: Option<Instant>,
    containers: Vec<Container>,
}

pub struct Shutdown {
    run: Arc<Run>,
    role: Role,
    /// From the announcement to the deadline.
    seconds: i64,
    deadline: Instant,
    /// They keep the fence up after the lock has gone.
    keepers: JoinSet<()>,
}

impl Shutdown {
    /// Resumes that of an earlier agent if there is one. `limit` is the seconds for which the
    /// machine waits.
    pub fn begin(host: Arc<Host>, role: Role, limit: i64) -> anyhow::Result<Self> {
        let planned = host
            .config
            .policy()
            .map_or(limit, |policy| policy.bands.total_seconds());
        let seconds = if role.owner == ShutdownOwner::Agent {
            planned.min(limit)
        } else {
            limit
        };
        let time = Duration::from_secs(seconds.unsigned_abs().min(u32::MAX.into()));
        let journal = Journal::find(&host).filter(|earlier| earlier.elapsed() < time);
        journal
            .iter()
            .for_each(|journal| journal.note("The agent was restarted, and resumed the shutdown."));
        let journal = journal.unwrap_or_else(|| Journal::begin(&host, role.owner));
        if role.owner != ShutdownOwner::Agent {
            journal.note(format!("The agent only recorded: {}.", role.why));
        } else if limit < planned {
            journal.note(format!(
                "The plan of {planned}s was compressed to logind's limit of {limit}s."
            ));
        }
        journal.save();
        let deadline = Instant::now() + time.saturating_sub(journal.elapsed());
        let run = Run {
            runtime: host.runtime()?,
            fence: Fence::new(
                host.clone(),
                role.fencing.unwrap_or(Fencing {
                    kind: FenceKind::Pause,
                    may_pause: false,
                }),
            ),
            host,
            journal,
            running: watch::Sender::default(),
            cancelled: watch::Sender::default(),
            api_is_closed: AtomicBool::default(),
            api_is_silent: AtomicBool::default(),
            marking: Tally::default(),
            completing: Tally::default(),
        };
        Ok(Self {
            run: Arc::new(run),
            role,
            seconds,
            deadline,
            keepers: JoinSet::new(),
        })
    }

    /// Returns when the machine may go down: at the deadline, whatever happens.
    pub async fn carry_out(&mut self, logind: Option<Logind>) {
        let run = self.run.clone();
        self.keepers.spawn(run.clone().poll(self.role.owner));
        self.keepers.spawn(run.clone().guard_fence());
        let work = async {
            match (self.role.owner, run.host.config.policy()) {
                (ShutdownOwner::Agent, Some(policy)) => {
                    run.mark_node();
                    let spent = run.journal.elapsed().as_secs_f64().round() as i64;
                    let policy = policy.compressed_to(self.seconds).after(spent);
                    phases::carry_out(&run, policy, self.role.has_kubelet).await
                }
                (owner, _) => companion::watch(&run, owner, logind).await,
            }
        };
        let is_done =
            timeout_at(self.deadline, work).await == Ok(true) || run.journal.have_all_ended();
        run.journal.close(if is_done {
            ShutdownOutcome::Completed
        } else {
            ShutdownOutcome::Deadline
        });
        run.journal.save();
        run.journal.publish(&run.host).await;
    }

    /// Asks no more pods to stop, and makes it safe to lift the fence. Stops that have begun run
    /// their course, and that of a Job's pod is seen through first, or the kubelet could take it
    /// for a success.
    pub async fn abandon(&mut self) {
        self.run.cancelled.send_replace(true);
        _ = timeout_at(self.deadline, self.run.completing.none_left()).await;
        _ = timeout(API_TIMEOUT, self.run.marking.none_left()).await;
        self.keepers.shutdown().await;
        self.run.fence.retire().await;
        self.run.journal.save();
    }

    /// As [`Self::abandon`], for an agent that stays.
    pub async fn cancel(&mut self) {
        self.abandon().await;
        self.run.journal.cancel(&self.run.host).await;
    }
}

impl Run {
    async fn poll(self: Arc<Self>, owner: ShutdownOwner) {
        loop {
            let asked = Some(Instant::now());
            let containers = persist(|| self.runtime.running(None)).await;
            self.running.send_replace(Running { asked, containers });
            self.journal.save();
            sleep(
                if owner == ShutdownOwner::Agent && !self.fence.has_paused() {
                    QUICK_POLL
                } else {
                    SLOW_POLL
                },
            )
            .await;
        }
    }

    async fn guard_fence(self: Arc<Self>) {
        self.fence
            .keep(&self.runtime, |it| self.journal.note(it))
            .await;
    }

    async fn inventory(&self) -> Inventory {
        let inventory = persist(|| Inventory::take(&self.host, &self.runtime)).await;
        let guessed: Vec<_> = inventory
            .pods
            .iter()
            .filter(|it| it.is_guessed)
            .map(|it| it.pod.key())
            .collect();
        if !guessed.is_empty() {
            let names = some_of(guessed);
            self.journal.note(format!(
                "Neither the API's cache nor a manifest has {names}; priority 0 was assumed."
            ));
        }
        inventory
    }

    fn publish_in_background(self: &Arc<Self>) {
        let run = self.clone();
        tokio::spawn(async move { run.journal.publish(&run.host).await });
    }

    fn mark_node(self: &Arc<Self>) {
        let (run, Some(cluster)) = (self.clone(), self.api()) else {
            return;
        };
        let counted = self.marking.count();
        tokio::spawn(async move {
            if let Err(fault) = mark::set(&cluster, &run.host).await {
                run.journal
                    .note(format!("The node was not marked: {fault:#}."));
            }
            // Under a slow API the mark can land after the cancellation has looked for it.
            if run.is_cancelled() {
                _ = mark::clear(&cluster, &run.host).await;
            }
            drop(counted);
        });
    }

    fn api(&self) -> Option<Cluster> {
        let cluster = self
            .host
            .api()
            .filter(|_| !self.api_is_closed.load(Ordering::Relaxed))?;
        let is_silent = self.api_is_silent.load(Ordering::Relaxed);
        Some(cluster.with_timeout(if is_silent {
            SILENT_API_TIMEOUT
        } else {
            API_TIMEOUT
        }))
    }

    /// Makes a request that the shutdown can do without. One sentence stands for all that fail
    /// alike.
    async fn try_api<Request>(&self, what: &str, request: impl Fn(Cluster) -> Request)
    where
        Request: Future<Output = Result<(), ApiError>>,
    {
        let Some(cluster) = self.api() else { return };
        let asked = Instant::now();
        let answer = match request(cluster.clone()).await {
            // A connection that the server has closed shows only when it is used.
            Err(_) if asked.elapsed() < SILENT_API_TIMEOUT => request(cluster).await,
            answer => answer,
        };
        let is_silent = matches!(answer, Err(ApiError { code: None, .. }))
            && asked.elapsed() >= SILENT_API_TIMEOUT;
        self.api_is_silent.store(is_silent, Ordering::Relaxed);
        match answer {
            Ok(())
            | Err(ApiError {
                code: Some(404 | 409),
                ..
            }) => {}
            Err(ApiError {
                code: Some(code), ..
            }) => self
                .journal
                .note(format!("The API refused to {what} ({code}).")),
            Err(fault) => self
                .journal
                .note(format!("The agent could not {what}: {fault}.")),
        }
    }

    fn is_cancelled(&self) -> bool {
        *self.cancelled.borrow()
    }

    /// `None` if the shutdown is cancelled first.
    async fn unless_cancelled<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut cancelled = self.cancelled.subscribe();
        tokio::select! {
            biased;
            _ = cancelled.wait_for(|cancelled| *cancelled) => None,
            done = work => Some(done),
        }
    }
}
