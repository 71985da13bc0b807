//! Sets up one case beside a real autoscaler, and records what becomes of its node.

use std::{
    env, fs,
    path::PathBuf,
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use winddown_testbed::{Bed, IMAGE, Options, START_ANNOTATION, STOP_ANNOTATION, uptime};

use crate::{controller::stage, support::*};

/// A drain that has not ended by then is taken to hang.
const PATIENCE: Duration = Duration::from_secs(70);
pub const CRITICAL: &str = "system-cluster-critical";

pub fn options() -> Options {
    Options::new().scheduler().controllers().fake_kubelets()
}

/// In the folder with the two programs and Karpenter's CRDs.
pub fn built(name: &str) -> PathBuf {
    PathBuf::from(env::var_os("DRAINERS").expect("DRAINERS names a folder")).join(name)
}

/// It ends with the testbed.
pub fn start(bed: &Bed, name: &str, command: &mut Command) -> Child {
    let log = fs::File::create(bed.log_path(name)).unwrap();
    command
        .stdout(log.try_clone().unwrap())
        .stderr(log)
        .spawn()
        .unwrap()
}

/// With three bands, of which the class `high` has the second.
pub fn start_controller(bed: &Bed) -> stage::Replica {
    bed.apply_yaml("{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 1000}");
    let band = |priority| json!({"priority": priority, "shutdownGracePeriodSeconds": 300});
    let bands = [band(0), band(1000), band(2_000_000_000)];
    stage::install(
        bed,
        json!({"config": {"shutdownGracePeriodByPodPriority": bands}}),
    );
    let replica = stage::Replica::at_url(bed, 9443, &[]);
    bed.wait_until("the webhook to be reached", || {
        replica.metric("gate_reached") == 1.0
    });
    replica
}

/// The pod of the class `high` has waited for the one of no class. Where there is a deadline, it was
/// let go before Karpenter would have deleted it, 35 s into the drain.
pub fn assert_gated(case: &str, observed: &Value) {
    let stops = super::stops_by_family(super::each(&observed["stops"]));
    let of = |name: &str| stops.iter().find(|it| it.0.ends_with(name)).unwrap().1[0];
    let (low, high) = (of("/low"), of("/high"));
    assert!((8..33).contains(&(high.0 - low.0)), "{case}: {observed}");
}

pub struct Case<'a> {
    pub bed: &'a Bed,
    /// Of its namespace, its pool and the value of the label `case` on its nodes.
    pub name: String,
    pub is_gated: bool,
}

impl<'a> Case<'a> {
    pub fn new(bed: &'a Bed, name: String, is_gated: bool) -> Self {
        bed.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
        Self {
            bed,
            name,
            is_gated,
        }
    }

    /// Its pods ask for `cpu`, and use all of their grace. `more` is merged into their template.
    pub fn template(&self, app: &str, grace: u32, cpu: &str, more: Value) -> Value {
        let mut template = json!({
            "metadata": {"labels": {"app": app}, "annotations": {START_ANNOTATION: "2", STOP_ANNOTATION: "999"}},
            "spec": {
                "nodeSelector": {"case": self.name}, "terminationGracePeriodSeconds": grace,
                "containers": [{"name": "main", "image": IMAGE, "resources": {"requests": {"cpu": cpu}}}],
            },
        });
        json_patch::merge(&mut template, &more);
        template
    }

    pub fn workload(&self, kind: &str, replicas: u32, template: Value) {
        let (labels, replicas) = (
            &template["metadata"]["labels"],
            (kind != "DaemonSet").then_some(replicas),
        );
        self.bed.create(&json!({
            "apiVersion": "apps/v1", "kind": kind, "metadata": {"namespace": self.name, "name": labels["app"]},
            "spec": {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template},
        }));
    }

    /// One small pod.
    pub fn app(&self, app: &str, grace: u32, more: Value) {
        self.workload("Deployment", 1, self.template(app, grace, "100m", more));
    }

    pub fn budget(&self, name: &str, app: &str, max_unavailable: u32) {
        self.bed.create(&json!({
            "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"namespace": self.name, "name": name},
            "spec": {"maxUnavailable": max_unavailable, "selector": {"matchLabels": {"app": app}}},
        }));
    }

    fn pods(&self) -> Vec<Value> {
        self.bed
            .list(&format!("/api/v1/namespaces/{}/pods", self.name))
    }

