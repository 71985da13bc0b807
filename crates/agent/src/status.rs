//! Health and metrics over HTTP.

use std::sync::Arc;

use axum::{Router, extract::State, routing::get};
use http::{StatusCode, header::CONTENT_TYPE};
use prometheus_client::{
    encoding::text::encode,
    metrics::{counter::Counter, gauge::Gauge},
    registry::Registry,
};
use tokio::{net::TcpListener, sync::watch};

use crate::{backoff::Backoff, host::Host};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

#[derive(Default)]
pub struct Status {
    armed: Gauge,
    state: watch::Sender<String>,
    pub delay_limit_seconds: Gauge,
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

    fn metrics(&self) -> String {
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
        let mut text = String::new();
        _ = encode(&mut text, &registry);
        text
    }
}

/// A port that is taken must not cost the node its shutdown, so this only warns and tries again.
pub async fn serve(host: Arc<Host>) {
    let readiness = |State(host): State<Arc<Host>>| async move {
        let code = if host.status.is_armed() {
            StatusCode::OK
        } else {
            StatusCode::SERVICE_UNAVAILABLE
        };
        (code, format!("{}\n", *host.status.state.borrow()))
    };
    let metrics = |State(host): State<Arc<Host>>| async move {
        ([(CONTENT_TYPE, OPEN_METRICS)], host.status.metrics())
    };
    let routes = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness));
    let routes = routes
        .route("/metrics", get(metrics))
        .with_state(host.clone());
    let (address, mut backoff) = (host.config.listen.as_str(), Backoff::up_to_seconds(60));
    let listener = loop {
        match TcpListener::bind(address).await {
            Ok(listener) => break listener,
            Err(fault) if backoff.is_fresh() => {
                tracing::warn!("listen: no health or metrics at {address}: {fault}")
            }
            Err(_) => {}
        }
        backoff.wait().await;
    };
    _ = axum::serve(listener, routes).await;
}
