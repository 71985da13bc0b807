//! Real memory pressure under a real kubelet.

use std::fs;

use serde_json::{Value, json};
use winddown_testbed::{NODE, Options, Witness};

use crate::support::*;

/// It counts only the testbed's own pods, so whatever else the machine does cannot cross the
/// threshold.
const SIGNAL: &str = "allocatableMemory.available";
const MIB: u64 = 1 << 20;

fn holding(name: &str, mebibytes: u64, request: &str) -> Witness {
    // dd fills its buffer and then waits for a reader that never reads.
    (Witness::new(name).running(&format!(
        "dd if=/dev/zero bs={mebibytes}M count=1 | sleep 9999"
    )))
    .with_container(json!({"resources": {"requests": {"memory": request}}}))
}

#[test]
fn the_kubelet_evicts_the_predicted_pod_with_the_predicted_grace() {
    let memory = fs::read_to_string("/proc/meminfo").unwrap_or_default();
    let total = memory
        .split_whitespace()
        .nth(1)
        .map_or(1 << 30, |kibibytes| kibibytes.parse::<u64>().unwrap() << 10);
    let kubelet = json!({"evictionSoft": {SIGNAL: (total - 300 * MIB).to_string()},
        "evictionSoftGracePeriod": {SIGNAL: "1s"}, "evictionMaxPodGracePeriod": -1});
    winddown_testbed::run(Options::new().kubelet(kubelet), |bed| {
        bed.create(&json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "high"}, "value": 1000}));
        bed.create(
            &holding("greedy", 60, "10Mi")
                .priority_class("high")
                .grace(90)
                .ignores_sigterm()
                .pod(),
        );
        bed.create(&holding("modest", 90, "200Mi").pod());
        let ask = || {
            winddown(&format!("plan eviction {NODE} --signal {SIGNAL} -o json")).json()["nodes"][0]
                .take()
        };
        let node = bed.wait_for("the pods' memory to show", || {
            std::thread::sleep(std::time::Duration::from_secs(1));
            let is_full = |phase: &Value| phase["pods"][0]["usage"].as_u64() >= Some(60 * MIB);
            Some(ask()).filter(|node| {
                node["phases"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .filter(|it| is_full(it))
                    .count()
                    == 2
            })
        });
        let first = &node["phases"][0]["pods"][0];
        assert!(
            first["pod"] == "default/greedy" && node["relief"].is_null(),
            "{node}"
        );

        bed.create(
            &holding("critical", 180, "1Mi")
                .priority_class("system-node-critical")
                .pod(),
        );
        bed.wait_until("an eviction", || {
            bed.log("kubelet").contains("pod is evicted successfully")
        });
        let log = bed.log("kubelet");
        let evicted = log
            .lines()
            .find(|line| line.contains("pod is evicted successfully"))
            .unwrap();
        assert!(evicted.contains("default/greedy"), "{evicted}");
        let killed = log.lines().rfind(|it| {
            it.contains("Killing container with a grace period") && it.contains("default/greedy")
        });
        assert!(
            killed
                .unwrap()
                .ends_with(&format!("gracePeriod={}", first["graceSeconds"])),
            "{killed:?} for {first}"
        );
        assert!(bed.notes("greedy").stopping_seconds() < 45.0);
        assert_eq!(ask()["spared"][0]["pod"], "default/critical");
    });
}
