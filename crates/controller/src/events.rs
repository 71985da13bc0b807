//! Kubernetes events. Each is also a line of the log, and none is waited for.

use std::sync::Arc;

use futures::StreamExt;
use http::Method;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tracing::{info, warn};
use winddown_core::model::{Meta, Text};

use crate::{Controller, NAME};

/// Past this many unsent events, new ones reach only the log.
const BACKLOG: usize = 1024;
const CONCURRENT_REQUESTS: usize = 4;

pub struct Event {
    kind: &'static str,
    object: Meta,
    reason: &'static str,
    message: String,
    is_warning: bool,
}

impl Event {
    pub fn normal(
        kind: &'static str,
        object: &Meta,
        reason: &'static str,
        message: String,
    ) -> Self {
        Self {
            kind,
            object: object.clone(),
            reason,
            message,
            is_warning: false,
        }
    }

    pub fn warning(
        kind: &'static str,
        object: &Meta,
        reason: &'static str,
        message: String,
    ) -> Self {
        Self {
            is_warning: true,
            ..Self::normal(kind, object, reason, message)
        }
    }

    fn namespace(&self) -> &str {
        if self.object.namespace.is_empty() {
            "default"
        } else {
            &self.object.namespace
        }
    }

    fn to_json(&self) -> Value {
        let Meta {
            namespace,
            name,
            uid,
            ..
        } = &self.object;
        let version = match self.kind {
            "NodePool" => "karpenter.sh/v1",
            "ValidatingWebhookConfiguration" => "admissionregistration.k8s.io/v1",
            _ => "v1",
        };
        let now = format!("{:.0}", Timestamp::now());
        json!({
            "metadata": {"generateName": "winddown-"},
            "involvedObject": {"apiVersion": version, "kind": self.kind, "namespace": namespace, "name": name, "uid": uid},
            "type": if self.is_warning { "Warning" } else { "Normal" },
            "reason": self.reason,
            "message": self.message,
            "source": {"component": NAME},
            "firstTimestamp": now, "lastTimestamp": now, "count": 1,
        })
    }
}

pub struct Queue(mpsc::Sender<Event>);

impl Queue {
    pub fn new() -> (Self, mpsc::Receiver<Event>) {
        let (sender, receiver) = mpsc::channel(BACKLOG);
        (Self(sender), receiver)
    }

    pub fn push(&self, event: Event) {
        let (
            Event {
                kind,
                reason,
                message,
                ..
            },
            key,
        ): (_, Text) = (&event, event.object.key());
        if event.is_warning {
            warn!(reason, object = format!("{kind}/{key}"), "{message}");
        } else {
            info!(reason, object = format!("{kind}/{key}"), "{message}");
        }
        _ = self.0.try_send(event);
    }
}

pub async fn send(controller: Arc<Controller>, mut outbox: mpsc::Receiver<Event>) {
    let post = |event: Event| {
        let (cluster, path) = (
            controller.cluster.clone(),
            format!("/api/v1/namespaces/{}/events", event.namespace()),
        );
        async move {
            cluster
                .send(Method::POST, &path, "application/json", &event.to_json())
                .await
        }
    };
    let events = futures::stream::poll_fn(|context| outbox.poll_recv(context));
    let (mut replies, mut trouble) = (
        events.map(post).buffered(CONCURRENT_REQUESTS),
        crate::Trouble::with("record events"),
    );
    while let Some(reply) = replies.next().await {
        trouble.note(reply);
    }
}
