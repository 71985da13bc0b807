//! Traces that are easy to misread.

use serde_json::{Value, json};

use super::causes;
use crate::support::*;

const NOON: &str = "2026-01-05T12:00:00Z";

fn pod(metadata: Value, status: Value) -> Value {
    let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"nodeName": "a", "containers": [{"name": "main"}]}, "status": status});
    (pod["metadata"]["name"], pod["metadata"]["uid"]) = ("web-0".into(), "new".into());
    pod
}

fn event(uid: &str, reason: &str, message: &str) -> Value {
    let object = json!({"kind": "Pod", "namespace": "default", "name": "web-0", "uid": uid});
    json!({"apiVersion": "v1", "kind": "Event", "involvedObject": object, "reason": reason, "message": message, "lastTimestamp": NOON, "source": {"component": "kubelet", "host": "a"}})
}

fn exited(state: &str, code: i32, reason: &str) -> Value {
    json!([{"name": "main", state: {"terminated": {"exitCode": code, "reason": reason, "finishedAt": NOON}}}])
}

#[test]
fn only_what_the_traces_show_is_said_and_a_snapshot_keeps_it() {
    let (none, stopping) = (
        json!({}),
        event("old", "Killing", "Stopping container main"),
    );
    let marked =
        json!([{"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI"}]);
    let later =
        json!({"deletionTimestamp": "2026-01-05T13:00:00Z", "deletionGracePeriodSeconds": 0});
    let mut job = pod(
        later.clone(),
        json!({"phase": "Succeeded", "containerStatuses": exited("state", 0, "Completed")}),
    );
    job["spec"]["restartPolicy"] = "Never".into();
    let pressed = json!({"phase": "Failed", "reason": "Evicted", "message": "The node was low on resource: ephemeral-storage. "});
    let mut boot = event("a", "Rebooted", "Node a has been rebooted, boot id: 1");
    boot["involvedObject"] = json!({"kind": "Node", "name": "a"});
    let lost = pod(
        none.clone(),
        json!({"containerStatuses": exited("lastState", 255, "Unknown")}),
    );
    let of = |kind: &str, name: &str, time: &str, mut event: Value| {
        event["involvedObject"] =
            json!({"kind": kind, "namespace": "default", "name": name, "uid": name});
        event["lastTimestamp"] = format!("2026-01-05T{time}Z").into();
        event
    };
    let deleted = |kind, time| {
        of(
            kind,
            "web",
            time,
            event("", "SuccessfulDelete", "Deleted pod: web-0"),
        )
    };
    let mut descheduled = event(
        "old",
        "LowNodeUtilization",
        "pod eviction from a node by sigs.k8s.io/descheduler",
    );
    descheduled["source"] = json!({"component": "sigs.k8s.io.descheduler"});
    let announced = of(
        "Node",
        "a",
        "11:59:58",
        event("", "Shutdown", "Shutdown manager detected shutdown event"),
    );
    let expired = of(
        "Job",
        "web",
        "12:00:30",
        event(
            "",
            "DeadlineExceeded",
            "Job was active longer than specified deadline",
        ),
    );
    let rejected = json!({"phase": "Failed", "reason": "OutOfcpu", "message": "Pod was rejected: Node didn't have enough resource"});
    let after_init = |phase| {
        pod(
            none.clone(),
            json!({"phase": phase, "initContainerStatuses": exited("state", 1, "Error")}),
        )
    };
    for (items, expected) in [
        // A sidecar goes with its pod, but an init container that fails is a stop.
        (vec![after_init("Succeeded")], ""),
        (vec![after_init("Failed")], "unknown"),
        (
            vec![stopping.clone(), deleted("DaemonSet", "12:00:00")],
            "scaled-down",
        ),
        // The controller only cleared away a pod that had ended.
        (
            vec![stopping.clone(), deleted("DaemonSet", "12:00:10")],
            "unknown",
        ),
        (
            vec![
                stopping.clone(),
                deleted("DaemonSet", "12:00:10"),
                announced,
            ],
            "shutdown",
        ),
        (
            vec![stopping.clone(), deleted("Job", "12:00:00"), expired],
            "deadline",
        ),
        (vec![stopping.clone(), descheduled], "evicted"),
        (
            vec![event(
                "old",
                "EvictedByVPA",
                "Pod was evicted by VPA Updater",
            )],
            "evicted",
        ),
        (
            vec![
                stopping.clone(),
                event("old", "ScaleDown", "deleting pod for node scale down"),
                event(
                    "old",
                    "ScaleDownFailed",
                    "failed to delete pod for ScaleDown",
                ),
            ],
            "unknown",
        ),
        (vec![pod(none.clone(), rejected)], "unknown"),
        // An eviction that was refused after all, and a Job that was cleaned up.
        (vec![pod(none.clone(), json!({"conditions": marked}))], ""),
        (vec![job], ""),
        (
            vec![
                pod(none.clone(), none.clone()),
                event(
                    "",
                    "TaintManagerEviction",
                    "Cancelling deletion of Pod default/web-0",
                ),
            ],
            "",
        ),
        (
            vec![pod(none.clone(), none.clone()), stopping.clone()],
            "unknown",
        ),
        (
            vec![pod(later, json!({"conditions": marked})), stopping],
            "evicted unknown",
        ),
        (vec![pod(none.clone(), pressed)], "node-pressure"),
        (
            vec![event(
                "old",
                "Evicted",
                "Container main exceeded its local ephemeral storage limit \"1Mi\". ",
            )],
            "storage-limit",
        ),
        // Exit code 137 alone is no sign of a lack of memory.
        (
            vec![pod(
                none.clone(),
                json!({"containerStatuses": exited("lastState", 137, "Error")}),
            )],
            "unknown",
        ),
        (vec![lost.clone()], "unknown"),
        (vec![lost, boot], "shutdown"),
    ] {
        let folder = Folder::with([(
            "dump.json",
            json!({"kind": "List", "items": items}).to_string(),
        )]);
        folder.write(
            "snapshot.json",
            folder.winddown("snapshot -f dump.json").stdout,
        );
        for file in ["dump.json", "snapshot.json"] {
            assert_eq!(
                causes(
                    &folder
                        .winddown(&format!("why default/web-0 -f {file} -o json"))
                        .json()
                )
                .join(" "),
                expected,
                "{file} {items:?}"
            );
        }
    }
}

