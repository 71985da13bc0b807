//! What the recordings do not show.

use serde_json::{Value, json};

use super::order;
use crate::support::*;

/// One node, `n`, with 1000 bytes of memory, of which 100 are available.
struct Case {
    kubelet: Value,
    node_stats: Value,
    pods: Vec<Value>,
    pod_stats: Vec<Value>,
}

impl Case {
    fn new(kubelet: Value) -> Self {
        let node_stats =
            json!({"nodeName": "n", "memory": {"availableBytes": 100, "workingSetBytes": 900}});
        Self {
            kubelet,
            node_stats,
            pods: Vec::new(),
            pod_stats: Vec::new(),
        }
    }

    /// `spec` is added to a plain one. Null statistics leave the pod out of the summary.
    fn pod(mut self, name: &str, mut spec: Value, mut stats: Value) -> Self {
        spec["nodeName"] = "n".into();
        spec.as_object_mut()
            .unwrap()
            .entry("containers")
            .or_insert(json!([{"name": "main"}]));
        self.pods
            .push(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "uid": name}, "spec": spec}));
        if !stats.is_null() {
            stats["podRef"] = json!({"namespace": "default", "name": name, "uid": name});
            self.pod_stats.push(stats);
        }
        self
    }

    fn run(&self, flags: &str) -> Run {
        let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n"}});
        let items = [&self.pods[..], &[node]].concat();
        let folder = Folder::with([
            (
                "cluster.json",
                json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string(),
            ),
            (
                "configz.json",
                json!({"kubeletconfig": self.kubelet}).to_string(),
            ),
            (
                "stats.json",
                json!({"node": self.node_stats, "pods": self.pod_stats}).to_string(),
            ),
        ]);
        folder.winddown(&format!("plan eviction -f . {flags}"))
    }

    fn plan(&self, flags: &str) -> Value {
        self.run(&format!("-o json {flags}")).json()
    }
}

fn using(bytes: u64) -> Value {
    json!({"memory": {"workingSetBytes": bytes}})
}

fn requesting(bytes: u64) -> Value {
    json!({"name": "main", "resources": {"requests": {"memory": bytes}}})
}

fn soft(level: &str, maximum: i32) -> Value {
    json!({"evictionHard": {"memory.available": "50"}, "evictionSoft": {"memory.available": level},
        "evictionSoftGracePeriod": {"memory.available": "1m"}, "evictionMaxPodGracePeriod": maximum})
}

#[test]
fn soft_grace_depends_on_the_maximum_and_the_version() {
    let table = [
        (0, "1.30.6", 30),
        (0, "1.30.7", 2),
        (60, "1.31", 60),
        (60, "1.32", 30),
        (9, "1.32", 9),
        (-1, "1.27", 1),
    ];
    for (maximum, version, grace) in table {
        let plan = Case::new(soft("200", maximum))
            .pod("a", json!({}), using(1))
            .plan(&format!("--kubernetes-version {version}"));
        assert_eq!(
            order(&plan),
            [format!("a={grace}")],
            "{maximum} on {version}"
        );
    }
}

#[test]
fn grace_follows_the_threshold_that_is_met_or_else_the_first_to_be_crossed() {
    for (level, available, grace) in [
        ("80", 100, "a=9"),
        ("20", 100, "a=2"),
        ("80", 60, "a=9"),
        ("80", 40, "a=2"),
    ] {
        let mut case = Case::new(soft(level, 9)).pod("a", json!({}), using(1));
        case.node_stats["memory"]["availableBytes"] = available.into();
        assert_eq!(
            order(&case.plan("")),
            [grace],
            "soft at {level}, with {available} available"
        );
    }
}

#[test]
fn ending_the_pressure_takes_the_minimum_reclaim_too_and_may_be_out_of_reach() {
    let case = |reclaim: &str| {
        let kubelet = json!({"evictionHard": {"memory.available": "15%"}, "evictionMinimumReclaim": {"memory.available": reclaim}});
        Case::new(kubelet)
            .pod("a", json!({}), using(60))
            .pod("b", json!({}), using(40))
    };
    let evictions = |reclaim| case(reclaim).plan("")["nodes"][0]["relief"]["evictions"].as_u64();
    assert_eq!(["0", "50", "51"].map(evictions), [Some(1), Some(2), None]);
    assert!(
        case("51")
            .run("")
            .stdout
            .replace("\n  ", "")
            .contains("Evicting every pod would not end the pressure")
    );
}

