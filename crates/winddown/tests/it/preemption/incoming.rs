//! The ways to name the pod.

use crate::support::*;

const CRON_JOB: &str = "
apiVersion: batch/v1
kind: CronJob
metadata: {name: nightly}
spec:
  jobTemplate:
    spec:
      template:
        spec:
          priorityClassName: CLASS
          containers: [{name: main, image: job, resources: {limits: {cpu: 2}}}]
";

fn ask(incoming: &str) -> Run {
    Folder::with([("new.yaml", incoming)])
        .winddown("plan preemption --example preemption --incoming new.yaml -o json")
}

#[test]
fn a_workload_is_admitted_with_its_own_class_and_its_limits_as_requests() {
    let class = "---\n{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: CLASS}, value: 500}";
    let plan = ask(&format!("{CRON_JOB}{class}").replace("CLASS", "nightly")).json();
    assert_eq!(super::victims(&plan), ["jobs/reports-0"]);
    assert_eq!(
        (
            plan["incoming"]["priority"].as_i64(),
            plan["incoming"]["requests"]["cpu"].as_i64()
        ),
        (Some(500), Some(2000))
    );
}

#[test]
fn an_unknown_class_or_pod_is_refused_with_the_nearest_name() {
    ask(&CRON_JOB.replace("CLASS", "urgnet")).assert_refused(&["new.yaml:10", "\"urgent\""]);
    winddown("plan preemption shop/chekout-0 --example preemption")
        .assert_refused(&["\"shop/checkout-0\""]);
    winddown("plan preemption reports-0 --example preemption")
        .assert_refused(&["\"jobs/reports-0\""]);
}

#[test]
fn a_file_must_make_exactly_one_kind_of_pod() {
    ask("{apiVersion: v1, kind: Namespace, metadata: {name: a}}")
        .assert_refused(&["no pod or workload"]);
    let two = format!("{CRON_JOB}---{}", CRON_JOB.replace("nightly", "weekly"));
    ask(&two).assert_refused(&["CronJob/default/nightly", "CronJob/default/weekly"]);
}

#[test]
fn a_manifest_among_the_input_does_not_take_up_room_for_itself() {
    for pod in [
        "shop/payments",
        "--incoming examples/preemption/incoming.yaml",
    ] {
        let plan = winddown(&format!(
            "plan preemption {pod} -f examples/preemption -o json"
        ))
        .json();
        assert_eq!(super::victims(&plan), ["shop/checkout-0"], "{pod}");
    }
}

#[test]
fn a_pod_that_has_a_node_is_refused() {
    let folder = Folder::with([("pod.json", super::pod("web", "a", 0, 1).to_string())]);
    folder
        .winddown("plan preemption default/web -f pod.json")
        .assert_refused(&["is on a already", "--incoming"]);
}
