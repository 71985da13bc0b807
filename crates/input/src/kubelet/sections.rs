//! Makes a layer of settings from one part of a document.

use std::sync::Arc;

use serde_json::Value;
use winddown_core::model::{
    Distribution, Origin, Source,
    kubelet::{Layer, LayerKind},
};

use super::{FoundLayer, layer_of_flags};
use crate::{InputError, parse::parse_value};

pub type Found = Result<Option<Vec<FoundLayer>>, InputError>;

pub fn found(
    kind: LayerKind,
    distribution: Distribution,
    values: &Value,
    origin: Origin,
) -> FoundLayer {
    let values = values.as_object().cloned().unwrap_or_default();
    FoundLayer {
        layer: Layer {
            kind,
            values,
            origin,
            ..Layer::default()
        },
        distribution,
        ..FoundLayer::default()
    }
}

/// Flags without their dashes: a map, `name=value` strings, or a list of names and values.
pub fn extra_flags(
    written: &Value,
    origin: &Origin,
    distribution: Distribution,
) -> Result<Option<FoundLayer>, InputError> {
    let text = |value: &Value| {
        value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_owned)
    };
    let entry = |entry: &Value| match entry.get("name") {
        Some(name) => format!("--{}={}", text(name), text(&entry["value"])),
        None => format!("--{}", text(entry).trim_start_matches('-')),
    };
    let flags: Vec<(String, Origin)> = match written {
        Value::Object(map) => map
            .iter()
            .flat_map(|(name, value)| {
                let values = value
                    .as_array()
                    .map_or(std::slice::from_ref(value), Vec::as_slice);
                values
                    .iter()
                    .map(move |it| (format!("--{name}={}", text(it)), origin.entry(name)))
            })
            .collect(),
        Value::Array(list) => list
            .iter()
            .enumerate()
            .map(|(at, it)| (entry(it), origin.at(&format!("/{at}"))))
            .collect(),
        Value::String(_) => vec![(entry(written), origin.clone())],
        _ => Vec::new(),
    };
    let layer = layer_of_flags(&flags, origin)?;
    Ok((!layer.values.is_empty()).then(|| FoundLayer {
        layer,
        distribution,
        ..FoundLayer::default()
    }))
}

/// Every field of YAML inside a string has the string as its origin.
pub fn embed(layer: &mut Layer, string: Origin) {
    layer.kind = LayerKind::Embedded;
    layer.field_origins = layer
        .values
        .keys()
        .map(|field| (field.clone(), string.clone()))
        .collect();
    layer.origin = string;
}

pub fn inside_string(
    value: &Value,
    origin: &Origin,
    pointer: &str,
) -> Result<Option<(Value, Origin)>, InputError> {
    let Some(text) = value.pointer(pointer).and_then(Value::as_str) else {
        return Ok(None);
    };
    let origin = origin.at(pointer);
    let source = Source {
        name: format!("the string at {origin}, line"),
        text: Some(text.to_owned()),
        ..Source::default()
    };
    Ok(Some((parse_value(&Arc::new(source))?.0, origin)))
}
