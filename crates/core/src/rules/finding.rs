//! What a rule reports.

use serde::Serialize;

use crate::model::Origin;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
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
    /// The values at fault.
    #[serde(skip)]
    pub places: Vec<Origin>,
    /// The changes that mend it, all together.
    #[serde(skip)]
    pub edits: Vec<Edit>,
}

/// Sets the value at a JSON pointer below an origin. Null removes it.
#[derive(Clone, Debug, PartialEq)]
pub struct Edit {
    pub origin: Origin,
    pub path: String,
    pub value: serde_json::Value,
}

impl Finding {
    pub fn new(rule: &'static str, severity: Severity, message: String) -> Self {
        let (objects, help, lines, places, edits) = Default::default();
        Self { rule, severity, message, objects, help, lines, places, edits }
    }
}
