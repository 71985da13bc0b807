//! What all parts of the agent share.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result};
use tokio::sync::watch;
use winddown_cluster::{Cluster, Connection};
use winddown_core::{
    model::{KubeletSettings, Text},
    plan::agent::AgentConfig,
};

use crate::{cri::Runtime, status::Status};

/// A distribution's own come first, because Docker's containerd may run beside them.
const USUAL_SOCKETS: [&str; 4] = [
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
    /// Those of the kubelet that ran last.
    pub kubelet_settings: watch::Sender<Option<Arc<KubeletSettings>>>,
    /// Held while a record is written.
    pub disk: Arc<tokio::sync::Mutex<()>>,
    pub status: Arc<Status>,
}

impl Host {
    pub fn new(config: AgentConfig, connection: Connection) -> Self {
        let host_name = || {
            rustix::system::uname()
                .nodename()
                .to_string_lossy()
                .to_lowercase()
                .into()
        };
        Self {
            node: config.node_name.clone().unwrap_or_else(host_name),
            boot_id: fs::read_to_string("/proc/sys/kernel/random/boot_id")
                .unwrap_or_default()
                .trim()
                .into(),
            api: watch::Sender::default(),
            kubelet_settings: watch::Sender::default(),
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
        self.config.static_pod_path.clone().or_else(|| {
            let settings = self.kubelet_settings.borrow().clone()?;
            let path = Some(&settings.config.static_pod_path).filter(|path| !path.is_empty())?;
            // A relative path starts at the file that names it.
            let file = settings
                .layer_of("staticPodPath")
                .and_then(|layer| layer.origin.source.path.clone());
            Some(file.unwrap_or_default().with_file_name("").join(path))
        })
    }

    pub fn runtime(&self) -> Result<Runtime> {
        if let Some(runtime) = &self.runtime {
            return Ok(runtime.clone());
        }
        let kubelets = self
            .kubelet_settings
            .borrow()
            .as_ref()
            .map(|it| it.config.container_runtime_endpoint.clone());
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
        Runtime::at(
            &endpoint
                .or_else(usual)
                .context("no container runtime found; set containerRuntimeEndpoint")?,
        )
    }
}
