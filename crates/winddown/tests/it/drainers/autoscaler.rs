//! cluster-autoscaler as the drainer, and as what adds a node for kubectl's drain.

use std::process::Command;

use serde_json::{Value, json};
use winddown_testbed::{Bed, IMAGE, fake_node};

use super::recorder::*;

const VERSION: &str = "cluster-autoscaler 1.36";
const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
const KEEP: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
const GROUP: &str = "cluster-autoscaler.kwok.nodegroup/name";
const FLAGS: [&str; 14] = [
    "--cloud-provider=kwok",
    "--leader-elect=false",
    "--scan-interval=2s",
    "--scale-down-unneeded-time=15s",
    "--scale-down-delay-after-add=0s",
    "--scale-down-delay-after-delete=0s",
    "--scale-down-delay-after-failure=0s",
    "--unremovable-node-recheck-timeout=2s",
    "--scale-down-utilization-threshold=1",
    "--max-drain-parallelism=20",
    "--max-scale-down-parallelism=20",
    "--max-pod-eviction-time=25s",
    "--node-delete-delay-after-taint=1s",
    "--new-pod-scale-up-delay=0s",
];
const BANDS: &str = "--drain-priority-config=0:5,2000000000:20";

const ALONE: [Script; 14] = [
    ("bands", |case| {
        case.app("ordinary", 30, json!({}));
        case.app("critical", 8, class(CRITICAL));
        remove(case, 2);
    }),
    ("budget-rolls", |case| {
        case.workload("Deployment", 2, case.template("web", 3, "100m", json!({})));
        case.budget("web", "web", 1);
        remove(case, 2);
    }),
    ("gives-up", |case| {
        case.workload(
            "StatefulSet",
            3,
            case.template("db", 20, "100m", class(CRITICAL)),
        );
        case.budget("db", "db", 1);
        remove(case, 3);
    }),
    ("budget-allows-nothing", |case| {
        case.app("free", 3, json!({}));
        case.app("held", 3, json!({}));
        case.budget("held", "held", 0);
        remove(case, 2);
    }),
    ("not-safe-to-evict", |case| {
        case.app("held", 3, annotation(SAFE_TO_EVICT, "false"));
        remove(case, 1);
    }),
    ("on-completion", |case| {
        case.app("held", 3, annotation(SAFE_TO_EVICT, "on-completion"));
        remove(case, 1);
    }),
    ("local-storage", |case| {
        case.app(
            "held",
            3,
            json!({"spec": {"volumes": [{"name": "data", "emptyDir": {}}]}}),
        );
        remove(case, 1);
    }),
    ("storage-in-memory", |case| {
        case.app(
            "free",
            3,
            json!({"spec": {"volumes": [{"name": "data", "emptyDir": {"medium": "Memory"}}]}}),
        );
        remove(case, 1);
    }),
    ("custom-controller", |case| {
        let owner = json!({"apiVersion": "example.org/v1", "kind": "Database", "name": "db", "uid": "1", "controller": true});
        bare_pod(case, json!({"metadata": {"ownerReferences": [owner]}}));
        remove(case, 1);
    }),
    ("bare-pod", |case| {
        bare_pod(case, json!({}));
        remove(case, 1);
    }),
    ("bare-pod-safe-to-evict", |case| {
        bare_pod(case, annotation(SAFE_TO_EVICT, "true"));
        remove(case, 1);
    }),
    ("no-room", |case| {
        case.workload("Deployment", 1, case.template("large", 3, "3", json!({})));
        remove(case, 1);
    }),
    ("adds-a-node", drain_large_pair),
    ("group-at-its-limit", drain_large_pair),
];

const GATED: Script = ("gated", |case| {
    case.app("low", 10, json!({}));
    case.app("high", 3, class("high"));
    remove(case, 2);
});

fn bare_pod(case: &Case, more: Value) {
    let mut pod = case.template("pod", 3, "100m", more);
    let head = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": case.name, "name": "pod"}});
    json_patch::merge(&mut pod, &head);
    case.bed.create(&pod);
}

