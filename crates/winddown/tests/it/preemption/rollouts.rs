//! Whole workloads, and the policies, from files.

use crate::{support::*, yaml::*};

const HIGH: &str = "priorityClassName: high";

/// Two nodes of four CPUs, filled up with `batch`.
fn full(others: &str, taken: u32) -> String {
    let batch = (taken..8).map(|at| replica("batch", at, ["a", "b"][at as usize / 4], ""));
    node("a", 4)
        + &node("b", 4)
        + &class("high", 100, "")
        + &class("mid", 10, "")
        + others
        + &String::from_iter(batch)
}

fn plan(cluster: &str, incoming: &str, flags: &str) -> Run {
    Folder::with([("cluster.yaml", cluster), ("new.yaml", incoming)]).winddown(&format!(
        "plan preemption -f cluster.yaml --incoming new.yaml {flags}"
    ))
}

/// The pods, how many of them run, and the victims.
#[track_caller]
fn counts(cluster: &str, incoming: &str, flags: &str) -> (u64, u64, usize) {
    let rollout = plan(cluster, incoming, &format!("-o json {flags}")).json()["rollout"].take();
    (
        rollout["pods"].as_u64().unwrap(),
        rollout["scheduled"].as_u64().unwrap(),
        rollout["victims"].as_array().unwrap().len(),
    )
}

#[test]
fn every_replica_is_placed_and_only_strict_fails_on_a_victim() {
    let (cluster, incoming) = (full("", 1), workload("Deployment", "web", 10, HIGH));
    assert_eq!(counts(&cluster, &incoming, ""), (10, 8, 7));
    assert_eq!(
        plan(&cluster, &incoming, "-o json").json()["outcome"],
        "fits"
    );
    assert_eq!(
        [
            plan(&cluster, &incoming, "").code,
            plan(&cluster, &incoming, "--strict").code
        ],
        [0, 1]
    );
    assert_eq!(
        plan(
            &cluster,
            &workload("Deployment", "web", 1, HIGH),
            "--strict"
        )
        .code,
        0
    );
}

#[test]
fn a_daemon_set_makes_room_on_each_node() {
    assert_eq!(
        counts(&full("", 3), &workload("DaemonSet", "agent", 1, HIGH), ""),
        (2, 2, 1)
    );
}

#[test]
fn a_replacement_preempts_in_its_turn() {
    let mid = String::from_iter((0..4).map(|at| replica("mid", at, "a", "priorityClassName: mid")));
    let incoming = workload(
        "Deployment",
        "web",
        2,
        &format!("{HIGH}, nodeSelector: {{kubernetes.io/hostname: a}}"),
    );
    assert_eq!(counts(&full(&mid, 4), &incoming, ""), (2, 2, 4));
}

#[test]
fn an_update_follows_its_strategy() {
    let old =
        String::from_iter((0..4).map(|at| {
            replica("web", at, "a", HIGH).replace("kind: ReplicaSet", "kind: Deployment")
        }));
    for (strategy, victims) in [
        ("{type: Recreate}", 0),
        ("{rollingUpdate: {maxSurge: 0}}", 0),
        ("{}", 1),
        ("{rollingUpdate: {maxSurge: 3}}", 3),
    ] {
        let incoming = workload("Deployment", "web", 4, HIGH)
            .replace("replicas:", &format!("strategy: {strategy}, replicas:"));
        assert_eq!(
            counts(&full(&old, 4), &incoming, ""),
            (4, 4, victims),
            "{strategy}"
        );
    }
    assert_eq!(
        counts(&full(&old, 4), &workload("Deployment", "web", 6, HIGH), ""),
        (2, 2, 2)
    );
}

#[test]
fn a_broken_budget_names_the_policy_that_keeps_it() {
    let (cluster, incoming) = (
        full(&budget("batch", "minAvailable: 7"), 0),
        workload("Deployment", "web", 3, HIGH),
    );
    let text = plan(&cluster, &incoming, "").stdout;
    assert!(
        text.contains("Broken budgets: default/batch") && text.contains("keep-budgets"),
        "{text}"
    );
    assert_eq!(
        counts(&cluster, &incoming, "--policy keep-budgets"),
        (3, 1, 1)
    );
}

#[test]
fn priority_first_undoes_an_inversion() {
    let victims = |flag| {
        super::victims(
            &winddown(&format!(
                "plan preemption --example preemption -o json {flag}"
            ))
            .json(),
        )
        .join(" ")
    };
    assert_eq!(
        [victims(""), victims("--policy priority-first")],
        ["shop/checkout-0", "jobs/reports-0"]
    );
}

#[test]
fn a_new_sidecar_replaces_every_pod_even_as_the_workload_grows() {
    let sidecar = "initContainers: [{name: proxy, image: proxy, restartPolicy: Always}]";
    let deployment = |fields| workload("Deployment", "web", 2, fields);
    let cluster = node("a", 8) + &workload("Deployment", "web", 1, "");
    assert_eq!(
        [deployment(""), deployment(sidecar)].map(|it| counts(&cluster, &it, "").0),
        [1, 2]
    );
}

#[test]
fn a_rule_about_its_own_revision_does_not_count_the_old_pods() {
    let apart = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [
        {labelSelector: {matchLabels: {app: web}}, topologyKey: kubernetes.io/hostname, matchLabelKeys: [pod-template-hash]}]}}";
    let cluster = node("a", 8) + &workload("Deployment", "web", 1, "");
    assert_eq!(
        counts(&cluster, &workload("Deployment", "web", 1, apart), ""),
        (1, 1, 0)
    );
}
