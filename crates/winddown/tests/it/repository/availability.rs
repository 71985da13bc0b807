//! The rules on availability.

use super::*;
use crate::support::Folder;

const SERVICE: &str =
    "---\n{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}}}\n";

fn check(text: String) -> Run {
    Folder::with([("a.yaml", text)]).winddown("check -f a.yaml -o json")
}

#[test]
fn each_cause_is_one_finding_and_none_is_an_error() {
    let deployment = |replicas| workload("Deployment", "web", replicas, "") + SERVICE;
    let running = |at, node| {
        replica("web", at, node, "").replace("metadata: {name", "metadata: {uid: u, name")
    };
    let pair = |second| node("a", 4) + &node("b", 4) + &running(0, "a") + &running(1, second);
    let job = |seconds| {
        workload("Job", "load", 1, "restartPolicy: Never")
            .replace("apps/", "batch/")
            .replace("replicas: 1", &format!("activeDeadlineSeconds: {seconds}"))
    };
    for (text, expected) in [
        (deployment(1), "note drain-takes-service-down"),
        (workload("Deployment", "web", 1, ""), ""),
        (
            deployment(1)
                + &workload("Deployment", "web", 1, "").replace("name: web", "name: canary"),
            "",
        ),
        (deployment(2), "note replicas-without-budget"),
        (deployment(2) + &budget("web", "maxUnavailable: 1"), ""),
        (pair("a"), "warning replicas-on-one-node"),
        (pair("b"), ""),
        (
            budget("web", "minAvailable: 100%"),
            "warning budget-without-workload",
        ),
        (budget("web", "minAvailable: 1"), ""),
        (job(7200), "note drain-restarts-job"),
        (job(600), ""),
    ] {
        let run = check(text.clone());
        assert_eq!(
            (findings(&run).join(", "), run.code),
            (expected.into(), 0),
            "{text}"
        );
    }
    assert_eq!(findings(&check(web(1) + SERVICE)), [BLOCKS]);
}

#[test]
fn nobody_is_told_to_lengthen_the_shutdown_of_a_spot_node() {
    let spot = node("a", 4).replace("labels: {", "labels: {karpenter.sh/capacity-type: spot, ");
    let settings = kubelet("shutdownGracePeriod: 150s, shutdownGracePeriodCriticalPods: 30s");
    let run = check(spot + &settings + &pod("db", "terminationGracePeriodSeconds: 300"));
    assert_eq!(
        findings(&run),
        ["warning shutdown-exceeds-notice", "warning grace-cut-short"]
    );
    assert!(
        !run.stdout.contains("lengthen") && run.stdout.contains("off spot nodes"),
        "{run:#?}"
    );
}
