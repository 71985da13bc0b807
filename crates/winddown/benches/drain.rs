//! `winddown drain` beside `kubectl drain`, on one testbed whose stand-in kubelets take 0.5 s to start or stop a pod.
//!
//! `cargo bench --bench drain [-- ROUNDS]`, as root. Times are those of the whole process.

use std::{
    collections::HashSet,
    env, io,
    process::{Command, ExitCode},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use winddown_testbed::{Api, Bed, IMAGE, Options, STATE_ANNOTATION, fake_node};

const PODS: &str = "/api/v1/namespaces/default/pods";
const KUBELET_DELAY: Duration = Duration::from_millis(500);
const TOOLS: [&str; 2] = ["kubectl", env!("CARGO_BIN_EXE_winddown")];
const NODES: [&str; 2] = ["left", "right"];
const MANY: usize = 110;
const REPLICAS: usize = 10;

fn main() -> io::Result<ExitCode> {
    let rounds = env::args().find_map(|word| word.parse().ok()).unwrap_or(3usize).max(1);
    let options = Options::new().scheduler().controllers().fake_kubelets_stopping_in(KUBELET_DELAY);
    winddown_testbed::run_program(options, |bed| {
        bed.create_all(&NODES.map(fake_node));
        println!("Kubernetes {}, median of {rounds} (least to most)", bed.version());

        deploy(bed, "many", MANY, json!({}));
        let [kubectl, winddown] = race(bed, "many", MANY, rounds);
        println!("  winddown is {:.1} times as fast (goal: at least 10)", kubectl / winddown);
        bed.delete("/apis/apps/v1/namespaces/default/deployments/many");
        bed.wait_until("the pods to go", || bed.list(PODS).is_empty());

        let fewest_ready = start_pods_slowly(bed);
        deploy(bed, "rolling", REPLICAS, json!({STATE_ANNOTATION: "pending"}));
        bed.apply_yaml(
            "{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: rolling},
              spec: {maxUnavailable: 1, selector: {matchLabels: {app: rolling}}}}",
        );
        let floor = KUBELET_DELAY.as_secs_f64() * REPLICAS as f64;
        let [kubectl, winddown] = race(bed, "rolling", REPLICAS, rounds).map(|seconds| seconds / floor);
        println!("  times the {floor} s floor: kubectl {kubectl:.2}, winddown {winddown:.2} (goal: at most 1.3)");
        let fewest = fewest_ready.load(Relaxed);
        println!("  fewest ready at any moment: {fewest} of {REPLICAS}");
        Ok(if fewest == REPLICAS - 1 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    })
}

fn set_cordon(bed: &Bed, node: &str, cordoned: bool) {
    bed.patch(&format!("/api/v1/nodes/{node}"), &json!({"spec": {"unschedulable": cordoned}}));
}

/// Puts every replica on the first node.
fn deploy(bed: &Bed, name: &str, replicas: usize, annotations: Value) {
    set_cordon(bed, NODES[0], false);
    set_cordon(bed, NODES[1], true);
    let labels = json!({"app": name});
    bed.create(&json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name},
        "spec": {"replicas": replicas, "selector": {"matchLabels": labels}, "template": {
            "metadata": {"labels": labels, "annotations": annotations},
            "spec": {"containers": [{"name": "main", "image": IMAGE}]},
        }},
    }));
}

/// The tools take turns to move the pods to the other node. Gives each one's median in seconds.
fn race(bed: &Bed, name: &str, replicas: usize, rounds: usize) -> [f64; 2] {
    let mut times = [Vec::new(), Vec::new()];
    for turn in (0..2).cycle().take(2 * rounds) {
        bed.wait_ready_count(&format!("{PODS}?fieldSelector=spec.nodeName={}", NODES[turn]), replicas);
        set_cordon(bed, NODES[1 - turn], false);
        // Lets the controllers finish with the last turn.
        thread::sleep(Duration::from_secs(2));
        let start = Instant::now();
        let output = Command::new(TOOLS[turn]).args(["drain", NODES[turn]]).output().expect("cannot start the tool");
        times[turn].push(start.elapsed().as_secs_f64());
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        assert!(bed.list(&format!("{PODS}?fieldSelector=spec.nodeName={}", NODES[turn])).is_empty());
    }
    println!("{name}: {replicas} pods");
    [(0, "kubectl"), (1, "winddown")].map(|(turn, tool)| {
        times[turn].sort_by(f64::total_cmp);
        let (least, median, most) = (times[turn][0], times[turn][rounds / 2], times[turn][rounds - 1]);
        println!("  {tool:8} {median:6.2} s ({least:.2} to {most:.2})");
        median
    })
}

/// Makes each pod Ready half a second after it is scheduled, and notes the fewest that were Ready after any eviction.
fn start_pods_slowly(bed: &Bed) -> Arc<AtomicUsize> {
    let (api, fewest) = (Api::clone(bed), Arc::new(AtomicUsize::new(REPLICAS)));
    let (events, noted) = (api.watch(PODS).expect("cannot watch pods"), Arc::clone(&fewest));
    thread::spawn(move || {
        let (mut scheduled, mut ready) = (HashSet::new(), HashSet::new());
        for event in events {
            let pod = &event["object"];
            let name = pod["metadata"]["name"].as_str().unwrap_or_default().to_owned();
            if pod["metadata"]["deletionTimestamp"].is_string() {
                if ready.remove(&name) {
                    noted.fetch_min(ready.len(), Relaxed);
                }
            } else if pod["status"]["phase"] == "Running" {
                ready.insert(name);
            } else if pod["spec"]["nodeName"].is_string() && scheduled.insert(name.clone()) {
                let (api, conditions) = (api.clone(), json!([{"type": "Ready", "status": "True"}]));
                thread::spawn(move || {
                    thread::sleep(KUBELET_DELAY);
                    let status = json!({"status": {"phase": "Running", "conditions": conditions}});
                    api.patch(&format!("{PODS}/{name}/status"), &status);
                });
            }
        }
    });
    fewest
}
