//! Leads from a rendered object back to the files that people edit.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock, PoisonError},
};

use path_clean::PathClean;
use serde_json::Value;
use winddown_core::model::{Origin, Text, format_text};

use super::kustomization::Root;
use crate::{
    found::Found,
    kubelet::FoundLayer,
    parse::{Input, Top},
    parse_yaml,
    part::Trace,
    read_text,
};

const ORIGIN_ANNOTATION: &str = "config.kubernetes.io/origin";

/// The whole file, and each of its documents.
type Parsed = Option<(Origin, Vec<(Origin, Value)>)>;

/// Overlays share their bases, which are parsed once.
#[derive(Default)]
pub(super) struct Documents(Mutex<BTreeMap<PathBuf, Arc<OnceLock<Parsed>>>>);

fn whole(path: &Path) -> Option<Origin> {
    let source = Arc::new(read_text(path).ok()?);
    Some(Origin {
        range: 0..source.text.as_ref()?.len(),
        source,
        ..Origin::default()
    })
}

fn parse(path: &Path) -> Parsed {
    let file = whole(path)?;
    let input = Input::whole(&file.source, file.source.text.as_ref()?);
    let (mut documents, mut pieces) = (Vec::new(), Vec::new());
    for top in input.split().ok()? {
        match top {
            Top::Single(piece) => pieces.push(piece),
            Top::List { items, .. } => pieces.extend(items),
        }
    }
    while let Some(piece) = pieces.pop() {
        let mut document = input.parse(piece, None).ok()?;
        match document.take_items() {
            Some(items) => pieces.extend(items),
            None => documents.push((document.origin.clone(), document.value().ok()?.into_owned())),
        }
    }
    Some((file, documents))
}

fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

impl Documents {
    fn with<T>(
        &self,
        path: &Path,
        work: impl FnOnce(&Origin, &[(Origin, Value)]) -> Option<T>,
    ) -> Option<T> {
        let cell = self
            .0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(path.into())
            .or_default()
            .clone();
        let (file, documents) = cell.get_or_init(|| parse(path)).as_ref()?;
        work(file, documents)
    }

    /// An overlay may have put a prefix and a suffix around the name.
    fn source_of(&self, rendered: &Value, path: &Path) -> Option<(Origin, Value)> {
        self.with(path, |_, documents| {
            let alike = documents.iter().map(|it| (it, &it.1));
            let alike = alike.filter(|(_, it)| {
                it["kind"] == rendered["kind"] && name_of(rendered).contains(name_of(it))
            });
            let closeness = |it: &Value| {
                (
                    name_of(it).len(),
                    it["metadata"]["namespace"] == rendered["metadata"]["namespace"],
                )
            };
            alike
                .max_by_key(|it| closeness(it.1))
                .map(|it| it.0.clone())
        })
    }
}

/// Gives each object the origin of its trace.
fn follow(found: &mut Found, trace: impl Fn(&Origin, &str) -> Option<Trace>) -> Vec<Trace> {
    let mut traces = Vec::new();
    let mut relocate = |origin: &mut Origin| {
        let text = &origin.source.text.as_ref()?[origin.range.clone()];
        let trace = traces.push_mut(trace(origin, text).filter(|_| origin.pointer.is_empty())?);
        *origin = trace.origin.clone();
        Some(())
    };
    for workload in &mut found.workloads {
        if relocate(&mut workload.origin).is_some() {
            workload.template.origin = workload.origin.at(&workload.template.origin.pointer);
        }
    }
    found
        .pods
        .iter_mut()
        .for_each(|it| _ = relocate(&mut it.origin));
    found
        .snapshot
        .budgets
        .iter_mut()
        .for_each(|it| _ = relocate(&mut it.origin));
    found
        .snapshot
        .node_pools
        .iter_mut()
        .for_each(|it| _ = relocate(&mut it.origin));
    // Kubelet settings are part of a larger object, and keep their place in the rendered text.
    for FoundLayer { layer, .. } in &found.layers {
        let origin = Origin {
            pointer: Text::default(),
            ..layer.origin.clone()
        };
        let text = origin
            .source
            .text
            .as_ref()
            .map(|it| &it[origin.range.clone()]);
        let own = text.and_then(|it| trace(&origin, it));
        traces.extend(own.map(|it| Trace { origin, ..it }));
    }
    traces
}

