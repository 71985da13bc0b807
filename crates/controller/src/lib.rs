//! Gives other drainers winddown's order. Internal.
//!
//! Every replica keeps a `cache` of pods and nodes, and answers the API server's eviction reviews:
//! `server` reads them, and `gate` decides by the `turns` of the pod's node. What a drain has done
//! so far is its `progress`, which replicas exchange through a ConfigMap (`sharing`). The holder of
//! the `lease` also keeps the `certificate` and the `registration` current, and evicts on nodes
//! whose NodePool asks for it (`reserve`).
//!
//! Whatever is slow, missing or unsure lets the eviction pass. The process can be killed at any
//! moment.

mod cache;
mod certificate;
mod config;
mod drainer;
mod events;
mod gate;
mod lease;
mod metrics;
mod objects;
mod pools;
mod progress;
mod registration;
mod reserve;
mod review;
mod rules;
mod self_test;
mod server;
mod sharing;
mod turns;

use std::{collections::HashMap, net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Context, Result};
pub use config::Config;
pub use gate::Decision;
use parking_lot::{Mutex, RwLock};
pub use registration::WebhookUrl;
pub use review::Review;
use tokio::{
    signal::unix::{SignalKind, signal},
    task::JoinSet,
};
use tracing::{info, level_filters::LevelFilter};
use tracing_subscriber::{filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};
use winddown_cluster::Cluster;
use winddown_cluster::Connection;
use winddown_core::model::{Text, Timestamp};

/// The name of the Service, the Lease, the Secret, the ConfigMap and the webhook's configuration.
const NAME: &str = "winddown-controller";
/// For housekeeping requests. Shorter than the lease, so that one lost request does not cost it.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(4);
/// A Service sends reviews to a stopping pod for a moment longer, and each that went unanswered
/// would pass.
const SERVICE_LAG: Duration = Duration::from_secs(3);

pub struct Options {
    pub config: Config,
    /// The first of these that can be bound.
    pub listen: Box<[SocketAddr]>,
    /// Health and metrics without TLS.
    pub metrics_listen: Option<Box<[SocketAddr]>>,
    /// `None` registers the Service.
    pub webhook_url: Option<WebhookUrl>,
    /// `None` is that of the pod, or of the kubeconfig's context.
    pub namespace: Option<String>,
    /// A TLS Secret that someone else keeps.
    pub certificate_secret: Option<String>,
    pub certificate_lifetime: Duration,
}

/// What the tasks of one replica share.
struct Controller {
    options: Options,
    namespace: String,
    /// Differs between any two runs.
    identity: String,
    cluster: Cluster,
    cache: RwLock<cache::Cache>,
    /// By node.
    drains: Mutex<HashMap<Text, turns::Drain>>,
    lease: Mutex<lease::Standing>,
    served: Arc<certificate::Served>,
    events: events::Queue,
    metrics: metrics::Metrics,
}

/// Runs until SIGTERM or SIGINT.
pub async fn run(options: Options, connection: &Connection) -> Result<()> {
    // A library's debug lines can hold Secrets, and its warnings repeat ours.
    let ours = Targets::new().with_target(module_path!(), LevelFilter::INFO);
    let log = tracing_subscriber::fmt::layer()
        .json()
        .flatten_event(true)
        .with_target(false);
    tracing_subscriber::registry()
        .with(log.with_writer(std::io::stderr))
        .with(ours)
        .init();

    let (cluster, namespace) = connect(connection, options.namespace.clone()).await?;
    let host = std::env::var("HOSTNAME").unwrap_or_else(|_| NAME.to_owned());
    let (events, outbox) = events::Queue::new();
    let controller = Arc::new(Controller {
        options,
        namespace,
        identity: format!(
            "{host}_{}_{}",
            std::process::id(),
            Timestamp::now().as_microsecond()
        ),
        cluster,
        cache: RwLock::default(),
        drains: Mutex::default(),
        lease: Mutex::default(),
        served: Arc::default(),
        events,
        metrics: metrics::Metrics::default(),
    });
    let (mut terminate, mut interrupt) = (
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
    );

    let mut server = std::pin::pin!(server::Server::bind(&controller)?.serve());
    let mut tasks = JoinSet::new();
    cache::follow(&controller, &mut tasks);
    tasks.spawn(sharing::exchange(controller.clone()));
    tasks.spawn(registration::maintain(controller.clone()));
    tasks.spawn(reserve::carry_out(controller.clone()));
    tasks.spawn(pools::report_bad_annotations(controller.clone()));
    tasks.spawn(self_test::repeat(controller.clone()));
    tasks.spawn(events::send(controller.clone(), outbox));
    info!(
        identity = controller.identity,
        namespace = controller.namespace,
        "started"
    );

    tokio::select! {
        () = lease::campaign(&controller) => {}
        served = &mut server => served.context("the server stopped")?,
        Some(ended) = tasks.join_next() => ended.context("a task stopped")?,
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    let linger = if controller.options.webhook_url.is_none() {
        SERVICE_LAG
    } else {
        Duration::ZERO
    };
    let leave = async { tokio::join!(lease::resign(&controller), tokio::time::sleep(linger)) };
    tokio::select! {
        _ = leave => {}
        _ = server => {}
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    info!("stopped");
    Ok(())
}

/// Removes what a controller has left in the cluster, and names each object that was there.
pub async fn uninstall(connection: &Connection, namespace: Option<String>) -> Result<Vec<String>> {
    let (cluster, namespace) = connect(connection, namespace).await?;
    objects::remove_all(&cluster, &namespace).await
}

async fn connect(connection: &Connection, namespace: Option<String>) -> Result<(Cluster, String)> {
    let cluster = connection.connect().await?;
    let namespace = namespace.unwrap_or_else(|| cluster.client().default_namespace().to_owned());
    anyhow::ensure!(
        review::is_name(&namespace),
        "{namespace:?} is not the name of a namespace"
    );
    Ok((cluster.with_timeout(REQUEST_TIMEOUT), namespace))
}

/// Replicas compare instants, so these are milliseconds of the calendar clock.
fn now() -> i64 {
    Timestamp::now().as_millisecond()
}

/// Logs a fault that repeats only once, and then its end.
struct Trouble {
    task: &'static str,
    last: Option<String>,
}

impl Trouble {
    fn with(task: &'static str) -> Self {
        Self { task, last: None }
    }

    fn note<T>(&mut self, outcome: Result<T, impl std::fmt::Display>) {
        let fault = outcome.err().map(|fault| format!("{fault:#}"));
        match &fault {
            _ if fault == self.last => {}
            Some(fault) => tracing::warn!(fault, "cannot {}; still trying", self.task),
            None => info!("can {} again", self.task),
        }
        self.last = fault;
    }
}
