//! What a long-running process offers its supervisor: health, metrics and an answer to signals.

use std::{io, net::TcpListener, sync::Arc};

use axum::{Router, routing::get};
use axum_server::{
    accept::NoDelayAcceptor,
    tls_rustls::{RustlsAcceptor, RustlsConfig},
};
use http::{StatusCode, header::CONTENT_TYPE};
use prometheus_client::{encoding::text::encode, registry::Registry};
use rustls::{ServerConfig, crypto::CryptoProvider, server::ResolvesServerCert};
use tokio::signal::unix::{Signal, SignalKind, signal};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub trait Health: Send + Sync + 'static {
    /// Whether it is ready, and its state in words.
    fn readiness(&self) -> (bool, String);
    fn metrics(&self) -> Registry;
}

/// `/healthz`, `/readyz` and `/metrics`.
pub fn health_routes(health: Arc<dyn Health>) -> Router {
    let measured = health.clone();
    let readiness = async move || match health.readiness() {
        (true, words) => (StatusCode::OK, words + "\n"),
        (false, words) => (StatusCode::SERVICE_UNAVAILABLE, words + "\n"),
    };
    let metrics = async move || {
        let mut text = String::new();
        encode(&mut text, &measured.metrics()).expect("a String takes any text");
        ([(CONTENT_TYPE, OPEN_METRICS)], text)
    };
    let routes = Router::new().route("/healthz", get(async || "ok\n"));
    routes
        .route("/readyz", get(readiness))
        .route("/metrics", get(metrics))
}

pub async fn plain(listener: TcpListener, routes: Router) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    axum::serve(tokio::net::TcpListener::from_std(listener)?, routes).await
}

#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange, and is what the Kubernetes client uses"
)]
pub fn crypto() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

pub async fn with_tls(
    listener: TcpListener,
    certificate: Arc<dyn ResolvesServerCert>,
    routes: Router,
) -> io::Result<()> {
    let tls = ServerConfig::builder_with_provider(crypto().into());
    let tls = tls
        .with_safe_default_protocol_versions()
        .map_err(io::Error::other)?;
    let mut tls = tls.with_no_client_auth().with_cert_resolver(certificate);
    tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    let acceptor = RustlsAcceptor::new(RustlsConfig::from_config(Arc::new(tls)));
    listener.set_nonblocking(true)?;
    let server = axum_server::from_tcp(listener)?.acceptor(acceptor.acceptor(NoDelayAcceptor));
    server.serve(routes.into_make_service()).await
}

/// SIGTERM and SIGINT.
pub struct StopSignals(Signal, Signal);

impl StopSignals {
    pub fn listen() -> io::Result<Self> {
        Ok(Self(
            signal(SignalKind::terminate())?,
            signal(SignalKind::interrupt())?,
        ))
    }

    pub async fn next(&mut self) {
        tokio::select! { _ = self.0.recv() => {}, _ = self.1.recv() => {} }
    }
}
