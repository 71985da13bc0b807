//! The kubelet's flags, from a command line, an environment file or a systemd unit.

use serde_json::{Map, Value};
use winddown_core::model::{
    Distribution, Origin,
    kubelet::{Layer, LayerKind},
};

use super::FoundLayer;
use crate::{InputError, parse::Input};

#[derive(Clone, Copy)]
enum Syntax {
    /// `key<value,...` or `key=value,...`.
    Pairs(char),
    List,
    Plain,
    Switch,
}

/// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/cmd/kubelet/app/options/options.go#L333-L517>
const FLAGS: [(&str, &str, Syntax); 10] = [
    ("eviction-hard", "evictionHard", Syntax::Pairs('<')),
    ("eviction-soft", "evictionSoft", Syntax::Pairs('<')),
    (
        "eviction-soft-grace-period",
        "evictionSoftGracePeriod",
        Syntax::Pairs('='),
    ),
    (
        "eviction-minimum-reclaim",
        "evictionMinimumReclaim",
        Syntax::Pairs('='),
    ),
    (
        "eviction-max-pod-grace-period",
        "evictionMaxPodGracePeriod",
        Syntax::Plain,
    ),
    (
        "enforce-node-allocatable",
        "enforceNodeAllocatable",
        Syntax::List,
    ),
    (
        "local-storage-capacity-isolation",
        "localStorageCapacityIsolation",
        Syntax::Switch,
    ),
    ("feature-gates", "featureGates", Syntax::Pairs('=')),
    ("pod-manifest-path", "staticPodPath", Syntax::Plain),
    (
        "container-runtime-endpoint",
        "containerRuntimeEndpoint",
        Syntax::Plain,
    ),
];

/// The settings among a kubelet's arguments. Each argument comes with the place where it was
/// written.
pub fn layer_of_flags(words: &[(String, Origin)], origin: &Origin) -> Result<Layer, InputError> {
    let mut layer = Layer {
        kind: LayerKind::Flags,
        origin: origin.clone(),
        ..Layer::default()
    };
    for (at, (word, origin)) in words.iter().enumerate() {
        let Some(flag) = word.strip_prefix("--") else {
            continue;
        };
        let (name, value) = flag
            .split_once('=')
            .map_or((flag, None), |(name, value)| (name, Some(value)));
        let plain = name.replace('_', "-");
        let Some(&(_, field, syntax)) = FLAGS.iter().find(|(known, ..)| *known == plain) else {
            if is_no_flag(&plain) {
                let cause = format!(
                    "the kubelet has no flag --{name} and would not start; set it in the configuration file"
                );
                return Err(InputError::at(origin, cause));
            }
            continue;
        };
        let text = match syntax {
            Syntax::Switch => value.unwrap_or("true"),
            _ => value
                .or(words.get(at + 1).map(|(next, _)| next.as_str()))
                .unwrap_or_default(),
        };
        let entries = text
            .trim_matches(['"', '\''])
            .split(',')
            .map(str::trim)
            .filter(|entry| !entry.is_empty());
        let value = match syntax {
            Syntax::Plain | Syntax::Switch => Value::from(text),
            Syntax::List => entries.collect(),
            Syntax::Pairs(sign) => {
                let malformed = |entry| {
                    InputError::at(origin, format!("--{name}: {entry:?} is not KEY{sign}VALUE"))
                };
                // A repeated flag adds to its earlier pairs.
                let mut pairs = layer
                    .values
                    .get(field)
                    .and_then(Value::as_object)
                    .cloned()
                    .unwrap_or_else(Map::new);
                for entry in entries {
                    let (key, value) = entry.split_once(sign).ok_or_else(|| malformed(entry))?;
                    pairs.insert(key.trim().to_owned(), value.trim().into());
                }
                pairs.into()
            }
        };
        layer.values.insert(field.to_owned(), value);
        layer.field_origins.insert(field.to_owned(), origin.clone());
    }
    Ok(layer)
}

/// For a name that is not in [`FLAGS`]. Any other may be a flag of a newer kubelet.
fn is_no_flag(name: &str) -> bool {
    let is_read = |prefix: &&str| name.starts_with(prefix);
    name.contains(char::is_uppercase)
        || [
            "shutdown",
            "graceful",
            "evict",
            "static-pod",
            "merge-default",
        ]
        .iter()
        .any(is_read)
            && name != "eviction-pressure-transition-period"
}

/// `None` if the text is no kubelet command line, environment file or unit.
pub(crate) fn find_flags(input: Input) -> Result<Option<FoundLayer>, InputError> {
    let is_content = |line: &&str| !line.is_empty() && !line.starts_with('#');
    // A dump can be one line of JSON, which is not worth walking to its end.
    if input.text.trim_start().starts_with('{') {
        return Ok(None);
    }
    let Some(first) = input.text.lines().map(str::trim).find(is_content) else {
        return Ok(None);
    };
    let program = first
        .trim_start_matches("export ")
        .split([' ', '\0'])
        .next()
        .unwrap_or_default();
    let is_command = program.rsplit('/').next() == Some("kubelet");
    let is_flag = program
        .strip_prefix("--")
        .is_some_and(|name| name.starts_with(char::is_alphabetic));
    let is_variable = program.starts_with("KUBELET_") && program.contains('=');
    let is_unit = ["[Unit]", "[Service]"].contains(&first)
        && ["/kubelet", "KUBELET_"]
            .iter()
            .any(|it| input.text.contains(it));
    if !(is_command || is_flag || is_variable || is_unit) {
        return Ok(None);
    }

    let (mut words, mut start) = (Vec::new(), 0);
    for line in input.text.split_inclusive('\n') {
        let origin = Origin {
            source: input.source.clone(),
            range: start..start + line.len(),
            ..Origin::default()
        };
        start += line.len();
        if is_content(&line.trim()) {
            // No value that is read holds a space, so quotes only group flags.
            let separated = line.split(|c: char| c.is_whitespace() || c == '\0' || c == '\\');
            words.extend(
                separated
                    .filter_map(argument)
                    .map(|word| (word, origin.clone())),
            );
        }
    }
    let whole = Origin {
        source: input.source.clone(),
        range: 0..input.text.len(),
        ..Origin::default()
    };
    Ok(Some(FoundLayer {
        layer: layer_of_flags(&words, &whole)?,
        distribution: if input.text.contains("KUBELET_KUBEADM_ARGS") {
            Distribution::Kubeadm
        } else {
            Distribution::Unknown
        },
        lacks_config_file: is_command
            && !words
                .iter()
                .any(|(word, _)| word == "--config" || word.starts_with("--config=")),
        ..FoundLayer::default()
    }))
}

/// A word without its quotes, and without the assignment that may lead the first flag.
fn argument(word: &str) -> Option<String> {
    let word = word.replace(['"', '\''], "");
    let flag = word
        .find("=--")
        .filter(|_| !word.starts_with("--"))
        .map_or(&*word, |at| &word[at + 1..]);
    (!flag.is_empty()).then(|| flag.to_owned())
}
