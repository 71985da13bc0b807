//! What holds for any cluster.

use proptest::{
    collection::vec,
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed},
};
use serde_json::Value;

use crate::{support::*, yaml::*};

const CLASSES: [&str; 5] = [
    "low",
    "high",
    "system-cluster-critical",
    "system-node-critical",
    "\"\"",
];

#[derive(Clone, Debug)]
struct Cluster {
    objects: Vec<String>,
    static_pod: String,
    pods: usize,
}

fn clusters() -> impl Strategy<Value = Cluster> {
    let extras = [
        "",
        "containers: [{name: main, image: app, lifecycle: {preStop: {exec: {command: [sh, -c, 'sleep 4; quit']}}}}]",
        "initContainers: [{name: side, restartPolicy: Always}], volumes: [{name: v, persistentVolumeClaim: {claimName: c}}]",
        "hostNetwork: true, volumes: [{name: v, hostPath: {path: /etc/cni/net.d}}]",
        "tolerations: [{operator: Exists}], volumes: [{name: v, emptyDir: {}}]",
    ];
    let spec =
        (select(&CLASSES[..]), 0..90, select(extras.to_vec())).prop_map(|(class, grace, extra)| {
            format!("priorityClassName: {class}, terminationGracePeriodSeconds: {grace}, {extra}")
        });
    let bands = vec((select(vec![-5, 0, 10, 1000, 2_000_000_000]), 0..40), 1..4);
    (vec((spec.clone(), 1..4u32, 0..3), 1..7), bands, spec).prop_map(
        |(workloads, bands, static_spec)| {
            let bands: Vec<_> = bands
                .iter()
                .map(|(at, time)| format!("{{priority: {at}, shutdownGracePeriodSeconds: {time}}}"))
                .collect();
            let settings = kubelet(&format!(
                "shutdownGracePeriodByPodPriority: [{}]",
                bands.join(", ")
            ));
            let mut objects = vec![
                settings,
                node("a", 8),
                node("b", 4),
                class("low", -1, ""),
                class("high", 1000, ""),
            ];
            for (index, (spec, replicas, unavailable)) in workloads.iter().enumerate() {
                objects.push(workload(
                    "Deployment",
                    &format!("app{index}"),
                    *replicas,
                    spec,
                ));
                objects.push(budget(
                    &format!("app{index}"),
                    &format!("maxUnavailable: {unavailable}"),
                ));
            }
            let pods = workloads
                .iter()
                .map(|(_, replicas, _)| *replicas as usize)
                .sum::<usize>()
                + 2;
            Cluster {
                objects,
                static_pod: pod("static", &static_spec),
                pods,
            }
        },
    )
}

impl Cluster {
    /// The settings have a file of their own, so that their line stays the same.
    fn folder(&self, objects: &[String]) -> Folder {
        let (settings, others): (Vec<_>, Vec<_>) = objects
            .iter()
            .cloned()
            .partition(|it| it.contains("KubeletConfiguration"));
        Folder::with([
            ("in/k.yaml", settings.concat()),
            ("in/all.yaml", others.concat()),
            ("static/pod.yaml", self.static_pod.clone()),
        ])
    }
}

const INPUT: &str = "a b -f in --static-pods static";
const PLANS: [&str; 3] = ["shutdown", "eviction", "drain --drainer kubectl"];

fn plans(folder: &Folder, input: &str) -> Vec<Value> {
    let plan = |plan| {
        folder
            .winddown(&format!("plan {plan} {input} -o json"))
            .json()
    };
    PLANS.into_iter().map(plan).collect()
}

proptest! {
    #![proptest_config(Config { cases: 12, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn each_pod_appears_once(cluster in clusters()) {
        let plan = &plans(&cluster.folder(&cluster.objects), INPUT)[0];
        let mut names = Vec::new();
        for node in plan["nodes"].as_array().unwrap() {
            let stopped = node["phases"].as_array().unwrap().iter().flat_map(|phase| phase["pods"].as_array().unwrap());
            names.extend(stopped.chain(node["spared"].as_array().unwrap()).map(|pod| pod["pod"].as_str().unwrap()));
        }
        prop_assert_eq!(names.len(), cluster.pods);
        prop_assert_eq!(names.iter().collect::<std::collections::BTreeSet<_>>().len(), cluster.pods);
    }

    #[test]
    fn the_order_of_the_input_does_not_matter(
        (cluster, shuffled) in clusters().prop_flat_map(|it| (Just(it.clone()), Just(it.objects).prop_shuffle()))
    ) {
        prop_assert_eq!(plans(&cluster.folder(&cluster.objects), INPUT), plans(&cluster.folder(&shuffled), INPUT));
    }

    #[test]
    fn a_snapshot_plans_as_its_source_does(cluster in clusters()) {
        let folder = cluster.folder(&cluster.objects);
        folder.write("snapshot.json", folder.winddown(&format!("snapshot {INPUT}")).stdout);
        // A snapshot's findings point at no file that could be edited.
        let mut expected = plans(&folder, INPUT);
        for finding in expected.iter_mut().flat_map(|it| it["findings"].as_array_mut().unwrap()) {
            finding.as_object_mut().unwrap().remove("files");
        }
        prop_assert_eq!(plans(&folder, "a b -f snapshot.json"), expected);
    }
}
