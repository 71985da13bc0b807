//! A node's kubelet: its files and flags, as it would read them at its next start.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use walkdir::WalkDir;
use winddown_core::model::{
    Distribution, KubeletSettings, Origin, Version,
    kubelet::{Layer, LayerKind},
};

use super::{
    Root,
    arguments::{Arguments, Processes},
    layout::Layout,
    rancher::Rancher,
    units::value_of,
};
use crate::{
    InputError,
    kubelet::{FoundLayer, layer_of_flags, merge},
    parse_value,
};

pub struct HostKubelet {
    pub distribution: Distribution,
    /// Only if it is told one.
    pub node_name: Option<String>,
    pub settings: KubeletSettings,
    /// As the node sees it, like `kubeconfig`. It may not exist.
    pub static_pod_path: Option<PathBuf>,
    pub kubeconfig: Option<PathBuf>,
    pub is_running: bool,
    /// Why it may have other settings.
    pub doubt: Option<String>,
    /// Lowest precedence first.
    pub(super) layers: Vec<FoundLayer>,
}

impl HostKubelet {
    /// That of this machine. `process` is the one that holds it, if that is known.
    pub fn of_this_machine(process: Option<u32>) -> Result<Self, InputError> {
        Self::read(&Root::new(Path::new("/"))?, process)
    }

    pub(super) fn read(root: &Root, process: Option<u32>) -> Result<Self, InputError> {
        let (
            Layout {
                distribution,
                usual_config,
            },
            processes,
        ) = (Layout::of(root), Processes::read(root, process));
        let is_rancher = matches!(distribution, Distribution::K3s | Distribution::Rke2);
        let rancher = is_rancher
            .then(|| Rancher::read(root, distribution))
            .transpose()?;
        let running = Arguments::of_process(&processes, process.is_some());
        let is_running = running.is_some() || processes.hold_a_kubelet();
        let arguments = match (running, &rancher) {
            (Some(arguments), _) => arguments,
            (None, Some(rancher)) => {
                Arguments::of_words(rancher.kubelet_flags.clone(), rancher.doubt.clone())
            }
            (None, None) if distribution == Distribution::K0s => Arguments::of_k0s(root)?,
            (None, None) if distribution == Distribution::MicroK8s => Arguments::of_microk8s(root)?,
            (None, None) => Arguments::of_unit(root)?,
        };
        let config = arguments
            .path("--config")
            .or(usual_config.filter(|_| !arguments.is_whole));
        let mut reader = Reader {
            root,
            distribution,
            layers: Vec::new(),
        };
        match &rancher {
            Some(rancher) => reader.read_rancher(rancher, config.as_deref(), &arguments)?,
            None => reader.read_files(config.as_deref(), &arguments)?,
        }
        let flags = layer_of_flags(&arguments.words, &arguments.origin())?;
        let lacks_config_file = config.is_none() && arguments.is_whole;
        if !flags.values.is_empty() || lacks_config_file {
            reader.add(flags).lacks_config_file = lacks_config_file;
        }

        let settings = merge(&Vec::from_iter(&reader.layers), Version::NEWEST);
        let in_agent_folder = |name| {
            rancher
                .as_ref()
                .map(|it| Path::new(&it.agent_folder).join(name))
        };
        let static_pod_path = match settings.config.static_pod_path.as_str() {
            "" => in_agent_folder("pod-manifests").or(reader
                .layers
                .is_empty()
                .then(|| "/etc/kubernetes/manifests".into())),
            written => Some(
                config
                    .unwrap_or("/".into())
                    .with_file_name("")
                    .join(written),
            ),
        };
        let node_name = value_of(&arguments.words, "--hostname-override")
            .or(rancher.as_ref().and_then(|it| it.node_name.as_deref()));
        Ok(Self {
            node_name: node_name.map(|it| it.trim().to_lowercase()),
            kubeconfig: arguments
                .path("--kubeconfig")
                .or(in_agent_folder("kubelet.kubeconfig")),
            doubt: arguments.doubt,
            layers: reader.layers,
            distribution,
            settings,
            static_pod_path,
            is_running,
        })
    }
}

struct Reader<'a> {
    root: &'a Root,
    distribution: Distribution,
    layers: Vec<FoundLayer>,
}

