//! A random cluster of three nodes, and random changes to it. Each has its own namespace and nodes,
//! so that many run side by side.

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use winddown_testbed::{Api, IMAGE, START_ANNOTATION, STOP_ANNOTATION, fake_node};

pub struct Scenario<'a> {
    api: &'a Api,
    random: Rng,
    /// Of its namespace. Its nodes are `NAME-a`, which is drained, `NAME-b` and `NAME-c`.
    pub name: String,
    workloads: Vec<Workload>,
    /// What was made and changed, for a failure's message.
    pub story: Vec<String>,
    /// Pods that turn Ready again, each after so many seconds.
    pub blips: Vec<(String, u64)>,
    /// By then its changes have run their course, if nothing holds them.
    pub seconds: u64,
}

#[derive(Clone)]
struct Workload {
    name: String,
    path: String,
    replicas: u32,
}

pub fn is_ready(pod: &Value) -> bool {
    let conditions = pod["status"]["conditions"].as_array().into_iter().flatten();
    conditions
        .into_iter()
        .any(|it| it["type"] == "Ready" && it["status"] == "True")
}

fn containers(cpu: u32) -> Value {
    json!([{"name": "main", "image": IMAGE, "resources": {"requests": {"cpu": cpu.to_string()}}}])
}

impl<'a> Scenario<'a> {
    pub fn create(api: &'a Api, seed: u64) -> Self {
        let name = format!("s{seed}");
        api.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
        for suffix in ["a", "b", "c"] {
            let mut node = fake_node(&format!("{name}-{suffix}"));
            node["metadata"]["labels"]["scenario"] = name.clone().into();
            api.create(&node);
        }
        let (workloads, story, blips) = Default::default();
        let mut scenario = Self {
            api,
            random: Rng::with_seed(seed),
            name,
            workloads,
            story,
            blips,
            seconds: 0,
        };
        (0..scenario.random.u8(1..=2)).for_each(|at| scenario.add_workload(format!("w{at}")));
        scenario
    }

    pub fn pods(&self) -> Vec<Value> {
        self.api
            .list(&format!("/api/v1/namespaces/{}/pods", self.name))
    }

    /// If a StatefulSet makes an evicted pod again before the disruption controller has seen it go,
    /// its budget counts the new pod of that name as disrupted for two minutes.
    pub fn awaits_budget_timeout(&self) -> bool {
        let budgets = self.api.list(&format!(
            "/apis/policy/v1/namespaces/{}/poddisruptionbudgets",
            self.name
        ));
        budgets
            .iter()
            .any(|it| it["status"]["disruptedPods"].is_object())
    }

    pub fn is_up(&self) -> bool {
        let wanted: u32 = self.workloads.iter().map(|it| it.replicas).sum();
        self.pods().iter().filter(|it| is_ready(it)).count() >= wanted as usize
    }

    fn template(&mut self, app: &str) -> Value {
        let seconds = |it: u32| it.to_string();
        let annotations = json!({
            START_ANNOTATION: seconds(self.random.u32(1..=3)),
            STOP_ANNOTATION: seconds(self.random.u32(0..=3)),
        });
        json!({
            "metadata": {"labels": {"app": app}, "annotations": annotations},
            "spec": {"nodeSelector": {"scenario": self.name}, "containers": containers(1)},
        })
    }

    fn add(&self, api_version: &str, kind: &str, name: &str, mut object: Value) -> String {
        (object["apiVersion"], object["kind"]) = (api_version.into(), kind.into());
        object["metadata"]["name"] = name.into();
        object["metadata"]["namespace"] = self.name.clone().into();
        self.api.create(&object);
        self.api.path_of(&object)
    }

    fn add_budget(&self, app: &str, mut terms: Value) {
        terms["selector"] = json!({"matchLabels": {"app": app}});
        self.add(
            "policy/v1",
            "PodDisruptionBudget",
            app,
            json!({"spec": terms}),
        );
    }

