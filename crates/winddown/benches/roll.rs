//! `winddown roll` beside a loop of `kubectl drain`, each on a freshly and evenly filled pool.
//!
//! `cargo bench --bench roll`, as root.

use std::{
    io,
    process::{Command, ExitCode},
    time::{Duration, Instant},
};

use serde_json::json;
use winddown_testbed::{Bed, IMAGE, Options, Readiness, START_ANNOTATION, fake_node};

const PODS: &str = "/api/v1/namespaces/default/pods";
const NODES: usize = 12;
const SINGLES: usize = 20;
const BUDGETED: usize = 6;
const REPLICAS: usize = 4;
const COMMAND: &str = "sleep 4";

struct Cost {
    seconds: f64,
    outage_seconds: f64,
    stops: usize,
    keeps_budgets: bool,
}

fn main() -> io::Result<ExitCode> {
    let options = Options::new()
        .scheduler()
        .controllers()
        .fake_kubelets_stopping_in(Duration::from_secs(2));
    winddown_testbed::run_program(options, |bed| {
        let nodes = Vec::from_iter((1..=NODES).map(|at| format!("n{at:02}")));
        bed.create_all(&Vec::from_iter(nodes.iter().map(|it| fake_node(it))));
        println!("Kubernetes {}", bed.version());
        let names = nodes.join(" ");
        let kubectl = format!(
            "for node in {names}; do kubectl drain $node; {COMMAND}; kubectl uncordon $node; done"
        );
        let winddown = format!("\"$0\" roll {names} --concurrency 4 --exec '{COMMAND}'");
        let [by_loop, by_roll] = [("kubectl loop", kubectl), ("winddown roll", winddown)]
            .map(|(name, script)| measure(bed, &nodes, name, &script));
        println!(
            "  winddown takes {:.2} of the time (goal: at most 0.5), with {:.2} times the stops (goal: at most 1.2)",
            by_roll.seconds / by_loop.seconds,
            by_roll.stops as f64 / by_loop.stops as f64
        );
        Ok(ExitCode::from(u8::from(
            by_roll.outage_seconds > 0.0 || !by_roll.keeps_budgets,
        )))
    })
}

fn set_cordon(bed: &Bed, node: &str, is_cordoned: bool) {
    bed.patch(
        &format!("/api/v1/nodes/{node}"),
        &json!({"spec": {"unschedulable": is_cordoned}}),
    );
}

/// Deals the pods out to the nodes in turn, by opening one node at a time.
fn fill(bed: &Bed, nodes: &[String]) {
    bed.kubectl(&["delete", "deployments,poddisruptionbudgets", "--all"]);
    bed.wait_until("the pods to go", || bed.list(PODS).is_empty());
    nodes.iter().for_each(|it| set_cordon(bed, it, true));
    let budgeted = (0..BUDGETED).map(|at| (format!("budgeted-{at}"), REPLICAS));
    let (mut turns, mut placed) = (nodes.iter().cycle(), 0);
    for (app, most) in budgeted.chain((0..SINGLES).map(|at| (format!("single-{at}"), 1))) {
        let (selector, metadata) = (
            json!({"matchLabels": {"app": app}}),
            json!({"labels": {"app": app}, "annotations": {START_ANNOTATION: "2"}}),
        );
        for (replicas, node) in (1..=most).zip(&mut turns) {
            set_cordon(bed, node, false);
            bed.apply(&json!({
                "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": app},
                "spec": {"replicas": replicas, "selector": selector, "template": {"metadata": metadata, "spec": {"containers": [{"name": "main", "image": IMAGE}]}}},
            }));
            placed += 1;
            bed.wait_until("a pod to be placed", || {
                bed.list(&format!("{PODS}?fieldSelector=spec.nodeName!="))
                    .len()
                    == placed
            });
            set_cordon(bed, node, true);
        }
        if most > 1 {
            bed.create(&json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": app}, "spec": {"maxUnavailable": 1, "selector": selector}}));
        }
    }
    nodes.iter().for_each(|it| set_cordon(bed, it, false));
    bed.wait_ready_count(PODS, placed);
}

fn measure(bed: &Bed, nodes: &[String], name: &str, script: &str) -> Cost {
    fill(bed, nodes);
    let (readiness, start) = (Readiness::watch(bed), Instant::now());
    let output = Command::new("sh")
        .args(["-ec", script, env!("CARGO_BIN_EXE_winddown")])
        .output()
        .expect("cannot start sh");
    let seconds = start.elapsed().as_secs_f64();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let apps = readiness.by_app();
    let budgeted = || {
        apps.iter()
            .filter(|it| it.0.starts_with("budgeted"))
            .map(|it| it.1)
    };
    let cost = Cost {
        seconds,
        outage_seconds: apps.values().map(|it| it.seconds_without_any).sum(),
        stops: apps.values().map(|it| it.stops).sum(),
        keeps_budgets: budgeted().all(|it| it.fewest >= REPLICAS - 1),
    };
    let most = budgeted().map(|it| it.most_on_one_node).max().unwrap_or(0);
    println!(
        "  {name:14}{seconds:5.1} s, {:4.1} s of outages, {} pod stops, budgets kept: {}, most replicas on one node: {most}",
        cost.outage_seconds, cost.stops, cost.keeps_budgets
    );
    cost
}
