//! What a rule reports.

use std::{collections::BTreeSet, sync::Arc};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize, Serializer};

use crate::{edit::Edit, model::Origin};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
    Note,
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub rule: &'static str,
    pub severity: Severity,
    /// The harm, in this cluster's own terms.
    pub message: String,
    /// Such as `Pod/kube-system/etcd-edge-1`.
    pub objects: Vec<String>,
    /// What to do about it.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub help: String,
    /// The YAML lines that `help` tells the user to write.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lines: Vec<String>,
    /// The overlays, charts or folders of a repository that have the fault.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub environments: Vec<String>,
    /// The values at fault.
    #[serde(
        rename = "files",
        serialize_with = "files",
        skip_serializing_if = "is_in_no_file"
    )]
    pub places: Vec<Origin>,
    /// The changes that mend it, all together.
    #[serde(skip)]
    pub edits: Vec<Edit>,
}

fn is_in_no_file(places: &[Origin]) -> bool {
    places.iter().all(|it| it.source.path.is_none())
}

fn files<S: Serializer>(places: &[Origin], serializer: S) -> Result<S::Ok, S::Error> {
    let mut names = Vec::from_iter(
        places
            .iter()
            .filter(|it| it.source.path.is_some())
            .map(|it| &it.source.name),
    );
    keep_first(&mut names, |it| *it);
    serializer.collect_seq(names)
}

/// Equal for findings of one cause. Code that merges or follows findings compares these alone.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FindingKey {
    rule: &'static str,
    /// The message: a rule states in it every fact that tells its causes apart.
    cause: String,
}

impl Finding {
    pub fn key(&self) -> FindingKey {
        FindingKey {
            rule: self.rule,
            cause: self.message.clone(),
        }
    }

    /// Whether the keys are equal, without making them.
    pub fn has_cause_of(&self, other: &Self) -> bool {
        self.rule == other.rule && self.message == other.message
    }

    pub fn new(rule: &'static str, severity: Severity, message: String) -> Self {
        let (objects, help, lines, environments, places, edits) = Default::default();
        Self {
            rule,
            severity,
            message,
            objects,
            help,
            lines,
            environments,
            places,
            edits,
        }
    }
}

/// Makes one finding of those with the same key, and names each object, place and edit once.
pub(crate) fn merged(findings: Vec<Finding>) -> Vec<Finding> {
    let (mut positions, mut merged) = (FxHashMap::default(), Vec::<Finding>::new());
    for finding in findings {
        let at = *positions.entry(finding.key()).or_insert(merged.len());
        match merged.get_mut(at) {
            Some(first) => {
                first.severity = first.severity.min(finding.severity);
                first.objects.extend(finding.objects);
                first.places.extend(finding.places);
                first.edits.extend(finding.edits);
            }
            None => merged.push(finding),
        }
    }
    let identity = |origin: &Origin| {
        (
            Arc::as_ptr(&origin.source),
            origin.range.start,
            origin.pointer.clone(),
        )
    };
    for finding in &mut merged {
        keep_first(&mut finding.objects, String::clone);
        keep_first(&mut finding.places, identity);
        keep_first(&mut finding.edits, |edit| {
            (
                identity(&edit.origin),
                edit.path.clone(),
                edit.subject.clone(),
            )
        });
    }
    merged
}

fn keep_first<T, K: Ord>(items: &mut Vec<T>, key: impl Fn(&T) -> K) {
    let mut seen = BTreeSet::new();
    items.retain(|item| seen.insert(key(item)));
}