    fn add_workload(&mut self, name: String) {
        let replicas = self.random.u32(2..=6);
        let kinds = [
            ("Deployment", json!({})),
            (
                "Deployment",
                json!({"strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}}),
            ),
            ("StatefulSet", json!({})),
            (
                "StatefulSet",
                json!({"podManagementPolicy": "Parallel", "updateStrategy": {"type": "OnDelete"}}),
            ),
        ];
        let budgets = [
            json!({"maxUnavailable": 1}),
            json!({"maxUnavailable": 1}),
            json!({"minAvailable": replicas - 1}),
            json!({"minAvailable": replicas - 1}),
            json!({"maxUnavailable": "50%"}),
            json!({"minAvailable": replicas}),
        ];
        let ((kind, mut spec), budget) = (
            self.random.choice(kinds).unwrap(),
            self.random.choice(budgets).unwrap(),
        );
        self.story.push(format!(
            "{kind} {name} {spec} with {replicas} replicas and {budget}"
        ));
        (spec["replicas"], spec["selector"]) =
            (replicas.into(), json!({"matchLabels": {"app": name}}));
        spec["template"] = self.template(&name);
        let path = self.add("apps/v1", kind, &name, json!({"spec": spec}));
        self.add_budget(&name, budget);
        self.workloads.push(Workload {
            name,
            path,
            replicas,
        });
    }

    /// Leaves the other nodes little room, and makes one or two changes.
    pub fn stir(&mut self) {
        let pods = self.pods();
        for suffix in ["b", "c"] {
            let node = format!("{}-{suffix}", self.name);
            let used = pods
                .iter()
                .filter(|it| it["spec"]["nodeName"] == node)
                .count();
            let spare = self.random.choice([0, 0, 1, 2, 6]).unwrap();
            self.story.push(format!("{spare} free on {suffix}"));
            let status = json!({"status": {"allocatable": {"cpu": (used + spare).to_string()}}});
            self.api
                .patch(&format!("/api/v1/nodes/{node}/status"), &status);
        }
        (0..self.random.u8(1..=2)).for_each(|at| self.change(at, &pods));
    }

    fn change(&mut self, at: u8, pods: &[Value]) {
        let Workload {
            name,
            path,
            replicas,
        } = self.random.choice(self.workloads.clone()).unwrap();
        let own = pods
            .iter()
            .filter(|it| it["metadata"]["labels"]["app"] == name);
        let pod = self
            .api
            .path_of(&with_kind(self.random.choice(Vec::from_iter(own)).unwrap()));
        let (seconds, extra) = (self.random.u64(3..=8), format!("extra{at}"));
        let patch = |spec: Value| drop(self.api.patch(&path, &json!({"spec": spec})));
        let what = match self.random.u8(..13) {
            0 | 1 => {
                set_ready(self.api, &pod, false, Timestamp::now());
                self.blips.push((pod.clone(), seconds));
                format!("{pod} blips")
            }
            2 => {
                set_ready(
                    self.api,
                    &pod,
                    false,
                    Timestamp::now() - SignedDuration::from_hours(1),
                );
                self.blips.retain(|it| it.0 != pod);
                format!("{pod} has long been broken")
            }
            3 | 4 => {
                patch(json!({"template": {"metadata": {"annotations": {"restarted": extra}}}}));
                format!("{name} is restarted")
            }
            5 => {
                patch(json!({"template": {"spec": {"containers": containers(100)}}}));
                format!("{name} gets a template that fits nowhere")
            }
            6 => {
                patch(json!({"template": {"spec": {"containers": containers(0)}}}));
                format!("{name} gets a template that fits anywhere")
            }
            7 => {
                patch(json!({"replicas": replicas + 2}));
                format!("{name} grows by 2")
            }
            8 => {
                patch(json!({"replicas": replicas - 1}));
                format!("{name} shrinks by 1")
            }
            9 => {
                self.api.request("DELETE", &pod, &Value::Null);
                self.blips.retain(|it| it.0 != pod);
                format!("{pod} is deleted")
            }
            10 | 11 => self.add_terminating_pod(&extra, seconds),
            _ => self.add_job(&extra, seconds + 4),
        };
        self.seconds = self.seconds.max(seconds + 4);
        self.story.push(what);
    }

    /// It takes all the room that a node has beyond its other pods.
    fn add_terminating_pod(&mut self, name: &str, seconds: u64) -> String {
        let node = format!("{}-b", self.name);
        let mut pod = self.template(name);
        pod["metadata"]["annotations"][STOP_ANNOTATION] = seconds.to_string().into();
        pod["spec"] = json!({"nodeName": node, "containers": containers(2)});
        let path = self.add("v1", "Pod", name, pod);
        let node = format!("/api/v1/nodes/{node}/status");
        let cpu: u32 = self.api.get(&node)["status"]["allocatable"]["cpu"]
            .as_str()
            .unwrap()
            .parse()
            .unwrap();
        self.api.patch(
            &node,
            &json!({"status": {"allocatable": {"cpu": (cpu + 2).to_string()}}}),
        );
        self.api.delete(&path);
        format!("a pod with 2 CPUs leaves b in {seconds} s")
    }

    fn add_job(&mut self, name: &str, seconds: u64) -> String {
        let mut template = self.template(name);
        template["metadata"]["annotations"][START_ANNOTATION] = "0".into();
        template["spec"]["restartPolicy"] = "Never".into();
        template["spec"]["nodeName"] = format!("{}-a", self.name).into();
        let has_deadline = self.random.u8(..3) > 0;
        let spec =
            json!({"template": template, "activeDeadlineSeconds": has_deadline.then_some(seconds)});
        self.add_budget(name, json!({"minAvailable": 1}));
        self.add("batch/v1", "Job", name, json!({"spec": spec}));
        // A drain that began now would not see the pod at all.
        while !self
            .pods()
            .iter()
            .any(|it| it["metadata"]["labels"]["app"] == name && is_ready(it))
        {
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
        format!("a Job runs on a under a budget, with a deadline: {has_deadline}")
    }
}

fn with_kind(pod: &Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": pod["metadata"]})
}

/// The pod may have gone meanwhile.
pub fn set_ready(api: &Api, pod: &str, is_ready: bool, since: Timestamp) {
    let status = if is_ready { "True" } else { "False" };
    let condition = json!({"type": "Ready", "status": status, "lastTransitionTime": since.strftime("%FT%TZ").to_string()});
    let patch = json!({"status": {"conditions": [condition]}});
    let sent = api.send(
        "PATCH",
        &format!("{pod}/status"),
        "application/strategic-merge-patch+json",
        &patch,
    );
    sent.unwrap();
}
