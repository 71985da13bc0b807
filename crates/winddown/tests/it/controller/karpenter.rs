//! An imitation of Karpenter's node termination. Karpenter itself does not run here.
//!
//! It follows <https://github.com/kubernetes-sigs/karpenter/tree/226646810/pkg/controllers/node/termination>, but
//! retries a refused eviction at a steady pace, and has no instance to delete.

use std::{thread, time::Duration};

use serde_json::{Value, json};
use winddown_testbed::{Bed, uptime};

use super::stage::evict_with;

const VERSION: &str = "karpenter.sh/v1";
const FINALIZER: &str = "karpenter.sh/termination";

/// Definitions that accept any fields.
pub fn define_kinds(bed: &Bed) {
    for (kind, plural) in [("NodePool", "nodepools"), ("NodeClaim", "nodeclaims")] {
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        bed.create(&json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.karpenter.sh")},
            "spec": {
                "group": "karpenter.sh", "scope": "Cluster", "names": {"kind": kind, "plural": plural},
                "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
            },
        }));
    }
}

pub fn create_pool(bed: &Bed, name: &str, annotations: Value, deadline: Option<&str>) {
    let spec = json!({"template": {"spec": claim_spec(deadline)}});
    let metadata = json!({"name": name, "annotations": annotations});
    bed.create(
        &json!({"apiVersion": VERSION, "kind": "NodePool", "metadata": metadata, "spec": spec}),
    );
}

fn claim_spec(deadline: Option<&str>) -> Value {
    deadline.map_or(
        json!({}),
        |deadline| json!({"terminationGracePeriod": deadline}),
    )
}

/// Gives a node a claim of the same name.
pub fn adopt(bed: &Bed, node: &str, pool: &str, deadline: Option<&str>) {
    let metadata =
        json!({"name": node, "labels": {"karpenter.sh/nodepool": pool}, "finalizers": [FINALIZER]});
    bed.patch(
        &format!("/api/v1/nodes/{node}"),
        &json!({"metadata": metadata}),
    );
    bed.create(&json!({
        "apiVersion": VERSION, "kind": "NodeClaim", "metadata": metadata,
        "spec": claim_spec(deadline), "status": {"nodeName": node},
    }));
}

pub fn taint(bed: &Bed, node: &str) {
    let taints = json!([{"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}]);
    bed.patch(
        &format!("/api/v1/nodes/{node}"),
        &json!({"spec": {"taints": taints}}),
    );
}

/// Deletes the claim and then the node, and gives the time at which it began.
pub fn commit(bed: &Bed, node: &str) -> f64 {
    let began = uptime();
    bed.delete(&format!("/apis/{VERSION}/nodeclaims/{node}"));
    bed.delete(&format!("/api/v1/nodes/{node}"));
    taint(bed, node);
    began
}

/// Runs until no pod that Karpenter waits for is left. `deadline` is on the clock of [`uptime`].
pub fn drain(bed: &Bed, node: &str, deadline: f64) {
    loop {
        let mut pods = bed.list(&format!("/api/v1/pods?fieldSelector=spec.nodeName={node}"));
        pods.retain(|pod| !is_skipped(pod));
        if pods.is_empty() {
            return;
        }
        let left = deadline - uptime();
        assert!(left > -60.0, "the drain is stuck");
        let is_expiring = |pod: &&Value| {
            !is_terminating(pod)
                && pod["spec"]["terminationGracePeriodSeconds"]
                    .as_f64()
                    .unwrap()
                    > left
        };
        let (expiring, graceful): (Vec<_>, Vec<_>) = pods.iter().partition(is_expiring);
        for pod in expiring {
            let path = format!("/api/v1/namespaces/default/pods/{}", name_of(pod));
            bed.request(
                "DELETE",
                &path,
                &json!({"gracePeriodSeconds": (left as i64).max(1)}),
            );
        }
        let first_group = graceful.iter().map(|pod| group_of(pod)).min();
        for pod in graceful
            .into_iter()
            .filter(|pod| Some(group_of(pod)) == first_group && !is_terminating(pod))
        {
            if pod["metadata"]["annotations"]["karpenter.sh/do-not-disrupt"] != "true" {
                let options = json!({"preconditions": {"uid": pod["metadata"]["uid"]}});
                evict_with(bed, name_of(pod), json!({"deleteOptions": options}));
            }
        }
        thread::sleep(Duration::from_millis(500));
    }
}

fn name_of(pod: &Value) -> &str {
    pod["metadata"]["name"].as_str().unwrap()
}

fn is_terminating(pod: &Value) -> bool {
    pod["metadata"]["deletionTimestamp"].is_string()
}

fn is_skipped(pod: &Value) -> bool {
    let mut tolerations = pod["spec"]["tolerations"].as_array().into_iter().flatten();
    matches!(
        pod["status"]["phase"].as_str(),
        Some("Succeeded" | "Failed")
    ) || tolerations.any(|it| it["key"].is_null() && it["operator"] == "Exists")
}

fn group_of(pod: &Value) -> (bool, bool) {
    let is_critical = pod["spec"]["priorityClassName"]
        .as_str()
        .is_some_and(|class| class.starts_with("system-"));
    (
        is_critical,
        pod["metadata"]["ownerReferences"][0]["kind"] == "DaemonSet",
    )
}
