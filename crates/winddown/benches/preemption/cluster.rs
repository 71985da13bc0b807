//! A cluster in which every node is full and could make room, which is the most work for a
//! preemption.

use serde_json::{Value, json};

pub const PODS_PER_NODE: usize = 30;
const REPLICAS: usize = 30;
const NAMESPACES: usize = 20;
const PRIORITIES: [i32; 4] = [0, 100, 1000, 100_000];
const INCOMING_PRIORITY: i32 = PRIORITIES[3];

pub fn foundations(nodes: usize) -> Vec<Value> {
    let class = |value| {
        json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": format!("p{value}")},
            "value": value})
    };
    let namespace = |index| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": format!("team-{index}")}});
    let node = |index| {
        let mut node = winddown_testbed::fake_node(&format!("node-{index}"));
        node["metadata"]["labels"]["topology.kubernetes.io/zone"] =
            format!("zone-{}", index % 3).into();
        node
    };
    PRIORITIES
        .map(class)
        .into_iter()
        .chain((0..NAMESPACES).map(namespace))
        .chain((0..nodes).map(node))
        .collect()
}

fn pod(namespace: usize, name: &str, app: &str, priority: i32, cpu: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": name, "namespace": format!("team-{namespace}"), "labels": {"app": app, "tier": "backend"}},
        "spec": {"priorityClassName": format!("p{priority}"), "containers": [
            {"name": "main", "image": app, "resources": {"requests": {"cpu": cpu, "memory": "1Gi"}}}]}})
}

/// With `rules`, every tenth workload spreads over the zones and keeps its pods on different nodes.
pub fn pods(nodes: usize, rules: bool) -> impl Iterator<Item = Value> {
    (0..nodes * PODS_PER_NODE).map(move |index| {
        let (workload, app) = (index / REPLICAS, format!("app-{}", index / REPLICAS));
        let mut pod = pod(workload % NAMESPACES, &format!("{app}-{index}"), &app, PRIORITIES[workload % 3], "1");
        pod["metadata"]["ownerReferences"] =
            json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "uid": app, "controller": true}]);
        (pod["metadata"]["uid"], pod["spec"]["priority"]) = (index.to_string().into(), PRIORITIES[workload % 3].into());
        pod["spec"]["nodeName"] = format!("node-{}", index * 7919 % nodes).into();
        let second = index * 104_729 % 86_400;
        let started = format!("2025-01-01T{:02}:{:02}:{:02}Z", second / 3600, second / 60 % 60, second % 60);
        pod["status"] = json!({"phase": "Running", "startTime": started});
        if rules && workload % 10 == 0 {
            add_rules(&mut pod, &app);
        }
        pod
    })
}

pub fn add_rules(pod: &mut Value, app: &str) {
    let selector = json!({"matchLabels": {"app": app}});
    pod["spec"]["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] =
        json!([{"labelSelector": selector, "topologyKey": "kubernetes.io/hostname"}]);
    pod["spec"]["topologySpreadConstraints"] = json!([{"labelSelector": selector, "maxSkew": 5,
        "topologyKey": "topology.kubernetes.io/zone", "whenUnsatisfiable": "DoNotSchedule"}]);
}

/// For three workloads in five. None allows a disruption.
pub fn budgets(nodes: usize) -> Vec<Value> {
    let budget = |workload| {
        let app = format!("app-{workload}");
        json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget",
            "metadata": {"name": app, "namespace": format!("team-{}", workload % NAMESPACES)},
            "spec": {"maxUnavailable": 0, "selector": {"matchLabels": {"app": app}}}})
    };
    (0..nodes * PODS_PER_NODE / REPLICAS)
        .filter(|workload| workload % 5 < 3)
        .map(budget)
        .collect()
}

/// It needs three of a node's pods to go.
pub fn incoming(name: &str) -> Value {
    let mut pod = pod(0, name, "app-0", INCOMING_PRIORITY, "5");
    pod["spec"]["priority"] = INCOMING_PRIORITY.into();
    pod
}

/// A Deployment of such pods.
pub fn rollout(pod: &Value) -> Value {
    let labels = &pod["metadata"]["labels"];
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "rollout", "namespace": pod["metadata"]["namespace"]},
        "spec": {"replicas": 1000, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod["spec"]}}})
}
