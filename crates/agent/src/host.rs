//! What all parts of the agent share.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result};
use tokio::sync::watch;
use winddown_cluster::{Cluster, Connection};
use winddown_core::{model::Text, plan::agent::AgentConfig};

use winddown_input::host::HostKubelet;

use crate::{cri::Runtime, status::Status};

/// A distribution's own come first, because Docker's containerd may run beside them.
const USUAL_SOCKETS: [&str; 5] = [
    "/var/snap/microk8s/common/run/containerd.sock",
    "/run/k3s/containerd/containerd.sock",
    "/run/k0s/containerd.sock",
    "/run/crio/crio.sock",
    "/run/containerd/containerd.sock",
];

pub struct Host {
    pub config: AgentConfig,
    /// Under which its files and the kubelet's socket are. Only tests move it.
    pub root: PathBuf,
    /// In place of the one that the configuration names.
    pub runtime: Option<Runtime>,
    pub node: Text,
    pub boot_id: Text,
    pub connection: Connection,
    /// `None` while there is no kubeconfig. Replaced when the kubeconfig is read again.
    pub api: watch::Sender<Option<Cluster>>,
    /// The one that ran last.
    pub kubelet: watch::Sender<Option<Arc<HostKubelet>>>,
    /// The files of the cache that could not be written, with their content.
    pub unsaved: watch::Sender<BTreeMap<PathBuf, String>>,
    /// Why the API does not show this node's pods, if waiting will not mend that.
    pub api_refusal: watch::Sender<Option<String>>,
    /// Held while a record is written.
    pub disk: Arc<tokio::sync::Mutex<()>>,
    pub status: Arc<Status>,
}

pub fn host_name() -> Text {
    rustix::system::uname()
        .nodename()
        .to_string_lossy()
        .to_lowercase()
        .into()
}

impl Host {
    pub fn new(config: AgentConfig, connection: Connection) -> Self {
        Self {
            node: config.node_name.clone().unwrap_or_else(host_name),
            boot_id: fs::read_to_string("/proc/sys/kernel/random/boot_id")
                .unwrap_or_default()
                .trim()
                .into(),
            api: watch::Sender::default(),
            kubelet: watch::Sender::default(),
            unsaved: watch::Sender::default(),
            api_refusal: watch::Sender::default(),
            disk: Arc::default(),
            status: Arc::default(),
            root: "/".into(),
            runtime: None,
            config,
            connection,
        }
    }

    pub fn api(&self) -> Option<Cluster> {
        self.api.borrow().clone()
    }

    /// Waits for a kubeconfig that is named but not written yet.
    pub async fn eventual_api(&self) -> Option<Cluster> {
        self.connection.kubeconfig.as_ref()?;
        self.api
            .subscribe()
            .wait_for(Option::is_some)
            .await
            .ok()?
            .clone()
    }

    pub fn path(&self, absolute: &str) -> PathBuf {
        self.root.join(absolute.trim_start_matches('/'))
    }

    pub fn static_pod_folder(&self) -> Option<PathBuf> {
        let of_kubelet = || self.kubelet.borrow().as_ref()?.static_pod_path.clone();
        self.config.static_pod_path.clone().or_else(of_kubelet)
    }

    pub fn runtime(&self) -> Result<Runtime> {
        self.runtime
            .clone()
            .map_or_else(|| Runtime::at(&self.runtime_endpoint()?), Ok)
    }

    pub fn runtime_endpoint(&self) -> Result<Text> {
        let kubelets = self
            .kubelet
            .borrow()
            .as_ref()
            .map(|it| it.settings.config.container_runtime_endpoint.clone());
        let usual = || {
            USUAL_SOCKETS
                .into_iter()
                .find(|socket| Path::new(socket).exists())
                .map(Text::from)
        };
        let endpoint = self
            .config
            .container_runtime_endpoint
            .clone()
            .or(kubelets.filter(|it| !it.is_empty()));
        endpoint
            .or_else(usual)
            .context("no container runtime found; set containerRuntimeEndpoint")
    }
}
