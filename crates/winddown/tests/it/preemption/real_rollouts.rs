//! Random rollouts, planned and then carried out by the real controllers and scheduler.
//!
//! `PREEMPTION_CASES` sets how many, and `PREEMPTION_SEED` the first one.

use std::{
    collections::BTreeSet,
    fs,
    sync::{Arc, Mutex},
    thread,
    time::{Duration, Instant},
};

use fastrand::Rng;
use serde_json::{Value, json};
use winddown_testbed::{Bed, IMAGE, Options, fake_node, run};

use super::{differential::seeds, generator};
use crate::support::*;

const CASES_PER_TESTBED: usize = 20;
const QUIET: Duration = Duration::from_secs(6);

fn workload(
    case: &str,
    kind: &str,
    name: &str,
    (replicas, priority, cpu): (u32, i32, u32),
) -> Value {
    let labels = json!({"app": name});
    json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name, "namespace": case}, "spec": {
        "replicas": replicas, "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": {
            "nodeSelector": {"case": case}, "priorityClassName": format!("p{priority}"),
            "containers": [{"name": "main", "image": IMAGE, "resources": {"requests": {"cpu": cpu}}}],
        }},
    }})
}

/// What is there at first, with room for all of it, and the workload that is then applied.
fn case(seed: u64) -> (Vec<Value>, Value) {
    let (mut random, name) = (Rng::with_seed(seed), generator::namespace(seed));
    let mut objects =
        vec![json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})];
    let nodes = random.u32(2..=4);
    for at in 0..nodes {
        let mut node = fake_node(&format!("{name}-{at}"));
        (
            node["metadata"]["labels"]["case"],
            node["status"]["allocatable"]["cpu"],
        ) = (json!(name), "6".into());
        objects.push(node);
    }
    let kind = [
        "Deployment",
        "Deployment",
        "Deployment",
        "StatefulSet",
        "DaemonSet",
    ][random.usize(..5)];
    let (replicas, is_update) = (
        random.u32(2..=5),
        kind != "DaemonSet" && random.u8(..3) == 0,
    );
    let mut incoming = workload(&name, kind, "new", (replicas, 5000, random.u32(1..=3)));
    let mut room = nodes * 6 - random.u32(..3);
    if is_update {
        objects.push(workload(&name, kind, "new", (replicas, 5000, 1)));
        incoming["spec"]["template"]["spec"]["containers"][0]["image"] = "next".into();
        room -= replicas;
    }
    // Each node can hold three of the large pods, so those always fit if they come first.
    let large = random.u32(..=nodes.min(room / 2));
    let mid = random.u32(..=room - 2 * large);
    objects.insert(
        1 + nodes as usize,
        workload(
            &name,
            "ReplicaSet",
            "large",
            (large, [0, 100, 1000][random.usize(..3)], 2),
        ),
    );
    objects.push(workload(&name, "ReplicaSet", "mid", (mid, 100, 1)));
    objects.push(workload(
        &name,
        "ReplicaSet",
        "low",
        (room - 2 * large - mid, 0, 1),
    ));
    if random.bool() {
        objects.push(json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "low", "namespace": name},
            "spec": {"maxUnavailable": random.u32(..3), "selector": {"matchLabels": {"app": "low"}}}}));
    }
    if kind == "DaemonSet" {
        incoming["spec"].as_object_mut().unwrap().remove("replicas");
    }
    (objects, incoming)
}

/// The namespace and UID of each pod that the scheduler has preempted, and when any pod last changed.
type Seen = Arc<Mutex<(BTreeSet<(String, String)>, Instant)>>;

fn follow(bed: &Bed) -> Seen {
    let seen = Arc::new(Mutex::new((BTreeSet::new(), Instant::now())));
    let (events, own) = (bed.watch("/api/v1/pods").unwrap(), seen.clone());
    thread::spawn(move || {
        for event in events {
            let (pod, mut seen) = (&event["object"], own.lock().unwrap());
            let text = |key: &str| pod["metadata"][key].as_str().unwrap().to_owned();
            seen.0.extend(
                pod["status"]
                    .to_string()
                    .contains("PreemptionByScheduler")
                    .then(|| (text("namespace"), text("uid"))),
            );
            seen.1 = Instant::now();
        }
    });
    seen
}

fn compare(bed: &Bed, seeds: &[u64]) {
    bed.create_all(&generator::shared_objects());
    let (cases, seen) = (
        Vec::from_iter(seeds.iter().map(|it| case(*it))),
        follow(bed),
    );
    let settle = || {
        seen.lock().unwrap().1 = Instant::now();
        bed.wait_until("the pods to come to rest", || {
            seen.lock().unwrap().1.elapsed() > QUIET
        });
    };
    cases
        .iter()
        .flat_map(|it| &it.0)
        .for_each(|it| drop(bed.apply(it)));
    settle();
    fs::write(bed.path("snapshot.json"), winddown("snapshot").stdout).unwrap();
    let plan = |incoming: &Value| {
        fs::write(bed.path("incoming.json"), incoming.to_string()).unwrap();
        let [snapshot, incoming] =
            ["snapshot.json", "incoming.json"].map(|it| bed.path(it).display().to_string());
        winddown(&format!(
            "plan preemption -f {snapshot} --incoming {incoming} -o json"
        ))
        .json()["rollout"]
            .take()
    };
    let plans = Vec::from_iter(cases.iter().map(|it| plan(&it.1)));
    seen.lock().unwrap().0.clear();
    cases.iter().for_each(|it| drop(bed.apply(&it.1)));
    settle();

    let (victims, mut misses, mut exact) = (&seen.lock().unwrap().0, Vec::new(), 0);
    for (seed, plan) in seeds.iter().zip(&plans) {
        let real = victims
            .iter()
            .filter(|it| it.0 == generator::namespace(*seed))
            .count() as u64;
        let [least, most] =
            ["least", "most"].map(|it| plan["preemptionRange"][it].as_u64().unwrap());
        exact += usize::from(plan["preemptions"] == real);
        misses.extend(
            (!(least..=most).contains(&real))
                .then(|| format!("PREEMPTION_SEED={seed}: {real} preempted, but {plan}")),
        );
        println!(
            "seed {seed}: {real} preempted, {} planned, from {least} to {most}",
            plan["preemptions"]
        );
    }
    println!("{exact} of {} are just as planned", seeds.len());
    assert!(misses.is_empty() && !victims.is_empty(), "{misses:#?}");
}

#[test]
fn the_real_count_lies_in_the_planned_range() {
    for seeds in seeds(8).chunks(CASES_PER_TESTBED) {
        let scheduler = json!({"podMaxBackoffSeconds": 2});
        run(
            Options::new()
                .controllers()
                .scheduler_with(scheduler)
                .fake_kubelets(),
            |bed| compare(bed, seeds),
        );
    }
}
