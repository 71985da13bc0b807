//! The kubelet's own merge: defaults, then its file, then drop-ins, then flags.
//!
//! Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/cmd/kubelet/app/server.go#L142-L329>

use serde_json::{Map, Value, json};
use winddown_core::model::{
    Behaviour, Distribution, KubeletSettings, Origin, Version,
    kubelet::{
        CRITICAL_FIELD, ConfigFault, KubeletConfig, LayerKind, TOTAL_FIELD, default_hard_thresholds,
    },
};

use super::{FoundLayer, READ_FIELDS, sections::found};
use crate::decode_value;

const HARD: &str = "evictionHard";

/// `layers` come lowest precedence first.
pub fn merge(layers: &[&FoundLayer], version: Version) -> KubeletSettings {
    let reads = |found: &&FoundLayer| {
        found.layer.kind != LayerKind::DropIn || version.has(Behaviour::DropIns)
    };
    let eks = eks_defaults(layers, version);
    let layers: Vec<&FoundLayer> = eks
        .iter()
        .chain(layers.iter().copied().filter(reads))
        .collect();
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
        is_partial: layers.iter().any(|it| it.is_partial)
            || !layers
                .iter()
                .any(|it| it.lacks_config_file || !it.is_overlay()),
        decoding_faults,
    }
}

/// For settings that go over the file which nodeadm writes.
///
/// Upstream: <https://github.com/awslabs/amazon-eks-ami/blob/81fec2e895854f599974fe4d3d72f61c0a9aaffa/nodeadm/internal/kubelet/config.go#L110-L114>
fn eks_defaults(layers: &[&FoundLayer], version: Version) -> Option<FoundLayer> {
    layers.iter().find(|it| {
        it.distribution == Distribution::Eks
            && matches!(it.layer.kind, LayerKind::Profile | LayerKind::Embedded)
    })?;
    let mut values = json!({HARD: {"memory.available": "100Mi", "nodefs.available": "10%", "nodefs.inodesFree": "5%"}});
    if version.has(Behaviour::EksShutsDownGracefully) {
        (values[TOTAL_FIELD], values[CRITICAL_FIELD]) = ("150s".into(), "30s".into());
    }
    Some(found(
        LayerKind::DistributionDefaults,
        Distribution::Eks,
        &values,
        Origin::named("the default of EKS"),
    ))
}
