//! Verdicts as metrics, the alert rules, and the records in a storm.

use std::{fs, process::Command};

use serde_json::{Value, json};
use winddown_testbed::{Options, fake_node, run};

use super::stage::*;
use crate::support::*;

#[test]
fn an_observer_warns_of_a_budget_and_records_a_storm_in_few_writes() {
    run(Options::new().controllers().fake_kubelets(), |bed| {
        bed.create_all(&[fake_node("a"), fake_node("b"), fake_pod("db", "a", "", "0")]);
        install(bed, json!({"observeOnly": true}));
        let replica = Replica::start(bed, 9443, &[]);
        let wait_for = |line: &str| {
            bed.wait_until(line, || {
                replica
                    .status("metrics")
                    .is_some_and(|it| it.contains(line))
            })
        };
        wait_for("winddown_node_drainable{node=\"a\"} 1");
        let account = format!("--as=system:serviceaccount:{NAMESPACE}:{NAME}");
        let rights = bed.kubectl(&["auth", "can-i", "--list", "-n", NAMESPACE, &account]);
        assert!(
            bed.find(WEBHOOK).is_none()
                && !["eviction", "secrets", "webhook"]
                    .iter()
                    .any(|it| rights.contains(it)),
            "{rights}"
        );

        bed.apply_yaml("{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: db}, spec: {minAvailable: 1, selector: {matchLabels: {app: db}}}}");
        for line in [
            "winddown_node_drainable{node=\"a\"} 0",
            "winddown_node_drainable{node=\"b\"} 1",
            "winddown_drain_blockers{namespace=\"default\",class=\"never\"} 1",
            "winddown_findings{rule=\"budget-never-allows\",severity=\"error\"} 1",
        ] {
            wait_for(line);
        }
        assert!(event(bed, "db", "BlocksDrains").contains("A drain of a cannot end"));
        bed.kubectl(&["delete", "pdb", "db"]);
        wait_for("winddown_node_drainable{node=\"a\"} 1");

        bed.create_all(&Vec::from_iter(
            (0..200).map(|at| fake_pod(&format!("storm-{at}"), "b", "", "0")),
        ));
        let writes = bed
            .watch("/api/v1/configmaps?labelSelector=winddown/stops&timeoutSeconds=10")
            .unwrap();
        bed.delete("/api/v1/namespaces/default/pods?fieldSelector=spec.nodeName=b");
        assert!(writes.count() < 25);
        bed.wait_until("every record", || {
            winddown("why node/b -o json").json()["stops"]
                .as_array()
                .unwrap()
                .len()
                == 200
        });
    });
}

#[test]
fn the_alerts_fire_when_they_should_and_the_dashboard_is_valid() {
    let promtool = helm_program()
        .ancestors()
        .nth(3)
        .unwrap()
        .join("prometheus/bin/promtool");
    if !promtool.exists() || !helm_program().exists() {
        return winddown_testbed::skip(
            "alerts",
            "promtool or Helm is missing (scripts/test installs them)",
        );
    }
    let rendered = helm(&[
        "template",
        "winddown",
        "deploy/chart",
        "--set=monitoring.alerts=true,monitoring.dashboard=true,monitoring.serviceMonitor=true,monitoring.labels.release=p",
    ]);
    let objects = serde_saphyr::from_multiple::<Value>(&rendered).unwrap();
    let object = |kind: &str| {
        objects
            .iter()
            .find(|it| {
                it["kind"] == kind
                    && (kind != "ConfigMap" || it["metadata"]["name"] == "winddown-dashboard")
            })
            .unwrap()
    };
    assert_eq!(
        object("ServiceMonitor")["metadata"]["labels"]["release"],
        "p"
    );
    let dashboard: Value = serde_json::from_str(
        object("ConfigMap")["data"]["winddown.json"]
            .as_str()
            .unwrap(),
    )
    .unwrap();
    let queries = dashboard["panels"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!({"record": "panel", "expr": it["targets"][0]["expr"]}));
    let folder = Folder::with([
        ("alerts.yaml", object("PrometheusRule")["spec"].to_string()),
        (
            "panels.yaml",
            json!({"groups": [{"name": "panels", "rules": Vec::from_iter(queries)}]}).to_string(),
        ),
        (
            "test.yaml",
            fs::read_to_string(
                repository().join("crates/winddown/tests/it/controller/alerts.yaml"),
            )
            .unwrap(),
        ),
    ]);
    for arguments in [
        ["check", "rules", "panels.yaml"],
        ["test", "rules", "test.yaml"],
    ] {
        let run = Run::of(
            Command::new(&promtool)
                .args(arguments)
                .current_dir(folder.path()),
        );
        assert_eq!(run.code, 0, "{}{}", run.stdout, run.stderr);
    }
}
