//! `--outages`: holds each eviction until `winddown_core::surge` lets it go.

use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;
use tokio::time::Instant;
use winddown_cluster::{ApiError, Cluster, ErrorKind};
use winddown_core::{
    model::{Node, Pod, Release, Snapshot},
    stop::Refusal,
    surge::{Advice, Guard, Limits, Surroundings},
};

use crate::{
    live::Live,
    retry::{TIDY_PATIENCE, retry_for},
    setup::{Drain, DrainEvent},
};

/// The API may be away for this long while a pod is released.
const RELEASE_PATIENCE: Duration = Duration::from_secs(600);

/// Shared by all nodes that are drained together.
pub(crate) struct Surges<'a> {
    drain: &'a Drain<'a>,
    live: &'a Live,
    limits: Limits<'a>,
    guard: Mutex<Guard>,
}

fn for_good(message: String) -> Refusal {
    Refusal {
        kind: ErrorKind::Permanent,
        message,
        was_answered: true,
    }
}

impl<'a> Surges<'a> {
    pub fn new(drain: &'a Drain<'a>, live: &'a Live) -> Self {
        Self {
            drain,
            live,
            limits: Limits::new(drain.snapshot),
            guard: Mutex::new(Guard::new(drain.options.guard_spec())),
        }
    }

    /// Returns when the pod may be evicted.
    pub async fn clear(&self, pod: &Pod) -> Result<(), Refusal> {
        let (tell, key) = (
            |event: DrainEvent| (self.drain.report)(&pod.node, event),
            pod.key(),
        );
        let (mut told, mut current_at) = (String::new(), Instant::now());
        loop {
            let change = self.live.next_change();
            let unwatched = |error| {
                for_good(format!(
                    "--outages needs the right to `list` and `watch`: {error}"
                ))
            };
            let advice = match self.live.is_current().map_err(unwatched)? {
                true => {
                    current_at = Instant::now();
                    self.advise(pod)
                }
                false if current_at.elapsed() >= TIDY_PATIENCE => {
                    Advice::Wait("the API server does not answer a watch".into())
                }
                false => Advice::Wait(told.clone()),
            };
            match advice {
                Advice::Evict => return Ok(()),
                Advice::EvictWithOutage(words) => {
                    tell(DrainEvent::Held(&format!("{key}: {words}")));
                    return Ok(());
                }
                Advice::Wait(why) if why == told => {}
                Advice::Wait(why) => {
                    tell(DrainEvent::Pod(&format!("{key} has to wait: {why}")));
                    told = why;
                }
                Advice::Release(release) => {
                    tell(DrainEvent::Held(&format!(
                        "starting a replacement for {key} first"
                    )));
                    let sent = retry_for(RELEASE_PATIENCE, || {
                        self.drain.cluster.release(pod, &release)
                    })
                    .await;
                    if let Some(error) = sent.err().filter(|it| it.kind != ErrorKind::NotFound) {
                        if error.code.is_some() {
                            self.guard.lock().forget(pod);
                        }
                        return Err(for_good(format!(
                            "cannot start its replacement first: {error}"
                        )));
                    }
                }
                Advice::Keep(why, release) => {
                    if let Some(release) = release {
                        self.undo(pod, &release).await;
                    }
                    return Err(for_good(why));
                }
            }
            change.await;
        }
    }

    fn advise(&self, pod: &Pod) -> Advice {
        self.live.with_seen(|seen| {
            let pods = (seen.pods)(&pod.meta.namespace);
            let latest = pods
                .iter()
                .copied()
                .find(|it| it.meta.uid == pod.meta.uid)
                .unwrap_or(pod);
            let nodes = self.live.nodes.read();
            let around = Surroundings {
                limits: &self.limits,
                pods: &pods,
                workload: (seen.workload)(pod.manager_kind(), &pod.family()),
                is_exposed: &|_| false,
                may_gain_nodes: nodes
                    .get(&pod.node)
                    .is_some_and(|it| !it.provider_id.is_empty()),
            };
            self.guard
                .lock()
                .advise(latest, &around, self.drain.clock.now())
        })
    }

    pub fn note_refusal(&self, pod: &Pod) {
        self.guard.lock().note_refusal(pod);
    }

    /// For a node whose drain has ended early: returns to its ReplicaSet each pod that stays.
    pub async fn put_back(&self, node: &str, stays: impl Fn(&Pod) -> bool) {
        let mut releases = self.guard.lock().releases_on(node);
        releases.retain(|it| stays(&it.0));
        join_all(
            releases
                .iter()
                .map(|(pod, release)| self.undo(pod, release)),
        )
        .await;
    }

    async fn undo(&self, pod: &Pod, release: &Release) {
        let tell = |text: String| (self.drain.report)(&pod.node, DrainEvent::Warning(&text));
        match undo(self.drain.cluster, pod, release).await {
            Ok(()) => {
                self.guard.lock().forget(pod);
                tell(format!(
                    "{} is back in its ReplicaSet, which removes the extra pod",
                    pod.key()
                ));
            }
            Err(error) => tell(format!(
                "cannot put {} back in its ReplicaSet; run the same command again: {error}",
                pod.key()
            )),
        }
    }
}

async fn undo(cluster: &Cluster, pod: &Pod, release: &Release) -> Result<(), ApiError> {
    retry_for(TIDY_PATIENCE, || cluster.undo_release(pod, release)).await
}

/// Undoes what a killed run has left on these nodes, for a run that will not finish it. Gives the
/// pods.
pub async fn put_back_released<'a>(
    cluster: &Cluster,
    snapshot: &'a Snapshot,
    nodes: &[&Node],
) -> Result<Vec<&'a Pod>, ApiError> {
    let pods = nodes.iter().flat_map(|it| snapshot.pods_on(it.name()));
    let mut undone = Vec::new();
    for (pod, release) in pods
        .filter(|it| !it.is_terminating())
        .filter_map(|it| Some((it, it.release()?)))
    {
        undo(cluster, pod, &release).await?;
        undone.push(pod);
    }
    Ok(undone)
}
