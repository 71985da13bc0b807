//! What k3s and RKE2 are told to pass to their kubelet.

use std::fs;

use serde_json::Value;
use winddown_core::model::{Distribution, Origin};

use super::{
    Root,
    layout::units_of,
    units::{Unit, Words, value_of, values_of},
};
use crate::{InputError, parse_value};

pub struct Rancher {
    /// Where it keeps the kubelet's files.
    pub agent_folder: String,
    pub kubelet_flags: Words,
    pub node_name: Option<String>,
    /// Why it may pass other flags.
    pub doubt: Option<String>,
}

impl Rancher {
    /// The flags of its unit come after those that its files stand for.
    ///
    /// Upstream: <https://github.com/k3s-io/k3s/blob/00d3f862be211a007dd8f5dc4d275616a562fd50/pkg/configfilearg/parser.go#L22-L46>
    pub fn read(root: &Root, distribution: Distribution) -> Result<Self, InputError> {
        let (name, unit) = (
            distribution.name(),
            Unit::first_of(root, units_of(distribution))?,
        );
        let own = unit.words();
        let variable = |key| {
            unit.variables
                .get(&format!("{}_{key}", name.to_uppercase()))
                .map(|it| &*it.0)
        };
        let usual = format!("/etc/rancher/{name}/config.yaml");
        let main = variable("CONFIG_FILE")
            .or(value_of(&own, "--config"))
            .or(value_of(&own, "-c"));
        let words = [flags_of_files(root, main.unwrap_or(&usual))?, own.clone()].concat();
        let data = value_of(&words, "--data-dir")
            .or(value_of(&words, "-d"))
            .or(variable("DATA_DIR"));
        let flag = |(flag, origin): (&str, &Origin)| {
            (
                format!("--{}", flag.trim_start_matches('-')),
                origin.clone(),
            )
        };
        Ok(Self {
            doubt: unit.doubt_about(name),
            agent_folder: data.map_or_else(|| format!("/var/lib/rancher/{name}"), Into::into)
                + "/agent",
            kubelet_flags: values_of(&words, "--kubelet-arg")
                .into_iter()
                .map(flag)
                .collect(),
            node_name: value_of(&words, "--node-name")
                .or(variable("NODE_NAME"))
                .map(Into::into),
        })
    }
}

/// A later drop-in replaces a key's values, or adds to them if the key ends in `+`.
fn flags_of_files(root: &Root, main: &str) -> Result<Words, InputError> {
    let drop_ins = fs::read_dir(root.path(format!("{main}.d")))
        .into_iter()
        .flatten()
        .flatten();
    let mut files: Vec<_> = drop_ins
        .map(|entry| format!("{main}.d/{}", entry.file_name().display()))
        .collect();
    files.retain(|file| file.ends_with(".yaml") || file.ends_with(".yml"));
    files.sort();
    files.insert(0, main.into());
    let mut words = Words::new();
    for file in files.iter().filter(|file| root.path(file).is_file()) {
        let (config, origin) = parse_value(&root.read(file)?)?;
        for name in ["kubelet-arg", "node-name", "data-dir"] {
            let prefix = format!("--{name}=");
            words.retain(|it| config.get(name).is_none() || !it.0.starts_with(&prefix));
            for key in [name, &format!("{name}+")] {
                let written = config[key]
                    .as_array()
                    .map_or(std::slice::from_ref(&config[key]), Vec::as_slice);
                let word = |(at, value): (usize, &Value)| {
                    Some((
                        format!("{prefix}{}", value.as_str()?),
                        origin.at(&format!("/{key}/{at}")),
                    ))
                };
                words.extend(written.iter().enumerate().filter_map(word));
            }
        }
    }
    Ok(words)
}
