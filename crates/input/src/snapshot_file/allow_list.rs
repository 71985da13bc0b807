//! Cuts an object down to the fields in `allow_list.yaml`.

use std::sync::{Arc, LazyLock};

use serde_json::{Map, Value, json};
use winddown_core::model::{
    Hook, Source, annotation_is_read, is_mistyped_pool_annotation, read_flags,
};

use crate::{InputError, Kind, decode_value, parse_value};

static ALLOWED: LazyLock<Value> = LazyLock::new(|| {
    let source = Source {
        text: Some(include_str!("allow_list.yaml").to_owned()),
        ..Source::default()
    };
    parse_value(&Arc::new(source))
        .expect("the allow-list is valid YAML")
        .0
});

/// One object of the API as a snapshot file would hold it, with `apiVersion` and `kind` set.
pub fn cut_to_allow_list(kind: Kind, json: &str) -> Result<Value, InputError> {
    let object: Map<String, Value> = serde_json::from_str(json)
        .map_err(|fault| InputError::new(format!("cannot read a {}: {fault}", kind.name())))?;
    Ok(cut_object(&object.into(), kind))
}

pub(super) fn cut_object(object: &Value, kind: Kind) -> Value {
    let mut kept = cut(object, &ALLOWED[kind.name()])
        .filter(Value::is_object)
        .unwrap_or_else(|| json!({}));
    kept["apiVersion"] = kind.api_version().into();
    kept["kind"] = kind.name().into();
    kept["metadata"] = cut(&object["metadata"], &ALLOWED["metadata"]).unwrap_or_default();
    if kind == Kind::NodePool {
        let annotations = object["metadata"]["annotations"].as_object();
        let keys = annotations.into_iter().flat_map(Map::keys);
        for key in keys.filter(|key| is_mistyped_pool_annotation(key)) {
            kept["metadata"]["annotations"][key] = "".into();
        }
    }
    kept
}

pub(super) fn cut_stats(summary: &Value) -> Value {
    cut(summary, &ALLOWED["statistics"]).unwrap_or_default()
}

fn cut(value: &Value, allowed: &Value) -> Option<Value> {
    match (value, allowed) {
        (Value::Null, _) => None,
        (Value::Array(entries), Value::Object(_)) => {
            Some(entries.iter().filter_map(|it| cut(it, allowed)).collect())
        }
        (Value::Object(fields), Value::Object(allowed)) => {
            let kept = fields
                .iter()
                .filter_map(|(key, value)| Some((key.clone(), cut(value, allowed.get(key)?)?)));
            Some(kept.collect::<Map<_, _>>().into())
        }
        (_, Value::String(rule)) => apply(rule, value),
        _ => None,
    }
}

fn apply(rule: &str, value: &Value) -> Option<Value> {
    match rule {
        "all" => Some(value.clone()),
        "annotations" => {
            let read = value
                .as_object()?
                .iter()
                .filter(|(key, _)| annotation_is_read(key));
            let kept: Map<_, _> = read
                .map(|(key, value)| (key.clone(), value.clone()))
                .collect();
            (!kept.is_empty()).then(|| kept.into())
        }
        "stop" => value
            .as_str()
            .filter(|it| winddown_core::why::message_is_read(it))
            .map(Into::into),
        "grace" => value
            .get("terminationGracePeriodSeconds")
            .map(|it| json!({"terminationGracePeriodSeconds": it})),
        "flags" => Some(read_flags(&decode_value::<Vec<String>>(value).ok()?))
            .filter(|it| !it.is_empty())
            .map(|it| json!(it)),
        "sleep" => Some(
            match decode_value::<Hook>(&json!({"exec": value}))
                .ok()?
                .sleep_seconds()
            {
                Some(seconds) => json!({"command": ["sleep", seconds.to_string()]}),
                None => json!({"command": ["(left out)"]}),
            },
        ),
        "priority" => {
            let is_own =
                |entry: &&Value| entry["manager"] == "kubelet" && entry["subresource"].is_null();
            let spec = value
                .as_array()?
                .iter()
                .filter(is_own)
                .find_map(|entry| entry["fieldsV1"].get("f:spec"))?;
            Some(
                json!([{"manager": "kubelet", "fieldsV1": {"f:spec": cut(spec, &json!({"f:priority": {}}))}}]),
            )
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_that_is_read_has_an_entry() {
        let missing: Vec<_> = Kind::ALL
            .iter()
            .filter(|kind| !ALLOWED[kind.name()].is_object())
            .collect();
        assert!(missing.is_empty(), "{missing:?}");
    }
}
