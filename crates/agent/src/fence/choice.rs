//! Which fence works on this node.

use std::{os::unix::fs::MetadataExt, path::Path};

use anyhow::{Result, anyhow, bail};
use winddown_core::{plan::agent::FenceChoice, stop::FenceKind};

use crate::{host::Host, kubelet::Process, nri};

#[derive(Clone, Copy)]
pub struct Fencing {
    pub kind: FenceKind,
    /// The kubelet may be paused where NRI is not enough.
    pub may_pause: bool,
}

#[derive(Default)]
pub struct Chooser {
    /// The socket at which a plugin has registered. A runtime makes a new one when it starts.
    proven: Option<(u64, i64, i64)>,
}

impl Chooser {
    /// `kubelet` is `None` if it has exited.
    pub async fn choose(&mut self, host: &Host, kubelet: Option<Process>) -> Result<Fencing> {
        let pausing = kubelet.map_or(Ok(()), Process::check_pausable);
        let may_pause = pausing.is_ok() && host.config.fence != FenceChoice::Nri;
        if host.config.fence == FenceChoice::Pause {
            return pausing.map(|()| Fencing {
                kind: FenceKind::Pause,
                may_pause,
            });
        }
        let endpoint = host.runtime_endpoint()?;
        match self.prove(&host.config.nri_socket_path, &endpoint).await {
            Ok(()) => Ok(Fencing {
                kind: FenceKind::Nri,
                may_pause,
            }),
            Err(_) if may_pause => Ok(Fencing {
                kind: FenceKind::Pause,
                may_pause,
            }),
            Err(fault) => {
                let pausing = pausing
                    .err()
                    .map(|it| format!("{it}, and "))
                    .unwrap_or_default();
                bail!(
                    "{pausing}NRI does not work: {fault}; {}",
                    how_to_turn_on(&endpoint)
                )
            }
        }
    }

    async fn prove(&mut self, socket: &Path, endpoint: &str) -> Result<()> {
        let file = socket
            .metadata()
            .map_err(|_| anyhow!("there is no {}", socket.display()))?;
        let identity = Some((file.ino(), file.mtime(), file.mtime_nsec()));
        if self.proven != identity {
            nri::try_registering(socket, Path::new(endpoint.trim_start_matches("unix://"))).await?;
            self.proven = identity;
        }
        Ok(())
    }
}

/// Upstream: <https://github.com/containerd/containerd/blob/v1.7.24/docs/NRI.md>
fn how_to_turn_on(endpoint: &str) -> String {
    let file = match endpoint {
        _ if endpoint.contains("crio") => return "set `enable_nri = true` under [crio.nri] in /etc/crio/crio.conf, and restart CRI-O".into(),
        _ if endpoint.contains("/k3s/") => "agent/etc/containerd/config.toml.tmpl, after the line {{ template \"base\" . }}",
        _ if endpoint.contains("/k0s/") => "/etc/k0s/containerd.d/nri.toml",
        _ if endpoint.contains("/microk8s/") => "/var/snap/microk8s/current/args/containerd-template.toml",
        _ => "/etc/containerd/config.toml",
    };
    format!(
        "with containerd 1.7 or later, set `disable = false` under [plugins.\"io.containerd.nri.v1.nri\"] in {file}, and restart it"
    )
}
