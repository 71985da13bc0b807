//! `plan roll`, of the nodes `n1` to `n7`.

use super::{surges::deployed, *};

fn plan_with(
    cpu: u32,
    of_node: impl Fn(usize) -> Value,
    objects: Vec<Value>,
    flags: &str,
) -> Value {
    let nodes = (1..=7).map(|at| node(&format!("n{at}"), cpu).with(of_node(at)));
    let list =
        json!({"apiVersion": "v1", "kind": "List", "items": and(objects, nodes.chain([record()]))});
    Folder::with([("in.json", list.to_string())])
        .winddown(&format!(
            "plan roll -l kubernetes.io/hostname -f in.json -o json {flags}"
        ))
        .json()
}

/// Such as `1 23 45`.
fn waves(cpu: u32, of_node: impl Fn(usize) -> Value, objects: Vec<Value>) -> String {
    let plan = plan_with(cpu, of_node, objects, "--concurrency 3");
    assert_eq!(
        json!([plan["verdict"], plan["workloadOutages"]]),
        json!(["drains", []])
    );
    let numbers = |wave: &Value| {
        wave["nodes"]
            .to_string()
            .replace(|it: char| !it.is_numeric(), "")
    };
    Vec::from_iter(plan["waves"].as_array().unwrap().iter().map(numbers)).join(" ")
}

fn plain(_: usize) -> Value {
    json!({})
}

fn app(name: &str, nodes: &[&str]) -> Vec<Value> {
    deployed(name, nodes, json!({}), json!({}))
}

#[test]
fn the_first_node_and_each_control_plane_node_go_alone_and_a_wave_keeps_to_one_zone() {
    assert_eq!(waves(8, plain, vec![]), "1 234 567");
    let roles =
        |at| labels(json!({"node-role.kubernetes.io/control-plane": (at <= 3).then_some("")}));
    assert_eq!(waves(8, roles, vec![]), "1 2 3 456 7");
    let zones = |at: usize| labels(json!({"topology.kubernetes.io/zone": (at % 2).to_string()}));
    assert_eq!(waves(8, zones, vec![]), "1 246 357");
}

#[test]
fn nodes_go_together_only_as_far_as_budgets_and_room_allow() {
    assert_eq!(
        waves(
            8,
            plain,
            and(app("web", &["n2", "n3"]), [at_least(1, "web")])
        ),
        "1 245 367"
    );
    let full = (2..=7).flat_map(|at| app(&format!("app{at}"), &[&format!("n{at}")]));
    assert_eq!(waves(1, plain, full.collect()), "1 2 3 4 5 6 7");
}

#[test]
fn a_pod_moves_once_unless_its_workload_would_pile_up() {
    let singles = (2..=7).flat_map(|at| app(&format!("app{at}"), &[&format!("n{at}")]));
    assert_eq!(plan_with(8, plain, singles.collect(), "")["podStops"], 6);
    let plan = plan_with(8, plain, app("web", &["n2", "n2"]), "");
    let pods = &plan["nodes"][1]["phases"][0]["pods"];
    assert_eq!(
        json!([pods[0]["replacementNode"], pods[1]["replacementNode"]]),
        json!(["n1", "n7"])
    );
}

#[test]
fn the_duration_counts_the_command_and_a_cordoned_node_takes_no_pods_afterwards() {
    assert_eq!(
        plan_with(8, plain, vec![], "--exec-takes 2m --concurrency 3")["durationSeconds"],
        360
    );
    let cordoned = |at| json!({"spec": {"unschedulable": at != 7}});
    assert_eq!(
        plan_with(8, cordoned, app("web", &["n7"]), "--outages refuse")["verdict"],
        "blocked"
    );
}

#[test]
fn of_a_roll_that_has_begun_the_rest_is_planned() {
    let mark = |at: usize| {
        let stage = ["done", "waiting", "waiting", "running"]
            .get(at - 1)
            .unwrap_or(&"waiting");
        json!({"metadata": {"annotations": {"winddown/roll": json!({"id": "x", "stage": stage}).to_string()}}})
    };
    assert_eq!(waves(8, mark, vec![]), "4 235 67");
}

#[test]
fn a_node_whose_command_has_run_is_not_drained_again() {
    let stops = |stage: &str| {
        let mark =
            |at| json!({"id": "a", "stage": if at == 1 { stage } else { "done" }}).to_string();
        let marked = |at| json!({"metadata": {"annotations": {"winddown/roll": mark(at)}}});
        plan_with(8, marked, app("web", &["n1"]), "")["podStops"].clone()
    };
    assert_eq!(["running", "returning", "recovering"].map(stops), [1, 0, 0]);
}