impl Reader<'_> {
    fn add(&mut self, layer: Layer) -> &mut FoundLayer {
        self.layers.push_mut(FoundLayer {
            layer,
            distribution: self.distribution,
            ..FoundLayer::default()
        })
    }

    fn add_values(&mut self, kind: LayerKind, (value, origin): (Value, Origin)) -> &mut FoundLayer {
        let values = value.as_object().cloned().unwrap_or_default();
        self.add(Layer {
            kind,
            values,
            origin,
            ..Layer::default()
        })
    }

    fn add_file(&mut self, kind: LayerKind, path: &Path) -> Result<&mut FoundLayer, InputError> {
        let parsed = parse_value(&self.root.read(path)?)?;
        Ok(self.add_values(kind, parsed))
    }

    fn drop_ins(&self, folder: &Path) -> Result<Vec<PathBuf>, InputError> {
        let (top, mut files) = (self.root.path(folder), Vec::new());
        for entry in WalkDir::new(&top).sort_by_file_name() {
            let entry = entry.map_err(|fault| {
                InputError::new(format!(
                    "the kubelet would not start: its --config-dir: {fault}"
                ))
            })?;
            if !entry.file_type().is_dir()
                && entry.file_name().as_encoded_bytes().ends_with(b".conf")
            {
                files.push(folder.join(entry.path().strip_prefix(&top).unwrap_or(entry.path())));
            }
        }
        Ok(files)
    }

    fn read_files(
        &mut self,
        config: Option<&Path>,
        arguments: &Arguments,
    ) -> Result<(), InputError> {
        config
            .map(|it| self.add_file(LayerKind::File, it))
            .transpose()?;
        // A disk that is only mounted has an empty /run, and these make the folder as they start.
        let is_made = matches!(
            self.distribution,
            Distribution::OpenShift | Distribution::Eks
        );
        let may_lack = |it: &Path| is_made || it.starts_with("/run");
        let folder = arguments
            .path("--config-dir")
            .filter(|it| self.root.path(it).exists() || !may_lack(it));
        for file in folder
            .map(|it| self.drop_ins(&it))
            .transpose()?
            .unwrap_or_default()
        {
            self.add_file(LayerKind::DropIn, &file)?;
        }
        Ok(())
    }

    /// Each start copies the user's `config` and `config-dir` among the drop-ins, so the user's own
    /// files are read in place of the copies.
    ///
    /// Upstream, `extractConfigArgs`: <https://github.com/k3s-io/k3s/blob/v1.34.1%2Bk3s1/pkg/daemons/agent/agent.go>
    fn read_rancher(
        &mut self,
        rancher: &Rancher,
        config: Option<&Path>,
        arguments: &Arguments,
    ) -> Result<(), InputError> {
        let defaults =
            json!({"evictionHard": {"imagefs.available": "5%", "nodefs.available": "5%"}});
        let origin = Origin::named(format!("the defaults of {}", self.distribution.name()));
        self.add_values(LayerKind::DistributionDefaults, (defaults, origin));
        let folder = Path::new(&rancher.agent_folder).join("etc/kubelet.conf.d");
        if !self.root.path(&folder).exists() {
            return self.read_files(config, arguments);
        }
        let mut files: std::collections::BTreeMap<_, _> = self
            .drop_ins(&folder)?
            .into_iter()
            .map(|it| (it.clone(), it))
            .collect();
        let own = Arguments::of_words(rancher.kubelet_flags.clone(), None);
        let outside = |flag| own.path(flag).filter(|it| !it.starts_with(&folder));
        files.extend(outside("--config").map(|it| (folder.join("10-cli-config.conf"), it)));
        if let Some(source) = outside("--config-dir") {
            for file in self.drop_ins(&source)? {
                let copy = folder
                    .join("20-cli-config-dir")
                    .join(file.strip_prefix(&source).unwrap_or(&file));
                files.insert(copy, file);
            }
        }
        for (copy, file) in files {
            let copy_path = Some(self.root.path(copy).display().to_string());
            self.add_file(LayerKind::DropIn, &file)?.copy_path = copy_path;
        }
        Ok(())
    }
}
