//! Sends evictions and deletes.

use futures::{
    FutureExt, StreamExt,
    future::{AbortHandle, Abortable, BoxFuture, abortable},
    stream::FuturesUnordered,
};
use rustc_hash::FxHashMap;
use tokio::sync::{Mutex, MutexGuard, Semaphore};
use winddown_cluster::StopOptions;
use winddown_core::{
    model::{Pod, SelectorIndex, Snapshot},
    stop::{Action, DryRun, Reply, State},
};

use crate::setup::Drain;

/// Each takes a connection. More would spend on handshakes what they save in waiting.
const CONCURRENT_REQUESTS: usize = 32;

/// Limits the requests of all nodes together.
pub(crate) struct RequestLimiter<'a> {
    evictions: Semaphore,
    /// Their own, so that evictions that hang cannot delay a delete at the deadline.
    deletes: Semaphore,
    /// Evictions under one budget race to write its status, and the server makes each loser sleep
    /// half a second.
    by_budget: Vec<Mutex<()>>,
    budgets: SelectorIndex<'a>,
}

impl<'a> RequestLimiter<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        Self {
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
    limiter: &'a RequestLimiter<'a>,
    replies: FuturesUnordered<Abortable<BoxFuture<'a, (usize, Reply)>>>,
    latest: FxHashMap<usize, AbortHandle>,
}

impl<'a> Requests<'a> {
    pub fn new(drain: &'a Drain<'a>, limiter: &'a RequestLimiter<'a>) -> Self {
        Self {
            drain,
            limiter,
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
        let (drain, limiter, pod) = (
            self.drain,
            self.limiter,
            state.pods()[request.pod].pod.clone(),
        );
        let is_eviction = matches!(action, Action::Evict(_));
        let reply = async move {
            let _turn = match is_eviction {
                true => (
                    limiter.turn_under_budget(&pod).await,
                    limiter.evictions.acquire().await,
                ),
                false => (None, limiter.deletes.acquire().await),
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
            (request.pod, request.reply(result))
        };
        let (reply, handle) = abortable(reply.boxed());
        self.latest
            .insert(request.pod, handle)
            .inspect(|earlier| earlier.abort());
        self.replies.push(reply);
    }
}
