//! The whole cluster's pods and workloads, for decisions that look beyond one node.

use std::time::Duration;

use futures::{StreamExt, future::join_all};
use parking_lot::Mutex;
use tokio::{
    sync::{mpsc, watch},
    time::{Instant, sleep, timeout},
};
use winddown_cluster::{
    ApiError, ByKey, Cache, Change, Changes, Cluster, ErrorKind, Index, Need, Scope, in_namespace,
};
use winddown_core::{
    model::{Node, Pod, Workload},
    roll::Seen,
};
use winddown_input::Kind;

const WORKLOAD_KINDS: [Kind; 3] = [Kind::Deployment, Kind::StatefulSet, Kind::DaemonSet];
/// A burst of changes causes one look.
const GATHER: Duration = Duration::from_millis(20);
const TICK: Duration = Duration::from_secs(1);
/// An API server that has just started forbids everything for a moment.
const FORBIDDEN_FOR: Duration = Duration::from_secs(6);

pub(crate) enum PodNews {
    Listed,
    Changed(Box<Pod>),
    Removed(Box<Pod>),
}

#[derive(Default)]
pub(crate) struct Live {
    pub pods: Cache<ByKey<Pod>>,
    pub nodes: Cache<ByKey<Node>>,
    workloads: [Cache<ByKey<Workload>>; 3],
    changed: watch::Sender<()>,
    /// When the present run of refusals began, when the last came, and what it said.
    denial: Mutex<Option<(Instant, Instant, ApiError)>>,
    listener: Mutex<Option<mpsc::UnboundedSender<PodNews>>>,
}

impl Live {
    pub async fn follow(&self, cluster: &Cluster) -> ! {
        let tell = |change: &Change<Pod>| {
            let Some(listener) = &*self.listener.lock() else {
                return;
            };
            _ = listener.send(match change {
                Change::Listed(_) => PodNews::Listed,
                Change::Changed(pod) => PodNews::Changed(pod.clone().into()),
                Change::Removed(pod) => PodNews::Removed(pod.clone().into()),
                Change::Lost(_) => return,
            });
        };
        let workloads = self.workloads.iter().zip(WORKLOAD_KINDS);
        tokio::join!(
            self.fill(&self.pods, cluster.watch_pods(&Scope::default()), tell),
            self.fill(&self.nodes, cluster.watch_nodes(), |_| {}),
            join_all(workloads.map(|(cache, kind)| self.fill(
                cache,
                cluster.watch_workloads(kind),
                |_| {}
            ))),
        );
        unreachable!("a watch never ends")
    }

    async fn fill<I: Index<Item: Send>>(
        &self,
        cache: &Cache<I>,
        changes: Changes<I::Item>,
        tell: impl Fn(&Change<I::Item>) + Send + Sync,
    ) {
        let changes = changes.inspect(|change| {
            if let Change::Lost(
                error @ ApiError {
                    kind: ErrorKind::Forbidden,
                    ..
                },
            ) = change
            {
                let mut denial = self.denial.lock();
                let recent = denial.take().filter(|it| it.1.elapsed() < FORBIDDEN_FOR);
                *denial = Some((
                    recent.map_or_else(Instant::now, |it| it.0),
                    Instant::now(),
                    error.clone(),
                ));
            }
            tell(change);
            self.changed.send_replace(());
        });
        cache
            .follow("watch the cluster", Need::Required, changes.boxed())
            .await;
    }

    /// Each item has reached the cache by the time that it is received.
    pub fn listen(&self) -> mpsc::UnboundedReceiver<PodNews> {
        let (sender, receiver) = mpsc::unbounded_channel();
        *self.listener.lock() = Some(sender);
        receiver
    }

    /// False while a watch is lost. An error if one is forbidden.
    pub fn is_current(&self) -> Result<bool, ApiError> {
        match &*self.denial.lock() {
            Some((since, last, error))
                if *last - *since >= FORBIDDEN_FOR && last.elapsed() < FORBIDDEN_FOR =>
            {
                Err(error.clone())
            }
            _ => Ok(self.pods.is_current()
                && self.nodes.is_current()
                && self.workloads.iter().all(Cache::is_current)),
        }
    }

    /// Resolves on the next change after this call, or after a second.
    pub fn next_change(&self) -> impl Future<Output = ()> + use<> {
        let mut changed = self.changed.subscribe();
        async move {
            _ = timeout(TICK, changed.changed()).await;
            sleep(GATHER).await;
        }
    }

    pub fn with_seen<T>(&self, read: impl FnOnce(&Seen) -> T) -> T {
        let (pods, workloads) = (self.pods.read(), self.workloads.each_ref().map(Cache::read));
        read(&Seen {
            pods: &|namespace| match namespace {
                "" => pods.values().map(|it| &**it).collect(),
                _ => in_namespace(&pods, namespace).collect(),
            },
            workload: &|kind, key| {
                let at = WORKLOAD_KINDS.iter().position(|it| it.name() == kind)?;
                workloads[at].get(key).map(|it| &**it)
            },
        })
    }
}
