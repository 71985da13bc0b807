//! The file that `winddown snapshot` writes: a Kubernetes `List` of objects cut down to an
//! allow-list, led by a record of what was collected and followed by the kubelets' documents.
//! `docs/formats.md` describes it.

mod allow_list;

use std::{
    collections::BTreeMap,
    io::{self, Write},
};

pub use allow_list::cut_to_allow_list;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use winddown_core::model::{
    Assumption, Distribution, Origin, Text,
    kubelet::{Layer, LayerKind},
};

use winddown_core::why::Event;

use crate::{
    Converter, InputError, Kind, Options,
    assemble::no_pod_in,
    found::Found,
    kubelet::{FoundLayer, READ_FIELDS},
    objects::{Item, autoscaler_status},
    parse::Document,
    record::Record,
};

pub(crate) const GROUP: &str = "winddown";
const API_VERSION: &str = "winddown/v1";
const FORMAT_VERSION: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct StoredLayer {
    form: LayerKind,
    source: String,
    /// Where each field was written, as messages show it.
    field_sources: BTreeMap<String, String>,
    node: Text,
    distribution: Distribution,
    profile: Text,
    lacks_config_file: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_partial: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_whole_machine: bool,
    #[serde(skip_serializing_if = "str::is_empty")]
    label: Text,
    values: Map<String, Value>,
}

impl From<&FoundLayer> for StoredLayer {
    fn from(found: &FoundLayer) -> Self {
        let FoundLayer {
            layer,
            distribution,
            node,
            profile,
            lacks_config_file,
            is_partial,
            is_whole_machine,
            label,
            copy_path: _,
        } = found.clone();
        let read = || {
            layer
                .values
                .iter()
                .filter(|(field, _)| READ_FIELDS.contains(&field.as_str()))
        };
        let sources = read().map(|(field, _)| (field.clone(), layer.origin_of(field).to_string()));
        let source = layer.origin.source.name.clone();
        let field_sources = sources.filter(|(_, place)| *place != source).collect();
        let values = read()
            .map(|(field, value)| (field.clone(), value.clone()))
            .collect();
        Self {
            form: layer.kind,
            source,
            field_sources,
            node,
            distribution,
            profile,
            lacks_config_file,
            is_partial,
            is_whole_machine,
            label,
            values,
        }
    }
}

impl From<StoredLayer> for FoundLayer {
    fn from(stored: StoredLayer) -> Self {
        let StoredLayer {
            form,
            source,
            field_sources,
            node,
            distribution,
            profile,
            lacks_config_file,
            is_partial,
            is_whole_machine,
            label,
            values,
        } = stored;
        let field_origins = field_sources
            .into_iter()
            .map(|(field, place)| (field, Origin::named(place)))
            .collect();
        let layer = Layer {
            kind: form,
            values,
            origin: Origin::named(source),
            field_origins,
        };
        Self {
            layer,
            distribution,
            node,
            profile,
            lacks_config_file,
            is_partial,
            is_whole_machine,
            label,
            copy_path: None,
        }
    }
}

/// Reads an item of winddown's own group.
pub(crate) fn read_item(document: &Document, converter: &Converter) -> Result<Item, InputError> {
    let newer = |pointer| {
        document.error(
            pointer,
            "this snapshot comes from a newer winddown; upgrade to read it",
        )
    };
    let inner_pod = || {
        let value = document.value()?;
        let pod = converter.read_pod(
            &document
                .input
                .document(value["pod"].clone(), document.origin.at("/pod")),
        )?;
        Ok::<_, InputError>((pod, value["file"].as_str().unwrap_or_default().to_owned()))
    };
    Ok(match document.type_name.kind.as_str() {
        _ if document.type_name.api_version != API_VERSION => return Err(newer("/apiVersion")),
        "SnapshotRecord" => match document.decode::<Record>()? {
            record if record.format_version > FORMAT_VERSION => {
                return Err(newer("/formatVersion"));
            }
            record => Item::Record(Box::new(record), document.origin.source.clone()),
        },
        "KubeletSettings" => {
            // A null in a drop-in deletes a field, and decoding would drop it.
            let values = document.value()?["values"]
                .as_object()
                .cloned()
                .unwrap_or_default();
            Item::Layers(vec![
                StoredLayer {
                    values,
                    ..document.decode()?
                }
                .into(),
            ])
        }
        "KubeletPod" => Item::KubeletPod(inner_pod()?.0),
        "StaticPodManifest" => {
            let (mut pod, file) = inner_pod()?;
            pod.origin = Origin::named(file);
            Item::Manifest(pod.origin.clone(), Ok(Box::new(pod)))
        }
        _ => return Err(newer("/kind")),
    })
}

