//! How rules make their edits.

use serde_json::Value;

use super::Setup;
use crate::{
    edit::{Change, Edit, Subject},
    model::{Distribution, Evidence, Pod, Snapshot, kubelet::Layer},
};

impl Edit {
    pub(super) fn of_layer(setup: &Setup, layer: &Layer, path: String, change: Change) -> Self {
        let subject = Subject::Kubelet {
            form: layer.kind,
            distribution: setup.distribution(),
        };
        Self {
            origin: layer.origin.clone(),
            path,
            change,
            subject,
        }
    }

    /// Sets a field of the pod's spec where it is written: in a manifest or a workload's template.
    pub(super) fn of_pod(snapshot: &Snapshot, pod: &Pod, field: &str, value: Value) -> Self {
        let (family, workload) = (pod.family(), snapshot.workload_of(pod));
        let subject = match (&pod.static_pod, workload) {
            (Some(manifest), _) => Subject::StaticPod {
                family,
                distribution: snapshot
                    .node(&pod.node)
                    .map(Distribution::of)
                    .unwrap_or_default(),
                from_manifest: manifest.evidence == Evidence::Manifest,
            },
            (None, Some(it)) => Subject::Pods {
                family,
                kind: it.kind.clone(),
                admitted: it.meta.is_admitted(),
            },
            (None, None) => Subject::Pods {
                family,
                kind: pod.manager_kind().into(),
                admitted: pod.meta.is_admitted(),
            },
        };
        let origin = workload
            .map_or(&pod.origin, |workload| &workload.template.origin)
            .clone();
        Self {
            origin,
            path: format!("/spec/{field}"),
            change: Change::Set(value),
            subject,
        }
    }
}

/// Fields as block YAML. The values are scalars that need no quotes, or maps of them.
pub fn yaml_lines(fields: &[(&str, Value)]) -> Vec<String> {
    let scalar = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
    let lines = |(key, value): &(&str, Value)| match value.as_object() {
        Some(map) => {
            let entries = map
                .iter()
                .map(|(key, value)| format!("  {key}: {}", scalar(value)));
            [format!("{key}:")].into_iter().chain(entries).collect()
        }
        None => vec![format!("{key}: {}", scalar(value))],
    };
    fields.iter().flat_map(lines).collect()
}

/// `evictionHard` as `eviction-hard`.
pub fn flag_name(field: &str) -> String {
    let letter = |it: char| {
        if it.is_uppercase() {
            format!("-{}", it.to_lowercase())
        } else {
            it.into()
        }
    };
    field.chars().map(letter).collect()
}

/// A value as a flag takes it. A map is one of thresholds.
pub fn flag_value(value: &Value) -> String {
    let pair = |(signal, level): (&String, &Value)| {
        format!("{signal}<{}", level.as_str().unwrap_or_default())
    };
    value.as_object().map_or_else(
        || value.to_string(),
        |map| Vec::from_iter(map.iter().map(pair)).join(","),
    )
}

pub fn flag_lines(fields: &[(&str, Value)]) -> Vec<String> {
    let flag =
        |(field, value): &(&str, Value)| format!("--{}={}", flag_name(field), flag_value(value));
    fields.iter().map(flag).collect()
}

/// Where the priority class is set for pods that have no pod spec of their own to edit.
///
/// Upstream: <https://longhorn.io/docs/1.9.0/advanced-resources/deploy/priority-class/>
pub fn class_setting(kind: &str, name: &str) -> Option<&'static str> {
    let is_longhorn =
        matches!(kind, "InstanceManager" | "ShareManager") || name == "longhorn-csi-plugin";
    is_longhorn
        .then_some("Longhorn's priority-class setting (defaultSettings.priorityClass in its chart)")
}
