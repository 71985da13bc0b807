//! Objects for tests to begin with. All pods are on [`NODE`].

use serde_json::{Value, json};

pub const NODE: &str = "node";
pub const CRITICAL: i32 = 2_000_000_000;

pub fn merged(mut object: Value, patch: Value) -> Value {
    json_patch::merge(&mut object, &patch);
    object
}

/// In the namespace `default`, if it is `namespaced`.
pub fn object(api_version: &str, kind: &str, name: &str, namespaced: bool, rest: Value) -> Value {
    let metadata = json!({"name": name, "uid": format!("uid-{name}"), "namespace": namespaced.then_some("default")});
    let head = json!({"apiVersion": api_version, "kind": kind});
    merged(merged(head, json!({"metadata": metadata})), rest)
}

pub fn node() -> Value {
    let status = json!({
        "nodeInfo": {"kubeletVersion": "v1.34.3"},
        "conditions": [{"type": "Ready", "status": "True"}],
    });
    object("v1", "Node", NODE, false, json!({"status": status}))
}

/// It has the label `app` with its name, and a ReplicaSet owns it.
pub fn pod(name: &str, priority: i32, grace: i64) -> Value {
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name, "uid": "set", "controller": true});
    let rest = json!({
        "metadata": {"labels": {"app": name}, "ownerReferences": [owner]},
        "spec": {
            "nodeName": NODE, "priority": priority, "terminationGracePeriodSeconds": grace,
            "containers": [{"name": "main", "image": "app"}],
        },
        "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
    });
    object("v1", "Pod", name, true, rest)
}

pub fn annotated(object: Value, key: &str, value: &str) -> Value {
    merged(object, json!({"metadata": {"annotations": {key: value}}}))
}

/// The pod stays after its grace, until the test removes it.
pub fn held(pod: Value) -> Value {
    merged(
        pod,
        json!({"metadata": {"finalizers": ["example.org/hold"]}}),
    )
}

pub fn budget(app: &str, allowed: i64) -> Value {
    let rest = json!({
        "spec": {"maxUnavailable": 1, "selector": {"matchLabels": {"app": app}}},
        "status": {"disruptionsAllowed": allowed},
    });
    object("policy/v1", "PodDisruptionBudget", app, true, rest)
}

/// The pod with a claim, the claim, and its volume from this CSI driver. All have the pod's name.
pub fn with_volume(pod: Value, driver: &str) -> [Value; 3] {
    let name = &pod["metadata"]["name"].as_str().unwrap().to_owned();
    let mount = json!({"name": "data", "persistentVolumeClaim": {"claimName": name}});
    let claim = json!({"spec": {"volumeName": name}, "status": {"phase": "Bound"}});
    let volume = json!({"spec": {"csi": {"driver": driver, "volumeHandle": name}}});
    [
        merged(pod, json!({"spec": {"volumes": [mount]}})),
        object("v1", "PersistentVolumeClaim", name, true, claim),
        object("v1", "PersistentVolume", name, false, volume),
    ]
}

/// A node with up to a dozen pods, some of which need others or a CSI driver.
pub fn random_node(random: &mut fastrand::Rng) -> Vec<Value> {
    let mut objects = vec![node()];
    for at in 0..random.usize(1..12) {
        let priority = random.choice([-10, 0, 0, 1000, CRITICAL]).unwrap();
        let grace = random.choice([3, 10, 30, 55, 300]).unwrap();
        let pod = pod(&format!("p{at}"), priority, grace);
        let driver = random.choice(["a.example.org", "b.example.org"]).unwrap();
        match random.u8(..6) {
            0 => objects.push(annotated(
                pod,
                "winddown/provides",
                &format!("csi:{driver}"),
            )),
            1 => objects.extend(with_volume(pod, driver)),
            2 if at > 0 => {
                let needed = format!("p{}", random.usize(..at));
                objects.push(annotated(pod, "winddown/needs", &needed));
            }
            _ => objects.push(pod),
        }
    }
    objects
}