fn own_item(kind: &str, body: impl Serialize) -> String {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Typed<'a, T> {
        api_version: &'a str,
        kind: &'a str,
        #[serde(flatten)]
        body: T,
    }
    json!(Typed {
        api_version: API_VERSION,
        kind,
        body
    })
    .to_string()
}

/// The item as a snapshot file holds it. Settings and the record are added when the file is
/// written.
pub(crate) fn cut(
    document: &Document,
    kind: Option<Kind>,
    item: &Item,
) -> Result<Option<String>, InputError> {
    Ok(match (kind, item) {
        (Some(Kind::Event), _) if !document.decode().is_ok_and(|it: Event| it.is_read()) => None,
        (None, Item::Unread) => crate::history::cut_page(document).map(|it| it.to_string()),
        (Some(kind), _) => Some(allow_list::cut_object(&*document.value()?, kind).to_string()),
        (_, Item::Stats(_)) => Some(allow_list::cut_stats(&*document.value()?).to_string()),
        (_, Item::AutoscalerStatus(status)) => {
            Some(autoscaler_status::to_config_map(status).to_string())
        }
        (_, Item::KubeletPod(_) | Item::Manifest(..)) => {
            let value = document.value()?;
            let body = json!({"file": value["file"], "pod": allow_list::cut_object(&value["pod"], Kind::Pod)});
            Some(own_item(&document.type_name.kind, body))
        }
        _ => None,
    })
}

pub(crate) fn cut_manifest(document: &Document) -> Result<String, InputError> {
    let pod = allow_list::cut_object(&*document.value()?, Kind::Pod);
    Ok(own_item(
        "StaticPodManifest",
        json!({"file": document.origin.source.name, "pod": pod}),
    ))
}

pub(crate) fn mark_kubelet_pod(cut_pod: &mut String) {
    *cut_pod = format!(r#"{{"apiVersion":"{API_VERSION}","kind":"KubeletPod","pod":{cut_pod}}}"#);
}

pub(crate) fn write(
    found: &Found,
    cut_items: &[String],
    options: &Options,
    out: &mut impl Write,
) -> io::Result<()> {
    let mut record = Record {
        format_version: FORMAT_VERSION,
        ..found.record.clone()
    };
    record.absorb(Record {
        manifest_nodes: options.nodes.clone(),
        kubernetes_version: options.version.map(|version| version.to_string()),
        worker_profile: options.worker_profile.clone(),
        ..Record::default()
    });
    let unread = found
        .manifests
        .iter()
        .filter_map(|(origin, pod)| Some((&origin.source.name, pod.as_ref().err()?)));
    record
        .assumptions
        .extend(unread.map(|(file, why)| Assumption::Other(no_pod_in(file, why))));

    write!(
        out,
        "{{\"apiVersion\":\"v1\",\"kind\":\"List\",\"items\":[\n{}",
        own_item("SnapshotRecord", record)
    )?;
    for item in cut_items {
        write!(out, ",\n{item}")?;
    }
    for layer in &found.layers {
        write!(
            out,
            ",\n{}",
            own_item("KubeletSettings", StoredLayer::from(layer))
        )?;
    }
    writeln!(out, "\n]}}")
}
