//! An API server in memory, for tests that run on tokio's paused clock. Internal.
//!
//! It stores objects, serves lists and watches, and applies the Eviction API's rules. Its kubelet
//! lets every pod use all of its grace, as a plan assumes. A test adds faults with [`Api::script`].

mod controllers;
mod objects;
mod server;
mod store;

use std::{convert::Infallible, sync::Arc, time::Duration};

pub use controllers::{CRASHES, START_SECONDS, deployment, is_serving};
pub use fastrand::Rng;
pub use objects::*;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::Instant;
use winddown_cluster::{Clock, Cluster, read::Wants};
use winddown_core::{
    model::{Snapshot, Timestamp},
    surge::OutagePolicy,
};
use winddown_input::{Loader, Options};

use crate::store::{Key, Store};

/// A request as the server saw it.
#[derive(Clone, Debug)]
pub struct Call {
    /// As in RBAC: `get`, `list`, `watch`, `create`, `update`, `patch` or `delete`.
    pub verb: &'static str,
    /// As in RBAC, such as `pods/eviction`.
    pub resource: String,
    pub namespace: String,
    pub name: String,
    pub query: Vec<(String, String)>,
    pub body: Value,
}

impl Call {
    pub fn is(&self, verb: &str, resource: &str) -> bool {
        self.verb == verb && self.resource == resource
    }

    pub fn evicts(&self, pod: &str) -> bool {
        self.resource == "pods/eviction" && self.name == pod
    }

    pub fn parameter(&self, name: &str) -> Option<&str> {
        let found = self.query.iter().find(|(key, _)| key == name);
        found.map(|(_, value)| value.as_str())
    }
}

pub enum Fault {
    Refuse(u16, &'static str),
    /// The request is carried out after this many seconds.
    Delay(u64),
    /// The request is carried out, and never answered.
    LoseAnswer,
    Silence,
}

/// A pod was told to stop.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stop {
    pub pod: String,
    /// From when the server was made, to the nearest second.
    pub second: i64,
    pub grace: i64,
}

type Script = Box<dyn FnMut(&Call) -> Option<Fault> + Send>;

#[derive(Clone)]
pub struct Api(Arc<Shared>);

struct Shared {
    store: Mutex<Store>,
    script: Mutex<Script>,
    calls: Mutex<Vec<Call>>,
    stops: Mutex<Vec<(Instant, Stop)>>,
    began: Instant,
    began_at: Timestamp,
}

impl Api {
    pub fn with(objects: impl IntoIterator<Item = Value>) -> Self {
        let api = Self(Arc::new(Shared {
            store: Mutex::default(),
            script: Mutex::new(Box::new(|_| None)),
            calls: Mutex::default(),
            stops: Mutex::default(),
            began: Instant::now(),
            began_at: Timestamp::now(),
        }));
        objects.into_iter().for_each(|object| api.put(object));
        api
    }

    pub fn cluster(&self) -> Cluster {
        let api = self.clone();
        let service = tower::service_fn(move |request| {
            let api = api.clone();
            async move { Ok::<_, Infallible>(api.serve(request).await) }
        });
        Cluster::new(kube::Client::new(service, "default"))
    }

    /// In step with the times that the server writes.
    pub fn clock(&self) -> Clock {
        Clock::Steady(self.0.began_at.as_millisecond(), self.0.began)
    }

    /// What a plan would read now.
    pub async fn snapshot(&self) -> Snapshot {
        let (mut loader, wants) = (Loader::default(), Wants::of_drain(OutagePolicy::Avoid));
        let cluster = self.cluster();
        cluster.read(&mut loader, &wants, &|_| {}).await.unwrap();
        loader.into_snapshot(&Options::default()).unwrap()
    }

    /// It is asked about each request, in place of any earlier script.
    pub fn script(&self, script: impl FnMut(&Call) -> Option<Fault> + Send + 'static) {
        *self.0.script.lock() = Box::new(script);
    }

    pub fn put(&self, object: Value) {
        self.0.store.lock().put(Key::of(&object), object);
    }

    /// Names in these methods are unique among their kind.
    pub fn get(&self, plural: &str, name: &str) -> Option<Value> {
        let store = self.0.store.lock();
        store.get(&store.named(plural, name)?).cloned()
    }

    pub fn all(&self, plural: &str) -> Vec<Value> {
        self.0.store.lock().all(plural).cloned().collect()
    }

    pub fn merge(&self, plural: &str, name: &str, patch: Value) {
        let object = self.get(plural, name).expect("the object exists");
        self.put(merged(object, patch));
    }

    pub fn remove(&self, plural: &str, name: &str) {
        let mut store = self.0.store.lock();
        let key = store.named(plural, name).expect("the object exists");
        store.remove(&key);
    }

    pub fn cordon(&self, node: &str) {
        self.merge("nodes", node, json!({"spec": {"unschedulable": true}}));
    }

    pub fn calls(&self, keep: impl Fn(&Call) -> bool) -> Vec<Call> {
        let calls = self.0.calls.lock();
        calls.iter().filter(|it| keep(it)).cloned().collect()
    }

    /// By the pod's name.
    pub fn stops(&self) -> Vec<Stop> {
        let stops = self.0.stops.lock();
        let mut stops: Vec<_> = stops.iter().map(|(_, it)| it.clone()).collect();
        stops.sort();
        stops
    }

    pub fn stop_of(&self, pod: &str) -> Option<(Instant, Stop)> {
        let stops = self.0.stops.lock();
        stops.iter().find(|(_, it)| it.pod == pod).cloned()
    }

    /// Only a pod's first stop is kept, as a runtime signals a container once.
    pub fn note_stop(&self, pod: &str, grace: i64) {
        if self.stop_of(pod).is_none() {
            let stop = Stop {
                pod: pod.into(),
                second: self.0.began.elapsed().as_secs_f64().round() as i64,
                grace,
            };
            self.0.stops.lock().push((Instant::now(), stop));
        }
    }

    /// Sleeps until the server is this many seconds old.
    pub async fn at(&self, second: u64) {
        tokio::time::sleep_until(self.0.began + Duration::from_secs(second)).await;
    }
}

impl Stop {
    /// From a plan's `namespace/name`.
    pub fn new(key: &str, second: i64, grace: i64) -> Self {
        let pod = key.rsplit('/').next().unwrap_or(key).into();
        Self { pod, second, grace }
    }
}
