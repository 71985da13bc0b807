//! `winddown drain` beside `kubectl drain`, on one testbed whose stand-in kubelets take 0.5 s to
//! start or stop a pod.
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
const BARE_THREADS: usize = 32;
const NODES: [&str; 2] = ["left", "right"];
const MANY: usize = 110;
const REPLICAS: usize = 10;

fn main() -> io::Result<ExitCode> {
    let rounds = env::args()
        .find_map(|word| word.parse().ok())
        .unwrap_or(3usize)
        .max(1);
    let options = Options::new()
        .scheduler()
        .controllers()
        .fake_kubelets_stopping_in(KUBELET_DELAY);
    winddown_testbed::run_program(options, |bed| {
        bed.create_all(&NODES.map(fake_node));
        println!(
            "Kubernetes {}, median of {rounds} (least to most)",
            bed.version()
        );

        deploy(bed, "many", MANY, json!({}));
        let [kubectl, winddown, bare] = race(bed, "many", MANY, rounds, [KUBECTL, WINDDOWN, BARE]);
        println!(
            "  winddown is {:.1} times as fast (goal: at least 10)",
            kubectl / winddown
        );
        println!(
            "  and takes {:.2} times as long as the bare evictions",
            winddown / bare
        );
        bed.delete("/apis/apps/v1/namespaces/default/deployments/many");
        bed.wait_until("the pods to go", || bed.list(PODS).is_empty());

        let fewest_ready = start_pods_slowly(bed);
        deploy(
            bed,
            "rolling",
            REPLICAS,
            json!({STATE_ANNOTATION: "pending"}),
        );
        bed.apply_yaml(
            "{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: rolling},
              spec: {maxUnavailable: 1, selector: {matchLabels: {app: rolling}}}}",
        );
        let floor = KUBELET_DELAY.as_secs_f64() * REPLICAS as f64;
        let [kubectl, winddown] = race(bed, "rolling", REPLICAS, rounds, [KUBECTL, WINDDOWN])
            .map(|seconds| seconds / floor);
        println!(
            "  times the {floor} s floor: kubectl {kubectl:.2}, winddown {winddown:.2} (goal: at most 1.3)"
        );
        let fewest = fewest_ready.load(Relaxed);
        println!("  fewest ready at any moment: {fewest} of {REPLICAS}");
        Ok(if fewest == REPLICAS - 1 {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        })
    })
}

fn set_cordon(bed: &Bed, node: &str, cordoned: bool) {
    bed.patch(
        &format!("/api/v1/nodes/{node}"),
        &json!({"spec": {"unschedulable": cordoned}}),
    );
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

/// A name, and how it empties a node.
type Drainer = (&'static str, fn(&Bed, &str));

const KUBECTL: Drainer = ("kubectl", |_, node| run_drain("kubectl", node));
const WINDDOWN: Drainer = ("winddown", |_, node| {
    run_drain(env!("CARGO_BIN_EXE_winddown"), node)
});
const BARE: Drainer = ("bare", evict_all);

fn run_drain(tool: &str, node: &str) {
    let output = Command::new(tool)
        .args(["drain", node])
        .output()
        .expect("cannot start the tool");
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
}

/// What the control plane itself takes: evictions with no start-up, plan or order, and a wait for
/// the pods to go.
fn evict_all(bed: &Bed, node: &str) {
    set_cordon(bed, node, true);
    let (api, pods) = (Api::clone(bed), bed.list(&pods_on(node)));
    let events = api.watch(&pods_on(node)).expect("cannot watch pods");
    let evict = |pod: &Value| {
        let name = pod["metadata"]["name"].as_str().unwrap();
        let eviction =
            json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}});
        api.post(&format!("{PODS}/{name}/eviction"), &eviction);
    };
    thread::scope(|scope| {
        pods.chunks(pods.len().div_ceil(BARE_THREADS))
            .for_each(|pods| _ = scope.spawn(|| pods.iter().for_each(evict)));
        events
            .filter(|event| event["type"] == "DELETED")
            .nth(pods.len() - 1);
    });
}

fn pods_on(node: &str) -> String {
    format!("{PODS}?fieldSelector=spec.nodeName={node}")
}

/// The drainers take turns to move the pods to the other node. Gives each one's median in seconds.
fn race<const N: usize>(
    bed: &Bed,
    name: &str,
    replicas: usize,
    rounds: usize,
    drainers: [Drainer; N],
) -> [f64; N] {
    let mut times = drainers.map(|(drainer, _)| (drainer, Vec::new()));
    for turn in 0..N * rounds {
        let (from, to) = (NODES[turn % 2], NODES[1 - turn % 2]);
        bed.wait_ready_count(&pods_on(from), replicas);
        set_cordon(bed, to, false);
        // Lets the controllers finish with the last turn.
        thread::sleep(Duration::from_secs(2));
        let start = Instant::now();
        drainers[turn % N].1(bed, from);
        times[turn % N].1.push(start.elapsed().as_secs_f64());
        assert!(bed.list(&pods_on(from)).is_empty());
    }
    println!("{name}: {replicas} pods");
    times.map(|(drainer, mut times)| {
        times.sort_by(f64::total_cmp);
        let (least, median, most) = (times[0], times[rounds / 2], times[rounds - 1]);
        println!("  {drainer:8} {median:6.2} s ({least:.2} to {most:.2})");
        median
    })
}

/// Makes each pod Ready half a second after it is scheduled, and notes the fewest that were Ready
/// after any eviction.
fn start_pods_slowly(bed: &Bed) -> Arc<AtomicUsize> {
    let (api, fewest) = (Api::clone(bed), Arc::new(AtomicUsize::new(REPLICAS)));
    let (events, noted) = (
        api.watch(PODS).expect("cannot watch pods"),
        Arc::clone(&fewest),
    );
    thread::spawn(move || {
        let (mut scheduled, mut ready) = (HashSet::new(), HashSet::new());
        for event in events {
            let pod = &event["object"];
            let name = pod["metadata"]["name"]
                .as_str()
                .unwrap_or_default()
                .to_owned();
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