    /// Gives the node on which they all run.
    pub fn wait_ready(&self, pods: usize) -> String {
        self.bed
            .wait_ready_count(&format!("/api/v1/namespaces/{}/pods", self.name), pods);
        let nodes: std::collections::BTreeSet<_> = self
            .pods()
            .iter()
            .map(|it| it["spec"]["nodeName"].to_string())
            .collect();
        assert_eq!(nodes.len(), 1, "{}: {nodes:?}", self.name);
        nodes.first().unwrap().trim_matches('"').into()
    }

    /// This case's part of a snapshot.
    fn snapshot(&self) -> String {
        let snapshot = winddown("snapshot").json();
        let is_own = |item: &&Value| {
            let metadata = &item["metadata"];
            item["kind"] == "SnapshotRecord"
                || item["kind"] == "PriorityClass"
                || item["kind"] == "ConfigMap"
                || metadata["name"] == "cluster-autoscaler"
                || [
                    &metadata["namespace"],
                    &metadata["name"],
                    &metadata["labels"]["case"],
                ]
                .contains(&&json!(self.name))
        };
        let items = super::each(&snapshot["items"]).filter(is_own).map(|item| {
            let mut item = item.clone();
            // The stand-in nodes have no kubelets.
            item.as_object_mut().unwrap().remove("unseen");
            item.to_string()
        });
        format!(
            "{{\"apiVersion\":\"v1\",\"kind\":\"List\",\"items\":[\n{}\n]}}\n",
            Vec::from_iter(items).join(",\n")
        )
    }

    pub fn drain_with_kubectl(&self, node: &str, version: &str) {
        let mut kubectl = Command::new("kubectl");
        kubectl
            .args(["drain", node, "--ignore-daemonsets"])
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        self.record(node, "kubectl", version, || {
            let mut child = kubectl.spawn().unwrap();
            move || child.try_wait().unwrap().map(|it| it.success())
        });
    }

    /// `begin` starts the drain, and gives what tells whether it has ended well or badly.
    pub fn record<Ended: FnMut() -> Option<bool>>(
        &self,
        node: &str,
        drainer: &str,
        version: &str,
        begin: impl FnOnce() -> Ended,
    ) {
        // The budgets' and the pool's statuses follow a moment after the pods.
        thread::sleep(Duration::from_secs(3));
        let (cluster, pods) = (self.snapshot(), self.pods());
        let (began, since, mut ended) = (Instant::now(), uptime(), begin());

        let has_ended = loop {
            match ended() {
                Some(is_drained) => break is_drained,
                None if began.elapsed() > PATIENCE => break false,
                None => thread::sleep(Duration::from_millis(500)),
            }
        };
        let stops = self.bed.fake_stops().into_iter().filter_map(|stop| {
            let pod = pods.iter().find(|it| it["metadata"]["uid"] == stop.uid)?;
            Some(json!({
                "family": format!("{}/{}", self.name, pod["metadata"]["labels"]["app"].as_str()?),
                "startSeconds": (stop.began - since).round() as i64,
                "graceSeconds": stop.grace,

            }))
        });
        let observed = json!({
            "autoscaler": version,
            "kubernetes": self.bed.version(),
            "arguments": format!("{node} --drainer {drainer} --ignore-daemonsets"),
            "gated": self.is_gated,
            "verdict": if has_ended { "drains" } else { "blocked" },
            "stops": Vec::from_iter(stops),
        });
        let folder = repository()
            .join("crates/winddown/tests/recordings/drainers")
            .join(&self.name);
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("cluster.json"), cluster).unwrap();
        fs::write(folder.join("observed.json"), format!("{observed:#}\n")).unwrap();
        if self.is_gated {
            assert_gated(&self.name, &observed);
        }
    }
}

pub fn class(name: &str) -> Value {
    json!({"spec": {"priorityClassName": name}})
}

pub fn annotation(key: &str, value: &str) -> Value {
    json!({"metadata": {"annotations": {key: value}}})
}

pub type Script = (&'static str, fn(&Case));

pub fn run_all(cases: &[Case], scripts: &[Script]) {
    thread::scope(|scope| {
        for (case, (_, script)) in cases.iter().zip(scripts) {
            scope.spawn(move || script(case));
        }
    });
}
