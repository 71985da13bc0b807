//! Inputs whose shape could make the time grow faster than their size.

use serde_json::{Value, json};

const PODS_PER_NODE: usize = 30;
const HOST: &str = "kubernetes.io/hostname";
const DRAIN: &str = "plan drain -l pool=all -o json";
const ROLL: &str = "plan drain -l pool=all --rolling -o json";

pub struct Shape {
    pub name: &'static str,
    pub command: &'static str,
    pub pods: usize,
    pub input: fn(usize) -> String,
}

const fn shape(
    name: &'static str,
    command: &'static str,
    pods: usize,
    input: fn(usize) -> String,
) -> Shape {
    Shape {
        name,
        command,
        pods,
        input,
    }
}

pub const ALL: [Shape; 10] = [
    shape(
        "A YAML List with a finding for each workload, as text",
        "check",
        30_000,
        faulty_list,
    ),
    shape("The same as SARIF", "check -o sarif", 30_000, faulty_list),
    shape("The same as HTML", "check -o html", 30_000, faulty_list),
    shape(
        "One namespace with a Service, a budget and an autoscaler for each workload",
        "check",
        60_000,
        one_namespace,
    ),
    shape(
        "A drain of every node, with budgets that select by Exists",
        DRAIN,
        120_000,
        keyed_budgets,
    ),
    shape(
        "Rolling, with ten workloads that keep to one pod a node",
        ROLL,
        60_000,
        |pods| wide(pods, "ReplicaSet", apart),
    ),
    shape("The same as StatefulSets", ROLL, 60_000, |pods| {
        wide(pods, "StatefulSet", apart)
    }),
    shape("The same by a spread constraint", ROLL, 60_000, |pods| {
        wide(pods, "ReplicaSet", spread)
    }),
    shape("The same by a host port", ROLL, 60_000, |pods| {
        wide(pods, "ReplicaSet", on_port)
    }),
    shape(
        "Rolling, with budgets that select by Exists",
        ROLL,
        60_000,
        keyed_budgets,
    ),
];

fn list(items: impl Iterator<Item = Value>) -> Value {
    json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(items)})
}

fn spec() -> Value {
    json!({"containers": [{"name": "main", "image": "app", "resources": {"requests": {"cpu": "100m"}}}]})
}

fn object(version: &str, kind: &str, app: usize, spec: Value) -> Value {
    json!({"apiVersion": version, "kind": kind, "metadata": {"name": format!("app-{app}")}, "spec": spec})
}

fn labels(app: usize) -> Value {
    json!({"app": format!("app-{app}")})
}

fn deployment(app: usize, replicas: usize) -> Value {
    let template = json!({"metadata": {"labels": labels(app)}, "spec": spec()});
    object(
        "apps/v1",
        "Deployment",
        app,
        json!({"replicas": replicas, "template": template}),
    )
}

fn budget(app: usize, unavailable: usize, selector: Value) -> Value {
    object(
        "policy/v1",
        "PodDisruptionBudget",
        app,
        json!({"maxUnavailable": unavailable, "selector": selector}),
    )
}

fn faulty_list(pods: usize) -> String {
    let pair = |app| {
        [
            deployment(app, 30),
            budget(app, 0, json!({"matchLabels": labels(app)})),
        ]
    };
    serde_saphyr::to_string(&list((0..pods / 30).flat_map(pair))).unwrap()
}

fn one_namespace(pods: usize) -> String {
    let objects = |app| {
        let target = json!({"scaleTargetRef": {"name": format!("app-{app}")}, "minReplicas": 10});
        [
            deployment(app, 10),
            budget(app, 1, json!({"matchLabels": labels(app)})),
            object("v1", "Service", app, json!({"selector": labels(app)})),
            object("autoscaling/v2", "HorizontalPodAutoscaler", app, target),
        ]
    };
    list((0..pods / 10).flat_map(objects)).to_string()
}

fn nodes(pods: usize) -> impl Iterator<Item = Value> {
    (0..pods / PODS_PER_NODE).map(|at| {
        let name = format!("node-{at:05}");
        json!({
            "apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": {HOST: name, "pool": "all"}},
            "status": {"allocatable": {"cpu": "16", "pods": "110"}, "conditions": [{"type": "Ready", "status": "True"}]},
        })
    })
}

fn pod(
    kind: &str,
    app: usize,
    (index, node): (usize, usize),
    mut labels: Value,
    mut spec: Value,
) -> Value {
    let (owner, name) = (format!("app-{app}"), format!("app-{app}-{index}"));
    spec["nodeName"] = format!("node-{node:05}").into();
    if kind == "StatefulSet" {
        labels["statefulset.kubernetes.io/pod-name"] = json!(name);
    }
    let owners =
        json!([{"apiVersion": "apps/v1", "kind": kind, "name": owner, "controller": true}]);
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "uid": name, "labels": labels, "ownerReferences": owners}, "spec": spec})
}

fn keyed_budgets(pods: usize) -> String {
    let key = |app| format!("team-{app}");
    let budgets = (0..pods / 30).map(|app| {
        budget(
            app,
            1,
            json!({"matchExpressions": [{"key": key(app), "operator": "Exists"}]}),
        )
    });
    let members = (0..pods).map(|at| {
        pod(
            "ReplicaSet",
            at / 30,
            (at, at % (pods / PODS_PER_NODE)),
            json!({key(at / 30): "yes"}),
            spec(),
        )
    });
    list(nodes(pods).chain(budgets).chain(members)).to_string()
}

fn apart(app: usize, spec: &mut Value) {
    let term = json!({"labelSelector": {"matchLabels": labels(app)}, "topologyKey": HOST});
    spec["affinity"] =
        json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
}

fn spread(app: usize, spec: &mut Value) {
    spec["topologySpreadConstraints"] =
        json!([{"maxSkew": 1, "labelSelector": {"matchLabels": labels(app)}, "topologyKey": HOST}]);
}

fn on_port(app: usize, spec: &mut Value) {
    spec["containers"][0]["ports"] = json!([{"containerPort": 80, "hostPort": 8000 + app}]);
}

/// Ten workloads on nine tenths of the nodes each, among small ones.
fn wide(pods: usize, kind: &str, constrain: fn(usize, &mut Value)) -> String {
    let count = pods / PODS_PER_NODE;
    let large = (0..10).flat_map(|app| {
        let mut spec = spec();
        constrain(app, &mut spec);
        let own = (0..count).filter(move |node| node % 10 != app).enumerate();
        own.map(move |place| pod(kind, app, place, labels(app), spec.clone()))
    });
    let small = (0..pods - count * 9).map(|at| {
        pod(
            "ReplicaSet",
            10 + at / 30,
            (at, at % count),
            labels(10 + at / 30),
            spec(),
        )
    });
    list(nodes(pods).chain(large).chain(small)).to_string()
}
