//! `check` on a repository as people keep it.

mod availability;
mod ci;
mod files;
mod rendering;

use crate::{support::Run, yaml::*};

/// A Deployment called `web`, with a budget that needs one pod.
fn web(replicas: u32) -> String {
    workload("Deployment", "web", replicas, "") + &budget("web", "minAvailable: 1")
}

/// Each as `severity rule`, with its environments.
#[track_caller]
fn findings(run: &Run) -> Vec<String> {
    let describe = |it: &serde_json::Value| {
        let environments = it["environments"].as_array().into_iter().flatten();
        let words = [&it["severity"], &it["rule"]]
            .into_iter()
            .chain(environments);
        Vec::from_iter(words.map(|it| it.as_str().unwrap())).join(" ")
    };
    run.json()["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(describe)
        .collect()
}

/// Each as `file: reason`, without the details.
#[track_caller]
fn passed_over(run: &Run) -> Vec<String> {
    let describe = |it: &serde_json::Value| {
        let [file, reason] = ["file", "reason"].map(|key| it[key].as_str().unwrap());
        format!(
            "{}: {}",
            file.trim_start_matches("./"),
            reason.split(':').next().unwrap()
        )
    };
    run.json()["passedOver"]
        .as_array()
        .unwrap()
        .iter()
        .map(describe)
        .collect()
}

const BLOCKS: &str = "error budget-never-allows";
