//! The routes: reviews, health and metrics.

use std::{
    io,
    net::{SocketAddr, TcpListener},
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use axum::{
    Router,
    body::{Body, HttpBody},
    extract::State,
    response::{IntoResponse, Response},
    routing::{get, post},
};
use axum_server::{
    accept::NoDelayAcceptor,
    tls_rustls::{RustlsAcceptor, RustlsConfig},
};
use http::{StatusCode, header::CONTENT_TYPE};
use rustls::ServerConfig;
use tracing::{info, warn};
use winddown_core::wording::some_of;

use crate::{Controller, certificate::crypto, gate::Decision, review::Review};

/// An object's annotations can take a quarter of this; the rest of a review is about a kilobyte.
const LARGEST_REVIEW: usize = 1 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(1);
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Shared = State<Arc<Controller>>;

pub struct Server {
    controller: Arc<Controller>,
    secure: TcpListener,
    plain: Option<TcpListener>,
}

impl Server {
    pub fn bind(controller: &Arc<Controller>) -> Result<Self> {
        let bind = |addresses: &[SocketAddr]| {
            let listener = TcpListener::bind(addresses)
                .with_context(|| format!("cannot listen on {}", some_of(addresses)))?;
            listener.set_nonblocking(true)?;
            info!(address = %listener.local_addr()?, "listening");
            anyhow::Ok(listener)
        };
        let secure = bind(&controller.options.listen)?;
        let plain = controller
            .options
            .metrics_listen
            .as_deref()
            .map(bind)
            .transpose()?;
        Ok(Self {
            controller: controller.clone(),
            secure,
            plain,
        })
    }

    pub async fn serve(self) -> io::Result<()> {
        let status = Router::new()
            .route("/healthz", get(async || "ok\n"))
            .route("/readyz", get(readiness))
            .route("/metrics", get(metrics))
            .with_state(self.controller.clone());
        // `--webhook-url` may have any path.
        let all = status
            .clone()
            .fallback_service(post(review).with_state(self.controller.clone()));

        let tls = ServerConfig::builder_with_provider(crypto().into())
            .with_safe_default_protocol_versions();
        let mut tls = tls
            .map_err(io::Error::other)?
            .with_no_client_auth()
            .with_cert_resolver(self.controller.served.clone());
        tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        let acceptor =
            RustlsAcceptor::new(RustlsConfig::from_config(Arc::new(tls))).acceptor(NoDelayAcceptor);
        let secure = axum_server::from_tcp(self.secure)?
            .acceptor(acceptor)
            .serve(all.into_make_service());
        match self.plain {
            Some(plain) => tokio::try_join!(
                secure,
                axum_server::from_tcp(plain)?.serve(status.into_make_service())
            )
            .map(drop),
            None => secure.await,
        }
    }
}

/// The self-test is left out: it goes through the Service, which has only ready replicas.
async fn readiness(State(controller): Shared) -> (StatusCode, &'static str) {
    if !controller.cache.read().is_filled() {
        (
            StatusCode::SERVICE_UNAVAILABLE,
            "still reading pods and nodes\n",
        )
    } else if controller.served.current().is_none() {
        (StatusCode::SERVICE_UNAVAILABLE, "no certificate yet\n")
    } else {
        (StatusCode::OK, "ok\n")
    }
}

async fn metrics(State(controller): Shared) -> impl IntoResponse {
    ([(CONTENT_TYPE, OPEN_METRICS)], controller.metrics_text())
}

async fn review(State(controller): Shared, body: Body) -> Response {
    let began = Instant::now();
    let review = match read(body).await {
        Ok(review) => review,
        // The API server lets the eviction pass on any status but 200.
        Err(refusal) => {
            controller
                .metrics
                .count_review("malformed", began.elapsed());
            return refusal.into_response();
        }
    };
    let decision = match &review.eviction {
        Ok(eviction) => controller.decide(eviction).await,
        Err(why) => Decision::Unsure(why.clone()),
    };
    if let (Decision::Unsure(why), Ok(eviction)) = (&decision, &review.eviction) {
        warn!(
            pod = format!("{}/{}", eviction.namespace, eviction.name),
            why, "let an eviction pass unchecked"
        );
    }
    controller
        .metrics
        .count_review(decision.label(), began.elapsed());
    (
        [(CONTENT_TYPE, "application/json")],
        review.answer(&decision).to_string(),
    )
        .into_response()
}

async fn read(body: Body) -> Result<Review, (StatusCode, String)> {
    let too_large = || {
        (
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("a review must arrive whole, in {LARGEST_REVIEW} bytes at most\n"),
        )
    };
    if body.size_hint().lower() > LARGEST_REVIEW as u64 {
        return Err(too_large());
    }
    let bytes =
        tokio::time::timeout(BODY_TIMEOUT, axum::body::to_bytes(body, LARGEST_REVIEW)).await;
    let bytes = bytes.map_err(|_| {
        (
            StatusCode::REQUEST_TIMEOUT,
            "the body did not arrive in time\n".to_owned(),
        )
    })?;
    Review::parse(&bytes.map_err(|_| too_large())?).map_err(|fault| {
        (
            StatusCode::BAD_REQUEST,
            format!("this is not an AdmissionReview: {fault}\n"),
        )
    })
}
