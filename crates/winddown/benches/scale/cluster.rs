//! A cluster of full nodes, from objects that look as the API serves them.
//!
//! Each node has 30 pods: one of a network DaemonSet, and 29 of Deployments that have about 48
//! replicas and a budget each. The pods' requests leave 2% of the CPU free.

use serde_json::{Value, json};

pub const PODS_PER_NODE: usize = 30;
const TIME: &str = "2026-01-05T09:30:00Z";
const CLASSES: [(&str, i32); 3] = [("batch", 100), ("standard", 1000), ("important", 100_000)];

fn uid(kind: usize, index: usize) -> String {
    format!(
        "{:08x}-{kind:04x}-4c1e-9d2b-{index:012x}",
        index.wrapping_mul(2_654_435_761) % (1 << 32)
    )
}

fn node_name(index: usize) -> String {
    format!(
        "ip-10-{}-{}-17.eu-west-1.compute.internal",
        index / 250,
        index % 250
    )
}

/// Every tenth node is in the pool `blue`.
fn node(index: usize) -> Value {
    let name = node_name(index);
    let size = json!({"cpu": "15", "memory": "64Gi", "ephemeral-storage": "100Gi", "pods": "110"});
    let condition = |(name, status)| json!({"lastHeartbeatTime": TIME, "lastTransitionTime": TIME, "status": status, "type": name});
    let conditions = [
        ("MemoryPressure", "False"),
        ("DiskPressure", "False"),
        ("PIDPressure", "False"),
        ("Ready", "True"),
    ];
    json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": name, "uid": uid(1, index), "creationTimestamp": TIME, "resourceVersion": "81234567", "labels": {
            "kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64",
            "topology.kubernetes.io/zone": format!("zone-{}", index % 3), "pool": if index.is_multiple_of(10) { "blue" } else { "green" },
        }},
        "spec": {"providerID": format!("aws:///eu-west-1a/i-{index:017x}")},
        "status": {"allocatable": size, "capacity": size, "conditions": conditions.map(condition),
            "nodeInfo": {"kubeletVersion": "v1.34.3", "osImage": "Debian GNU/Linux 12", "containerRuntimeVersion": "containerd://2.1.4"}},
    })
}

fn namespace(app: usize) -> String {
    format!("team-{}", app % 100)
}

