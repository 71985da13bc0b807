//! What `why` reads: the ends of pods, events, and the controller's records.

use serde_json::{Value, json};
use winddown_core::why::{Event, History, PAGE_KEY, PAGE_LABEL, Page, PodState};

use crate::{Kind, objects::Item, parse::Document};

/// What cannot be read is left out: an odd event is no reason to refuse a dump.
pub(crate) fn read(document: &Document, kind: Option<Kind>, item: &Item) -> Option<Box<History>> {
    let mut history = Box::<History>::default();
    match (kind, item) {
        (_, Item::Pod(pod)) => history.pods.push(PodState {
            pod: pod.clone(),
            signs: document.decode().unwrap_or_default(),
        }),
        (Some(Kind::Event), _) => history
            .events
            .push(document.decode().ok().filter(Event::is_read)?),
        _ => {
            let (namespace, page) = page_in(document)?;
            history.remembered = page.stops;
            let source = format!("recorded by winddown controller in {namespace}");
            history
                .remembered
                .iter_mut()
                .for_each(|it| it.evidence.push(source.clone()));
            history.has_controller = true;
        }
    }
    Some(history)
}

/// With its namespace.
fn page_in(document: &Document) -> Option<(String, Page)> {
    let value = (document.type_name.kind == "ConfigMap").then(|| document.value().ok())??;
    value["metadata"]["labels"].get(PAGE_LABEL)?;
    let page = serde_json::from_str(value["data"][PAGE_KEY].as_str().unwrap_or("{}")).ok()?;
    Some((
        value["metadata"]["namespace"]
            .as_str()
            .unwrap_or_default()
            .into(),
        page,
    ))
}

/// As a snapshot file holds it.
pub(crate) fn cut_page(document: &Document) -> Option<Value> {
    let (namespace, page) = page_in(document)?;
    let metadata = json!({"namespace": namespace, "labels": {PAGE_LABEL: ""}});
    Some(
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {PAGE_KEY: json!(page).to_string()}}),
    )
}
