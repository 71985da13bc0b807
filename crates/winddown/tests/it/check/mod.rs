//! `winddown check` and `winddown explain`.

mod distributions;
mod fixes;
mod host;
mod manifests;
mod rules;
mod selection;
mod testbed;

use crate::support::Run;

/// Each finding as `severity rule`, joined by commas. The exit code must agree.
#[track_caller]
fn verdict(run: &Run) -> String {
    let report = run.json();
    // Most of these inputs leave budgets out, which `repository::availability` is about.
    let findings = report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["rule"] != "replicas-without-budget");
    let words: Vec<_> = findings
        .map(|it| format!("{} {}", it["severity"], it["rule"]).replace('"', ""))
        .collect();
    assert_eq!(
        run.code,
        i32::from(words.iter().any(|it| it.starts_with("error"))),
        "{run:#?}"
    );
    words.join(", ")
}
