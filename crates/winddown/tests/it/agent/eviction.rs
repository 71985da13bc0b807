//! Soft eviction.

use serde_json::json;
use winddown_testbed::{NODE, Options, Witness, run};

use super::rig::*;

/// Met on any machine, for as long as the test lasts.
const CONFIG: &str = "
evictionSoft: {memory.available: 99.99%}
evictionSoftGracePeriod: {memory.available: 1s}
evictionMaxPodGracePeriod: -1
";

#[test]
fn pods_are_evicted_one_at_a_time_with_their_own_grace_and_within_their_budgets() {
    let kubelet = json!({"evictionSoft": {"memory.available": "2Mi"}, "evictionSoftGracePeriod": {"memory.available": "1h"}});
    run(
        Options::new()
            .controllers()
            .kubelet(kubelet)
            .static_pod(Witness::new("static").pod()),
        |bed| {
            for (name, value) in [("low", -1), ("high", 1)] {
                let metadata = json!({"name": name});
                bed.create(&json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": metadata, "value": value}));
            }
            bed.create_all(&[
                Witness::new("guarded")
                    .priority_class("low")
                    .label("app", "guarded")
                    .pod(),
                Witness::new("slow").grace(30).stops_in(8.0).pod(),
                Witness::new("next").priority_class("high").pod(),
                Witness::new("critical")
                    .priority_class("system-cluster-critical")
                    .pod(),
            ]);
            bed.kubectl(&[
                "create",
                "poddisruptionbudget",
                "guarded",
                "--selector=app=guarded",
                "--min-available=1",
            ]);
            bed.wait_ready_count("/api/v1/pods", 5);
            // A pod without figures ranks first.
            bed.wait_until("every pod's figures", || {
                let pods =
                    bed.get(&format!("/api/v1/nodes/{NODE}/proxy/stats/summary"))["pods"].take();
                pods.as_array()
                    .unwrap()
                    .iter()
                    .filter(|pod| pod["memory"]["workingSetBytes"].as_u64() > Some(0))
                    .count()
                    == 5
            });

            let agent = Agent::with_rights(bed, CONFIG, &["rbac.yaml", "rbac-eviction.yaml"]);
            agent.wait_to_say("the kubelet has soft eviction thresholds of its own");
            agent.wait_to_say("no pod can be evicted");
            assert_stopped_in_order(bed, &[&["slow"], &["next"]]);
            assert!(bed.notes("slow").stopping_seconds() >= 8.0);
            assert!(
                ["guarded", "critical", "static"]
                    .iter()
                    .all(|name| bed.notes(name).sigterm.is_none())
            );
            agent.wait_for_metric("evictions_total 2");
        },
    );
}
