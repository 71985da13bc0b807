//! Drains of a cluster that changes, with the real scheduler and controllers.

use winddown_testbed::{START_ANNOTATION, STOP_ANNOTATION, fake_node};

use super::{budgets::*, *};

/// It runs on `node`, and may then move to the node `spare`.
fn start_on(bed: &Bed, node: &str, workload: Value) {
    let selected = json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [node, "spare"]}]}]});
    let path = [
        "spec",
        "template",
        "spec",
        "affinity",
        "nodeAffinity",
        "requiredDuringSchedulingIgnoredDuringExecution",
    ];
    bed.kubectl(&["cordon", "spare"]);
    start_workload(bed, &with(workload, &path, selected));
    bed.kubectl(&["uncordon", "spare"]);
}

#[test]
fn a_drain_keeps_up_with_a_cluster_that_changes() {
    winddown_testbed::run(cluster(), |bed| {
        bed.create_all(
            &[
                "spare", "outage", "lifted", "affinity", "repaired", "held", "blind",
            ]
            .map(fake_node),
        );
        an_outage_is_named_before_and_recorded_after(bed);
        a_node_that_is_uncordoned_is_not_drained(bed);
        phases_do_not_hold_back_the_pod_that_a_replacement_needs(bed);
        a_refusal_waits_for_a_second_look(bed);
        a_finalizer_is_a_warning(bed);
        unseen_budgets_are_a_warning_unless_strict(bed);
    });
}

fn an_outage_is_named_before_and_recorded_after(bed: &Bed) {
    let annotations = json!({START_ANNOTATION: "1", STOP_ANNOTATION: "3"});
    let path = ["spec", "template", "metadata", "annotations"];
    start_on(
        bed,
        "outage",
        with(workload("Deployment", "alone", 1), &path, annotations),
    );
    let run = finished(bed, "drain outage -o html");
    assert_ends(
        &run,
        0,
        &[
            "<h1>Drain record, 20",
            "alone had no Ready pod for",
            "<h2>Outages",
        ],
    );
    assert!(
        run.stderr
            .find("Deployment/default/alone will have no Ready pod")
            .unwrap()
            < run.stderr.find("evicting").unwrap()
    );
}

fn a_node_that_is_uncordoned_is_not_drained(bed: &Bed) {
    let slow = with(
        pod("slow", "lifted"),
        &["metadata", "annotations", STOP_ANNOTATION],
        json!("never"),
    );
    start_all(bed, &[slow, critical(pod("kept", "lifted"))]);
    let applied = [
        "patch",
        "node",
        "lifted",
        "--field-manager=upgrader",
        "-p",
        r#"{"spec":{"unschedulable":false},"metadata":{"labels":{"done":"yes"}}}"#,
    ];
    for (command, who) in [
        (&["uncordon", "lifted"][..], "`kubectl uncordon`"),
        (&applied, "by upgrader"),
    ] {
        let mut drain = Running::start(bed, "drain lifted --force");
        drain.wait_says("phase 1 of 2");
        bed.kubectl(command);
        assert_ends(
            &drain.finish(),
            1,
            &[
                "node/lifted not drained",
                "uncordoned during the drain",
                who,
            ],
        );
    }
    assert!(is_untouched(bed, "kept"));
}

fn phases_do_not_hold_back_the_pod_that_a_replacement_needs(bed: &Bed) {
    let spec = |workload, field, value| with(workload, &["spec", "template", "spec", field], value);
    start_on(
        bed,
        "affinity",
        spec(
            workload("Deployment", "cache", 1),
            "priorityClassName",
            json!("system-cluster-critical"),
        ),
    );
    let term = json!({"labelSelector": {"matchLabels": {"app": "cache"}}, "topologyKey": "kubernetes.io/hostname"});
    let affinity =
        json!({"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    start_workload(
        bed,
        &spec(workload("Deployment", "web", 2), "affinity", affinity),
    );
    add_budget(bed, "web", "web", "maxUnavailable", 1);
    assert_ends(&finished(bed, "drain affinity"), 0, &["before its phase"]);
}

fn a_refusal_waits_for_a_second_look(bed: &Bed) {
    start_on(bed, "repaired", workload("Deployment", "pair", 2));
    add_budget(bed, "pair", "pair", "maxUnavailable", 1);
    bed.kubectl(&["cordon", "spare"]);
    assert_ends(&finished(bed, "plan drain repaired"), 1, &["needs-room"]);
    let drain = Running::start(bed, "drain repaired");
    std::thread::sleep(std::time::Duration::from_millis(1500));
    bed.kubectl(&["uncordon", "spare"]);
    assert_ends(&drain.finish(), 0, &["node/repaired drained"]);
}

fn a_finalizer_is_a_warning(bed: &Bed) {
    start_all(
        bed,
        &[with(
            pod("stuck", "held"),
            &["metadata", "finalizers"],
            json!(["example.org/hold"]),
        )],
    );
    bed.delete(&format!("{PODS}/stuck?gracePeriodSeconds=0"));
    assert_ends(
        &finished(bed, "plan drain held --force"),
        1,
        &["held-by-finalizer"],
    );
    let mut drain = Running::start(bed, "drain held --force");
    drain.wait_says("phase 1 of 1");
    bed.kubectl(&[
        "patch",
        "pod",
        "stuck",
        "-p",
        r#"{"metadata":{"finalizers":null}}"#,
    ]);
    assert_ends(&drain.finish(), 0, &["warning: held-by-finalizer"]);
}

fn unseen_budgets_are_a_warning_unless_strict(bed: &Bed) {
    start_all(bed, &[pod("plain", "blind")]);
    let rules = json!([{"apiGroups": [""], "resources": ["nodes", "pods", "pods/eviction"], "verbs": ["*"]}]);
    let flags = format!(
        "blind --force --kubeconfig {}",
        bed.kubeconfig_with_rules("blind", rules).display()
    );
    assert_ends(
        &finished(bed, &format!("plan drain {flags}")),
        2,
        &["unknown", "poddisruptionbudgets.policy"],
    );
    assert_ends(
        &finished(bed, &format!("drain {flags} --strict")),
        1,
        &["nothing was changed"],
    );
    assert!(!is_cordoned(bed, "blind"));
    assert_ends(
        &finished(bed, &format!("drain {flags}")),
        0,
        &["unknown whether the drain ends"],
    );
}
