//! Predictions from a live cluster, held against the real kubelet.

use std::{fs, os::unix::fs::PermissionsExt};

use serde_json::{Value, json};
use winddown_testbed::{Bed, NODE, Options, Witness, fake_node};

use crate::support::*;

const CRITICAL: &str = "system-node-critical";

/// The timeout that the kubelet sent to the runtime for a container.
fn runtime_grace(log: &str, pod: &str, container: &str) -> i64 {
    let marks = [
        "\"Killing container with a grace period\"".to_owned(),
        format!("pod=\"{pod}\""),
        format!("containerName=\"{container}\""),
    ];
    let line = log
        .lines()
        .find(|line| marks.iter().all(|mark| line.contains(mark)))
        .unwrap_or_else(|| panic!("{pod} was not killed"));
    line.rsplit_once("gracePeriod=")
        .unwrap()
        .1
        .trim()
        .parse()
        .unwrap()
}

#[test]
fn the_real_kubelet_stops_pods_in_the_predicted_order_with_the_predicted_grace() {
    let stubborn = |name| Witness::new(name).ignores_sigterm();
    let options = Options::new()
        .kubelet(json!({"shutdownGracePeriod": "16s", "shutdownGracePeriodCriticalPods": "4s"}))
        .static_pod(
            stubborn("class-only")
                .grace(3)
                .priority_class(CRITICAL)
                .pod(),
        )
        .static_pod(stubborn("number-only").priority(2_000_001_000).pod());
    winddown_testbed::run(options, |bed| {
        let hook = json!({"lifecycle": {"preStop": {"exec": {"command": ["sleep", "2"]}}}});
        bed.create(
            &stubborn("web")
                .grace(6)
                .with_container(hook)
                .sidecar(stubborn("proxy"))
                .pod(),
        );
        bed.create(
            &stubborn("dns")
                .priority_class("system-cluster-critical")
                .pod(),
        );
        bed.wait_started(&["web", "proxy", "dns", "class-only", "number-only"]);
        ["web", "dns", &format!("class-only-{NODE}")]
            .iter()
            .for_each(|pod| _ = bed.wait_ready("default", pod));

        let plan = winddown(&format!("plan shutdown {NODE} -o json")).json();
        let saved = Folder::with([("snapshot.json", winddown("snapshot").stdout)]);
        assert_eq!(
            saved
                .winddown("plan shutdown -f snapshot.json -o json")
                .json(),
            plan
        );
        let rules: Vec<_> = plan["findings"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["rule"].as_str().unwrap())
            .collect();
        assert!(
            rules.contains(&"static-pod-priority-ignored")
                && rules.contains(&"static-pod-mirror-refused"),
            "{rules:?}"
        );
        limited_users_and_dead_nodes_leave_gaps(bed);

        bed.shut_down();
        let (mut earlier_signals, mut checked) = (0.0f64, 0);
        for phase in plan["nodes"][0]["phases"].as_array().unwrap() {
            let mut signals = Vec::new();
            for pod in phase["pods"].as_array().unwrap() {
                let name = pod["family"]
                    .as_str()
                    .unwrap()
                    .trim_start_matches("default/");
                let alone = [json!({"name": name, "graceSeconds": pod["graceSeconds"]})];
                for container in pod["containers"]
                    .as_array()
                    .map_or(&alone[..], Vec::as_slice)
                {
                    let container_name = container["name"].as_str().unwrap();
                    let sent = runtime_grace(
                        &bed.log("kubelet"),
                        pod["pod"].as_str().unwrap(),
                        container_name,
                    );
                    // A hook's own start-up can cost another second.
                    let slack = container["preStopSeconds"].as_i64().unwrap_or(0).min(1);
                    let predicted = container["graceSeconds"].as_i64().unwrap();
                    assert!(
                        (predicted - slack..=predicted).contains(&sent),
                        "{sent} s for {container}"
                    );
                    signals.push(bed.notes(container_name).sigterm.unwrap());
                }
            }
            assert!(
                signals.iter().all(|signal| *signal > earlier_signals),
                "{signals:?} after {earlier_signals}"
            );
            checked += signals.len();
            earlier_signals = signals.into_iter().fold(0.0, f64::max);
        }
        assert_eq!((phases(&plan).len(), checked), (2, 5));
        assert!(bed.notes("proxy").sigterm > bed.notes("web").sigterm.map(|time| time + 2.0));
    });
}

fn limited_users_and_dead_nodes_leave_gaps(bed: &Bed) {
    let plan_as = |kubeconfig: &std::path::Path| {
        winddown(&format!(
            "plan shutdown -o json --kubeconfig {}",
            kubeconfig.display()
        ))
    };
    let states = |plan: &Value| {
        json!(
            plan["nodes"]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| &it["gracefulShutdown"])
                .collect::<Vec<_>>()
        )
    };
    bed.create(&fake_node("dead"));
    let plan = plan_as(&bed.kubeconfig()).json();
    assert_eq!(states(&plan), json!(["unknown", "on"]));
    assert!(
        plan["nodes"][0]["reason"]
            .as_str()
            .unwrap()
            .contains("unreachable"),
        "{plan}"
    );

    let lister = bed.kubeconfig_with_rules(
        "lister",
        json!([{"apiGroups": [""], "resources": ["nodes", "pods"], "verbs": ["list"]}]),
    );
    let plan = plan_as(&lister).json();
    assert_eq!(states(&plan), json!(["unknown", "unknown"]));
    assert!(
        ["get nodes/proxy", "priorityclasses"]
            .iter()
            .all(|right| plan["assumptions"].to_string().contains(right)),
        "{plan}"
    );
    plan_as(&bed.kubeconfig_with_rules("nobody", json!([])))
        .assert_refused(&["missing the right to `list "]);

    let mut config: Value =
        serde_json::from_str(&bed.kubectl(&["config", "view", "--raw", "-o", "json"])).unwrap();
    let status = json!({"token": config["users"][0]["user"]["token"]});
    let version = "client.authentication.k8s.io/v1";
    let credential = json!({"apiVersion": version, "kind": "ExecCredential", "status": status});
    let folder = Folder::with([("login", format!("#!/bin/sh\necho '{credential}'\n"))]);
    fs::set_permissions(
        folder.path().join("login"),
        fs::Permissions::from_mode(0o755),
    )
    .unwrap();
    config["users"][0]["user"] = json!({"exec": {"apiVersion": version, "command": folder.path().join("login"), "interactiveMode": "Never"}});
    folder.write("kubeconfig", config.to_string());
    assert_eq!(
        states(&plan_as(&folder.path().join("kubeconfig")).json()),
        json!(["unknown", "on"])
    );
}
