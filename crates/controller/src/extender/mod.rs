//! Serves kube-scheduler's `preempt` verb. `winddown_core` chooses the victims.

mod answer;
mod protocol;
mod spending;

use std::{
    collections::HashMap,
    net::{SocketAddr, TcpListener},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use axum::{
    body::{HttpBody, to_bytes},
    extract::Request,
    routing::post,
};
use http::StatusCode;
use parking_lot::Mutex;
use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::ConstGauge, histogram::Histogram},
    registry::Registry,
};
use protocol::Question;
use tokio::{
    task::JoinSet,
    time::{Instant, timeout},
};
use winddown_cluster::{
    Clock, Cluster, Connection,
    serve::{self, Health, StopSignals},
};
use winddown_core::{
    model::{Pod, Text},
    plan::preemption::Policy,
};

use crate::{
    cache::{self, Caches, Uses},
    events,
};

/// Without `nodeCacheCapable`, a request holds every victim in full.
const REQUEST_BYTES: usize = 64 << 20;
/// The scheduler waits for 5 s, and schedules nothing meanwhile.
const READ_TIMEOUT: Duration = Duration::from_secs(5);
const API_TIMEOUT: Duration = Duration::from_secs(2);

struct Extender {
    policy: Policy,
    cluster: Cluster,
    cache: Arc<Caches>,
    events: events::Queue,
    /// By UID: the pods that have just been given a node, each nominated to it.
    promised: Mutex<HashMap<Text, (Pod, Instant)>>,
    /// By UID: the last event of each pod. The scheduler asks again and again for one that waits.
    told: Mutex<HashMap<Text, (String, Instant)>>,
    answers: Family<[(&'static str, &'static str); 1], Counter>,
    seconds: Histogram,
    spent: Counter,
}

/// Runs until SIGTERM or SIGINT. It listens at the first of the addresses that can be bound.
pub async fn run(policy: Policy, listen: &[SocketAddr], connection: &Connection) -> Result<()> {
    crate::log::start();
    let (cluster, mut signals) = (connection.connect().await?, StopSignals::listen()?);
    let listener =
        TcpListener::bind(listen).with_context(|| format!("cannot listen at {}", listen[0]))?;
    let ((events, outbox), mut tasks) = (events::Queue::new(), JoinSet::new());
    let extender = Arc::new(Extender {
        policy,
        cluster: cluster.with_timeout(API_TIMEOUT),
        cache: Arc::default(),
        events,
        promised: Mutex::default(),
        told: Mutex::default(),
        answers: Family::default(),
        seconds: Histogram::new([0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.5, 2.0]),
        spent: Counter::default(),
    });
    cache::follow(
        &extender.cache,
        &cluster,
        Clock::Calendar,
        Uses {
            preemption: true,
            ..Uses::default()
        },
        &mut tasks,
    );
    tasks.spawn(events::send(cluster, "winddown-extender", outbox));
    let routes = serve::health_routes(extender.clone()).route(
        "/preempt",
        post(move |request| preempt(extender.clone(), request)),
    );
    tracing::info!(policy = policy.name(), address = %listener.local_addr()?, "started");
    tokio::select! {
        served = serve::plain(listener, routes) => served.context("the server stopped")?,
        Some(ended) = tasks.join_next() => ended.context("a task stopped")?,
        () = signals.next() => {}
    }
    Ok(())
}

async fn preempt(
    extender: Arc<Extender>,
    request: Request,
) -> (StatusCode, [(&'static str, &'static str); 1], String) {
    let began = Instant::now();
    let (status, kind, outcome, body) = match read(request).await {
        Ok(question) => {
            let (outcome, body) = extender.answer(&question).await;
            (
                StatusCode::OK,
                "application/json",
                outcome,
                body.to_string(),
            )
        }
        Err((status, why)) => (status, "text/plain; charset=utf-8", "invalid", why + "\n"),
    };
    extender
        .answers
        .get_or_create(&[("outcome", outcome)])
        .inc();
    extender.seconds.observe(began.elapsed().as_secs_f64());
    (status, [("content-type", kind)], body)
}

async fn read(request: Request) -> Result<Question, (StatusCode, String)> {
    let too_large = || {
        (
            StatusCode::PAYLOAD_TOO_LARGE,
            format!(
                "the limit is {} MiB; set nodeCacheCapable",
                REQUEST_BYTES >> 20
            ),
        )
    };
    if request.body().size_hint().lower() > REQUEST_BYTES as u64 {
        return Err(too_large());
    }
    let body = timeout(READ_TIMEOUT, to_bytes(request.into_body(), REQUEST_BYTES)).await;
    let body = body
        .map_err(|_| {
            (
                StatusCode::REQUEST_TIMEOUT,
                "the request did not end".into(),
            )
        })?
        .map_err(|_| too_large())?;
    Question::parse(&body).map_err(|why| {
        (
            StatusCode::BAD_REQUEST,
            format!("this is no ExtenderPreemptionArgs: {why}"),
        )
    })
}

impl Health for Extender {
    fn readiness(&self) -> (bool, String) {
        match self.cache.can_judge_preemption() {
            true => (true, "ok".into()),
            false => (
                false,
                "its copy of the pods, nodes and budgets is not in step".into(),
            ),
        }
    }

    fn metrics(&self) -> Registry {
        let mut registry = Registry::with_prefix("winddown_extender");
        registry.register(
            "answers",
            "Requests of the scheduler, by outcome",
            self.answers.clone(),
        );
        registry.register(
            "answer_duration_seconds",
            "Time taken to answer",
            self.seconds.clone(),
        );
        registry.register(
            "disruptions_spent",
            "Pods entered in a budget's disruptedPods",
            self.spent.clone(),
        );
        registry.register(
            "in_step",
            "1 if it answers from a current cache",
            ConstGauge::new(i64::from(self.cache.can_judge_preemption())),
        );
        registry.register(
            "cached_pods",
            "Pods in its cache",
            ConstGauge::new(self.cache.pods.read().by_key.len() as i64),
        );
        registry
    }
}
