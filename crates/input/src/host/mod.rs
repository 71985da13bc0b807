//! Reads a node as it is: its kubelet's flags, files and manifests, and logind's limit and locks.
//! Changes nothing.

mod arguments;
pub mod login_manager;
mod logind;
mod root;

use std::path::{Path, PathBuf};

use arguments::Arguments;
use root::Root;
use serde_json::json;
use walkdir::WalkDir;
use winddown_core::{
    model::{
        Distribution, Origin, Version,
        kubelet::{Layer, LayerKind},
    },
    rules::Host,
    wording::some_of,
};

use crate::{
    InputError, Loader,
    kubelet::{FoundLayer, layer_of_flags, merge},
    parse_value,
};

pub struct ReadHost {
    pub node: String,
    pub host: Host,
}

/// Where a distribution keeps things unless the kubelet's flags say otherwise.
struct Layout {
    distribution: Distribution,
    name: &'static str,
    /// Any one of these shows it.
    marks: &'static [&'static str],
    /// The first that exists.
    configs: &'static [&'static str],
}

const LAYOUTS: [Layout; 5] = [
    Layout {
        distribution: Distribution::Rke2,
        name: "rke2",
        marks: &["/var/lib/rancher/rke2", "/etc/rancher/rke2"],
        configs: &[],
    },
    Layout {
        distribution: Distribution::K3s,
        name: "k3s",
        marks: &["/var/lib/rancher/k3s", "/etc/rancher/k3s"],
        configs: &[],
    },
    Layout {
        distribution: Distribution::K0s,
        name: "k0s",
        marks: &["/var/lib/k0s", "/run/k0s", "/etc/k0s"],
        configs: &[
            "/run/k0s/kubelet/config.yaml",
            "/var/lib/k0s/kubelet-config.yaml",
        ],
    },
    Layout {
        distribution: Distribution::Kubeadm,
        name: "kubeadm",
        marks: &["/var/lib/kubelet/kubeadm-flags.env"],
        configs: &["/var/lib/kubelet/config.yaml"],
    },
    Layout {
        distribution: Distribution::Unknown,
        name: "no known distribution",
        marks: &["/"],
        configs: &[
            "/var/lib/kubelet/config.yaml",
            "/etc/kubernetes/kubelet/config.json",
        ],
    },
];

impl Layout {
    fn rancher_folder(&self) -> Option<String> {
        let is_rancher = matches!(self.distribution, Distribution::K3s | Distribution::Rke2);
        is_rancher.then(|| format!("/var/lib/rancher/{}/agent", self.name))
    }

    fn layer(&self, layer: Layer) -> FoundLayer {
        FoundLayer {
            layer,
            distribution: self.distribution,
            ..FoundLayer::default()
        }
    }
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
        let is_marked = |layout: &&Layout| layout.marks.iter().any(|mark| root.path(mark).exists());
        let layout = LAYOUTS
            .iter()
            .find(is_marked)
            .unwrap_or(&LAYOUTS[LAYOUTS.len() - 1]);
        let arguments = Arguments::find(&root, layout.rancher_folder().map(|_| layout.name))?;
        let usual_config = || {
            layout
                .configs
                .iter()
                .copied()
                .find(|path| root.path(path).exists())
        };
        let config = arguments
            .value("config")
            .or_else(|| usual_config().filter(|_| !arguments.is_whole));
        let layers = layers(&root, layout, &arguments, config)?;

        let settings = merge(&layers.iter().collect::<Vec<_>>(), Version::NEWEST);
        let folder = match (
            settings.config.static_pod_path.as_str(),
            layout.rancher_folder(),
        ) {
            ("", Some(agent)) => Some(PathBuf::from(agent + "/pod-manifests")),
            ("", None) => layers
                .is_empty()
                .then(|| "/etc/kubernetes/manifests".into()),
            (written, _) => Some(
                Path::new(config.unwrap_or("/"))
                    .with_file_name("")
                    .join(written),
            ),
        };
        let folder = folder
            .map(|folder| root.path(folder))
            .filter(|folder| folder.exists());
        let k0s_config =
            Some(root.path("/etc/k0s/k0s.yaml")).filter(|path| layers.is_empty() && path.exists());
        if layers.is_empty() && folder.is_none() && k0s_config.is_none() {
            let cause = "found no kubelet here: no process, unit, configuration or manifests of kubeadm, k0s, k3s or RKE2";
            return Err(InputError::about(root.path("/").display(), cause));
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
            layout.name,
            sources.join(", ")
        ));
        layers.into_iter().for_each(|layer| self.add_layer(layer));
        k0s_config
            .iter()
            .try_for_each(|path| self.read_path(path))?;
        folder
            .iter()
            .try_for_each(|folder| self.read_static_pods(folder))?;

        let limit = logind::limit_on_disk(&root)?;
        let running = logind::ask(&root, arguments.is_running)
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
            node: node_name(&root, &arguments),
            host: Host { limit, running },
        })
    }
}

/// Lowest precedence first.
fn layers(
    root: &Root,
    layout: &Layout,
    arguments: &Arguments,
    config: Option<&str>,
) -> Result<Vec<FoundLayer>, InputError> {
    let file = |kind, path: &Path| {
        let (value, origin) = parse_value(&root.read(path)?)?;
        let values = value.as_object().cloned().unwrap_or_default();
        Ok::<_, InputError>(layout.layer(Layer {
            kind,
            values,
            origin,
            ..Layer::default()
        }))
    };
    let mut layers = Vec::new();
    if layout.rancher_folder().is_some() {
        let values = [(
            "evictionHard".to_owned(),
            json!({"imagefs.available": "5%", "nodefs.available": "5%"}),
        )];
        let origin = Origin::named(format!("the defaults of {}", layout.name));
        let kind = LayerKind::DistributionDefaults;
        layers.push(layout.layer(Layer {
            kind,
            values: values.into_iter().collect(),
            origin,
            ..Layer::default()
        }));
    }
    layers.extend(
        config
            .map(|path| file(LayerKind::File, Path::new(path)))
            .transpose()?,
    );

    let usual_folder = layout
        .rancher_folder()
        .map(|agent| agent + "/etc/kubelet.conf.d")
        .filter(|it| root.path(it).exists());
    if let Some(folder) = usual_folder
        .as_deref()
        .or(arguments.value("config-dir"))
        .filter(|it| root.path(it).exists())
    {
        for entry in WalkDir::new(root.path(folder)).sort_by_file_name() {
            let entry = entry.map_err(|fault| InputError::new(fault.to_string()))?;
            if !entry.file_type().is_dir()
                && entry.file_name().as_encoded_bytes().ends_with(b".conf")
            {
                layers.push(file(LayerKind::DropIn, root.inner(entry.path()))?);
            }
        }
    }
    let flags = layer_of_flags(&arguments.words, &arguments.origin)?;
    if !flags.values.is_empty() || arguments.is_whole && layers.is_empty() {
        layers.push(FoundLayer {
            lacks_config_file: config.is_none() && arguments.is_whole,
            ..layout.layer(flags)
        });
    }
    Ok(layers)
}

fn node_name(root: &Root, arguments: &Arguments) -> String {
    let written = ["/proc/sys/kernel/hostname", "/etc/hostname"]
        .map(|path| std::fs::read_to_string(root.path(path)));
    let names = arguments
        .value("hostname-override")
        .into_iter()
        .chain(written.iter().flatten().map(|name| name.trim()));
    names
        .into_iter()
        .find(|name| !name.is_empty())
        .unwrap_or("node")
        .to_lowercase()
}