/// An object's origin becomes its document in the base, which is where a fix belongs.
pub(super) fn of_overlay(found: &mut Found, root: &Root, documents: &Documents) -> Vec<Trace> {
    let texts = Vec::from_iter(
        root.0
            .iter()
            .filter_map(|it| documents.with(&it.file, |file, _| Some(file.clone()))),
    );
    let patches = Vec::from_iter(root.0.iter().flat_map(|it| it.patches.iter().rev()));
    let patch_texts = patches.iter().filter_map(|it| {
        documents.with(it, |file, all| {
            all.iter()
                .all(|it| it.1["kind"].is_null())
                .then(|| file.clone())
        })
    });
    let texts = Vec::from_iter(texts.into_iter().chain(patch_texts));
    follow(found, |_, text| {
        let rendered = parse_yaml(text).ok()?;
        let origin =
            parse_yaml(rendered["metadata"]["annotations"][ORIGIN_ANNOTATION].as_str()?).ok()?;
        let own = documents.source_of(
            &rendered,
            &root.folder().join(origin["path"].as_str()?).clean(),
        )?;
        let patches = patches
            .iter()
            .filter_map(|it| documents.source_of(&rendered, it));
        let patches = patches.filter(|it| name_of(&it.1).contains(name_of(&own.1)));
        let mut trace = Trace {
            origin: own.0.clone(),
            documents: patches.collect(),
            texts: texts.clone(),
            rendered,
        };
        trace.documents.push(own);
        Some(trace)
    })
}

/// An object keeps its origin in the rendered text, so that no fix edits a template.
pub(super) fn of_chart(found: &mut Found, folder: &Path) -> Vec<Trace> {
    follow(found, |origin, text| {
        let (_, template) = text
            .lines()
            .find_map(|it| it.strip_prefix("# Source: "))?
            .split_once('/')?;
        let mut file = whole(&folder.join(template).clean())
            .or_else(|| whole(&folder.join("Chart.yaml").clean()))?;
        // A template often holds several objects.
        let kind = text.lines().find(|it| it.starts_with("kind:"));
        let own = kind.and_then(|it| line_with(&file, &format!("\n{it}")));
        file.range.start = own.map_or(0, |it| it.range.start);
        Some(Trace {
            origin: origin.clone(),
            rendered: Value::Null,
            documents: Vec::new(),
            texts: vec![file],
        })
    })
}

fn line_with(file: &Origin, words: &str) -> Option<Origin> {
    let text = file.source.text.as_ref()?;
    let start = file.range.start + text[file.range.start..].find(words)?;
    let end = text[start..]
        .find([':', '\r', '\n'])
        .map_or(text.len(), |at| start + at);
    Some(Origin {
        range: start..end,
        pointer: Text::default(),
        ..file.clone()
    })
}

impl Trace {
    /// The pointer from this object to the place. `None` if the place is in another object.
    fn pointer_to<'a>(&self, place: &'a Origin) -> Option<&'a str> {
        let pointer = place.pointer.strip_prefix(&*self.origin.pointer);
        pointer.filter(|it| it.is_empty() || it.starts_with('/'))
    }

    /// Whether the overlay gives the place another value than the base does.
    pub(super) fn is_patched(&self, place: &Origin) -> bool {
        let differs = |(pointer, base): (&str, &(Origin, Value))| {
            base.1.pointer(pointer) != self.rendered.pointer(pointer)
        };
        self.pointer_to(place)
            .zip(self.documents.last())
            .is_some_and(differs)
    }

    /// Where the value at this place is written. `None` if the place is in another object.
    pub(super) fn locate(&self, place: &Origin) -> Option<Origin> {
        let pointer = self.pointer_to(place)?;
        let (wanted, key) = (self.rendered.pointer(pointer), pointer.rsplit('/').next()?);
        let written = self
            .documents
            .iter()
            .find(|it| wanted.is_some() && it.1.pointer(pointer) == wanted);
        let is_as_in_base =
            !self.documents.is_empty() && wanted.is_none_or(|it| it.is_object() || it.is_array());
        let as_text = || {
            let spellings = [format_text!("{key}:"), format_text!("{pointer}")];
            let mut lines = self
                .texts
                .iter()
                .flat_map(|file| spellings.iter().filter_map(|it| line_with(file, it)));
            lines.next().filter(|_| !is_as_in_base)
        };
        let template = || {
            self.texts
                .first()
                .filter(|_| self.documents.is_empty())
                .and_then(|it| line_with(it, "kind:").or(line_with(it, "name:")))
        };
        Some(
            written
                .map(|it| it.0.at(pointer))
                .or_else(as_text)
                .or_else(template)
                .unwrap_or(place.clone()),
        )
    }
}
