//! The routes: reviews, health and metrics.

use std::{
    io,
    net::{SocketAddr, TcpListener},
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use axum::{
    body::{Body, HttpBody},
    extract::State,
    response::{IntoResponse, Response},
    routing::post,
};
use futures::{FutureExt, future::OptionFuture};
use http::{StatusCode, header::CONTENT_TYPE};
use tracing::{info, warn};
use winddown_cluster::serve;
use winddown_core::wording::some_of;

use crate::{
    options::Options,
    replica::Controller,
    review::{Decision, Review},
};

/// An object's annotations can take a quarter of this; the rest of a review is about a kilobyte.
const LARGEST_REVIEW: usize = 1 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Server {
    secure: Option<TcpListener>,
    plain: Option<TcpListener>,
}

impl Server {
    pub fn bind(options: &Options) -> Result<Self> {
        let bind = |addresses: &[SocketAddr]| {
            let listener = TcpListener::bind(addresses)
                .with_context(|| format!("cannot listen on {}", some_of(addresses)))?;
            info!(address = %listener.local_addr()?, "listening");
            anyhow::Ok(listener)
        };
        if options.observes_only {
            return Ok(Self {
                secure: None,
                plain: Some(bind(
                    options.metrics_listen.as_ref().unwrap_or(&options.listen),
                )?),
            });
        }
        let secure = Some(bind(&options.listen)?);
        Ok(Self {
            secure,
            plain: options.metrics_listen.as_deref().map(bind).transpose()?,
        })
    }

    pub async fn serve(self, controller: Arc<Controller>) -> io::Result<()> {
        let (health, certificate) = (
            serve::health_routes(controller.clone()),
            controller.served.clone(),
        );
        // `--webhook-url` may have any path.
        let all = health
            .clone()
            .fallback_service(post(review).with_state(controller));
        let secure =
            OptionFuture::from(self.secure.map(|it| serve::with_tls(it, certificate, all)));
        let plain = OptionFuture::from(self.plain.map(|it| serve::plain(it, health)));
        tokio::try_join!(secure.map(Option::transpose), plain.map(Option::transpose)).map(drop)
    }
}

async fn review(State(controller): State<Arc<Controller>>, body: Body) -> Response {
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
