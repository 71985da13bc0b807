//! What is left to do in the API after a boot, a cancelled shutdown or a crash.

use std::{collections::BTreeSet, path::Path, sync::Arc, time::Duration};

use jiff::Timestamp;
use kube::{api::ListParams, core::Request};
use serde_json::Value;
use winddown_cluster::{
    ApiError, Cluster, ErrorKind, Event, StopOptions, decode, persist, resource_of,
};
use winddown_core::{
    model::{Meta, Pod},
    plan::observed::{ShutdownOutcome, ShutdownRecord},
    wording::{count, some_of},
};
use winddown_input::{Converter, Kind};

use crate::{
    api::{COMPONENT, items, mark, statuses},
    host::Host,
    store,
};

const KILLED: i32 = 137;
/// Replacements get ten minutes to become Ready.
const SWEEPS: usize = 60;
const SWEEP_PAUSE: Duration = Duration::from_secs(10);

pub async fn tidy(host: Arc<Host>) {
    let host = &*host;
    until_done(host, "clear the node's mark", |cluster| async move {
        mark::clear(&cluster, host).await
    })
    .await;
    let is_news =
        |it: &ShutdownRecord| store::read::<Timestamp>(store::REPORTED) != Some(it.start_time);
    let Some(record) = &store::last_record().filter(is_news) else {
        return;
    };
    tracing::info!("{}", summary(record));
    until_done(host, "report the last shutdown", |cluster| async move {
        report(&cluster, host, record).await
    })
    .await;
    store::write_or_warn(store::REPORTED, &record.start_time);
    for _ in 0..if host.config.remove_dead_pods {
        SWEEPS
    } else {
        0
    } {
        let Some(cluster) = host.api() else { return };
        match sweep(&cluster, host, record).await {
            Ok(0) => return,
            Ok(_) => {}
            Err(fault) => tracing::warn!("cannot remove dead pods: {fault}"),
        }
        tokio::time::sleep(SWEEP_PAUSE).await;
    }
}

/// After a boot the API may be one of this node's own pods, and take a while.
async fn until_done<Attempt>(host: &Host, what: &'static str, attempt: impl Fn(Cluster) -> Attempt)
where
    Attempt: Future<Output = Result<(), ApiError>>,
{
    let with_api = async || match host.eventual_api().await {
        Some(cluster) => attempt(cluster).await,
        None => Ok(()),
    };
    persist(what, 5, &with_api).await;
}

fn killed(record: &ShutdownRecord) -> Vec<&str> {
    record
        .pods
        .iter()
        .filter(|pod| pod.exit_code == Some(KILLED))
        .map(|pod| pod.pod.as_str())
        .collect()
}

fn summary(record: &ShutdownRecord) -> String {
    let outcome = match record.outcome {
        ShutdownOutcome::Completed => "was completed",
        ShutdownOutcome::Cancelled => "was cancelled",
        ShutdownOutcome::Deadline => "ran out of time",
        ShutdownOutcome::Unfinished => "was cut off",
    };
    let ended = record
        .pods
        .iter()
        .filter(|pod| pod.exit_time.is_some())
        .count();
    let killed = killed(record);
    format!(
        "The shutdown at {:.0} {outcome}: {ended} of {} ended{}. See `winddown replay {}`.",
        record.start_time,
        count(record.pods.len(), "pod"),
        if killed.is_empty() {
            String::new()
        } else {
            format!(", {} by SIGKILL", some_of(killed))
        },
        store::record_path(Path::new(store::RECORDS), record).display(),
    )
}

async fn report(cluster: &Cluster, host: &Host, record: &ShutdownRecord) -> Result<(), ApiError> {
    let was_clean =
        killed(record).is_empty() && record.pods.iter().all(|pod| pod.exit_time.is_some());
    // kubectl looks a Node's events up with its name for a UID.
    let node = Meta {
        name: host.node.clone(),
        uid: host.node.clone(),
        ..Meta::default()
    };
    let event = Event::normal(
        &resource_of(Kind::Node),
        &node,
        "ShutdownSummary",
        summary(record),
    );
    let mut event = if was_clean { event } else { event.warning() };
    // The same shutdown always gets the same name, so a retry adds no second event.
    event.0.metadata.name = Some(format!(
        "{}.{:x}",
        host.node,
        record.start_time.as_nanosecond()
    ));
    event.0.metadata.generate_name = None;
    match cluster.record(event, COMPONENT, Some(&host.node)).await {
        Err(ApiError {
            code: Some(409), ..
        }) => Ok(()),
        sent => sent.map(drop),
    }
}

/// Removes each dead pod for which a Ready one has come since. Gives the number that still wait for
/// theirs.
async fn sweep(cluster: &Cluster, host: &Host, record: &ShutdownRecord) -> Result<usize, ApiError> {
    let converter = Converter::default();
    let pod_of = |object: &Value| converter.pod(&object.to_string()).ok();
    let list = async |namespace: &str, params: ListParams| {
        let request = Request::new(Kind::Pod.api_path(namespace)).list(&params);
        decode::<Value>(&cluster.request(request).await?)
    };
    let own = list(
        "",
        ListParams::default().fields(&format!("spec.nodeName={}", host.node)),
    )
    .await?;
    let dead = items(&own["items"])
        .iter()
        .filter(|it| died_of_shutdown(it))
        .filter_map(pod_of);
    // A Job's pods are its history.
    let dead: Vec<Pod> = dead
        .filter(|pod| pod.is_replaced_elsewhere() && !pod.runs_to_completion())
        .collect();
    let (mut waiting, mut counted) = (0, BTreeSet::new());
    for pod in dead {
        let labels: Vec<String> = pod
            .meta
            .labels
            .iter()
            .map(|(key, value)| format!("{key}={value}"))
            .collect();
        let is_new = |it: &Pod| {
            it.meta.creation_timestamp.map(Timestamp::as_second)
                >= Some(record.start_time.as_second())
        };
        let replaces = |it: &Pod| it.status.ready && it.meta.owner == pod.meta.owner && is_new(it);
        let like = list(
            &pod.meta.namespace,
            ListParams::default().labels(&labels.join(",")),
        )
        .await?;
        let mut replacements = items(&like["items"])
            .iter()
            .filter_map(pod_of)
            .filter(replaces);
        if !replacements.any(|it| counted.insert(it.meta.uid)) {
            waiting += 1;
            continue;
        }
        match cluster.delete(&pod, StopOptions::default()).await {
            Err(fault) if fault.kind != ErrorKind::NotFound => return Err(fault),
            _ => tracing::info!(
                "removed the dead pod {}, which has been replaced",
                pod.key()
            ),
        }
    }
    Ok(waiting)
}

/// A pod that exits with 0 ends Succeeded and without a reason, so its condition decides.
fn died_of_shutdown(object: &Value) -> bool {
    let status = &object["status"];
    matches!(status["phase"].as_str(), Some("Succeeded" | "Failed"))
        && (matches!(
            status["reason"].as_str(),
            Some(statuses::REASON | "NodeShutdown")
        ) || items(&status["conditions"])
            .iter()
            .any(|condition| condition["message"] == statuses::MESSAGE))
}
