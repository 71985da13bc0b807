//! Watches how many pods of each app are Ready, independently of the program under test.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use serde_json::Value;

use crate::{
    Api,
    api::{is_ready, text_at},
    daemons::locked,
    uptime,
};

/// Of the pods with one value of the label `app`.
#[derive(Clone, Debug, Default)]
pub struct ReadyHistory {
    pub fewest: usize,
    /// Up to the last time that a pod became Ready.
    pub seconds_without_any: f64,
    pub stops: usize,
    /// The most Ready pods that one node has had at a time.
    pub most_on_one_node: usize,
    dark_since: Option<f64>,
    /// By UID, each with its node.
    ready: BTreeMap<String, String>,
    stopped: BTreeSet<String>,
}

/// For the pods of `default`, from the moment that it is made.
pub struct Readiness(Arc<Mutex<BTreeMap<String, ReadyHistory>>>);

impl ReadyHistory {
    fn see(&mut self, pod: &Value, is_gone: bool) {
        let uid = text_at(pod, "/metadata/uid").to_owned();
        let is_stopping = is_gone || pod["metadata"]["deletionTimestamp"].is_string();
        self.stops += usize::from(is_stopping && self.stopped.insert(uid.clone()));
        if is_ready(pod) && !is_stopping {
            let node = text_at(pod, "/spec/nodeName");
            self.ready.insert(uid, node.into());
            self.most_on_one_node = self
                .ready
                .values()
                .filter(|it| *it == node)
                .count()
                .max(self.most_on_one_node);
            self.seconds_without_any +=
                self.dark_since.take().map_or(0.0, |since| uptime() - since);
        } else if self.ready.remove(&uid).is_some() {
            self.fewest = self.fewest.min(self.ready.len());
            self.dark_since = self.ready.is_empty().then(uptime);
        }
    }
}

impl Readiness {
    pub fn watch(api: &Api) -> Self {
        const PODS: &str = "/api/v1/namespaces/default/pods";
        let (own, api) = (Self(Arc::default()), api.clone());
        api.list(PODS).iter().for_each(|pod| own.see(pod, false));
        locked(&own.0)
            .values_mut()
            .for_each(|it| it.fewest = it.ready.len());
        let watcher = Self(own.0.clone());
        thread::spawn(move || {
            while Arc::strong_count(&watcher.0) > 1 {
                let events = api.watch(PODS).into_iter().flatten();
                for event in events
                    .take_while(|it| it["type"] != "ERROR" && Arc::strong_count(&watcher.0) > 1)
                {
                    watcher.see(&event["object"], event["type"] == "DELETED");
                }
                thread::sleep(Duration::from_millis(100));
            }
        });
        own
    }

    fn see(&self, pod: &Value, is_gone: bool) {
        if let Some(app) = pod["metadata"]["labels"]["app"].as_str() {
            locked(&self.0)
                .entry(app.into())
                .or_default()
                .see(pod, is_gone);
        }
    }

    pub fn by_app(&self) -> BTreeMap<String, ReadyHistory> {
        locked(&self.0).clone()
    }
}
