//! Kubernetes events. Each is also a line of the log, and none is waited for.

use futures::StreamExt;
use kube::api::ApiResource;
use tokio::sync::mpsc;
use tracing::{info, warn};
use winddown_cluster::{Cluster, Event, Trouble};
use winddown_core::model::Meta;

/// Past this many unsent events, new ones reach only the log.
const BACKLOG: usize = 1024;
const CONCURRENT_REQUESTS: usize = 4;

pub struct Queue(mpsc::Sender<Event>);

impl Queue {
    pub fn new() -> (Self, mpsc::Receiver<Event>) {
        let (sender, receiver) = mpsc::channel(BACKLOG);
        (Self(sender), receiver)
    }

    pub fn normal(&self, kind: &ApiResource, object: &Meta, reason: &str, message: String) {
        info!(
            reason,
            object = format!("{}/{}", kind.kind, object.key()),
            "{message}"
        );
        _ = self
            .0
            .try_send(Event::normal(kind, object, reason, message));
    }

    pub fn warning(&self, kind: &ApiResource, object: &Meta, reason: &str, message: String) {
        warn!(
            reason,
            object = format!("{}/{}", kind.kind, object.key()),
            "{message}"
        );
        _ = self
            .0
            .try_send(Event::normal(kind, object, reason, message).warning());
    }
}

pub async fn send(cluster: Cluster, component: &'static str, mut outbox: mpsc::Receiver<Event>) {
    let events = futures::stream::poll_fn(|context| outbox.poll_recv(context));
    let replies = events.map(|event| cluster.record(event, component, None));
    let (mut replies, mut trouble) = (
        replies.buffered(CONCURRENT_REQUESTS),
        Trouble::with("record events"),
    );
    while let Some(reply) = replies.next().await {
        trouble.note(reply);
    }
}
