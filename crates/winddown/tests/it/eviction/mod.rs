mod pressure;
mod rules;

use serde_json::{Value, json};

use crate::support::*;

/// Each pod in order, as `name=grace`.
fn order(plan: &Value) -> Vec<String> {
    phases(plan)
        .into_iter()
        .map(|(_, pod)| pod.replace("default/", ""))
        .collect()
}

/// Each file holds what a real kubelet was given, and what it did.
#[test]
fn recorded_evictions_are_predicted() {
    for (path, case) in recorded_files("eviction") {
        let folder = Folder::with([
            (
                "cluster.json",
                json!({"apiVersion": "v1", "kind": "List", "items": case["items"]}).to_string(),
            ),
            (
                "configz.json",
                json!({"kubeletconfig": case["kubeletconfig"]}).to_string(),
            ),
            ("stats.json", case["stats"].to_string()),
        ]);
        let observed = &case["observed"];
        let plan = folder
            .winddown(&format!(
                "plan eviction -f . -o json --signal {}",
                observed["signal"].as_str().unwrap()
            ))
            .json();
        let list = |value: &Value| value.as_array().unwrap().clone();
        let planned: Vec<Value> = list(&plan["nodes"][0]["phases"])
            .iter()
            .map(|it| it["pods"][0].clone())
            .collect();
        let spared = list(&plan["nodes"][0]["spared"]);
        let mut ranking = list(&observed["ranking"]);
        ranking.retain(|pod| !spared.iter().any(|it| it["pod"] == *pod));
        assert_eq!(
            planned
                .iter()
                .map(|it| it["pod"].clone())
                .collect::<Vec<_>>(),
            ranking,
            "{path:?}"
        );
        for (real, planned) in list(&observed["firstEvicted"]).iter().zip(&planned) {
            assert_eq!(
                (&planned["pod"], &planned["graceSeconds"]),
                (&real["pod"], &real["graceSeconds"]),
                "{path:?}"
            );
        }
    }
}

#[test]
fn the_example_explains_why_a_negative_maximum_gives_two_seconds() {
    insta::assert_snapshot!(winddown("plan eviction --example soft-eviction").stdout);
}

#[test]
fn an_unknown_signal_or_node_is_refused_with_the_nearest_name() {
    winddown("plan eviction --example soft-eviction --signal nodefs.inodes")
        .assert_refused(&["nodefs.inodesFree"]);
    winddown("plan eviction worker1 --example soft-eviction").assert_refused(&["worker-1"]);
}

#[test]
fn many_nodes_get_one_line_each() {
    let nodes = (0..30).map(|index| {
        format!("{{apiVersion: v1, kind: Node, metadata: {{name: spare-{index}}}}}\n")
    });
    let folder = Folder::with([("nodes.yaml", nodes.collect::<Vec<_>>().join("---\n"))]);
    let text = folder
        .winddown("plan eviction --example soft-eviction -f .")
        .stdout;
    let first_row = text.lines().nth(3).unwrap();
    assert!(
        text.contains("1 of 31 nodes")
            && first_row.contains("worker-1")
            && first_row.contains("-724Mi"),
        "{text}"
    );
    assert!(text.lines().count() < 40, "{text}");
}
