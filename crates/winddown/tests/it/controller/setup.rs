//! The manifest, the flags and the configuration file.

use std::{env, fs};

use super::stage::{helm, helm_program};
use crate::support::{Folder, repository};

#[test]
fn the_manifest_is_the_rendered_chart() {
    if !helm_program().exists() && env::var("CI").as_deref() != Ok("true") {
        return eprintln!("SKIPPED: no Helm; run scripts/install-helm");
    }
    let committed = fs::read_to_string(repository().join("deploy/controller.yaml")).unwrap();
    assert!(
        helm(&["template", "winddown", "deploy/chart"]) == committed,
        "run: helm template winddown deploy/chart -n kube-system > deploy/controller.yaml"
    );
}

#[test]
fn a_bad_configuration_is_refused_with_its_place_before_any_connection() {
    let band = "{priority: 0, shutdownGracePeriodSeconds: 5}";
    for (text, cause) in [
        ("phaseTimout: 5m".to_owned(), "phaseTimout"),
        ("idleTimeout: 0s".to_owned(), "must be >= 1 sec"),
        ("shutdownGracePeriod: 30".to_owned(), "duration"),
        (
            "shutdownGracePeriodCriticalPods: 10s".to_owned(),
            "must be <= shutdownGracePeriod",
        ),
        (
            format!("shutdownGracePeriodByPodPriority: [{band}, {band}]"),
            "priority 0 is listed twice",
        ),
        (
            "shutdownGracePeriodByPodPriority: [{priority: 0, seconds: 5}]".to_owned(),
            "seconds",
        ),
    ] {
        let run = Folder::with([("gate.yaml", text)])
            .winddown("controller --config gate.yaml --kubeconfig none");
        run.assert_refused(&["gate.yaml:1", cause]);
    }
}

#[test]
fn bad_addresses_are_refused() {
    let run = |flag| {
        Folder::with([("empty", "")]).winddown(&format!("controller --kubeconfig none {flag}"))
    };
    run("--listen 9443").assert_refused(&["HOST:PORT"]);
    run("--webhook-url http://127.0.0.1:9443").assert_refused(&["https://HOST:PORT"]);
    run("--webhook-url https://127.0.0.1:9443/?a=b").assert_refused(&["query"]);
}
