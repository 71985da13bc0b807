//! Flux's variables in a manifest.
//!
//! Upstream: <https://fluxcd.io/flux/components/kustomize/kustomizations/#post-build-variable-substitution>

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;
use winddown_core::model::UnknownValue;

use crate::{InputError, Kind, parse::Document};

static DEFAULTED: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\{(\w+)(?::=|:-|=)([^{}]*)\}").expect("it is valid"));

const MOST_NESTED: usize = 8;

/// The keys whose values are taken out if they hold a variable. In any other, a variable is text that
/// equals itself, or makes the file a template.
const DECIDING_KEYS: [&str; 31] = [
    "activeDeadlineSeconds",
    "affinity",
    "completions",
    "containerPort",
    "failureThreshold",
    "hostNetwork",
    "hostPort",
    "initialDelaySeconds",
    "maxReplicaCount",
    "maxReplicas",
    "maxSkew",
    "maxUnavailable",
    "minAvailable",
    "minReplicaCount",
    "minReplicas",
    "nodeSelector",
    "parallelism",
    "periodSeconds",
    "port",
    "priority",
    "priorityClassName",
    "replicas",
    "resources",
    "seconds",
    "suspend",
    "terminationGracePeriodSeconds",
    "tolerationSeconds",
    "tolerations",
    "cpu",
    "memory",
    "storage",
];

/// An object from a cluster has none: what looks like one is part of a script.
pub(crate) fn are_in(document: &Document) -> bool {
    document.is_manifest_with("${")
}

/// Puts each default in place, and takes out the values that have none.
pub(crate) fn fill(document: &mut Document, kind: Kind) -> Result<Vec<UnknownValue>, InputError> {
    let (mut value, mut open) = (document.value()?.into_owned(), Vec::new());
    put_defaults(&mut value, &[]);
    take_out_open(&mut value, "", &mut open);
    let text = |key: &str| value["metadata"][key].as_str();
    let (namespace, name) = (
        text("namespace").unwrap_or("default"),
        text("name").unwrap_or_default(),
    );
    let object = match kind.is_namespaced() {
        true => format!("{}/{namespace}/{name}", kind.name()),
        false => format!("{}/{name}", kind.name()),
    };
    // A budget with neither amount would refuse everything, which nobody has written.
    if kind == Kind::PodDisruptionBudget && open.iter().any(|it| it.0.starts_with("spec.m")) {
        value["spec"]["maxUnavailable"] = "100%".into();
    }
    document.replace_value(value);
    Ok(open
        .into_iter()
        .map(|(field, written)| UnknownValue {
            object: object.clone(),
            field,
            written,
        })
        .collect())
}

/// For a document that is of no kind of object, and may hold kubelet settings.
pub(crate) fn fill_defaults(document: &mut Document) -> Result<(), InputError> {
    let mut value = document.value()?.into_owned();
    put_defaults(&mut value, &[]);
    document.replace_value(value);
    Ok(())
}

/// `own` are the variables that the container sets, which are its shell's to expand.
fn put_defaults(value: &mut Value, own: &[String]) {
    match value {
        Value::String(text) if text.contains("${") => {
            let default = |found: &regex::Captures| match own.iter().any(|it| *it == found[1]) {
                true => found[0].to_owned(),
                false => found[2].trim_matches('"').to_owned(),
            };
            // A default can hold another variable.
            for _ in 0..text.matches("${").count().min(MOST_NESTED) {
                *text = DEFAULTED.replace_all(text, default).into_owned();
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|it| put_defaults(it, own)),
        Value::Object(fields) => {
            let variables = fields
                .get("env")
                .and_then(Value::as_array)
                .into_iter()
                .flatten();
            let names = variables.filter_map(|it| it["name"].as_str().map(String::from));
            let own = Vec::from_iter(names.chain(own.iter().cloned()));
            for (key, field) in fields {
                let is_run = !["env", "image", "ports", "resources"].contains(&key.as_str());
                put_defaults(field, if is_run { &own } else { &[] });
            }
        }
        _ => {}
    }
}

fn take_out_open(value: &mut Value, path: &str, open: &mut Vec<(String, String)>) {
    let below = |step: &dyn std::fmt::Display| format!("{path}.{step}");
    match value {
        Value::String(text) if text.contains("${") => {
            let mut steps = path.rsplit('.');
            let (key, parent) = (
                steps.next().unwrap_or_default(),
                steps.next().unwrap_or_default(),
            );
            let is_amount = ["requests", "limits"]
                .iter()
                .any(|it| path.contains(&format!("resources.{it}.")));
            let is_label =
                parent.ends_with("abels") || parent.ends_with("elector") || parent == "annotations";
            if is_amount || DECIDING_KEYS.contains(&key) && !is_label {
                open.push((path.trim_start_matches('.').into(), std::mem::take(text)));
                *value = Value::Null;
            }
        }
        Value::Array(items) => items
            .iter_mut()
            .enumerate()
            .for_each(|(at, it)| take_out_open(it, &below(&at), open)),
        Value::Object(fields) => fields
            .iter_mut()
            .for_each(|(key, it)| take_out_open(it, &below(key), open)),
        _ => {}
    }
}