/// Node `a` has 8 CPUs, and is the only one that takes pods. Node `b` has 2, and is in no group.
fn add_nodes(case: &Case) {
    let most = if case.name.ends_with("at-its-limit") {
        "1"
    } else {
        "3"
    };
    for (suffix, cpu) in [("a", "8"), ("b", "2")] {
        let name = format!("{}-{suffix}", case.name);
        let mut node = fake_node(&name);
        let grouped = json!({
            KEEP: "true", GROUP: case.name, "kwok.x-k8s.io/node": "fake",
            "cluster-autoscaler.kwok.nodegroup/max-count": most,
        });
        let more = json!({
            "metadata": {"labels": {"case": case.name}, "annotations": (suffix == "a").then_some(grouped)},
            "spec": {"providerID": (suffix == "a").then(|| format!("kwok:{name}")), "unschedulable": suffix == "b"},
            "status": {"allocatable": {"cpu": cpu}, "capacity": {"cpu": cpu}},
        });
        json_patch::merge(&mut node, &more);
        case.bed.create(&node);
    }
}

fn open_other_node(case: &Case, pods: usize) -> String {
    let node = case.wait_ready(pods);
    case.bed.patch(
        &format!("/api/v1/nodes/{}-b", case.name),
        &json!({"spec": {"unschedulable": false}}),
    );
    node
}

fn drain_large_pair(case: &Case) {
    case.workload("Deployment", 2, case.template("web", 3, "3", json!({})));
    case.budget("web", "web", 1);
    case.drain_with_kubectl(&open_other_node(case, 2), VERSION);
}

/// A first attempt that the autoscaler abandons counts as blocked.
fn remove(case: &Case, pods: usize) {
    let node = open_other_node(case, pods);
    let path = &format!("/api/v1/nodes/{node}");
    case.bed
        .patch(path, &json!({"metadata": {"annotations": {KEEP: null}}}));
    let mut was_tainted = false;
    case.record(&node, "cluster-autoscaler", VERSION, || {
        || {
            let Some(node) = case.bed.find(path) else {
                return Some(true);
            };
            let is_tainted = node["spec"]["taints"].to_string().contains("ToBeDeleted");
            (std::mem::replace(&mut was_tainted, is_tainted) && !is_tainted).then_some(false)
        }
    });
}

fn record(bed: &Bed, scripts: &[Script], more: &str, is_gated: bool) {
    let case = |(name, _): &Script| Case::new(bed, format!("autoscaler-{name}"), is_gated);
    let cases = Vec::from_iter(scripts.iter().map(case));
    cases.iter().for_each(add_nodes);
    let config = json!({
        "apiVersion": "v1alpha1", "readNodesFrom": "cluster",
        "nodegroups": {"fromNodeAnnotationKey": GROUP}, "nodes": {"skipTaint": true},
    });
    let metadata = |name| json!({"namespace": "kube-system", "name": name});
    bed.create(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata("kwok-provider-config"), "data": {"config": config.to_string()}}));
    // A plan reads the autoscaler's flags and version from its pod.
    let flags = [&FLAGS[..], &[more]].concat();
    let container = json!({"name": "cluster-autoscaler", "image": IMAGE.replace(":1", ":v1.36.0"), "args": flags});
    let spec = json!({"nodeName": "elsewhere", "containers": [container]});
    bed.create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata("cluster-autoscaler"), "spec": spec}));

    let mut command = Command::new(built("cluster-autoscaler"));
    command
        .args(flags)
        .arg("--kubeconfig")
        .arg(bed.kubeconfig());
    command
        .env("KWOK_PROVIDER_MODE", "local")
        .env("POD_NAMESPACE", "kube-system");
    let mut autoscaler = start(bed, "cluster-autoscaler", &mut command);
    bed.wait_until("the autoscaler's status", || {
        let status =
            bed.find("/api/v1/namespaces/kube-system/configmaps/cluster-autoscaler-status");
        status.is_some_and(|it| it.to_string().contains("nodeGroups"))
    });
    run_all(&cases, scripts);
    autoscaler.kill().and_then(|()| autoscaler.wait()).unwrap();
}

#[test]
#[ignore = "needs cluster-autoscaler"]
fn record_autoscaler() {
    winddown_testbed::run(options(), |bed| record(bed, &ALONE, BANDS, false));
}

#[test]
#[ignore = "needs cluster-autoscaler"]
fn record_autoscaler_under_the_controller() {
    winddown_testbed::run(options(), |bed| {
        let _controller = start_controller(bed);
        record(bed, &[GATED], "--max-graceful-termination-sec=600", true);
    });
}
