//! The kubelet ignores a key of its configuration.

use serde_json::Value;

use super::{Change, Edit, Finding, Needs, Rule, Scope, Setup, Severity};
use crate::model::{
    Behaviour,
    kubelet::{BY_PRIORITY_FIELD, Layer, LayerKind},
};

pub const RULE: Rule = Rule {
    name: "kubelet-config-unknown-key",
    area: "Kubelet",
    severity: Severity::Warning,
    summary: "The kubelet ignores a key of its configuration",
    explanation: EXPLANATION,
    needs: Needs::Kubelet,
    check,
};

const EXPLANATION: &str = "\
If a key is misspelt, the kubelet logs one line and starts anyway, and the setting that you meant keeps its default.
Keys are case-sensitive.

```yaml
shutdownGracePeriodSeconds: 60  # ignored
shutdownGracePeriod: 60s        # read
```

If the key resembles no known key, the finding is only a note, because the key may belong to a newer Kubernetes.
`--fix` renames a key that differs from a known one by one or two letters.";

/// The top-level fields of a KubeletConfiguration, in any known version.
const FIELDS: &str = include_str!("kubelet_fields.txt");
const ENTRY_FIELDS: &str = "priority shutdownGracePeriodSeconds";
const MERGE_FIELD: &str = "mergeDefaultEvictionSettings";

fn check(scope: &Scope) -> Vec<Finding> {
    let mut findings = Vec::new();
    for setup in scope.all_setups(&RULE) {
        for layer in setup
            .kubelet
            .layers
            .iter()
            .filter(|layer| layer.kind != LayerKind::Configz)
        {
            findings.extend(unknown_among(setup, layer, "", &layer.values, FIELDS));
            let entries = layer
                .values
                .get(BY_PRIORITY_FIELD)
                .and_then(Value::as_array)
                .into_iter()
                .flatten();
            for (at, entry) in entries
                .enumerate()
                .filter_map(|(at, entry)| Some((at, entry.as_object()?)))
            {
                findings.extend(unknown_among(
                    setup,
                    layer,
                    &format!("/{BY_PRIORITY_FIELD}/{at}"),
                    entry,
                    ENTRY_FIELDS,
                ));
            }
            if layer.values.contains_key(MERGE_FIELD)
                && !setup.version.has(Behaviour::MergeEvictionDefaults)
            {
                let message = format!(
                    "The kubelet ignores {MERGE_FIELD}, which exists since Kubernetes 1.33."
                );
                let places = vec![layer.origin_of(MERGE_FIELD)];
                findings.push(Finding {
                    objects: setup.objects(&RULE),
                    places,
                    ..RULE.finding(message)
                });
            }
        }
    }
    findings
}

fn unknown_among(
    setup: &Setup,
    layer: &Layer,
    pointer: &str,
    values: &serde_json::Map<String, Value>,
    known: &'static str,
) -> Vec<Finding> {
    // A cluster's own copy of the configuration has metadata, and loses nothing by it.
    let is_unknown =
        |key: &&String| *key != "metadata" && !known.split_whitespace().any(|field| field == *key);
    let finding = |key: &String| {
        let likely = likely_field(key, known);
        let matters = likely.is_some()
            || ["shutdown", "evict"]
                .iter()
                .any(|it| key.to_lowercase().contains(it));
        let rename = likely.filter(|(field, slips)| {
            *slips <= 2 && !values.contains_key(*field) && !key.contains(['/', '~'])
        });
        let edit = |(field, _)| {
            Edit::of_layer(
                setup,
                layer,
                format!("{pointer}/{key}"),
                Change::Rename(field),
            )
        };
        Finding {
            severity: if matters {
                Severity::Warning
            } else {
                Severity::Note
            },
            objects: setup.objects(&RULE),
            help: likely
                .map(|(field, _)| format!("the nearest key is {field}"))
                .unwrap_or_default(),
            places: vec![if pointer.is_empty() {
                layer.origin_of(key)
            } else {
                layer.origin.at(pointer).entry(key)
            }],
            edits: rename.map(edit).into_iter().collect(),
            ..RULE.finding(format!(
                "The kubelet does not know the key {key:?}, and starts without it."
            ))
        }
    };
    values.keys().filter(is_unknown).map(finding).collect()
}

/// The field that was probably meant, and by how many letters the key misses it.
fn likely_field(key: &str, known: &'static str) -> Option<(&'static str, usize)> {
    const LONGEST_KEY: usize = 64;
    let plain: String = key
        .to_lowercase()
        .chars()
        .filter(|c| c.is_alphanumeric())
        .take(LONGEST_KEY)
        .collect();
    let slips = |field: &'static str| {
        (
            field,
            strsim::damerau_levenshtein(&plain, &field.to_lowercase()),
        )
    };
    known
        .split_whitespace()
        .map(slips)
        .min_by_key(|(_, slips)| *slips)
        .filter(|(_, slips)| slips * 3 <= plain.len())
}