fn spec(app: usize) -> Value {
    let (class, priority) = CLASSES[app % CLASSES.len()];
    json!({
        "containers": [{
            "name": "main", "image": format!("example.org/team/service-{app}:2.14.1"), "imagePullPolicy": "IfNotPresent",
            "args": ["--listen=:8080", "--log-format=json"],
            "env": [{"name": "SERVICE", "value": format!("service-{app}")}, {"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}],
            "ports": [{"containerPort": 8080, "name": "http", "protocol": "TCP"}],
            "readinessProbe": {"httpGet": {"path": "/ready", "port": 8080, "scheme": "HTTP"}, "periodSeconds": 10},
            "resources": {"requests": {"cpu": "500m", "memory": "1Gi"}, "limits": {"memory": "2Gi"}},
            "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File",
        }],
        "dnsPolicy": "ClusterFirst", "restartPolicy": "Always", "schedulerName": "default-scheduler",
        "serviceAccountName": "default",
        "priorityClassName": class, "priority": priority, "preemptionPolicy": "PreemptLowerPriority",
        "terminationGracePeriodSeconds": if app % 4 == 3 { 60 } else { 30 },
        "tolerations": (["not-ready", "unreachable"].map(|taint| {
            json!({"effect": "NoExecute", "key": format!("node.kubernetes.io/{taint}"), "operator": "Exists", "tolerationSeconds": 300})
        })),
    })
}

/// The pod at this place on this node. `apps` is the number of Deployments.
pub fn pod(node: usize, place: usize, apps: usize) -> Value {
    let index = node * PODS_PER_NODE + place;
    let app = (node * (PODS_PER_NODE - 1) + place) % apps;
    let (mut spec, hash) = (spec(app), format!("{:09x}", app * 7919 + 0x5_0000_0000));
    let (mut namespace, mut labels) = (
        namespace(app),
        json!({"app": format!("service-{app}"), "pod-template-hash": hash}),
    );
    let (mut kind, mut owner) = ("ReplicaSet", format!("service-{app}-{hash}"));
    spec["volumes"] = json!([{"name": format!("kube-api-access-{index:05x}"), "projected": {"sources": [{"serviceAccountToken": {"path": "token"}}]}}]);
    if place == 0 {
        (namespace, labels, kind, owner) = (
            "kube-system".into(),
            json!({"k8s-app": "network"}),
            "DaemonSet",
            "network".into(),
        );
        spec = self::spec(0);
        let pinned = json!({"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node_name(node)]}]}]});
        spec["affinity"] =
            json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": pinned}});
        spec["containers"][0]["resources"] = json!({"requests": {"cpu": "200m"}});
        spec["volumes"] = json!([{"name": "cni", "hostPath": {"path": "/etc/cni/net.d"}}]);
        (
            spec["hostNetwork"],
            spec["priorityClassName"],
            spec["priority"],
        ) = (
            true.into(),
            "system-node-critical".into(),
            2_000_001_000.into(),
        );
    }
    spec["nodeName"] = node_name(node).into();
    let condition = |name| json!({"lastProbeTime": null, "lastTransitionTime": TIME, "status": "True", "type": name});
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": format!("{owner}-{index:05x}"), "generateName": format!("{owner}-"), "namespace": namespace,
            "uid": uid(2, index), "creationTimestamp": TIME, "labels": labels, "annotations": {"prometheus.io/scrape": "true"},
            "ownerReferences": [{"apiVersion": "apps/v1", "kind": kind, "name": owner, "uid": uid(3, if place == 0 { apps } else { app }), "controller": true}]},
        "spec": spec,
        "status": {"phase": "Running", "qosClass": "Burstable", "hostIP": "10.0.0.17", "podIP": "10.64.3.9",
            "startTime": format!("2026-01-05T{:02}:{:02}:{:02}Z", index / 3600 % 24, index / 60 % 60, index % 60),
            "conditions": (["Initialized", "Ready", "ContainersReady", "PodScheduled"].map(condition)),
            "containerStatuses": [{"name": "main", "ready": true, "restartCount": 0, "started": true, "lastState": {},
                "containerID": format!("containerd://{index:064x}"), "image": "example.org/team/service:2.14.1",
                "imageID": format!("example.org/team/service@sha256:{app:064x}"), "state": {"running": {"startedAt": TIME}}}]},
    })
}

fn budget(app: usize, pods: usize) -> Value {
    json!({
        "apiVersion": "policy/v1", "kind": "PodDisruptionBudget",
        "metadata": {"name": format!("service-{app}"), "namespace": namespace(app), "uid": uid(4, app), "generation": 1},
        "spec": {"maxUnavailable": 2, "selector": {"matchLabels": {"app": format!("service-{app}")}}},
        "status": {"currentHealthy": pods, "desiredHealthy": pods - 2, "disruptionsAllowed": 2, "expectedPods": pods, "observedGeneration": 1},
    })
}

pub fn classes() -> impl Iterator<Item = Value> {
    let class = |(name, value)| json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": name}, "value": value});
    CLASSES.into_iter().map(class)
}

pub fn apps(nodes: usize) -> usize {
    nodes * 3 / 5
}

pub fn objects(nodes: usize) -> impl Iterator<Item = Value> {
    let apps = apps(nodes);
    let settings = json!({"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
        "shutdownGracePeriod": "60s", "shutdownGracePeriodCriticalPods": "20s"});
    let budgets = (0..apps).map(move |app| budget(app, nodes * (PODS_PER_NODE - 1) / apps));
    let pods = (0..nodes * PODS_PER_NODE).map(move |at| pod(at % nodes, at / nodes, apps));
    classes()
        .chain([settings])
        .chain((0..nodes).map(node))
        .chain(budgets)
        .chain(pods)
}

/// A pod that fits nowhere until others go.
pub fn incoming() -> Value {
    let mut spec = spec(2);
    spec["containers"][0]["resources"] = json!({"requests": {"cpu": "2"}});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "incoming"}, "spec": spec})
}
