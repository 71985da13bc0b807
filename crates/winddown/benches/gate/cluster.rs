//! A stand-in API server on loopback, with more pods than a testbed can hold. A pod changes ten
//! times a second, and one budget changes when it is told to.

use std::{
    collections::HashMap,
    future::pending,
    net::TcpListener,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{
    Router,
    body::{Body, Bytes},
    extract::State,
    http::{Method, StatusCode, Uri},
    serve::ListenerExt,
};
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::sync::Notify;

/// So 150,000 pods have 5,000 nodes, of which the scheduler offers an extender 500.
pub const PODS_PER_NODE: usize = 30;
const PAGE: usize = 500;
const REPLICAS: usize = 10;
const WORKLOADS_PER_BUDGET: usize = 5;

/// Makes the first budget allow nothing.
pub static TIGHTEN: Notify = Notify::const_new();

/// Every tenth node is cordoned.
fn node(number: usize) -> Value {
    let name = node_name(number);
    let resources =
        json!({"cpu": "32", "memory": "128Gi", "ephemeral-storage": "100Gi", "pods": "110"});
    json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": name, "uid": uid(number), "resourceVersion": "1", "labels": {"kubernetes.io/hostname": name}},
        "spec": {"unschedulable": number.is_multiple_of(10), "providerID": format!("cloud:///zone-a/i-{number:017x}")},
        "status": {"capacity": resources, "allocatable": resources, "conditions": [{"type": "Ready", "status": "True"}]},
    })
}

pub fn node_name(number: usize) -> String {
    format!("ip-10-0-{number}.region.compute.internal")
}

pub fn uid(number: usize) -> String {
    format!("0b5e7c1a-4f6d-4c2e-9a3b-{number:012x}")
}

/// The namespace and the name. A workload's replicas lie on different nodes.
pub fn pod_name(number: usize) -> (String, String) {
    let workload = number / REPLICAS;
    (
        format!("team-{}", workload % 300),
        format!("service-{workload}-7d9f8b6c5d-{number:05x}"),
    )
}

/// Of ten workloads, seven are ordinary, two have a high priority and one is critical.
pub fn priority(pod: usize, nodes: usize) -> i32 {
    let workload = pod / REPLICAS;
    [0, 0, 0, 0, 0, 0, 0, 1000, 1000, 2_000_000_000][(workload + workload * REPLICAS / nodes) % 10]
}

/// One workload in ten has a claim for each pod.
fn pod(number: usize, nodes: usize) -> Value {
    let ((namespace, name), workload) = (pod_name(number), number / REPLICAS);
    let priority = priority(number, nodes);
    let (app, token) = (
        format!("service-{workload}"),
        format!("kube-api-access-{number:05x}"),
    );
    let mut volumes = vec![
        json!({"name": token, "projected": {"sources": [{"serviceAccountToken": {"path": "token"}}]}}),
    ];
    if workload.is_multiple_of(10) {
        volumes.push(
            json!({"name": "data", "persistentVolumeClaim": {"claimName": format!("data-{name}")}}),
        );
    }
    let toleration = |key| json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300});
    let (since, requests) = (
        "2025-01-01T00:00:00Z",
        json!({"cpu": "100m", "memory": "256Mi"}),
    );
    let conditions = ["Initialized", "Ready", "ContainersReady", "PodScheduled"];
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {
            "namespace": namespace, "name": name, "uid": uid(number), "resourceVersion": "1", "creationTimestamp": since,
            "labels": {"app.kubernetes.io/name": app, "app.kubernetes.io/part-of": namespace, "pod-template-hash": "7d9f8b6c5d"},
            "ownerReferences": [{
                "apiVersion": "apps/v1", "kind": "ReplicaSet", "name": format!("{app}-7d9f8b6c5d"), "uid": uid(workload),
                "controller": true,
            }],
        },
        "spec": {
            "nodeName": node_name(number % nodes),
            "priority": priority, "terminationGracePeriodSeconds": 30, "volumes": volumes,
            "tolerations": [toleration("node.kubernetes.io/not-ready"), toleration("node.kubernetes.io/unreachable")],
            "containers": [{
                "name": "main", "image": format!("registry.example/{namespace}/{app}:1.2.3"),
                "ports": [{"containerPort": 8080}], "env": [{"name": "LOG_LEVEL", "value": "info"}],
                "resources": {"requests": requests, "limits": {"memory": "512Mi"}},
                "readinessProbe": {"httpGet": {"path": "/ready", "port": 8080}},
                "volumeMounts": [{"name": token, "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount"}],
            }],
        },
        "status": {
            "phase": "Running", "startTime": since,
            "conditions": conditions.map(|kind| json!({"type": kind, "status": "True", "lastTransitionTime": since})),
            "containerStatuses": [{"name": "main", "ready": true, "restartCount": 0, "state": {"running": {"startedAt": since}}}],
        },
    })
}

/// The metadata of a workload's objects, and the labels of its pods.
fn identity(workload: usize) -> (Value, Value) {
    let (namespace, app) = (
        pod_name(workload * REPLICAS).0,
        format!("service-{workload}"),
    );
    (
        json!({"namespace": namespace, "name": app, "uid": uid(workload), "resourceVersion": "1", "generation": 1}),
        json!({"app.kubernetes.io/name": app}),
    )
}

