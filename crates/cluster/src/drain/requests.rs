//! Sends evictions and deletes, and turns their replies into observations.

use std::time::Duration;

use futures::FutureExt;
use tokio::sync::{Mutex, Semaphore};
use winddown_core::{
    model::{Pod, SelectorIndex, Snapshot},
    order::{DryRun, Grace, PodOutcome, Stage},
};

use super::{Progress, node::NodeDrain};
use crate::{ApiError, ErrorKind, StopOptions};

/// Each takes a connection. More would spend on handshakes what they save in waiting.
const CONCURRENT_REQUESTS: usize = 32;
/// A budget's change wakes its pods at once. This only keeps asking operators that act on the
/// attempt itself.
const WATCHED_BUDGET_PAUSE: Duration = Duration::from_secs(10);
/// About four seconds, in which an API server that has just started has read its roles.
const FORBIDDEN_ATTEMPTS: u32 = 5;

/// Whether a read or a cordon that has failed this often in a row is worth another try.
pub(super) fn may_pass(fault: &ApiError, attempts: u32) -> bool {
    fault.kind == ErrorKind::Transient
        || fault.kind == ErrorKind::Forbidden && attempts < FORBIDDEN_ATTEMPTS
}

/// Before the next try: a quarter of a second, doubling up to kubectl's five.
pub(super) fn pause(attempts: u32) -> Duration {
    (Duration::from_millis(125) * 2u32.pow(attempts.min(6))).min(Duration::from_secs(5))
}

/// Limits the requests of all nodes together.
pub(super) struct Lanes<'a> {
    all: Semaphore,
    /// Evictions under one budget race to write its status, and the server makes each loser sleep
    /// half a second.
    by_budget: Vec<Mutex<()>>,
    budgets: SelectorIndex<'a>,
}

impl<'a> Lanes<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        Self {
            all: Semaphore::new(CONCURRENT_REQUESTS),
            by_budget: snapshot.budgets.iter().map(|_| Mutex::default()).collect(),
            budgets: SelectorIndex::of_budgets(&snapshot.budgets),
        }
    }

    fn of(&self, pod: &Pod) -> Option<&Mutex<()>> {
        self.by_budget.get(
            *self
                .budgets
                .matching(&pod.meta.namespace, &pod.meta.labels)
                .first()?,
        )
    }
}

pub(super) struct Reply {
    pod: usize,
    /// As sent.
    grace: Grace,
    result: Result<(), ApiError>,
}

impl NodeDrain<'_> {
    pub(super) fn ask(&mut self, at: usize, grace: Grace, means: PodOutcome) {
        let (now, drain, lanes) = (self.now(), self.drain, self.lanes);
        let taken = &mut self.taken[at];
        taken.first_asked.get_or_insert(now);
        (taken.grace, taken.means) = (Some(grace), Some(means));
        let pod = taken.pod.clone();
        self.budgets.note_asked(at);
        let (fit, started) = (self.state.grace_fitter(), self.started);
        let request = async move {
            if drain.dry_run == DryRun::Client {
                return Reply {
                    pod: at,
                    grace,
                    result: Ok(()),
                };
            }
            let _turn = match lanes.of(&pod).filter(|_| means == PodOutcome::Evicted) {
                Some(lane) => Some(lane.lock().await),
                None => None,
            };
            let _place = lanes.all.acquire().await;
            // The wait for its turn comes off a grace that has to end on time.
            let grace = fit(grace, started.elapsed().as_millis() as i64);
            let grace_seconds = grace.limited_by.map(|_| grace.seconds);
            let options = StopOptions {
                grace_seconds,
                dry_run: drain.dry_run == DryRun::Server,
            };
            let result = match means {
                PodOutcome::Evicted => drain.cluster.evict(&pod, options).await,
                _ => drain.cluster.delete(&pod, options).await,
            };
            Reply {
                pod: at,
                grace,
                result,
            }
        };
        self.requests.push(request.boxed());
    }

    pub(super) fn on_reply(
        &mut self,
        Reply {
            pod: at,
            grace,
            result,
        }: Reply,
    ) {
        if self.state.stage(at) == Stage::Asked || result.is_ok() {
            self.taken[at].grace = Some(grace);
        }
        match result {
            Ok(()) => self.on_acceptance(at),
            Err(fault) => self.on_refusal(at, fault),
        }
    }

    fn on_acceptance(&mut self, at: usize) {
        let (now, dry_run) = (self.now(), self.drain.dry_run);
        let taken = &mut self.taken[at];
        let (key, seconds) = (
            taken.pod.key(),
            taken.grace.map_or(0, |grace| grace.seconds),
        );
        let (means, refusal) = (taken.means.unwrap_or_default(), taken.refused.take());
        if dry_run == DryRun::None {
            taken.stopped.get_or_insert(now);
        }
        self.budgets.note_accepted(at, &taken.pod);
        if means == PodOutcome::DeletedAtDeadline {
            let why = refusal
                .as_ref()
                .map(|(fault, _)| format!(", past this refusal: {fault}"))
                .unwrap_or_default();
            taken.refused = refusal;
            self.warn(format!(
                "deleted {key} at the deadline with {seconds} s of grace{why}"
            ));
        } else {
            let verb = if means == PodOutcome::Evicted {
                "evicting"
            } else {
                "deleting"
            };
            self.report(Progress::Pod(&format!(
                "{verb} pod {key} with {seconds} s of grace{}",
                dry_run.suffix()
            )));
        }
        self.state.observe(
            at,
            if dry_run == DryRun::None {
                Stage::Stopping
            } else {
                Stage::Gone
            },
        );
    }

    fn on_refusal(&mut self, at: usize, fault: ApiError) {
        let taken = &mut self.taken[at];
        // Without an answer, the request may have been carried out all the same.
        if fault.code.is_some() {
            taken.means = None;
        }
        // The watch says when a pod has gone: a 404 can also come from a proxy on the way.
        if self.state.stage(at) != Stage::Asked {
            return;
        }
        let (before, in_a_row) = taken.refused.take().unzip();
        let attempts = in_a_row
            .filter(|_| before.as_ref().is_some_and(|it| it.kind == fault.kind))
            .unwrap_or(0)
            + 1;
        let (key, namespace) = (taken.pod.key(), taken.pod.meta.namespace.clone());
        taken.refused = Some((fault.clone(), attempts));
        let wait = match fault.kind {
            ErrorKind::Permanent => None,
            ErrorKind::Forbidden
                if attempts >= FORBIDDEN_ATTEMPTS || self.drain.dry_run != DryRun::None =>
            {
                None
            }
            ErrorKind::Budget if self.budgets.watch(self.drain.cluster, &namespace) => {
                Some(WATCHED_BUDGET_PAUSE)
            }
            _ => Some(pause(attempts)),
        };
        let stage = match wait {
            None => {
                self.warn(format!("cannot stop {key}: {fault}"));
                Stage::Failed
            }
            // A dry run frees no budget, so there is nothing to wait for.
            Some(_) if self.drain.dry_run != DryRun::None => Stage::Gone,
            Some(wait) => Stage::Refused {
                retry_at: Some(self.now() + wait.as_millis() as i64),
            },
        };
        if wait.is_some() && before.is_none_or(|before| before.message != fault.message) {
            self.report(Progress::Held(&format!("{key} has to wait: {fault}")));
        }
        self.state.observe(at, stage);
    }
}