#[test]
fn sidecars_add_to_the_request_since_1_34() {
    let mut sidecar = requesting(50);
    sidecar["restartPolicy"] = "Always".into();
    let case = Case::new(json!({}))
        .pod(
            "plain",
            json!({"containers": [requesting(50)], "priority": 1}),
            using(60),
        )
        .pod(
            "meshed",
            json!({"containers": [requesting(50)], "initContainers": [sidecar]}),
            using(60),
        );
    assert_eq!(
        order(&case.plan("--kubernetes-version 1.33")),
        ["meshed=2", "plain=2"]
    );
    assert_eq!(
        order(&case.plan("--kubernetes-version 1.34")),
        ["plain=2", "meshed=2"]
    );
}

#[test]
fn each_disk_layout_counts_its_own_files() {
    let disk = |size: u64| json!({"capacityBytes": size, "availableBytes": 5, "inodes": size, "inodesFree": 5});
    let used =
        |amount: u64| json!({"usedBytes": amount, "inodesUsed": amount * 2, "name": "scratch"});
    let spec = json!({"volumes": [{"name": "scratch", "emptyDir": {}}]});
    let stats = json!({"containers": [{"name": "main", "rootfs": used(100), "logs": used(10)}], "volume": [used(1)]});
    let mut case = Case::new(json!({})).pod("a", spec, stats);
    for (layout, images, layers, usages) in [
        ("one-disk", 900, 900, [111, 111, 111]),
        ("image-disk", 700, 700, [11, 100, 100]),
        ("split-images", 700, 900, [111, 0, 111]),
    ] {
        case.node_stats["fs"] = disk(900);
        case.node_stats["runtime"] = json!({"imageFs": disk(images), "containerFs": disk(layers)});
        for (name, usage) in ["nodefs", "imagefs", "containerfs"].into_iter().zip(usages) {
            for (signal, usage) in [("available", usage), ("inodesFree", usage * 2)] {
                let node = &case.plan(&format!("--signal {name}.{signal}"))["nodes"][0];
                let found = (&node["diskLayout"], &node["phases"][0]["pods"][0]["usage"]);
                assert_eq!(found, (&json!(layout), &json!(usage)), "{name}.{signal}");
            }
        }
    }
}

#[test]
fn pods_over_their_own_storage_limits_are_shown_apart() {
    let limited =
        |name: &str| json!({"name": name, "resources": {"limits": {"ephemeral-storage": 10}}});
    let scratch = json!({"volumes": [{"name": "scratch", "emptyDir": {"sizeLimit": 10}}]});
    let logs = json!({"containers": [{"name": "x", "logs": {"usedBytes": 11}}]});
    let plan = Case::new(json!({}))
        .pod(
            "a",
            scratch.clone(),
            json!({"volume": [{"name": "scratch", "usedBytes": 11}]}),
        )
        .pod(
            "b",
            json!({"containers": [limited("x")]}),
            json!({"ephemeral-storage": {"usedBytes": 11}}),
        )
        .pod(
            "c",
            json!({"containers": [limited("x"), limited("y")]}),
            logs,
        )
        .pod(
            "at-the-limit",
            scratch,
            json!({"volume": [{"name": "scratch", "usedBytes": 10}]}),
        )
        .plan("");
    let scopes: Vec<_> = plan["nodes"][0]["overStorageLimit"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| &it["scope"])
        .collect();
    assert_eq!(scopes, ["emptyDir scratch", "pod", "container x"]);
}

#[test]
fn statistics_of_a_pod_that_is_gone_are_reported_and_not_given_to_its_namesake() {
    let mut case = Case::new(json!({})).pod("a", json!({}), using(5)).pod(
        "reborn",
        json!({"priority": 9}),
        using(1),
    );
    case.pod_stats[1]["podRef"]["uid"] = "earlier".into();
    let plan = case.plan("");
    let first = &plan["nodes"][0]["phases"][0]["pods"][0];
    assert_eq!(
        (&first["pod"], &first["usage"], &first["rankedBy"]),
        (
            &json!("default/reborn"),
            &Value::Null,
            &json!("no-statistics")
        )
    );
    assert!(
        plan["assumptions"]
            .to_string()
            .contains("The statistics for default/reborn are not used"),
        "{plan}"
    );
}

#[test]
fn statistics_of_another_node_are_reported_and_priority_and_requests_decide() {
    let mut case = Case::new(json!({}))
        .pod("low", json!({"containers": [requesting(5)]}), using(500))
        .pod(
            "high",
            json!({"containers": [requesting(5)], "priority": 9}),
            using(1),
        )
        .pod("unreserved", json!({"priority": 99}), using(1));
    case.node_stats["nodeName"] = "elsewhere".into();
    let plan = case.plan("");
    assert_eq!(order(&plan), ["unreserved=2", "low=2", "high=2"]);
    let assumptions = plan["assumptions"].to_string();
    assert!(
        assumptions.contains("those of the node elsewhere")
            && assumptions.contains("stats/summary"),
        "{assumptions}"
    );
}
