//! `winddown why`.

mod files;
mod kubelet;

use serde_json::Value;

/// Newest first.
#[track_caller]
fn causes(answer: &Value) -> Vec<&str> {
    answer["stops"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["cause"].as_str().unwrap())
        .collect()
}
