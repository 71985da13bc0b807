//! Finds out what the agent needs on this node.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tokio::time::{sleep, timeout};
use winddown_cluster::Connection;
use winddown_core::{
    model::{
        Distribution, Snapshot, Source, Text,
        kubelet::{BY_PRIORITY_FIELD, CRITICAL_FIELD, TOTAL_FIELD},
    },
    order::Bands,
    plan::{
        agent::{self, AgentConfig, FenceChoice, Periods},
        shutdown::ShutdownPlan,
    },
    stop::FenceKind,
    wording::some_of,
};
use winddown_input::host::HostKubelet;

use super::files::{Change, Ledger};
use crate::{
    api, config,
    fence::Chooser,
    host::{Host, host_name},
    inventory::Inventory,
    kubelet,
    logind::Logind,
};

const API_PATIENCE: Duration = Duration::from_secs(15);

/// What the user's flags set.
pub struct Wishes {
    pub node_name: Option<Text>,
    pub static_pod_path: Option<PathBuf>,
    pub container_runtime_endpoint: Option<Text>,
}

pub struct Setup {
    pub distribution: Distribution,
    pub node: Text,
    pub kubeconfig: Option<PathBuf>,
    pub runtime_endpoint: Text,
    pub fence: FenceKind,
    pub changes: Vec<Change>,
    pub plan: ShutdownPlan,
}

/// Why the agent would only record.
pub struct Obstacle {
    pub cause: String,
    pub remedy: String,
    pub lines: Vec<String>,
}

pub async fn survey(
    path: &Path,
    wishes: Wishes,
    connection: &Connection,
) -> Result<Result<Setup, Obstacle>> {
    let found = kubelet::find(Path::new(kubelet::SOCKET))
        .await
        .and_then(|it| it.context("it has exited"));
    let process =
        found.context("found no running kubelet; run this on a node, while its kubelet runs")?;
    let (kubelet, path) = (Arc::new(process.read()?), &std::path::absolute(path)?);
    if let Some(obstacle) = kubelets_own_shutdown(&kubelet).await {
        return Ok(Err(obstacle));
    }
    let existing = path.exists().then(|| config::read(path)).transpose()?;
    let is_new = existing.is_none();
    let has_wishes = wishes.node_name.is_some()
        || wishes.static_pod_path.is_some()
        || wishes.container_runtime_endpoint.is_some()
        || connection.kubeconfig.is_some();
    ensure!(
        is_new || !has_wishes,
        "{} exists and is never overwritten; set the value there, and leave the flag out",
        path.display()
    );
    let mut config = match existing {
        Some(config) if config.policy().is_none() => {
            let cause = format!("{} has no {TOTAL_FIELD}", path.display());
            return Ok(Err(Obstacle {
                cause,
                remedy: "set one, or remove the file to have it written".into(),
                lines: Vec::new(),
            }));
        }
        Some(config) => config,
        None => AgentConfig {
            node_name: wishes.node_name,
            kubeconfig: connection
                .kubeconfig
                .as_deref()
                .map(std::path::absolute)
                .transpose()?
                .or(kubelet.kubeconfig.as_deref().map(lasting)),
            static_pod_path: wishes
                .static_pod_path
                .map(std::path::absolute)
                .transpose()?,
            container_runtime_endpoint: wishes.container_runtime_endpoint,
            ..AgentConfig::default()
        },
    };

    // The cache goes to a folder of its own, so that a running agent is not disturbed.
    let scratch = tempfile::tempdir()?;
    let connection = Connection {
        kubeconfig: config.kubeconfig.clone(),
        ..Connection::default()
    };
    let cluster = api::connect(&connection).await?;
    if config.node_name.is_none() {
        let of_identity = async { api::own_node(cluster.as_ref()?).await };
        let given = kubelet.node_name.as_deref().map(Text::from);
        config.node_name = Some(
            of_identity
                .await
                .filter(|_| is_new)
                .or(given)
                .unwrap_or_else(host_name),
        );
    }
    let host = Arc::new(Host {
        root: scratch.path().into(),
        ..Host::new(config.clone(), connection)
    });
    host.kubelet.send_replace(Some(kubelet.clone()));
    host.api.send_replace(cluster);
    let fence = match Chooser::default().choose(&host, Some(process)).await {
        Ok(fencing) => fencing.kind,
        Err(fault) => {
            return Ok(Err(Obstacle {
                cause: format!("there is no safe fence: {fault:#}"),
                remedy: "then run this again".into(),
                lines: Vec::new(),
            }));
        }
    };
    let snapshot = read_node(&host).await?;
    let text = is_new.then(|| {
        config_text(
            &config,
            Periods::for_pods(&Vec::from_iter(&snapshot.pods), &snapshot.storage),
        )
    });
    if let Some(text) = &text {
        config = config::parse(Source {
            name: path.display().to_string(),
            text: Some(text.clone()),
            ..Source::default()
        })?;
    }
    config.fence = if fence == FenceKind::Nri {
        FenceChoice::Nri
    } else {
        FenceChoice::Pause
    };
    let runtime_endpoint = host.runtime_endpoint()?;
    Ok(Ok(Setup {
        plan: agent::plan(&snapshot, &[&snapshot.nodes[0]], &config),
        changes: Ledger::read()?.changes(path, text, &runtime_endpoint)?,
        distribution: kubelet.distribution,
        node: host.node.clone(),
        kubeconfig: config.kubeconfig,
        runtime_endpoint,
        fence,
    }))
}

