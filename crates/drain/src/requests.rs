//! Sends evictions and deletes.

use futures::{
    FutureExt, StreamExt,
    future::{AbortHandle, Abortable, BoxFuture, abortable},
    stream::FuturesUnordered,
};
use rustc_hash::FxHashMap;
use tokio::sync::{Mutex, MutexGuard, Semaphore};
use winddown_cluster::{ApiError, StopOptions};
use winddown_core::{
    model::{Pod, SelectorIndex},
    stop::{Action, DryRun, PodOutcome, Reply, State},
};

use crate::{live::Live, setup::Drain, surges::Surges};

/// Each takes a connection. More would spend on handshakes what they save in waiting.
const CONCURRENT_REQUESTS: usize = 32;

/// What the requests of all nodes have to pass.
pub(crate) struct Shared<'a> {
    pub surges: Option<Surges<'a>>,
    evictions: Semaphore,
    /// Their own, so that evictions that hang cannot delay a delete at the deadline.
    deletes: Semaphore,
    /// Evictions under one budget race to write its status, and the server makes each loser sleep
    /// half a second.
    by_budget: Vec<Mutex<()>>,
    budgets: SelectorIndex<'a>,
}

impl<'a> Shared<'a> {
    pub fn new(drain: &'a Drain<'a>, live: &'a Live) -> Self {
        let snapshot = drain.snapshot;
        Self {
            surges: drain.guards().then(|| Surges::new(drain, live)),
            evictions: Semaphore::new(CONCURRENT_REQUESTS),
            deletes: Semaphore::new(CONCURRENT_REQUESTS),
            by_budget: snapshot.budgets.iter().map(|_| Mutex::default()).collect(),
            budgets: SelectorIndex::of_budgets(&snapshot.budgets),
        }
    }

    async fn turn_under_budget(&self, pod: &Pod) -> Option<MutexGuard<'_, ()>> {
        let budgets = self.budgets.matching(&pod.meta.namespace, &pod.meta.labels);
        Some(self.by_budget[*budgets.first()?].lock().await)
    }
}

/// Those of one node that are under way. Pods are named by their position in its [`State`].
pub(crate) struct Requests<'a> {
    drain: &'a Drain<'a>,
    shared: &'a Shared<'a>,
    replies: FuturesUnordered<Abortable<BoxFuture<'a, (usize, Reply)>>>,
    latest: FxHashMap<usize, AbortHandle>,
}

impl<'a> Requests<'a> {
    pub fn new(drain: &'a Drain<'a>, shared: &'a Shared<'a>) -> Self {
        Self {
            drain,
            shared,
            replies: FuturesUnordered::new(),
            latest: FxHashMap::default(),
        }
    }

    pub fn are_under_way(&self) -> bool {
        !self.replies.is_empty()
    }

    pub async fn next_reply(&mut self) -> Option<(usize, Reply)> {
        loop {
            if let Ok(reply) = self.replies.next().await? {
                return Some(reply);
            }
        }
    }

    /// It takes the place of an earlier request for the same pod.
    pub fn send(&mut self, action: Action, state: &State) {
        let (Action::Evict(request) | Action::Delete(request)) = action else {
            return;
        };
        let (drain, shared, pod) = (
            self.drain,
            self.shared,
            state.pods()[request.pod].pod.clone(),
        );
        let is_eviction = matches!(action, Action::Evict(_));
        let is_forced = state.pods()[request.pod].outcome == Some(PodOutcome::DeletedAtDeadline);
        let surges = shared.surges.as_ref().filter(|_| !is_forced);
        let reply = async move {
            if let Some(surges) = surges
                && let Err(refusal) = surges.clear(&pod).await
            {
                return (request.pod, Reply::Refused(refusal));
            }
            let _turn = match is_eviction {
                true => (
                    shared.turn_under_budget(&pod).await,
                    shared.evictions.acquire().await,
                ),
                false => (None, shared.deletes.acquire().await),
            };
            let request = request.sent_at(drain.clock.now());
            let options = StopOptions {
                grace_seconds: request.grace_override(),
                dry_run: drain.dry_run == DryRun::Server,
            };
            let result = match drain.dry_run {
                DryRun::Client => Ok(()),
                _ if is_eviction => drain.cluster.evict(&pod, options).await,
                _ => drain.cluster.delete(&pod, options).await,
            };
            // One that went unanswered may have been carried out.
            if let (Some(surges), Err(ApiError { code: Some(_), .. })) = (surges, &result) {
                surges.note_refusal(&pod);
            }
            (request.pod, request.reply(result))
        };
        let (reply, handle) = abortable(reply.boxed());
        self.latest
            .insert(request.pod, handle)
            .inspect(|earlier| earlier.abort());
        self.replies.push(reply);
    }
}