#[test]
fn a_workload_covers_its_gone_pods_and_since_leaves_old_stops_out() {
    let folder = Folder::with([(
        "dump.json",
        event("old", "Preempted", "Preempted by pod 7 on node a").to_string(),
    )]);
    let ask = |words| {
        causes(
            &folder
                .winddown(&format!("why {words} -f dump.json -o json"))
                .json(),
        )
        .join(" ")
    };
    assert_eq!(
        [ask("sts/web"), ask("node/a"), ask("sts/web --since 1h")],
        ["preempted", "preempted", ""]
    );
    folder
        .winddown("why shop/web-0 -f dump.json")
        .assert_refused(&["\"default/web-0\""]);
}

#[test]
fn a_snapshot_keeps_no_message_that_a_container_wrote() {
    let status = json!({"message": "hunter2", "containerStatuses": [{"name": "main", "lastState": {"terminated": {"message": "hunter2"}}}]});
    let items = [
        pod(json!({}), status),
        event("new", "Unhealthy", "Liveness probe failed: hunter2"),
        event("new", "Killing", "hunter2"),
    ];
    let folder = Folder::with([(
        "dump.json",
        json!({"kind": "List", "items": items}).to_string(),
    )]);
    assert!(
        !folder
            .winddown("snapshot -f dump.json")
            .stdout
            .contains("hunter2")
    );
}

#[test]
fn a_log_with_no_stop_still_tells_what_it_shows() {
    let line = |message| format!("I0325 10:00:01.100000 900 kubelet.go:1] {message}\n");
    let pressure = line(
        r#""Eviction manager: attempting to reclaim" resourceName="ephemeral-storage""#,
    ) + &line(
        r#""Eviction manager: eviction thresholds have been met, but no pods are active to evict""#,
    );
    for (log, words) in [
        (pressure, "Evictions for ephemeral-storage"),
        (
            line(r#""Creating node shutdown manager""#),
            "announced no shutdown",
        ),
    ] {
        let run = Folder::with([("kubelet.log", log)]).winddown("replay kubelet.log");
        assert!(
            run.stdout
                .split_whitespace()
                .collect::<Vec<_>>()
                .join(" ")
                .contains(words),
            "{run:#?}"
        );
    }
}