fn budget(number: usize, allowed: usize) -> Value {
    let (metadata, labels) = identity(number * WORKLOADS_PER_BUDGET);
    json!({
        "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata,
        "spec": {"maxUnavailable": allowed, "selector": {"matchLabels": labels}},
        "status": {
            "observedGeneration": 1, "expectedPods": REPLICAS, "currentHealthy": REPLICAS,
            "desiredHealthy": REPLICAS - allowed, "disruptionsAllowed": allowed,
        },
    })
}

fn service(workload: usize) -> Value {
    let (metadata, labels) = identity(workload);
    json!({"metadata": metadata, "spec": {"selector": labels, "ports": [{"port": 80}]}})
}

fn deployment(workload: usize, nodes: usize) -> Value {
    let ((metadata, labels), mut pod) = (identity(workload), pod(workload * REPLICAS, nodes));
    let spec = pod["spec"].as_object_mut().unwrap();
    spec.retain(|key, _| key != "nodeName" && key != "volumes");
    let template = json!({"metadata": {"labels": pod["metadata"]["labels"]}, "spec": pod["spec"]});
    json!({"metadata": metadata, "spec": {"replicas": REPLICAS, "selector": {"matchLabels": labels}, "template": template}})
}

async fn watch(path: &str, nodes: usize) -> Body {
    let modified = |mut object: Value, version: usize| {
        object["metadata"]["resourceVersion"] = (version + 2).to_string().into();
        Ok::<_, std::io::Error>(format!("{{\"type\":\"MODIFIED\",\"object\":{object}}}\n"))
    };
    match path {
        "/api/v1/pods" => Body::from_stream(stream::iter(0..).then(move |turn| async move {
            tokio::time::sleep(Duration::from_millis(100)).await;
            let mut pod = pod(turn * 7919 % (nodes * PODS_PER_NODE), nodes);
            pod["metadata"]["labels"]["turn"] = turn.to_string().into();
            modified(pod, turn)
        })),
        "/apis/policy/v1/poddisruptionbudgets" => {
            Body::from_stream(stream::iter(0..).then(move |turn| async move {
                TIGHTEN.notified().await;
                modified(budget(0, 0), turn)
            }))
        }
        _ => pending().await,
    }
}

fn page(uri: &Uri, total: usize, item: impl Fn(usize) -> Value) -> Value {
    let position = uri
        .query()
        .unwrap_or_default()
        .split('&')
        .find_map(|pair| pair.strip_prefix("continue="));
    let first = position.map_or(0, |text| text.parse().unwrap());
    let end = total.min(first + PAGE);
    let next = if end < total {
        end.to_string()
    } else {
        String::new()
    };
    json!({"metadata": {"resourceVersion": "1", "continue": next}, "items": (first..end).map(item).collect::<Value>()})
}

/// The controller's own objects, by path, as it last wrote them.
type Written = Arc<Mutex<HashMap<String, Bytes>>>;

async fn answer(
    State((nodes, written)): State<(usize, Written)>,
    method: Method,
    uri: Uri,
    body: Bytes,
) -> (StatusCode, Body) {
    let path = uri.path();
    if path.ends_with("/status") {
        // Not kept, so that no budget runs out.
        return (StatusCode::OK, body.into());
    } else if method != Method::GET {
        written.lock().unwrap().insert(path.to_owned(), body);
    }
    if let Some(object) = written.lock().unwrap().get(path) {
        return (StatusCode::OK, object.clone().into());
    }
    let workloads = nodes * PODS_PER_NODE / REPLICAS;
    let object = match path {
        _ if uri
            .query()
            .is_some_and(|query| query.contains("watch=true")) =>
        {
            return (StatusCode::OK, watch(path, nodes).await);
        }
        "/api/v1/pods" => page(&uri, nodes * PODS_PER_NODE, |number| pod(number, nodes)),
        "/api/v1/nodes" => page(&uri, nodes, node),
        "/api/v1/services" => page(&uri, workloads, service),
        "/apis/apps/v1/deployments" => page(&uri, workloads, |it| deployment(it, nodes)),
        "/apis/apps/v1/statefulsets" => page(&uri, 0, node),
        "/apis/policy/v1/poddisruptionbudgets" => {
            page(&uri, workloads / WORKLOADS_PER_BUDGET, |it| budget(it, 2))
        }
        _ if path.contains("/poddisruptionbudgets/") => {
            let workload: usize = path.rsplit('-').next().unwrap().parse().unwrap();
            budget(workload / WORKLOADS_PER_BUDGET, 2)
        }
        _ => match path
            .strip_prefix("/api/v1/nodes/ip-10-0-")
            .and_then(|rest| rest.split('.').next())
        {
            Some(number) => node(number.parse().unwrap()),
            None => {
                return (
                    StatusCode::NOT_FOUND,
                    r#"{"status": "Failure", "code": 404}"#.into(),
                );
            }
        },
    };
    (StatusCode::OK, object.to_string().into())
}

pub fn serve(listener: TcpListener, nodes: usize) {
    listener.set_nonblocking(true).unwrap();
    let routes = Router::new()
        .fallback(answer)
        .with_state((nodes, Written::default()));
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let listener = tokio::net::TcpListener::from_std(listener).unwrap();
        axum::serve(
            listener.tap_io(|stream| stream.set_nodelay(true).unwrap()),
            routes,
        )
        .await
        .unwrap();
    });
}
