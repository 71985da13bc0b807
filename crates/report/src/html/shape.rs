//! The fields of the JSON output that the page draws. What a cause does not have is left at its
//! default.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::page::printable;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Shape {
    pub verdict: Option<String>,
    pub outcome: Option<String>,
    pub signal: Option<String>,
    pub reason: Option<String>,
    pub blockers: Vec<Blocker>,
    pub unknowns: Vec<Blocker>,
    pub workload_outages: Vec<Outage>,
    pub outages: Vec<Outage>,
    pub lost_jobs: Vec<String>,
    pub nodes: Vec<Node>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Blocker {
    pub pod: String,
    pub class: String,
    pub message: String,
    pub remedy: String,
}

/// Foreseen or observed.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Outage {
    #[serde(rename = "workload", alias = "service")]
    pub name: String,
    #[serde(alias = "recovered")]
    pub recovers: bool,
    pub seconds: Option<f64>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Node {
    pub name: String,
    /// In a replay.
    pub cause: Option<String>,
    pub start_time: Option<String>,
    pub outcome: Option<String>,
    pub reason: Option<String>,
    pub grace_rule: Option<String>,
    pub shortage: Option<String>,
    pub settings: Vec<Setting>,
    pub phases: Vec<Phase>,
    pub spared: Vec<Spared>,
    pub dependencies: Vec<Dependency>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Setting {
    pub name: String,
    pub value: String,
    pub source: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Phase {
    pub start_seconds: f64,
    pub duration_seconds: f64,
    pub title: String,
    pub pods: Vec<Pod>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Pod {
    pub pod: String,
    pub family: String,
    pub priority: Option<i32>,
    pub priority_known: Option<bool>,
    pub requested_grace_seconds: Option<i64>,
    pub grace_seconds: Option<i64>,
    pub limited_by: Option<String>,
    pub start_seconds: Option<f64>,
    pub end_seconds: Option<f64>,
    /// In a replay.
    pub ending: Option<String>,
    pub predicted: Option<Predicted>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Predicted {
    pub start_seconds: f64,
    pub grace_seconds: i64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Spared {
    pub pod: String,
    pub reason: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Dependency {
    pub provider: String,
    pub user: String,
    pub role: String,
    pub evidence: String,
    #[serde(rename = "lapse")]
    pub violation: Option<String>,
    pub seconds: Option<i64>,
}

impl Shape {
    pub fn of(plan: &impl Serialize) -> serde_json::Result<Self> {
        let mut value = serde_json::to_value(plan)?;
        make_printable(&mut value);
        serde_json::from_value(value)
    }
}

/// A change of writing direction in a name would turn the text around it.
fn make_printable(value: &mut Value) {
    match value {
        Value::String(text) => {
            if let std::borrow::Cow::Owned(escaped) = printable(text) {
                *text = escaped;
            }
        }
        Value::Array(values) => values.iter_mut().for_each(make_printable),
        Value::Object(fields) => fields.values_mut().for_each(make_printable),
        _ => {}
    }
}

impl Node {
    pub fn end_seconds(&self) -> f64 {
        let ends = self.phases.iter().flat_map(|phase| {
            let predicted = phase
                .pods
                .iter()
                .filter_map(|pod| Some(pod.predicted?.span().1));
            phase
                .pods
                .iter()
                .map(|pod| pod.span(phase).1)
                .chain(predicted)
                .chain([phase.span().1])
        });
        ends.fold(0.0, f64::max)
    }
}

impl Phase {
    pub fn span(&self) -> (f64, f64) {
        (
            self.start_seconds,
            self.start_seconds + self.duration_seconds,
        )
    }
}

impl Pod {
    pub fn span(&self, phase: &Phase) -> (f64, f64) {
        let start = self.start_seconds.unwrap_or(phase.start_seconds);
        (
            start,
            self.end_seconds
                .unwrap_or(start + self.grace_seconds.unwrap_or(0) as f64),
        )
    }

    pub fn is_cut(&self) -> bool {
        self.grace_seconds
            .zip(self.requested_grace_seconds)
            .is_some_and(|(gets, asks)| gets < asks)
    }
}

impl Predicted {
    pub fn span(self) -> (f64, f64) {
        (
            self.start_seconds,
            self.start_seconds + self.grace_seconds as f64,
        )
    }
}
