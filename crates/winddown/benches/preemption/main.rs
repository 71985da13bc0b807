//! Times one preemption over every node: alone on 5,000 nodes, then beside kube-scheduler on 1,000.
//!
//! `cargo bench --bench preemption`; add `-- alone` to leave out the part that needs the testbed.

mod cluster;

use std::{
    fs::{self, File},
    process::{Command, ExitCode},
    thread,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use winddown_core::{
    model::{Snapshot, Source},
    plan::preemption,
    scheduling::Cluster,
};
use winddown_input::Loader;
use winddown_testbed::{Bed, Options};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const ROUNDS: usize = 11;
const LARGE: usize = 5000;
const BESIDE: usize = 1000;

fn main() -> std::io::Result<ExitCode> {
    if std::env::args().any(|argument| argument == "alone") {
        alone();
        return Ok(ExitCode::SUCCESS);
    }
    winddown_testbed::run_program(
        Options::new().time_limit(Duration::from_secs(3600)),
        |bed| {
            alone();
            beside_the_scheduler(bed);
            Ok(ExitCode::SUCCESS)
        },
    )
}

fn load(objects: impl Iterator<Item = Value>) -> Snapshot {
    let items: Vec<String> = objects.map(|object| object.to_string()).collect();
    let text = format!(
        r#"{{"apiVersion": "v1", "kind": "List", "items": [{}]}}"#,
        items.join(",")
    );
    let mut loader = Loader::default();
    loader
        .read_source(Source {
            name: "benchmark".into(),
            text: Some(text),
            ..Source::default()
        })
        .unwrap();
    loader.into_snapshot(&Default::default()).unwrap()
}

fn median_milliseconds(mut measure: impl FnMut() -> Duration) -> f64 {
    let mut times: Vec<Duration> = (0..ROUNDS).map(|_| measure()).collect();
    times.sort();
    times[ROUNDS / 2].as_secs_f64() * 1000.0
}

/// From the loaded snapshot to the finished plan: every index is built anew in each round.
fn time_plan(snapshot: &Snapshot) -> f64 {
    let pod = snapshot
        .pods
        .iter()
        .find(|pod| pod.meta.name == "incoming")
        .unwrap();
    median_milliseconds(|| {
        let began = Instant::now();
        let plan = preemption::plan(snapshot, pod, Default::default());
        let took = began.elapsed();
        assert!(plan.answer.choice.unwrap().candidate_count > snapshot.nodes.len() / 2);
        took
    })
}

fn alone() {
    for (rules, title) in [
        (false, "resources alone"),
        (true, "with anti-affinity and spread"),
    ] {
        let mut incoming = cluster::incoming("incoming");
        incoming["status"]["phase"] = "Pending".into();
        if rules {
            cluster::add_rules(&mut incoming, "app-0");
        }
        let objects = cluster::foundations(LARGE)
            .into_iter()
            .chain(cluster::pods(LARGE, rules));
        let snapshot = load(
            objects
                .chain(cluster::budgets(LARGE))
                .chain([cluster::rollout(&incoming), incoming]),
        );
        let (pods, budgets) = (snapshot.pods.len() - 1, snapshot.budgets.len());
        println!("{LARGE} nodes, {pods} pods, {budgets} budgets, {title}");
        println!(
            "  one preemption: {:.1} ms (goal: 50)",
            time_plan(&snapshot)
        );
        time_rollout(&snapshot);
        let (milliseconds, placed) = time_placement(&snapshot);
        println!(
            "  emptying {} nodes: {milliseconds:.0} ms, {placed} pods placed",
            LARGE / 20
        );
    }
}

fn time_rollout(snapshot: &Snapshot) {
    let workload = snapshot
        .workloads
        .iter()
        .find(|it| it.meta.name == "rollout")
        .unwrap();
    let began = Instant::now();
    let plan = preemption::plan_rollout(snapshot, workload, Default::default());
    let (took, rollout) = (began.elapsed(), plan.answer.rollout.unwrap());
    println!(
        "  a rollout of {} replicas: {took:.2?} (goal: 2 s); {} run, {} preemptions",
        rollout.pods, rollout.scheduled, rollout.preemptions
    );
}

fn time_placement(snapshot: &Snapshot) -> (f64, usize) {
    let mut placed = 0;
    let milliseconds = median_milliseconds(|| {
        let began = Instant::now();
        let mut cluster = Cluster::new(snapshot);
        (0..LARGE / 20).for_each(|node| cluster.cordon(node));
        let pods = snapshot.nodes[..LARGE / 20]
            .iter()
            .flat_map(|node| snapshot.pods_on(node.name()));
        placed = pods
            .filter_map(|pod| {
                cluster.remove(pod);
                cluster.place(pod)
            })
            .count();
        began.elapsed()
    });
    (milliseconds, placed)
}

fn beside_the_scheduler(bed: &Bed) {
    bed.create_all(&cluster::foundations(BESIDE));
    let pods: Vec<Value> = cluster::pods(BESIDE, false).collect();
    bed.create_all_with_status(&pods);
    for budgets in [Vec::new(), cluster::budgets(BESIDE)] {
        bed.create_all(&budgets);
        let incoming = bed.create(&cluster::incoming("incoming"));
        let saved = Command::new(env!("CARGO_BIN_EXE_winddown"))
            .arg("snapshot")
            .output()
            .unwrap();
        bed.delete(&bed.path_of(&incoming));
        let own = time_plan(&load(
            [serde_json::from_slice(&saved.stdout).unwrap()].into_iter(),
        ));
        let peer = time_scheduler(bed);
        println!(
            "{BESIDE} nodes, {} pods, {} budgets",
            pods.len(),
            budgets.len()
        );
        println!(
            "  winddown {own:.1} ms, kube-scheduler {peer:.1} ms: {:.1} times as fast (goal: 5)",
            peer / own
        );
    }
}

/// Its own measure of the PostFilter step, with sampling turned off.
fn time_scheduler(bed: &Bed) -> f64 {
    let every_node =
        json!({"name": "DefaultPreemption", "args": {"minCandidateNodesPercentage": 100}});
    let config = json!({"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration",
        "leaderElection": {"leaderElect": false}, "clientConnection": {"kubeconfig": bed.kubeconfig()},
        "profiles": [{"schedulerName": "default-scheduler", "pluginConfig": [every_node]}]});
    fs::write(bed.path("every-node.json"), config.to_string()).unwrap();
    let mut scheduler = Command::new("kube-scheduler")
        .arg(format!(
            "--config={}",
            bed.path("every-node.json").display()
        ))
        .args([
            "--bind-address=127.0.0.1",
            "--authorization-always-allow-paths=/metrics",
        ])
        .stderr(File::create(bed.path("kube-scheduler.log")).unwrap())
        .spawn()
        .unwrap();
    let mut spent = 0.0;
    let milliseconds = median_milliseconds(|| {
        let incoming = bed.create(&cluster::incoming("incoming"));
        let total = bed.wait_for("a preemption", || {
            // Reading metrics takes the scheduler time, so leave it alone while it works.
            thread::sleep(Duration::from_secs(2));
            post_filter_seconds().filter(|total| *total > spent)
        });
        bed.delete(&bed.path_of(&incoming));
        Duration::from_secs_f64(total - std::mem::replace(&mut spent, total))
    });
    scheduler.kill().and_then(|()| scheduler.wait()).unwrap();
    milliseconds
}

fn post_filter_seconds() -> Option<f64> {
    let reply = Command::new("curl")
        .args(["--silent", "--insecure", "https://127.0.0.1:10259/metrics"])
        .output();
    let metrics = String::from_utf8(reply.expect("cannot run curl").stdout).ok()?;
    let name =
        r#"scheduler_framework_extension_point_duration_seconds_sum{extension_point="PostFilter""#;
    let line = metrics
        .lines()
        .find(|line| line.starts_with(name) && line.contains(r#"status="Success""#))?;
    line.rsplit(' ').next()?.parse().ok()
}
