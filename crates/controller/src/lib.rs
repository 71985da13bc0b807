//! Gives other drainers winddown's order. Internal.
//!
//! Every replica keeps a `cache` of the cluster and answers the API server's eviction reviews:
//! `server` reads them, and `webhook` puts them to `winddown_core::stop`. Replicas exchange each
//! drain's checkpoint through a ConfigMap (`sharing`). The `leader` also evicts on nodes whose
//! NodePool asks for it, and keeps the `certificate` and the `registration` current.
//!
//! It also keeps a verdict for every node (`warnings`), and records how pods end (`memory`). The
//! `extender` shares the cache.
//!
//! Whatever is slow, missing or unsure lets the eviction pass. The process can be killed at any
//! moment.

mod cache;
mod certificate;
mod drains;
mod events;
pub mod extender;
mod health;
mod leader;
mod log;
mod memory;
mod metrics;
mod objects;
mod options;
mod pools;
mod registration;
mod replica;
mod review;
mod self_test;
mod server;
mod sharing;
mod surges;
#[cfg(test)]
mod tests;
mod warnings;
mod webhook;

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};
pub use options::{Options, WebhookUrl};
use parking_lot::Mutex;
pub use review::{Decision, Review};
use tokio::{task::JoinSet, time::sleep};
use tracing::info;
use winddown_cluster::{Clock, Cluster, Connection, Election, serve::StopSignals};
use winddown_core::surge::Guard;

use crate::{options::NAME, replica::Controller};

/// For housekeeping requests. Shorter than the lease, so that one lost request does not cost it.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(4);
/// A Service sends reviews to a stopping pod for a moment longer, and each that went unanswered
/// would pass.
const SERVICE_LAG: Duration = Duration::from_secs(3);

impl Controller {
    /// Starts every task that needs no port.
    fn start(
        options: Options,
        cluster: Cluster,
        namespace: String,
        clock: Clock,
    ) -> (Arc<Self>, JoinSet<()>) {
        let (events, outbox) = events::Queue::new();
        let controller = Arc::new(Self {
            election: Election::new(cluster.clone(), namespace.clone(), NAME),
            guard: Mutex::new(Guard::new(options.config.guard_spec())),
            options,
            namespace,
            cluster,
            clock,
            cache: Arc::default(),
            drains: Mutex::default(),
            served: Arc::default(),
            events,
            metrics: metrics::Metrics::default(),
            warnings: Mutex::default(),
        });
        let mut tasks = JoinSet::new();
        cache::follow(
            &controller.cache,
            &controller.cluster,
            clock,
            cache::Uses {
                outages: controller.options.config.avoids_outages()
                    && !controller.options.observes_only,
                verdicts: true,
                preemption: false,
            },
            &mut tasks,
        );
        if controller.options.observes_only {
            _ = controller.cache.has_checkpoints.set(());
        } else {
            tasks.spawn(surges::put_back_abandoned(controller.clone()));
            tasks.spawn(sharing::exchange(controller.clone()));
            tasks.spawn(registration::maintain(controller.clone()));
            tasks.spawn(leader::evict(controller.clone()));
            tasks.spawn(self_test::repeat(controller.clone()));
        }
        tasks.spawn(pools::report_bad_annotations(controller.clone()));
        tasks.spawn(events::send(controller.cluster.clone(), NAME, outbox));
        (controller, tasks)
    }

    /// A leader registers the webhook, so it has to be able to answer.
    async fn stand_for_election(&self) {
        while !self.cache.is_filled() {
            sleep(Duration::from_millis(50)).await;
        }
        self.election.run_leader_election().await;
    }
}

/// Runs until SIGTERM or SIGINT.
pub async fn run(options: Options, connection: &Connection) -> Result<()> {
    log::start();
    let (cluster, namespace) = connect(connection, options.namespace.clone()).await?;
    let mut signals = StopSignals::listen()?;
    let server = server::Server::bind(&options)?;
    let (controller, mut tasks) = Controller::start(options, cluster, namespace, Clock::Calendar);
    tasks.spawn(warnings::keep_current(controller.clone()));
    tasks.spawn(memory::record(controller.clone()));
    let mut server = std::pin::pin!(server.serve(controller.clone()));
    info!(
        identity = controller.election.identity,
        namespace = controller.namespace,
        "started"
    );

    tokio::select! {
        () = controller.stand_for_election() => {}
        served = &mut server => served.context("the server stopped")?,
        Some(ended) = tasks.join_next() => ended.context("a task stopped")?,
        () = signals.next() => {}
    }
    let linger = SERVICE_LAG
        * u32::from(controller.options.webhook_url.is_none() && !controller.options.observes_only);
    let resign = async {
        if let Err(fault) = controller.election.resign().await {
            tracing::warn!(%fault, "cannot give up the Lease; it will run out");
        }
    };
    tokio::select! {
        _ = async { tokio::join!(resign, sleep(linger)) } => {}
        _ = server => {}
        () = signals.next() => {}
    }
    info!("stopped");
    Ok(())
}

/// Removes what a controller has left in the cluster, and names each object that was there.
pub async fn uninstall(
    connection: &Connection,
    namespace: Option<String>,
    is_mutating: bool,
) -> Result<Vec<String>> {
    let (cluster, namespace) = connect(connection, namespace).await?;
    objects::remove_all(&cluster, &namespace, is_mutating).await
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
