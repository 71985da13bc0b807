//! The kubelet's own merge: defaults, then its file, then drop-ins, then flags.
//!
//! Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/cmd/kubelet/app/server.go#L142-L329>

use serde_json::{Map, Value};
use winddown_core::model::{
    Behaviour, KubeletSettings, Version,
    kubelet::{ConfigFault, KubeletConfig, LayerKind, default_hard_thresholds},
};

use super::{FoundLayer, READ_FIELDS};
use crate::decode_value;

const HARD: &str = "evictionHard";

/// `layers` come lowest precedence first.
pub fn merge(layers: &[&FoundLayer], version: Version) -> KubeletSettings {
    let reads = |found: &&FoundLayer| {
        found.layer.kind != LayerKind::DropIn || version.has(Behaviour::DropIns)
    };
    let layers: Vec<&FoundLayer> = layers.iter().copied().filter(reads).collect();
    let (file, overlays) =
        layers.split_at(layers.partition_point(|found| found.layer.kind < LayerKind::DropIn));
    let defaults: Map<_, _> = default_hard_thresholds(version)
        .iter()
        .map(|(signal, level)| (signal.to_string(), level.as_str().into()))
        .collect();

    let mut merged = Value::Object(Map::new());
    for found in file {
        json_patch::merge(&mut merged, &found.layer.values.clone().into());
    }
    // Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/cmd/kubelet/app/server.go#L453-L482>
    let lacks_file = file.is_empty() && overlays.iter().any(|found| found.lacks_config_file);
    let fills_gaps = merged["mergeDefaultEvictionSettings"] == true
        && version.has(Behaviour::MergeEvictionDefaults);
    if !(lacks_file && version.has(Behaviour::NoEvictionDefaultsWithoutFile))
        && (merged[HARD].is_null() || fills_gaps)
    {
        let written = std::mem::replace(&mut merged[HARD], defaults.clone().into());
        written
            .is_object()
            .then(|| json_patch::merge(&mut merged[HARD], &written));
    }

    for FoundLayer { layer, .. } in overlays {
        match layer.kind {
            // Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/cmd/kubelet/app/server.go#L338-L400>
            LayerKind::DropIn => {
                json_patch::merge(&mut merged, &layer.values.clone().into());
                let unset =
                    !version.has(Behaviour::DropInsArePatches) && !layer.values.contains_key(HARD);
                if unset {
                    json_patch::merge(&mut merged[HARD], &defaults.clone().into());
                }
            }
            // Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/cmd/kubelet/app/server.go#L428-L451>
            LayerKind::Flags => {
                layer
                    .values
                    .iter()
                    .for_each(|(field, value)| match field.as_str() {
                        "featureGates" => json_patch::merge(&mut merged[field], value),
                        _ => merged[field] = value.clone(),
                    })
            }
            _ => merged = layer.values.clone().into(),
        }
    }

    let mut decoding_faults = Vec::new();
    let mut sound = Map::new();
    for (field, value) in READ_FIELDS
        .iter()
        .filter_map(|field| Some((*field, merged.get(field)?)))
    {
        let alone = Map::from_iter([(field.to_owned(), value.clone())]);
        match decode_value::<KubeletConfig>(&alone.clone().into()) {
            Ok(_) => sound.extend(alone),
            Err((_, cause)) => decoding_faults.push(ConfigFault::new(field, cause)),
        }
    }
    KubeletSettings {
        config: decode_value(&sound.into()).unwrap_or_default(),
        layers: layers.iter().map(|found| found.layer.clone()).collect(),
        distribution: layers
            .iter()
            .map(|found| found.distribution)
            .max()
            .unwrap_or_default(),
        decoding_faults,
    }
}
