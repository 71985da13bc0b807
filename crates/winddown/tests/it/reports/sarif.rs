use std::{env, path::PathBuf, process::Command};

use serde_json::{Value, json};

use super::{LOG, is_installed, schema_errors};
use crate::support::*;

const MANIFEST: &str = "kind: Pod
apiVersion: v1
metadata: {name: etcd, namespace: kube-system}
spec: {containers: [{name: é, image: etcd}], priorityClassName: system-node-critical}
";

fn with_manifest() -> Value {
    let kubelet = "{kind: KubeletConfiguration, shutdownGracePeriod: 30s, shutdownGracePeriodCriticalPods: 10s}";
    let folder = Folder::with([("my pods/etcd.yaml", MANIFEST), ("kubelet.yaml", kubelet)]);
    let arguments = [
        "plan",
        "shutdown",
        "-f",
        "kubelet.yaml",
        "--static-pods",
        "./my pods",
        "-o",
        "sarif",
    ];
    Run::of(
        Command::new(PROGRAM)
            .args(arguments)
            .current_dir(folder.path()),
    )
    .json()
}

#[test]
fn a_result_points_at_its_key_and_at_its_rule() {
    let run = &with_manifest()["runs"][0];
    let result = &run["results"][0];
    let location = &result["locations"][0]["physicalLocation"];
    assert_eq!(location["artifactLocation"]["uri"], "my%20pods/etcd.yaml");
    let marked = "priorityClassName: system-node-critical";
    let region =
        json!({"startLine": 4, "startColumn": 46, "endColumn": 85, "snippet": {"text": marked}});
    assert_eq!(location["region"], region);
    let rule = &run["tool"]["driver"]["rules"][result["ruleIndex"].as_u64().unwrap() as usize];
    assert_eq!(
        [&rule["id"], &result["ruleId"]],
        ["static-pod-priority-ignored"; 2]
    );
    assert!(
        rule["help"]["markdown"]
            .as_str()
            .unwrap()
            .contains("priority")
    );
}

#[test]
fn logs_are_valid_against_the_schema_and_a_broken_one_is_not() {
    let schema = PathBuf::from(env::var("TESTBED_PREFIX").unwrap_or("/opt".into()))
        .join("sarif/schema-2.1.0.json");
    if !is_installed(&schema) {
        return;
    }
    let commands = [
        "plan shutdown --example single-node",
        "check --example blocked-drain",
        "plan drain worker-1 --example blocked-drain",
        &format!("replay {LOG}"),
    ];
    let mut logs =
        Vec::from(commands.map(|command| winddown(&format!("{command} -o sarif")).json()));
    let mut broken = with_manifest();
    logs.push(broken.clone());
    broken["runs"][0]["results"][0]["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] =
        json!("a b");
    logs.push(broken);
    let errors = schema_errors(&schema, &logs);
    assert_eq!(
        errors,
        json!([[], [], [], [], [], ["'a b' is not a 'uri-reference'"]])
    );
}
