//! Karpenter as the drainer, and as what adds a node for kubectl's drain.

use std::{fs, process::Command, thread, time::Duration};

use serde_json::{Value, json};
use winddown_testbed::{Api, Bed};

use super::recorder::*;

const VERSION: &str = "Karpenter 1.13.0";
const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";

const ALONE: [Script; 12] = [
    ("groups", |case| {
        pool(case, json!({}));
        case.app("ordinary", 4, json!({}));
        case.app("critical", 4, class(CRITICAL));
        let daemon = |app, more| case.workload("DaemonSet", 0, case.template(app, 4, "0", more));
        daemon("daemon", json!({}));
        daemon("critical-daemon", class(CRITICAL));
        daemon(
            "tolerating",
            json!({"spec": {"tolerations": [{"key": "karpenter.sh/disrupted", "operator": "Exists"}]}}),
        );
        remove(case, 5);
    }),
    ("deadline", |case| {
        pool(case, deadline("20s"));
        case.app("ordinary", 10, json!({}));
        case.app("critical", 60, class(CRITICAL));
        remove(case, 2);
    }),
    ("budget-and-deadline", |case| {
        pool(case, deadline("25s"));
        case.app("free", 3, json!({}));
        case.app("held", 10, json!({}));
        case.budget("held", "held", 0);
        remove(case, 2);
    }),
    ("budget-never-allows", |case| {
        pool(case, json!({}));
        case.app("held", 3, json!({}));
        case.budget("held", "held", 0);
        remove(case, 1);
    }),
    ("two-budgets", |case| {
        pool(case, json!({}));
        case.app("held", 3, json!({}));
        ["one", "two"]
            .iter()
            .for_each(|name| case.budget(name, "held", 1));
        remove(case, 1);
    }),
    ("do-not-disrupt", |case| {
        pool(case, json!({}));
        case.app("held", 3, annotation(DO_NOT_DISRUPT, "true"));
        remove(case, 1);
    }),
    ("do-not-disrupt-for-a-while", |case| {
        pool(case, json!({}));
        case.app("free", 3, json!({}));
        case.app("held", 3, annotation(DO_NOT_DISRUPT, "40s"));
        remove(case, 2);
    }),
    ("replaces-a-node-at-its-limit", |case| {
        pair(case, json!({"spec": {"limits": {"nodes": "1"}}}));
        remove(case, 2);
    }),
    ("adds-a-node", |case| {
        pair(case, json!({"spec": {"limits": {"cpu": "100"}}}));
        case.drain_with_kubectl(&case.wait_ready(2), VERSION);
    }),
    ("pool-at-its-limit", |case| {
        pair(case, json!({}));
        let node = case.wait_ready(2);
        change_pool(case, json!({"limits": {"cpu": "2"}}));
        case.drain_with_kubectl(&node, VERSION);
    }),
    ("pool-is-tainted", |case| {
        pair(case, json!({}));
        let node = case.wait_ready(2);
        change_pool(
            case,
            json!({"template": {"spec": {"taints": [{"key": "gpu", "effect": "NoSchedule"}]}}}),
        );
        case.drain_with_kubectl(&node, VERSION);
    }),
    ("pool-has-other-labels", |case| {
        pair(case, json!({}));
        let node = case.wait_ready(2);
        change_pool(
            case,
            json!({"template": {"metadata": {"labels": {"case": "other"}}}}),
        );
        case.drain_with_kubectl(&node, VERSION);
    }),
];

const GATED: [Script; 2] = [
    ("gated", |case| {
        pool(case, json!({}));
        case.app("low", 10, json!({}));
        case.app("high", 3, class("high"));
        remove(case, 2);
    }),
    ("gated-until-its-deadline", |case| {
        pool(case, deadline("50s"));
        case.app("low", 45, json!({}));
        case.app("high", 15, class("high"));
        remove(case, 2);
    }),
];

const WITH_RESERVE: Script = ("reserve", |case| {
    let mut reserve = annotation("winddown/termination-grace-period-critical-pods", "15s");
    json_patch::merge(&mut reserve, &deadline("40s"));
    pool(case, reserve);
    case.app("ordinary", 36, json!({}));
    case.app("critical", 10, class(CRITICAL));
    remove(case, 2);
});

