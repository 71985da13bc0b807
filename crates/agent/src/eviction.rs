//! Soft eviction: one pod at a time, in the kubelet's order, through the Eviction API.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use tokio::time::{sleep, timeout};
use winddown_cluster::{Cluster, ErrorKind, Event, StopOptions, Trouble, resource_of};
use winddown_core::{
    model::{
        Pod,
        kubelet::Threshold,
        stats::{NodeStats, Summary},
    },
    plan::{agent::Pressure, eviction::rank},
};
use winddown_input::Kind;

use crate::{api::COMPONENT, cri::Runtime, host::Host, inventory::Inventory};

/// As often as the kubelet's own eviction looks. Its figures change every 10 to 15 s.
const CALM_PERIOD: Duration = Duration::from_secs(10);
/// Once a threshold is met, new figures should not wait.
const PRESSED_PERIOD: Duration = Duration::from_secs(5);
/// For a kubelet to clean up after a pod's grace; it gives itself as long.
const CLEANUP_SECONDS: u64 = 30;
const UNREADABLE: &str = "the kubelet's statistics cannot be read";

/// The pods are nearly all of the statistics, and matter only when one has to go.
#[derive(Deserialize)]
struct NodeOnly {
    node: NodeStats,
}

pub async fn watch(host: Arc<Host>) {
    let mut pressure = Pressure::new(host.config.soft_thresholds());
    let mut trouble = Trouble::with("carry out soft eviction");
    loop {
        trouble.note(pass(&host, &mut pressure).await);
        sleep(if pressure.is_calm() {
            CALM_PERIOD
        } else {
            PRESSED_PERIOD
        })
        .await;
    }
}

async fn pass(host: &Host, pressure: &mut Pressure) -> Result<()> {
    let cluster = host.api().context("it needs a kubeconfig")?;
    let path = format!("/api/v1/nodes/{}/proxy/stats/summary", host.node);
    let text = cluster.get(&path).await.context("no statistics")?;
    let NodeOnly { node } = serde_json::from_str(&text).context(UNREADABLE)?;
    let of_node = Summary {
        node,
        ..Summary::default()
    };
    let Some(threshold) = pressure.read(&of_node, Timestamp::now()).cloned() else {
        return Ok(());
    };
    let summary: Summary = serde_json::from_str(&text).context(UNREADABLE)?;
    if host.status.shutting_down.get() == 1 {
        return Ok(());
    }
    let runtime = host.runtime()?;
    let inventory = Inventory::take(host, &runtime).await?;
    // A pod of unknown priority could be a critical one.
    let pods = inventory
        .pods
        .iter()
        .filter(|found| !found.is_guessed)
        .map(|found| &found.pod);
    let ranking = rank(
        pods,
        Some(&summary),
        threshold.signal,
        inventory.node.version,
    );
    // It may be that of an earlier agent. One that is stuck holds up no others.
    let is_leaving = |pod: &&Pod| {
        pod.status.disruption_reason == "EvictionByEvictionAPI"
            && pod.meta.deletion_timestamp > Some(Timestamp::now())
    };
    let leaving = match ranking.iter().map(|ranked| ranked.pod).find(is_leaving) {
        Some(pod) => pod,
        None => {
            evict_first(
                &cluster,
                host,
                ranking.iter().map(|ranked| ranked.pod).collect(),
                &threshold,
            )
            .await?
        }
    };
    let limit = Duration::from_secs(leaving.grace_seconds().unsigned_abs() + CLEANUP_SECONDS);
    _ = timeout(limit, ended(&cluster, &runtime, leaving)).await;
    pressure.relieved(Timestamp::now());
    Ok(())
}

/// A pod that a budget or a webhook protects is passed over.
async fn evict_first<'a>(
    cluster: &Cluster,
    host: &Host,
    pods: Vec<&'a Pod>,
    threshold: &Threshold,
) -> Result<&'a Pod> {
    let cause = format!("{} is below {}", threshold.signal, threshold.written);
    for pod in pods.into_iter().filter(|pod| !pod.is_terminating()) {
        let grace = host.config.eviction_grace_seconds(pod);
        match cluster.evict(pod, StopOptions::with_grace(grace)).await {
            Ok(()) => {
                host.status.evictions.inc();
                tracing::info!("evicted {} with {grace}s of grace: {cause}", pod.key());
                let message = format!("Evicted with {grace}s of grace: the node's {cause}.");
                let event = Event::normal(&resource_of(Kind::Pod), &pod.meta, "Evicted", message);
                _ = cluster
                    .record(event.warning(), COMPONENT, Some(&host.node))
                    .await;
                return Ok(pod);
            }
            Err(fault)
                if matches!(
                    fault.kind,
                    ErrorKind::Budget | ErrorKind::Admission | ErrorKind::Permanent
                ) =>
            {
                host.status.refused_evictions.inc();
                tracing::info!("passed over {}: {fault}", pod.key());
            }
            // It may have been evicted all the same, or have gone by itself, so the next pass looks
            // again.
            Err(fault) => bail!("cannot evict {}: {fault}", pod.key()),
        }
    }
    bail!("{cause}, but no pod can be evicted")
}

/// Its memory is free once its containers have ended, and its disk once the kubelet has removed it.
async fn ended(cluster: &Cluster, runtime: &Runtime, pod: &Pod) {
    while !runtime
        .running(Some(&pod.meta.uid))
        .await
        .is_ok_and(|running| running.is_empty())
    {
        sleep(Duration::from_millis(500)).await;
    }
    let removed = async {
        let object = cluster.pod(&pod.meta.namespace, &pod.meta.name);
        while object
            .get::<Value>()
            .await
            .is_ok_and(|it| it["metadata"]["uid"] == pod.meta.uid.as_str())
        {
            sleep(Duration::from_millis(500)).await;
        }
    };
    _ = timeout(Duration::from_secs(CLEANUP_SECONDS), removed).await;
}
