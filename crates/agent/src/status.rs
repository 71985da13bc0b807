//! Health and metrics over HTTP.

use std::{future::ready, net::TcpListener, sync::Arc};

use prometheus_client::{
    metrics::{counter::Counter, gauge::Gauge},
    registry::Registry,
};
use tokio::sync::watch;
use winddown_cluster::{
    persist,
    serve::{self, Health},
};

#[derive(Default)]
pub struct Status {
    armed: Gauge,
    state: watch::Sender<String>,
    pub delay_limit_seconds: Gauge,
    pub fence_is_nri: Gauge,
    pub shutting_down: Gauge,
    pub api_connected: Gauge,
    pub evictions: Counter,
    pub refused_evictions: Counter,
}

impl Status {
    /// Whether the words are new.
    pub fn set_state(&self, is_armed: bool, words: &str) -> bool {
        self.armed.set(is_armed.into());
        self.state.send_replace(words.to_owned()) != words
    }

    pub fn is_armed(&self) -> bool {
        self.armed.get() == 1
    }
}

impl Health for Status {
    fn readiness(&self) -> (bool, String) {
        (self.is_armed(), self.state.borrow().clone())
    }

    fn metrics(&self) -> Registry {
        let mut registry = Registry::with_prefix("winddown_agent");
        for (name, help, gauge) in [
            (
                "shutdown_armed",
                "Whether the agent would stop the pods if the node shut down now",
                &self.armed,
            ),
            (
                "shutdown_delay_limit_seconds",
                "For how long logind waits",
                &self.delay_limit_seconds,
            ),
            (
                "shutdown_fence_nri",
                "Whether a shutdown would leave the kubelet running, and fence it through NRI",
                &self.fence_is_nri,
            ),
            (
                "shutdown_in_progress",
                "Whether a shutdown has been announced",
                &self.shutting_down,
            ),
            (
                "api_connected",
                "Whether the node's pods are being watched",
                &self.api_connected,
            ),
        ] {
            registry.register(name, help, gauge.clone());
        }
        registry.register(
            "evictions",
            "Pods evicted under a soft threshold",
            self.evictions.clone(),
        );
        registry.register(
            "evictions_refused",
            "Evictions that the API refused",
            self.refused_evictions.clone(),
        );
        registry
    }
}

/// A port that is taken must not cost the node its shutdown, so this only warns and tries again.
pub async fn serve(status: Arc<Status>, address: String) {
    let bind =
        || ready(TcpListener::bind(&address).map_err(|it| format!("listen: {address}: {it}")));
    let listener = persist("serve health and metrics", 60, bind).await;
    _ = serve::plain(listener, serve::health_routes(status)).await;
}
