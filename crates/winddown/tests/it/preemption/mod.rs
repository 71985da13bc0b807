mod differential;
mod explanation;
mod extender;
mod generator;
mod incoming;
mod real_rollouts;
mod rollouts;

use serde_json::{Value, json};

use crate::support::*;

/// Each file holds what a real scheduler was given, and what it did.
#[test]
fn recorded_preemptions_are_predicted() {
    for (path, case) in recorded_files("preemption") {
        let observed = &case["observed"];
        let flags = format!(
            "-o json --kubernetes-version {}",
            observed["version"].as_str().unwrap()
        );
        let run = ask(case["items"].as_array().unwrap(), &case["incoming"], &flags);
        let plan = run.json();
        assert_eq!(
            (&plan["outcome"], run.code),
            (
                &observed["outcome"],
                i32::from(observed["outcome"] == "unschedulable")
            ),
            "{path:?}"
        );
        if observed["outcome"] == "preempts" {
            assert_eq!(
                (&plan["nodes"][0]["name"], json!(victims(&plan))),
                (&observed["node"], observed["victims"].clone()),
                "{path:?}"
            );
        }
    }
}

#[test]
fn the_example_explains_why_a_budget_beats_priority() {
    insta::assert_snapshot!(winddown("plan preemption --example preemption").stdout);
}

fn ask(items: &[Value], incoming: &Value, flags: &str) -> Run {
    let cluster = json!({"apiVersion": "v1", "kind": "List", "items": items});
    let folder = Folder::with([
        ("cluster.json", cluster.to_string()),
        ("incoming.json", incoming.to_string()),
    ]);
    folder.winddown(&format!(
        "plan preemption -f cluster.json --incoming incoming.json {flags}"
    ))
}

/// Sorted by name.
fn victims(plan: &Value) -> Vec<&str> {
    let pods = plan["nodes"][0]["phases"][0]["pods"]
        .as_array()
        .unwrap_or_else(|| panic!("no victims in {plan}"));
    let mut names: Vec<&str> = pods.iter().map(|it| it["pod"].as_str().unwrap()).collect();
    names.sort_unstable();
    names
}

fn node(name: &str, cpu: u32) -> Value {
    json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "status": {"allocatable": {"cpu": cpu, "pods": 110}}})
}

/// As the API server shows it. An empty node leaves it Pending.
fn pod(name: &str, node: &str, priority: i32, cpu: u32) -> Value {
    let owner = json!({"kind": "ReplicaSet", "name": name, "controller": true});
    json!({"apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": name, "uid": name, "labels": {"app": name}, "ownerReferences": [owner]},
        "spec": {"nodeName": node, "priority": priority, "containers": [{"resources": {"requests": {"cpu": cpu}}}]}})
}
