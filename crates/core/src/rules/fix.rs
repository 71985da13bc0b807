//! What became of a finding's edits.

use serde::Serialize;

/// All that `--diff` and `--fix` have to show.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Mending {
    pub fixes: Vec<Fix>,
    pub files: Vec<FileDiff>,
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Fix {
    pub rule: &'static str,
    /// That of the finding.
    pub message: String,
    /// The files that it changes.
    pub files: Vec<String>,
    /// The changes that winddown cannot make itself.
    pub patches: Vec<Patch>,
    pub side_effects: Vec<String>,
    /// Why it is not offered: planned again, it does not hold.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub withheld: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Patch {
    /// Where and how to apply it.
    pub instruction: String,
    pub lines: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct FileDiff {
    pub file: String,
    /// In the unified format.
    pub diff: String,
    pub written: bool,
}