/// A path that the kubelet was given is seen through its process, which does not last.
fn lasting(path: &Path) -> PathBuf {
    match path.starts_with("/proc") {
        true => path.canonicalize().unwrap_or(path.into()),
        false => path.into(),
    }
}

async fn kubelets_own_shutdown(kubelet: &HostKubelet) -> Option<Obstacle> {
    let settings = &kubelet.settings;
    if Bands::of_kubelet(&settings.config).is_none() {
        Logind::connect()
            .await
            .ok()?
            .holders()
            .await
            .ok()
            .filter(|it| it.kubelet)?;
        let cause =
            "the kubelet holds a shutdown lock, although its files no longer ask for one".into();
        return Some(Obstacle {
            cause,
            remedy: "restart the kubelet, and run this again".into(),
            lines: Vec::new(),
        });
    }
    // Some distributions have periods of their own for fields that are left out.
    let off = [
        (TOTAL_FIELD, "0s"),
        (CRITICAL_FIELD, "0s"),
        (BY_PRIORITY_FIELD, "[]"),
    ];
    let set = Vec::from_iter(
        off.into_iter()
            .filter(|it| settings.layer_of(it.0).is_some()),
    );
    let places = some_of(
        set.iter()
            .map(|it| format!("{} in {}", it.0, settings.describe_source(it.0))),
    );
    Some(Obstacle {
        cause: format!("the kubelet runs its own graceful shutdown, because of {places}"),
        remedy: format!(
            "to remove that, set this {}; then restart the kubelet and run this again",
            kubelet.distribution.place_of_settings()
        ),
        lines: set
            .iter()
            .map(|(field, value)| format!("{field}: {value}"))
            .collect(),
    })
}

/// As the agent would see it in a shutdown.
async fn read_node(host: &Arc<Host>) -> Result<Snapshot> {
    let listed = async {
        while host.status.api_connected.get() == 0 && host.api_refusal.borrow().is_none() {
            sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::select! {
        () = api::cache::follow(host.clone()) => {}
        _ = timeout(API_PATIENCE, listed) => {}
    }
    if let Some(refusal) = &*host.api_refusal.borrow() {
        anyhow::bail!(
            "cannot read the pods of {}; try --node-name or --kubeconfig: {refusal}",
            host.node
        );
    }
    let inventory = Inventory::take(host, &host.runtime()?)
        .await
        .context("the container runtime does not answer")?;
    let guessed = some_of(
        inventory
            .pods
            .iter()
            .filter(|it| it.is_guessed)
            .map(|it| it.pod.key()),
    );
    let mut snapshot = Snapshot {
        pods: inventory.pods.into_iter().map(|it| it.pod).collect(),
        nodes: vec![inventory.node],
        storage: inventory.storage,
        ..Snapshot::default()
    };
    snapshot.nodes[0].meta.name = host.node.clone();
    snapshot.index_pods();
    if !guessed.is_empty() {
        snapshot.assume(format!(
            "The API did not describe {guessed}, so priority 0 is assumed."
        ));
    }
    Ok(snapshot)
}

fn config_text(config: &AgentConfig, periods: Periods) -> String {
    let mut text = format!(
        "# Written by `winddown agent --install`, which never overwrites it.\n\
         # After a change, run `systemctl restart winddown-agent`.\n\
         {TOTAL_FIELD}: {}s\n{CRITICAL_FIELD}: {}s\n",
        periods.total_seconds, periods.critical_seconds,
    );
    let found = [
        ("nodeName", json!(config.node_name)),
        ("kubeconfig", json!(config.kubeconfig)),
        ("staticPodPath", json!(config.static_pod_path)),
        (
            "containerRuntimeEndpoint",
            json!(config.container_runtime_endpoint),
        ),
    ];
    text.extend(
        found
            .iter()
            .filter(|it| !it.1.is_null())
            .map(|(key, value)| format!("{key}: {value}\n")),
    );
    text
}
