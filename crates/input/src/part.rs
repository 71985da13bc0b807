//! What one file, overlay or chart of a folder holds, and the files that could not be read.

use std::{collections::BTreeMap, path::PathBuf};

use serde::Serialize;
use serde_json::Value;
use winddown_core::{
    model::Origin,
    wording::{count, some_of},
};

use crate::found::Found;

#[derive(Default)]
pub(crate) struct Part {
    /// Empty for what was not found in a folder.
    pub path: PathBuf,
    pub found: Found,
    /// It is a whole overlay or chart, and `path` is its folder.
    pub stands_alone: bool,
    /// A patch that was not applied may change it.
    pub is_unsure: bool,
    pub traces: Vec<Trace>,
}

/// Where a rendered object comes from.
#[derive(Clone)]
pub(crate) struct Trace {
    /// The origin that the object has in the model.
    pub origin: Origin,
    pub rendered: Value,
    /// Its own document and its patches, the last that is applied first.
    pub documents: Vec<(Origin, Value)>,
    /// Whole kustomizations or templates, in which a key is looked for as text.
    pub texts: Vec<Origin>,
}

#[derive(Clone, Debug, Serialize)]
pub struct PassedOver {
    pub file: String,
    #[serde(rename = "reason")]
    pub explanation: String,
    #[serde(skip)]
    pub reason: Reason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    NoProgram(&'static str),
    NotRendered,
    Remote,
    Plugin,
    Template,
    Patch,
    Values,
    Encrypted,
    Redacted,
    Unreadable,
    NotKubernetes,
}

impl Reason {
    /// It completes "2 files are ...".
    fn words(self) -> &'static str {
        match self {
            Self::NoProgram(_) | Self::NotRendered => "not rendered",
            Self::Remote => "remote",
            Self::Plugin => "for a Kustomize plugin",
            Self::Template => "templated",
            Self::Patch => "for patching",
            Self::Values => "Helm values",
            Self::Encrypted => "encrypted",
            Self::Redacted => "redacted",
            Self::Unreadable => "unreadable",
            Self::NotKubernetes => "not Kubernetes",
        }
    }

    pub fn is_unrendered(self) -> bool {
        self <= Self::NotRendered
    }

    /// Whether the file may hold objects that would have been judged.
    pub fn hides_objects(self) -> bool {
        self <= Self::Template
    }
}

impl PassedOver {
    pub(crate) fn new(file: impl ToString, reason: Reason, detail: &str) -> Self {
        let colon = if detail.is_empty() { "" } else { ": " };
        Self {
            file: file.to_string(),
            explanation: format!("{}{colon}{detail}", reason.words()),
            reason,
        }
    }

    /// One that counts them all, and one for each thing that the user can do about them.
    pub fn sentences(all: &[Self]) -> Vec<String> {
        let mut by_reason = BTreeMap::<_, Vec<&Self>>::new();
        all.iter()
            .for_each(|it| by_reason.entry(it.reason).or_default().push(it));
        let counts = Vec::from_iter(by_reason.iter().map(|(reason, files)| match files[..] {
            [only] => format!("{} ({})", only.file, reason.words()),
            _ => format!("{} {}", files.len(), reason.words()),
        }));
        let summary = (!all.is_empty()).then(|| {
            format!(
                "Passed over {}: {}.",
                count(all.len(), "file"),
                counts.join(", ")
            )
        });
        let advice = by_reason
            .iter()
            .filter_map(|(reason, files)| match (reason, &files[..]) {
                (Reason::NoProgram(program), _) => Some(format!(
                    "Install {program} to have {} rendered.",
                    some_of(files.iter().map(|it| &it.file))
                )),
                (Reason::NotRendered, [first, ..]) => Some(format!(
                    "{} was {}.",
                    first.file,
                    first.explanation.trim_end_matches('.')
                )),
                (Reason::Remote, [_, _, ..]) => Some(format!(
                    "Not fetched: {}.",
                    some_of(files.iter().map(|it| &it.file))
                )),
                _ => None,
            });
        summary.into_iter().chain(advice).collect()
    }
}
