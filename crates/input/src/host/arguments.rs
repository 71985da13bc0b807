//! The kubelet's command line: from its process, else from its unit or its distribution's file.

use std::{collections::BTreeMap, fs, sync::Arc};

use serde_json::Value;
use winddown_core::model::{Origin, Source};

use super::Root;
use crate::{InputError, parse_value};

type Words = Vec<(String, Origin)>;

#[derive(Default)]
pub struct Arguments {
    pub words: Words,
    pub origin: Origin,
    /// No flag is missing, so a file that none names is not read.
    pub is_whole: bool,
    pub is_running: bool,
}

impl Arguments {
    /// `rancher` is `k3s` or `rke2`.
    pub fn find(root: &Root, rancher: Option<&str>) -> Result<Self, InputError> {
        let processes = processes(root);
        let named = |program: &str| {
            processes
                .values()
                .find(|words| words[0].rsplit('/').next() == Some(program))
        };
        if let Some(words) = named("kubelet") {
            let origin = Origin::named("the running kubelet's flags");
            let words = words
                .iter()
                .map(|word| (word.clone(), origin.clone()))
                .collect();
            return Ok(Self {
                words,
                origin,
                is_whole: true,
                is_running: true,
            });
        }
        let (words, is_whole) = match rancher {
            Some(name) => (of_rancher(root, name)?, false),
            None => of_unit(root)?,
        };
        // k3s runs its kubelet inside its own process, and writes its title over its arguments.
        let is_k3s = |words: &Vec<String>| {
            ["k3s server", "k3s agent"]
                .iter()
                .any(|it| words.join(" ").contains(it))
        };
        let origin = words
            .last()
            .map(|(_, origin)| origin.clone())
            .unwrap_or_default();
        Ok(Self {
            words,
            origin,
            is_whole,
            is_running: rancher == Some("k3s") && processes.values().any(is_k3s),
        })
    }

