//! Stand-ins for the ReplicaSet and disruption controllers, the scheduler and starting pods.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::sleep;
use winddown_core::model::Timestamp;

use crate::{Api, merged, object, pod};

pub const START_SECONDS: u64 = 3;
/// An annotation for a Deployment: its new pods never become Ready.
pub const CRASHES: &str = "scripted/crashes";

/// Its pods have the label `app` with its name, and take 2 s to stop.
pub fn deployment(name: &str, replicas: u32) -> Value {
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "main", "image": "app"}]}});
    object(
        "apps/v1",
        "Deployment",
        name,
        true,
        json!({"spec": {"replicas": replicas, "template": template}}),
    )
}

fn is_live(pod: &Value) -> bool {
    pod["metadata"]["deletionTimestamp"].is_null()
}

pub fn is_serving(pod: &Value) -> bool {
    is_live(pod) && pod["status"]["conditions"][0]["status"] == "True"
}

fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

impl Api {
    /// From now on they follow each change. Returns once the first pods are Ready.
    pub async fn run_controllers(&self) {
        let (api, mut changed) = (self.clone(), self.0.store.lock().changed.subscribe());
        tokio::spawn(async move {
            let mut made = 0;
            loop {
                api.all("deployments")
                    .iter()
                    .for_each(|it| api.keep_replicas(it, &mut made));
                api.schedule();
                api.all("poddisruptionbudgets")
                    .iter()
                    .for_each(|it| api.count_allowance(it));
                _ = changed.changed().await;
            }
        });
        sleep(Duration::from_secs(START_SECONDS + 1)).await;
    }

    pub fn pods_of(&self, app: &str) -> Vec<Value> {
        self.all("pods")
            .into_iter()
            .filter(|it| it["metadata"]["labels"]["app"] == app)
            .collect()
    }

    /// The calendar time as a steady clock that began with the server shows it.
    pub fn now(&self) -> Timestamp {
        self.0.began_at + self.0.began.elapsed()
    }

    fn keep_replicas(&self, deployment: &Value, made: &mut u32) {
        let app = name(deployment);
        let mut own = self.pods_of(app);
        own.retain(|it| is_live(it) && it["metadata"]["labels"]["pod-template-hash"] == "hash");
        own.sort_by_key(|it| !is_serving(it));
        let replicas = deployment["spec"]["replicas"].as_u64().unwrap() as usize;
        own.iter()
            .skip(replicas)
            .for_each(|it| self.remove("pods", name(it)));
        for _ in own.len()..replicas {
            *made += 1;
            let set = format!("{app}-hash");
            let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": set, "uid": set, "controller": true});
            let metadata = json!({"labels": {"app": app, "pod-template-hash": "hash"}, "ownerReferences": [owner], "creationTimestamp": self.now()});
            let unstarted = json!({"metadata": metadata, "spec": {"nodeName": null}, "status": {"phase": "Pending", "conditions": null}});
            self.put(merged(pod(&format!("{set}-{made:03}"), 0, 2), unstarted));
        }
    }

    /// Prefers a node with no taint, then one with the fewest of the same app, then the emptiest.
    fn schedule(&self) {
        for waiting in self
            .all("pods")
            .iter()
            .filter(|it| it["spec"]["nodeName"].is_null())
        {
            let (pods, app) = (self.all("pods"), &waiting["metadata"]["labels"]["app"]);
            let open = self
                .all("nodes")
                .into_iter()
                .filter(|it| it["spec"]["unschedulable"] != true);
            let best = open.min_by_key(|node| {
                let here = pods
                    .iter()
                    .filter(|it| it["spec"]["nodeName"] == name(node));
                let siblings = here
                    .clone()
                    .filter(|it| it["metadata"]["labels"]["app"] == *app);
                (
                    node["spec"]["taints"][0].is_object(),
                    siblings.count(),
                    here.count(),
                )
            });
            let Some(node) = best else { return };
            self.merge(
                "pods",
                name(waiting),
                json!({"spec": {"nodeName": name(&node)}}),
            );
            let deployment = self.get("deployments", app.as_str().unwrap());
            if deployment.is_some_and(|it| it["metadata"]["annotations"][CRASHES].is_null()) {
                tokio::spawn(self.clone().start(name(waiting).to_owned()));
            }
        }
    }

    async fn start(self, pod: String) {
        sleep(Duration::from_secs(START_SECONDS)).await;
        let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": self.now()});
        if self.get("pods", &pod).is_some() {
            self.merge(
                "pods",
                &pod,
                json!({"status": {"phase": "Running", "conditions": [ready]}}),
            );
        }
    }

    fn count_allowance(&self, budget: &Value) {
        let (app, spec) = (name(budget), &budget["spec"]);
        let replicas = self.get("deployments", app).unwrap()["spec"]["replicas"]
            .as_i64()
            .unwrap();
        let needed = spec["minAvailable"]
            .as_i64()
            .unwrap_or_else(|| replicas - spec["maxUnavailable"].as_i64().unwrap());
        let allowed =
            (self.pods_of(app).iter().filter(|it| is_serving(it)).count() as i64 - needed).max(0);
        if budget["status"]["disruptionsAllowed"] != allowed {
            self.merge(
                "poddisruptionbudgets",
                app,
                json!({"status": {"disruptionsAllowed": allowed}}),
            );
        }
    }

    /// The fewest Ready pods that the app has had at any moment since it first had `full`.
    pub fn fewest_ready(&self, app: &str, full: usize) -> usize {
        let (mut ready, mut fewest) = (std::collections::BTreeSet::new(), None);
        let store = self.0.store.lock();
        for (change, pod) in store
            .history_of("pods")
            .filter(|it| it.1["metadata"]["labels"]["app"] == app)
        {
            match change != "DELETED" && is_serving(pod) {
                true => ready.insert(name(pod)),
                false => ready.remove(name(pod)),
            };
            fewest = fewest
                .or((ready.len() == full).then_some(full))
                .map(|it| ready.len().min(it));
        }
        fewest.expect("it was once fully Ready")
    }
}
