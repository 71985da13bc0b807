//! The verdict of `plan drain` on snapshots of clusters that change, or that run operators and
//! autoscalers. Node `a` is drained, and every pod asks for one CPU.

mod autoscalers;
mod costs;
mod doubts;
mod motion;
mod operators;
mod surges;
mod waves;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::support::*;

const NOW: &str = "2026-01-05T09:00:00Z";

fn ago(seconds: i64) -> String {
    (NOW.parse::<Timestamp>().unwrap() - SignedDuration::from_secs(seconds)).to_string()
}

trait Merge {
    fn with(self, patch: Value) -> Value;
}

impl Merge for Value {
    fn with(mut self, patch: Value) -> Value {
        json_patch::merge(&mut self, &patch);
        self
    }
}

fn object(api_version: &str, kind: &str, name: &str) -> Value {
    let metadata = json!({"name": name, "uid": name, "creationTimestamp": ago(86_400)});
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata})
}

fn labels(labels: Value) -> Value {
    json!({"metadata": {"labels": labels}})
}

fn owned_by(api_version: &str, kind: &str, name: &str) -> Value {
    let owner = json!({"apiVersion": api_version, "kind": kind, "name": name, "uid": name, "controller": true});
    json!({"metadata": {"ownerReferences": [owner]}})
}

fn node(name: &str, cpu: u32) -> Value {
    let status = json!({"allocatable": {"cpu": cpu, "pods": 110}, "nodeInfo": {"kubeletVersion": "v1.34.3"}});
    let node = object("v1", "Node", name).with(json!({"status": status}));
    node.with(labels(json!({"kubernetes.io/hostname": name})))
}

fn asking(cpu: u32) -> Value {
    json!({"spec": {"containers": [{"name": "main", "image": "app", "resources": {"requests": {"cpu": cpu}}}]}})
}

/// `web-0` has the label `app: web`, and belongs to the ReplicaSet `web`.
fn pod(name: &str, node: &str) -> Value {
    let app = name.rsplit_once('-').unwrap().0;
    let status = json!({"phase": "Running", "startTime": ago(86_400), "conditions": [{"type": "Ready", "status": "True"}]});
    (object("v1", "Pod", name).with(asking(1)))
        .with(json!({"spec": {"nodeName": node}, "status": status}))
        .with(labels(json!({"app": app})))
        .with(owned_by("apps/v1", "ReplicaSet", app))
}

fn stateful(name: &str, node: &str) -> Value {
    pod(name, node).with(owned_by(
        "apps/v1",
        "StatefulSet",
        name.rsplit_once('-').unwrap().0,
    ))
}

fn unready_for(seconds: i64) -> Value {
    json!({"status": {"conditions": [{"type": "Ready", "status": "False", "lastTransitionTime": ago(seconds)}]}})
}

/// Its grace ends in so many seconds.
fn terminating(seconds: i64) -> Value {
    json!({"metadata": {"deletionTimestamp": ago(-seconds), "deletionGracePeriodSeconds": 30}})
}

fn workload(kind: &str, name: &str, replicas: u32) -> Value {
    let template = asking(1).with(labels(json!({"app": name})));
    object("apps/v1", kind, name)
        .with(json!({"spec": {"replicas": replicas, "template": template}}))
}

fn budget_over(name: &str, selected: Value, terms: Value) -> Value {
    let spec = terms.with(json!({"selector": {"matchLabels": selected}}));
    object("policy/v1", "PodDisruptionBudget", name).with(json!({"spec": spec}))
}

fn at_least(pods: u32, app: &str) -> Value {
    budget_over(app, json!({"app": app}), json!({"minAvailable": pods}))
}

fn record() -> Value {
    let collected = [
        "PodDisruptionBudget",
        "NodePool",
        "ValidatingWebhookConfiguration",
    ];
    json!({"apiVersion": "winddown/v1", "kind": "SnapshotRecord", "takenAt": NOW, "collected": collected})
}

/// Node `a`, a node `b` with this many CPUs, and these objects. A `SnapshotRecord` among them takes
/// the place of the usual one.
fn cluster(room: u32, objects: &[Value]) -> Folder {
    let has_record = objects.iter().any(|it| it["kind"] == "SnapshotRecord");
    let head = [node("a", 8), node("b", room)]
        .into_iter()
        .chain((!has_record).then(record));
    let items = Vec::from_iter(head.chain(objects.iter().cloned()));
    Folder::with([(
        "in.json",
        json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string(),
    )])
}

trait Ask {
    fn plan(&self, arguments: &str) -> Value;

    /// The verdict, then each class of blocker.
    fn outcome(&self, arguments: &str) -> String {
        let plan = self.plan(arguments);
        let classes = plan["blockers"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| &it["class"]);
        let mut words = Vec::from_iter(
            [&plan["verdict"]]
                .into_iter()
                .chain(classes)
                .map(|it| it.as_str().unwrap()),
        );
        words.dedup();
        words.join(" ")
    }
}

impl Ask for Folder {
    /// A snapshot of the input has to give the same.
    fn plan(&self, arguments: &str) -> Value {
        self.write("again.json", self.winddown("snapshot -f in.json").stdout);
        let [run, again] = ["in", "again"]
            .map(|it| self.winddown(&format!("plan drain {arguments} -f {it}.json -o json")));
        let plan = run.json();
        let code = ["drains", "blocked", "unknown"]
            .iter()
            .position(|it| plan["verdict"] == *it);
        assert_eq!(code, Some(run.code as usize));
        assert_eq!(plan["blockers"], again.json()["blockers"]);
        plan
    }
}

fn outcome(room: u32, objects: &[Value]) -> String {
    cluster(room, objects).outcome("a")
}

/// Two replicas on `a`, of which the second can go only once the first is replaced.
fn pair() -> Vec<Value> {
    vec![pod("web-0", "a"), pod("web-1", "a"), at_least(1, "web")]
}

fn and(mut objects: Vec<Value>, more: impl IntoIterator<Item = Value>) -> Vec<Value> {
    objects.extend(more);
    objects
}

#[track_caller]
fn assert_says(text: &Value, words: &str) {
    assert!(text.to_string().contains(words), "{words:?} in {text:#}");
}
