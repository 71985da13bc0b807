//! Reads a node as it is: its kubelet's flags, files and manifests, and logind's limit and locks.
//! Changes nothing.

mod arguments;
mod kubelet;
mod layout;
pub mod login_manager;
mod logind;
mod rancher;
mod root;
mod units;

use std::path::Path;

pub use kubelet::HostKubelet;
use root::Root;
use winddown_core::{rules::Host, wording::some_of};

use crate::{InputError, Loader};

pub struct ReadHost {
    pub node: String,
    pub host: Host,
}

impl Loader {
    /// `root` is `/` or the folder where a node's disk is mounted. Without `manifests`, that folder
    /// is left unread.
    pub async fn read_host(
        &mut self,
        root: &Path,
        manifests: bool,
    ) -> Result<ReadHost, InputError> {
        let root = Root::new(root)?;
        let HostKubelet {
            distribution,
            node_name,
            static_pod_path: folder,
            is_running,
            mut doubt,
            layers,
            ..
        } = HostKubelet::read(&root, None)?;
        let folder = folder
            .map(|folder| root.path(folder))
            .filter(|folder| folder.exists());
        let k0s_config =
            Some(root.path("/etc/k0s/k0s.yaml")).filter(|path| layers.is_empty() && path.exists());
        if layers.is_empty() && folder.is_none() && k0s_config.is_none() {
            let cause = doubt.unwrap_or("no process, unit, configuration or manifests".into());
            return Err(InputError::about(
                root.path("/").display(),
                format!("found no kubelet here: {cause}"),
            ));
        } else if layers.is_empty() && k0s_config.is_none() {
            doubt.get_or_insert("there is no kubelet process, unit or configuration file".into());
        }

        let folder = folder.filter(|_| manifests);
        let sources = layers
            .iter()
            .map(|found| found.layer.origin.source.name.clone());
        let sources: Vec<_> = sources
            .chain(
                k0s_config
                    .iter()
                    .chain(&folder)
                    .map(|it| it.display().to_string()),
            )
            .collect();
        self.assume(format!(
            "The host runs {}. Read, with later settings winning: {}.",
            distribution.name(),
            sources.join(", ")
        ));
        layers.into_iter().for_each(|layer| self.add_layer(layer));
        k0s_config
            .iter()
            .try_for_each(|path| self.read_file(path))?;
        folder
            .iter()
            .try_for_each(|folder| self.read_static_pods(folder))?;

        let limit = logind::limit_on_disk(&root)?;
        let running = logind::ask(&root, is_running)
            .await
            .unwrap_or_else(|fault| {
                self.assume(format!("logind does not answer: {fault}."));
                None
            });
        let on_disk = limit
            .iter()
            .map(|it| format!("{} s by {}", it.seconds, it.origin));
        let limits = some_of(
            on_disk.chain(
                running
                    .iter()
                    .map(|it| format!("{} s now", it.limit_seconds)),
            ),
        );
        (!limits.is_empty())
            .then(|| self.assume(format!("logind's InhibitDelayMaxSec is {limits}.")));
        Ok(ReadHost {
            node: node_name.unwrap_or_else(|| host_name(&root)),
            host: Host {
                limit,
                running,
                doubt,
                systemd_version: logind::systemd_version(&root),
            },
        })
    }
}

fn host_name(root: &Root) -> String {
    let written = ["/proc/sys/kernel/hostname", "/etc/hostname"]
        .map(|path| std::fs::read_to_string(root.path(path)));
    let mut names = written.iter().flatten().map(|name| name.trim());
    names
        .find(|name| !name.is_empty())
        .unwrap_or("node")
        .to_lowercase()
}
