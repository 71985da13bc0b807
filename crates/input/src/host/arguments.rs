//! The kubelet's command line: from its process, else from its unit or MicroK8s's file.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use winddown_core::model::{Distribution, Origin};

use super::{
    Root,
    layout::units_of,
    units::{Unit, Words, program, split, value_of, values_of},
};
use crate::InputError;

pub const MICROK8S_FLAGS: &str = "/var/snap/microk8s/current/args/kubelet";

#[derive(Default)]
pub struct Arguments {
    pub words: Words,
    /// No flag is missing, so a file that none names is not read.
    pub is_whole: bool,
    /// Why the kubelet may have other flags.
    pub doubt: Option<String>,
    /// Where a relative path starts.
    folder: PathBuf,
}

/// Command lines by process id.
pub struct Processes(BTreeMap<u32, Vec<String>>);

impl Processes {
    /// All of them, or only the one that is known to hold the kubelet.
    pub fn read(root: &Root, known: Option<u32>) -> Self {
        let id_of = |entry: fs::DirEntry| entry.file_name().to_str()?.parse().ok();
        let all = || {
            fs::read_dir(root.path("/proc"))
                .into_iter()
                .flatten()
                .flatten()
                .filter_map(id_of)
                .collect()
        };
        let process = |id: u32| {
            let line = fs::read_to_string(root.path(format!("/proc/{id}/cmdline"))).ok()?;
            Some((id, line.split('\0').map(str::to_owned).collect()))
        };
        Self(
            known
                .map_or_else(all, |it| vec![it])
                .into_iter()
                .filter_map(process)
                .collect(),
        )
    }

    /// k3s writes its title over its arguments.
    pub fn hold_a_kubelet(&self) -> bool {
        let is_k3s = |words: &[String]| {
            ["k3s server", "k3s agent"]
                .iter()
                .any(|it| words.join(" ").contains(it))
        };
        self.0
            .values()
            .any(|it| program(&it[0]) == "kubelite" || is_k3s(it))
    }
}

impl Arguments {
    /// With `is_known`, the one process is the kubelet whatever its name, if it has a kubelet's flags.
    pub fn of_process(processes: &Processes, is_known: bool) -> Option<Self> {
        let is_kubelet = |words: &[String]| match program(&words[0]) {
            "kubelite" => false,
            name => {
                name == "kubelet" || is_known && words.get(1).is_some_and(|it| it.starts_with('-'))
            }
        };
        let (id, words) = processes.0.iter().find(|it| is_kubelet(it.1))?;
        let origin = Origin::named("the running kubelet's flags");
        Some(Self {
            words: words
                .iter()
                .map(|it| (it.clone(), origin.clone()))
                .collect(),
            is_whole: true,
            doubt: None,
            folder: format!("/proc/{id}/cwd").into(),
        })
    }

    pub fn of_unit(root: &Root) -> Result<Self, InputError> {
        let mut unit = Unit::read(root, "kubelet")?;
        let mut words = unit.words();
        if let Some(at) = (0..words.len()).find(|at| starts_kubelet(&words[*at..])) {
            let doubt = unit.doubt().map(|it| format!("kubelet.service {it}"));
            words.drain(..at);
            return Ok(Self {
                words,
                is_whole: doubt.is_none(),
                doubt,
                folder: unit.working_directory.unwrap_or_default().into(),
            });
        }
        let doubt = unit
            .doubt_as_wrapper()
            .map(|it| format!("kubelet.service {it}"));
        for file in [
            "-/var/lib/kubelet/kubeadm-flags.env",
            "-/etc/default/kubelet",
            "-/etc/sysconfig/kubelet",
        ] {
            unit.read_variables(root, file)?;
        }
        unit.command = Some((
            "$KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS".into(),
            Origin::default(),
        ));
        Ok(Self {
            words: unit.words(),
            doubt,
            ..Self::default()
        })
    }

    /// Upstream: <https://github.com/canonical/microk8s/blob/d099c907d3646a2dae3d3e33f07aef5a5bc8a090/microk8s-resources/default-args/kubelet>
    pub fn of_microk8s(root: &Root) -> Result<Self, InputError> {
        let (source, mut words, mut start) = (root.read(MICROK8S_FLAGS)?, Words::new(), 0);
        for line in source
            .text
            .as_deref()
            .unwrap_or_default()
            .split_inclusive('\n')
        {
            let origin = Origin {
                source: source.clone(),
                range: start..start + line.len(),
                ..Origin::default()
            };
            start += line.len();
            let places = [("SNAP_DATA", "current"), ("SNAP_COMMON", "common")];
            let filled = places
                .iter()
                .fold(line.trim().to_owned(), |line, (name, folder)| {
                    let path = format!("/var/snap/microk8s/{folder}");
                    line.replace(&format!("${{{name}}}"), &path)
                        .replace(&format!("${name}"), &path)
                });
            words.extend(
                split(&filled)
                    .into_iter()
                    .map(|word| (word, origin.clone())),
            );
        }
        Ok(Self {
            words,
            is_whole: true,
            ..Self::default()
        })
    }

    pub fn of_k0s(root: &Root) -> Result<Self, InputError> {
        let unit = Unit::first_of(root, units_of(Distribution::K0s))?;
        let own = unit.words();
        let extra = values_of(&own, "--kubelet-extra-args").pop().into_iter();
        let words = extra
            .flat_map(|(flags, origin)| split(flags).into_iter().map(|it| (it, origin.clone())));
        Ok(Self::of_words(words.collect(), unit.doubt_about("k0s")))
    }

    pub fn of_words(words: Words, doubt: Option<String>) -> Self {
        Self {
            words,
            doubt,
            ..Self::default()
        }
    }

    pub fn path(&self, flag: &str) -> Option<PathBuf> {
        value_of(&self.words, flag).map(|it| Path::new("/").join(&self.folder).join(it))
    }

    pub fn origin(&self) -> Origin {
        self.words.last().map(|it| it.1.clone()).unwrap_or_default()
    }
}

/// Any words before these belong to a wrapper. A script counts only if it is given the file.
fn starts_kubelet(words: &[(String, Origin)]) -> bool {
    let (name, next) = (program(&words[0].0), words.get(1).map(|it| &it.0));
    let is_value = words[0].0.contains([':', '=']) && !words[0].0.starts_with(':');
    match next {
        Some(next) => {
            let has_file = words.iter().any(|it| it.0.starts_with("--config"));
            (name == "kubelet" || name.starts_with("kubelet") && has_file)
                && !is_value
                && next.starts_with('-')
        }
        None => name == "kubelet" && !is_value,
    }
}