    /// Of the last flag with this name.
    pub fn value(&self, name: &str) -> Option<&str> {
        let value = |(at, (word, _)): (usize, &'_ (String, Origin))| match word
            .strip_prefix("--")?
            .strip_prefix(name)?
        {
            "" => self.words.get(at + 1).map(|(next, _)| next.as_str()),
            _ => self.words[at].0[2 + name.len()..].strip_prefix('='),
        };
        self.words
            .iter()
            .enumerate()
            .rev()
            .find_map(value)
            .filter(|value| !value.is_empty())
    }
}

/// Command lines by process id.
fn processes(root: &Root) -> BTreeMap<u32, Vec<String>> {
    let process = |entry: fs::DirEntry| {
        let id = entry.file_name().to_str()?.parse().ok()?;
        let line = fs::read_to_string(entry.path().join("cmdline")).ok()?;
        Some((id, line.split('\0').map(str::to_owned).collect()))
    };
    fs::read_dir(root.path("/proc"))
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(process)
        .collect()
}

/// Each `KEY=VALUE` of a unit or an environment file, with continued lines joined.
pub fn assignments(source: &Arc<Source>) -> Vec<(String, String, Origin)> {
    let (mut found, mut joined, mut start, mut end) = (Vec::new(), String::new(), 0, 0);
    for line in source
        .text
        .as_deref()
        .unwrap_or_default()
        .split_inclusive('\n')
    {
        start = if joined.is_empty() { end } else { start };
        end += line.len();
        match line.trim() {
            comment if comment.starts_with(['#', ';']) => {}
            line if line.ends_with('\\') => joined += &format!("{} ", &line[..line.len() - 1]),
            line => {
                let whole = std::mem::take(&mut joined) + line;
                let (key, value) = whole.split_once('=').unwrap_or((&whole, ""));
                let origin = Origin {
                    source: source.clone(),
                    range: start..end,
                    ..Origin::default()
                };
                found.push((key.trim().to_owned(), value.trim().to_owned(), origin));
            }
        }
    }
    found
}

fn split(line: &str) -> Vec<String> {
    shlex::split(line).unwrap_or_default()
}

/// `ExecStart` with its variables filled in, and whether that is the kubelet's whole command line.
fn of_unit(root: &Root) -> Result<(Words, bool), InputError> {
    let (mut variables, mut files, mut command) = (BTreeMap::new(), Vec::new(), None);
    for (key, value, origin) in root
        .systemd_files("system/kubelet.service")?
        .iter()
        .flat_map(|(_, it)| assignments(it))
    {
        match key.as_str() {
            "Environment" => {
                let pairs = split(&value);
                let pairs = pairs.iter().filter_map(|pair| pair.split_once('='));
                variables
                    .extend(pairs.map(|(name, value)| {
                        (name.to_owned(), (value.to_owned(), origin.clone()))
                    }));
            }
            "EnvironmentFile" if value.is_empty() => files.clear(),
            "EnvironmentFile" => files.push(value.trim_start_matches('-').to_owned()),
            "ExecStart" => command = Some((value, origin)),
            _ => {}
        }
    }
    let is_whole = command.as_ref().is_some_and(|(line, _)| {
        line.split(' ')
            .next()
            .is_some_and(|it| it.ends_with("/kubelet"))
    });
    let (line, origin) = command.filter(|_| is_whole).unwrap_or_else(|| {
        files.extend(
            [
                "/var/lib/kubelet/kubeadm-flags.env",
                "/etc/default/kubelet",
                "/etc/sysconfig/kubelet",
            ]
            .map(Into::into),
        );
        (
            "$KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS".to_owned(),
            Origin::default(),
        )
    });
    // A file wins over `Environment`, wherever it is named.
    for file in files.iter().filter(|file| root.path(file).is_file()) {
        let pairs = assignments(&root.read(file)?).into_iter();
        variables
            .extend(pairs.map(|(name, value, origin)| (name, (split(&value).join(" "), origin))));
    }
    let expanded = |word: String| -> Words {
        if let Some(name) = word.strip_prefix('$') {
            let Some((value, origin)) = variables.get(name.trim_matches(['{', '}'])) else {
                return Vec::new();
            };
            return split(value)
                .into_iter()
                .map(|word| (word, origin.clone()))
                .collect();
        }
        let filled = variables.iter().fold(word, |word, (name, (value, _))| {
            word.replace(&format!("${{{name}}}"), value)
        });
        vec![(filled, origin.clone())]
    };
    Ok((
        split(&line).into_iter().flat_map(expanded).collect(),
        is_whole,
    ))
}

/// `kubelet-arg` of `config.yaml` and its drop-ins. A later file replaces the list, or adds to it
/// with a `+`.
fn of_rancher(root: &Root, name: &str) -> Result<Words, InputError> {
    let main = format!("/etc/rancher/{name}/config.yaml");
    let drop_ins = fs::read_dir(root.path(format!("{main}.d")))
        .into_iter()
        .flatten()
        .flatten();
    let mut files: Vec<_> = drop_ins
        .map(|entry| format!("{main}.d/{}", entry.file_name().display()))
        .collect();
    files.retain(|file| file.ends_with(".yaml") || file.ends_with(".yml"));
    files.sort();
    let mut words = Words::new();
    for file in [&main]
        .into_iter()
        .chain(&files)
        .filter(|file| root.path(file).is_file())
    {
        let (config, origin) = parse_value(&root.read(file)?)?;
        if config.get("kubelet-arg").is_some() {
            words.clear();
        }
        for key in ["kubelet-arg", "kubelet-arg+"] {
            let written = config[key]
                .as_array()
                .map_or(std::slice::from_ref(&config[key]), Vec::as_slice);
            let flag = |(at, flag): (usize, &Value)| {
                Some((
                    format!("--{}", flag.as_str()?.trim_start_matches('-')),
                    origin.at(&format!("/{key}/{at}")),
                ))
            };
            words.extend(written.iter().enumerate().filter_map(flag));
        }
    }
    Ok(words)
}