fn deadline(period: &str) -> Value {
    json!({"spec": {"template": {"spec": {"terminationGracePeriod": period}}}})
}

/// It disrupts nothing by itself.
fn pool(case: &Case, more: Value) {
    let instance = json!({"key": "node.kubernetes.io/instance-type", "operator": "In", "values": ["c-4x-amd64-linux"]});
    let class = json!({"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "default"});
    let mut pool = json!({
        "apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": case.name},
        "spec": {
            "disruption": {"consolidateAfter": "Never", "budgets": [{"nodes": "0"}]},
            "template": {
                "metadata": {"labels": {"case": case.name}},
                "spec": {"requirements": [instance], "nodeClassRef": class},
            },
        },
    });
    json_patch::merge(&mut pool, &more);
    case.bed.create(&pool);
}

fn change_pool(case: &Case, spec: Value) {
    case.bed.patch(
        &format!("/apis/karpenter.sh/v1/nodepools/{}", case.name),
        &json!({"spec": spec}),
    );
}

/// Two replicas on one node, of which the second can go only once the first is replaced.
fn pair(case: &Case, of_pool: Value) {
    pool(case, of_pool);
    case.workload("Deployment", 2, case.template("web", 3, "1", json!({})));
    case.budget("web", "web", 1);
}

fn remove(case: &Case, pods: usize) {
    let node = case.wait_ready(pods);
    let path = &format!("/api/v1/nodes/{node}");
    case.record(&node, "karpenter", VERSION, || {
        case.bed.delete(path);
        || case.bed.find(path).is_none().then_some(true)
    });
}

/// Does what kwok's controller and the node lifecycle controller would: Karpenter knows a cordon
/// only by its taint. The provider also leaves a node's capacity too low.
fn tend_nodes(api: Api) {
    loop {
        for node in api.list("/api/v1/nodes") {
            let path = format!(
                "/api/v1/nodes/{}",
                node["metadata"]["name"].as_str().unwrap()
            );
            if node["status"]["conditions"].is_null() {
                let status = json!({"conditions": [{"type": "Ready", "status": "True"}], "capacity": {"cpu": "4"}});
                api.patch(&format!("{path}/status"), &json!({"status": status}));
            } else if node["spec"]["unschedulable"] == true && node["spec"]["taints"].is_null() {
                let taint =
                    json!({"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"});
                api.patch(&path, &json!({"spec": {"taints": [taint]}}));
            }
        }
        thread::sleep(Duration::from_millis(300));
    }
}

fn record(bed: &Bed, scripts: &[Script], is_gated: fn(&str) -> bool) {
    for file in fs::read_dir(built("crds")).unwrap() {
        bed.kubectl(&["create", "-f", file.unwrap().path().to_str().unwrap()]);
    }
    bed.kubectl(&["wait", "--for=condition=Established", "crd", "--all"]);
    bed.apply_yaml(
        "{apiVersion: karpenter.kwok.sh/v1alpha1, kind: KWOKNodeClass, metadata: {name: default}}",
    );
    let mut command = Command::new(built("karpenter"));
    command
        .env("DISABLE_LEADER_ELECTION", "true")
        .env("BATCH_IDLE_DURATION", "3s");
    let mut karpenter = start(bed, "karpenter", &mut command);
    let api = Api::clone(bed);
    thread::spawn(|| tend_nodes(api));
    let case = |(name, _): &Script| Case::new(bed, format!("karpenter-{name}"), is_gated(name));
    run_all(&Vec::from_iter(scripts.iter().map(case)), scripts);
    karpenter.kill().and_then(|()| karpenter.wait()).unwrap();
}

#[test]
#[ignore = "needs Karpenter"]
fn record_karpenter() {
    winddown_testbed::run(options(), |bed| record(bed, &ALONE, |_| false));
}

#[test]
#[ignore = "needs Karpenter"]
fn record_karpenter_under_the_controller() {
    winddown_testbed::run(options(), |bed| {
        let _controller = start_controller(bed);
        record(bed, &[GATED[0], GATED[1], WITH_RESERVE], |name| {
            name.starts_with("gated")
        });
    });
}
