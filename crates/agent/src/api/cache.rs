//! Keeps on file all that a plan needs from the API, so that it outlasts both the API and the
//! agent.

use std::{collections::BTreeSet, fs, path::PathBuf, sync::Arc};

use futures::StreamExt;
use serde_json::{Value, json};
use winddown_cluster::{ApiError, Change, Cluster, Scope};
use winddown_core::model::{Pod, PodPhase};
use winddown_input::{Converter, Kind};

use super::{connect, get};
use crate::{backoff::Backoff, host::Host, store};

/// Small pages keep the agent's peak memory low.
const PAGE_SIZE: u32 = 20;

/// Reads the kubeconfig again after each failure, since a kubelet's certificate is renewed.
pub async fn follow(host: Arc<Host>) {
    let mut backoff = Backoff::up_to_seconds(10);
    while host.connection.kubeconfig.is_some() {
        if let Some(cluster) = host.api() {
            let Err(fault) = watch(&host, &cluster, &mut backoff).await else {
                return;
            };
            host.status.api_connected.set(0);
            if backoff.is_fresh() {
                tracing::warn!("working from the cache until the API answers: {fault}");
            }
        }
        backoff.wait().await;
        if let Ok(renewed) = connect(&host.connection).await {
            host.api.send_replace(renewed);
        }
    }
}

async fn watch(host: &Host, cluster: &Cluster, backoff: &mut Backoff) -> Result<(), ApiError> {
    store::write_or_warn(
        file("node", &host.node),
        &get(cluster, &host.node_path()).await?,
    );
    let scope = Scope {
        page_size: Some(PAGE_SIZE),
        ..Scope::pods_on(&host.node)
    };
    let mut changes = cluster.watch_with(Kind::Pod, &scope, |json| Ok(save(json)));
    while let Some(change) = changes.next().await {
        match change {
            Change::Listed(pods) => {
                let kept = pods
                    .iter()
                    .flatten()
                    .flat_map(|pod| files_of(&pod.meta.uid));
                let kept: BTreeSet<PathBuf> = kept.chain([file("node", &host.node)]).collect();
                store::files_in(store::CACHE)
                    .iter()
                    .filter(|it| !kept.contains(*it))
                    .for_each(remove);
                for pod in pods.iter().flatten() {
                    save_storage(cluster, pod).await;
                }
                tracing::info!("watching the pods of {} (now {})", host.node, pods.len());
                host.status.api_connected.set(1);
                backoff.reset();
            }
            Change::Changed(Some(pod)) => save_storage(cluster, &pod).await,
            Change::Removed(Some(pod)) => files_of(&pod.meta.uid).iter().for_each(remove),
            Change::Changed(None) | Change::Removed(None) => {}
            Change::Lost(fault) => return Err(fault),
        }
    }
    Ok(())
}

fn file(kind: &str, name: &str) -> PathBuf {
    format!("{}/{kind}-{name}.json", store::CACHE).into()
}

fn files_of(uid: &str) -> [PathBuf; 2] {
    [file("pod", uid), file("storage", uid)]
}

fn remove(file: &PathBuf) {
    _ = fs::remove_file(file);
}

fn save(json: &str) -> Option<Pod> {
    let pod = Converter::default()
        .pod(json)
        .inspect_err(|fault| tracing::warn!("passed over: {fault}"))
        .ok()?;
    let mut object: Value = serde_json::from_str(json).ok()?;
    (object["apiVersion"], object["kind"]) = ("v1".into(), "Pod".into());
    // No plan reads these, and they can hold secrets.
    for list in ["containers", "initContainers", "ephemeralContainers"] {
        let containers = object["spec"]
            .get_mut(list)
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten();
        for container in containers.filter_map(Value::as_object_mut) {
            container.retain(|key, _| !matches!(key.as_str(), "env" | "command" | "args"));
        }
    }
    object["metadata"]["annotations"] = json!(
        pod.meta
            .annotations
            .iter()
            .collect::<std::collections::BTreeMap<_, _>>()
    );
    store::write_or_warn(file("pod", &pod.meta.uid), &object);
    save_class(&pod);
    Some(pod)
}

fn save_class(pod: &Pod) {
    let name = &pod.spec.priority_class_name;
    if pod.is_static() && !name.is_empty() && !name.starts_with("system-") {
        let class = json!({
            "apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass",
            "metadata": {"name": name}, "value": pod.priority(),
        });
        let file = format!("{}/{name}.json", store::CLASSES);
        if store::read::<Value>(&file).as_ref() != Some(&class) {
            store::write_or_warn(file, &class);
        }
    }
}

/// A claim and its volume name the driver that has to outlive the pod. Without them, every driver
/// does.
async fn save_storage(cluster: &Cluster, pod: &Pod) {
    let file = file("storage", &pod.meta.uid);
    if pod.status.phase != PodPhase::Running || pod.claim_names().next().is_none() || file.exists()
    {
        return;
    }
    let read = async {
        let mut items = Vec::new();
        for name in pod.claim_names().collect::<Vec<_>>() {
            let path = format!(
                "/api/v1/namespaces/{}/persistentvolumeclaims/{name}",
                pod.meta.namespace
            );
            let claim = get(cluster, &path).await?;
            let volume = claim["spec"]["volumeName"].as_str().unwrap_or_default();
            items.extend([
                get(cluster, &format!("/api/v1/persistentvolumes/{volume}")).await?,
                claim,
            ]);
        }
        Ok::<_, ApiError>(items)
    };
    match read.await {
        Ok(items) => store::write_or_warn(
            file,
            &json!({"apiVersion": "v1", "kind": "List", "items": items}),
        ),
        Err(fault) => tracing::warn!("the storage of {} is unknown: {fault}", pod.key()),
    }
}
