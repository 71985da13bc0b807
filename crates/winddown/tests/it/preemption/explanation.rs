//! Why the plan is what it is, and what else may happen.

use serde_json::{Value, json};

use super::*;

fn budget(apps: &[&str], allowed: i32) -> Value {
    let selector = json!({"matchExpressions": [{"key": "app", "operator": "In", "values": apps}]});
    json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": apps[0], "uid": apps[0]},
        "spec": {"selector": selector}, "status": {"disruptionsAllowed": allowed}})
}

fn plan(items: &[Value], cpu: u32) -> Value {
    ask(items, &pod("new", "", 9000, cpu), "-o json").json()
}

#[test]
fn versions_that_do_not_sort_victims_again_overlook_the_highest_priority() {
    let items = [
        node("a", 2),
        pod("high", "a", 1000, 1),
        pod("low", "a", 0, 1),
        node("b", 2),
        pod("middle", "b", 100, 2),
        budget(&["low", "middle"], 0),
    ];
    for (version, chosen) in [("1.31.2", "a"), ("1.31.4", "b")] {
        let plan = ask(
            &items,
            &pod("new", "", 9000, 2),
            &format!("-o json --kubernetes-version {version}"),
        )
        .json();
        assert_eq!(
            (&plan["nodes"][0]["name"], &plan["decidedBy"]),
            (&json!(chosen), &json!("highest-priority"))
        );
        let broken = plan["nodes"][0]["phases"][0]["pods"]
            .as_array()
            .unwrap()
            .last()
            .unwrap()["brokenBudgets"]
            .clone();
        assert_eq!(broken, json!(["default/low"]));
    }
}

#[test]
fn the_allowance_named_as_the_remedy_does_avoid_the_inversion() {
    let with = |allowed| {
        plan(
            &[
                node("a", 2),
                pod("high", "a", 100, 1),
                pod("low", "a", 0, 1),
                budget(&["low", "high"], allowed),
            ],
            1,
        )
    };
    let diverted = with(1);
    assert_eq!(victims(&diverted), ["default/high"]);
    assert_eq!(
        diverted["nodes"][0]["spared"][0]["reason"],
        "protected by the budget default/low"
    );
    let mended = with(
        diverted["inversion"]["budgets"][0]["disruptionsNeeded"]
            .as_i64()
            .unwrap() as i32,
    );
    assert_eq!(
        (victims(&mended), &mended["inversion"]),
        (vec!["default/low"], &Value::Null)
    );
}

#[test]
fn ties_between_nodes_and_between_pods_give_the_other_outcomes() {
    let plan = plan(
        &[
            node("a", 2),
            pod("one", "a", 0, 1),
            pod("two", "a", 0, 1),
            node("b", 1),
            pod("three", "b", 0, 1),
        ],
        1,
    );
    assert_eq!(
        (victims(&plan), &plan["decidedBy"]),
        (vec!["default/two"], &json!("tie"))
    );
    let others = json!([{"node": "b", "victims": ["default/three"], "cause": "node-tie"},
        {"node": "a", "victims": ["default/one"], "cause": "pod-tie"}]);
    assert_eq!(plan["alternatives"], others);
}

/// The sum counts each priority from the lowest possible one, so only such a victim adds nothing to
/// it.
#[test]
fn the_number_of_victims_decides_between_equal_sums() {
    let on_a = [
        node("a", 2),
        pod("one", "a", 5, 1),
        pod("least", "a", i32::MIN, 1),
    ];
    let plan = plan(
        &[&on_a[..], &[node("b", 2), pod("two", "b", 5, 2)]].concat(),
        2,
    );
    assert_eq!(
        (victims(&plan), &plan["decidedBy"]),
        (vec!["default/two"], &json!("victim-count"))
    );
}

#[test]
fn sampling_is_named_above_a_hundred_candidates() {
    let with = |nodes: i32| {
        let pair = |index| {
            [
                node(&format!("n{index}"), 1),
                pod(&format!("p{index}"), &format!("n{index}"), index, 1),
            ]
        };
        plan(&(0..nodes).flat_map(pair).collect::<Vec<_>>(), 1)
    };
    assert_eq!(
        (&with(100)["sampleSize"], &with(100)["alternatives"]),
        (&Value::Null, &json!([]))
    );
    let sampled = with(101);
    assert_eq!(
        (&sampled["sampleSize"], &sampled["alternatives"][0]["node"]),
        (&json!(100), &json!("n1"))
    );
}

#[test]
fn replacements_compete_for_the_room_that_is_left() {
    let mut bare = pod("bare", "a", 1, 1);
    bare["metadata"]["ownerReferences"] = json!([]);
    let items = [
        node("a", 4),
        pod("first", "a", 30, 1),
        pod("second", "a", 20, 1),
        pod("third", "a", 2, 1),
        bare,
        node("b", 2),
        pod("resident", "b", 10, 1),
    ];
    let plan = plan(&items, 4);
    let fates: Vec<_> = plan["nodes"][0]["phases"][0]["pods"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| &it["replacement"]["outcome"])
        .collect();
    assert_eq!(fates, ["fits", "preempts", "unschedulable", "none"]);
}

#[test]
fn nodes_that_are_out_are_grouped_by_reason() {
    let items = [
        node("a", 1),
        node("b", 1),
        node("c", 2),
        pod("peer", "c", 9000, 1),
    ];
    let run = ask(&items, &pod("new", "", 9000, 2), "-o json");
    let groups = json!([{"reason": "less allocatable cpu than the pod requests", "nodes": ["a", "b"]},
        {"reason": "insufficient cpu, and no pod of lower priority", "nodes": ["c"]}]);
    assert_eq!((run.code, &run.json()["ruledOut"]), (1, &groups));
}

#[test]
fn what_is_not_modelled_is_named() {
    let mut incoming = pod("new", "", 0, 1);
    incoming["spec"]["schedulerName"] = "volcano".into();
    incoming["spec"]["resourceClaims"] = json!([{"name": "gpu"}]);
    incoming["spec"]["volumes"] =
        json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    let assumptions = ask(&[node("a", 1)], &incoming, "-o json").json()["assumptions"].to_string();
    for phrase in ["volcano", "DRA", "PersistentVolumeClaim default/data"] {
        assert!(assumptions.contains(phrase), "{phrase} in {assumptions}");
    }
}

#[test]
fn long_names_stay_within_the_page() {
    let [a, b] = ["a", "b"].map(|it| format!("ip-10-0-143-27{it}.eu-central-1.compute.internal"));
    let items = [
        node(&a, 1),
        pod(&"x".repeat(63), &a, -1_000_000_000, 1),
        node(&b, 1),
        pod(&"y".repeat(63), &b, 1, 1),
    ];
    let text = ask(&items, &pod("new", "", 9000, 1), "").stdout;
    assert!(
        text.contains("<- decides") && text.lines().all(|line| line.chars().count() <= 80),
        "{text}"
    );
}
