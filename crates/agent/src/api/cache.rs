//! Keeps on file all that a plan needs from the API, so that it outlasts both the API and the
//! agent. The files hold only what a snapshot would.

use std::{collections::BTreeSet, fs, path::PathBuf, sync::Arc};

use futures::StreamExt;
use serde_json::{Value, json};
use winddown_cluster::{ApiError, Backoff, Change, Cluster, Scope, resource_of};
use winddown_core::model::{Pod, PodPhase};
use winddown_input::{Converter, Kind, cut_to_allow_list};

use super::connect;
use crate::{host::Host, store};

/// Small pages keep the agent's peak memory low.
const PAGE_SIZE: u32 = 20;

/// Reads the kubeconfig again after each failure, since a kubelet's certificate is renewed.
pub async fn follow(host: Arc<Host>) {
    let mut backoff = Backoff::up_to_seconds(10);
    while host.connection.kubeconfig.is_some() {
        if let Some(cluster) = host.api() {
            let began = tokio::time::Instant::now();
            let Err(fault) = watch(&host, &cluster).await else {
                return;
            };
            host.status.api_connected.set(0);
            // An API server that has just started forbids everything for a moment.
            if matches!(fault.code, Some(401 | 403 | 404)) && backoff.failures > 1 {
                host.api_refusal.send_replace(Some(fault.to_string()));
            }
            // A list can work while the watch keeps failing, so only a watch that lasted counts.
            if began.elapsed().as_secs() >= 60 {
                backoff.failures = 0;
            }
            if backoff.failures == 0 {
                tracing::warn!("working from the cache until the API answers: {fault}");
            }
        }
        backoff.wait().await;
        if let Ok(renewed) = connect(&host.connection).await {
            host.api.send_replace(renewed);
        }
    }
}

async fn watch(host: &Arc<Host>, cluster: &Cluster) -> Result<(), ApiError> {
    let node_file = file(host, "node", &host.node);
    keep(
        host,
        node_file.clone(),
        &read(cluster, Kind::Node, "", &host.node).await?,
    );
    let scope = Scope {
        page_size: Some(PAGE_SIZE),
        ..Scope::pods_on(&host.node)
    };
    let (own, files_of) = (host.clone(), |pod: &Pod| {
        ["pod", "storage"].map(|kind| file(host, kind, &pod.meta.uid))
    });
    let mut changes = cluster.watch_with(&resource_of(Kind::Pod), &scope, move |json| {
        Ok(save(&own, json))
    });
    while let Some(change) = changes.next().await {
        match change {
            Change::Listed(pods) => {
                let kept: BTreeSet<PathBuf> = pods.iter().flatten().flat_map(files_of).collect();
                let unsaved = Vec::from_iter(
                    host.unsaved
                        .borrow()
                        .keys()
                        .filter(|it| it.starts_with(host.path(store::CACHE)))
                        .cloned(),
                );
                let files = store::files_in(host.path(store::CACHE))
                    .into_iter()
                    .chain(unsaved);
                files
                    .filter(|it| !kept.contains(it) && *it != node_file)
                    .for_each(|it| remove(host, it));
                for pod in pods.iter().flatten() {
                    save_storage(host, cluster, pod).await;
                }
                tracing::info!("watching the pods of {} (now {})", host.node, pods.len());
                host.status.api_connected.set(1);
                host.api_refusal.send_replace(None);
            }
            Change::Changed(Some(pod)) => save_storage(host, cluster, &pod).await,
            Change::Removed(Some(pod)) => {
                files_of(&pod).into_iter().for_each(|it| remove(host, it))
            }
            Change::Changed(None) | Change::Removed(None) => {}
            Change::Lost(fault) => return Err(fault),
        }
    }
    Ok(())
}

async fn read(
    cluster: &Cluster,
    kind: Kind,
    namespace: &str,
    name: &str,
) -> Result<Value, ApiError> {
    let json = cluster
        .object(&resource_of(kind), namespace, name)
        .json()
        .await?;
    cut_to_allow_list(kind, &json).map_err(ApiError::unanswered)
}

fn file(host: &Host, kind: &str, name: &str) -> PathBuf {
    host.path(store::CACHE).join(format!("{kind}-{name}.json"))
}

/// In memory if there is no space, which only a restart of the agent loses.
fn keep(host: &Host, file: PathBuf, value: &Value) {
    let is_saved = store::write(&file, value).is_ok();
    host.unsaved.send_modify(|unsaved| match is_saved {
        true => _ = unsaved.remove(&file),
        false => _ = unsaved.insert(file, value.to_string()),
    });
}

fn remove(host: &Host, file: PathBuf) {
    host.unsaved.send_modify(|it| _ = it.remove(&file));
    _ = fs::remove_file(file);
}

fn save(host: &Host, json: &str) -> Option<Pod> {
    let pod = Converter::default().pod(json);
    let pod = pod
        .inspect_err(|fault| tracing::warn!("passed over: {fault}"))
        .ok()?;
    keep(
        host,
        file(host, "pod", &pod.meta.uid),
        &cut_to_allow_list(Kind::Pod, json).ok()?,
    );
    let name = &pod.spec.priority_class_name;
    if pod.is_static() && !name.is_empty() && !name.starts_with("system-") {
        let class = json!({
            "apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass",
            "metadata": {"name": name}, "value": pod.priority(),
        });
        let file = host.path(store::CLASSES).join(format!("{name}.json"));
        if store::read::<Value>(&file).as_ref() != Some(&class) {
            keep(host, file, &class);
        }
    }
    Some(pod)
}

/// A claim and its volume name the driver that has to outlive the pod. Without them, every driver
/// does.
async fn save_storage(host: &Host, cluster: &Cluster, pod: &Pod) {
    let (file, names) = (
        file(host, "storage", &pod.meta.uid),
        pod.claim_names().collect::<Vec<_>>(),
    );
    if pod.status.phase != PodPhase::Running
        || names.is_empty()
        || file.exists()
        || host.unsaved.borrow().contains_key(&file)
    {
        return;
    }
    let read_all = async {
        let mut items = Vec::new();
        for name in names {
            let claim = read(
                cluster,
                Kind::PersistentVolumeClaim,
                &pod.meta.namespace,
                &name,
            )
            .await?;
            let volume = claim["spec"]["volumeName"].as_str().unwrap_or_default();
            items.extend([
                read(cluster, Kind::PersistentVolume, "", volume).await?,
                claim,
            ]);
        }
        Ok::<_, ApiError>(json!({"apiVersion": "v1", "kind": "List", "items": items}))
    };
    match read_all.await {
        Ok(list) => keep(host, file, &list),
        Err(fault) => tracing::warn!("the storage of {} is unknown: {fault}", pod.key()),
    }
}
