//! A blocking client for the API server, as its administrator.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};
use ureq::tls::{PemItem, RootCerts, TlsConfig};
use ureq::{Agent, Body, http};

use crate::API_SERVER;
use crate::daemons::locked;

pub(crate) const ADMIN_TOKEN: &str = "testbed-admin";
const JSON: &str = "application/json";
/// Enough requests in flight to keep the API server busy while each waits for etcd.
const WRITERS: usize = 16;

/// The API server's answer. A body that is not JSON comes as a string.
#[derive(Clone, Debug)]
pub struct Reply {
    pub status: u16,
    pub body: Value,
}

/// Paths are the API's own, such as `/api/v1/namespaces/default/pods/web`. Unless a method says
/// otherwise, it panics when the request is refused.
#[derive(Clone)]
pub struct Api {
    agent: Agent,
    /// Discovery documents by API version.
    resources: Arc<Mutex<HashMap<String, Value>>>,
}

impl Api {
    pub(crate) fn new(trusted_pem: &[u8]) -> Self {
        let trusted = ureq::tls::parse_pem(trusted_pem).filter_map(|item| match item {
            Ok(PemItem::Certificate(certificate)) => Some(certificate),
            _ => None,
        });
        #[allow(
            deprecated,
            reason = "post-quantum key exchange is of no use on loopback"
        )]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::from(trusted))
            .unversioned_rustls_crypto_provider(provider);
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .http_status_as_error(false)
            .max_idle_connections(2 * WRITERS)
            .max_idle_connections_per_host(2 * WRITERS)
            .timeout_connect(Some(Duration::from_secs(30)));
        Self {
            agent: config.build().new_agent(),
            resources: Arc::default(),
        }
    }

    fn open(
        &self,
        method: &str,
        path: &str,
        kind: &str,
        body: &Value,
    ) -> Result<http::Response<Body>, ureq::Error> {
        let request = http::Request::builder()
            .method(method)
            .uri(format!("{API_SERVER}{path}"))
            .header("Authorization", format!("Bearer {ADMIN_TOKEN}"))
            .header("Content-Type", kind);
        match body {
            Value::Null => self.agent.run(request.body(())?),
            body => self.agent.run(request.body(body.to_string())?),
        }
    }

    /// Sends a body of the given media type, or none for `null`. Only a failure to get an answer is
    /// an error.
    pub fn send(
        &self,
        method: &str,
        path: &str,
        media_type: &str,
        body: &Value,
    ) -> Result<Reply, ureq::Error> {
        let mut response = self.open(method, path, media_type, body)?;
        let bytes = response
            .body_mut()
            .with_config()
            .limit(u64::MAX)
            .read_to_vec()?;
        let body = serde_json::from_slice(&bytes)
            .unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into());
        Ok(Reply {
            status: response.status().as_u16(),
            body,
        })
    }

    /// Sends JSON, and returns the answer even if it is a refusal.
    #[track_caller]
    pub fn request(&self, method: &str, path: &str, body: &Value) -> Reply {
        match self.send(method, path, JSON, body) {
            Ok(reply) => reply,
            Err(error) => panic!("{method} {path}: {error}"),
        }
    }

    #[track_caller]
    fn demand(&self, method: &str, path: &str, media_type: &str, body: &Value) -> Value {
        match self.send(method, path, media_type, body) {
            Ok(Reply {
                status: 200..300,
                body,
            }) => body,
            Ok(Reply { status, body }) => panic!(
                "{method} {path}: {status} {}",
                body.get("message").unwrap_or(&body)
            ),
            Err(error) => panic!("{method} {path}: {error}"),
        }
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.demand("GET", path, JSON, &Value::Null)
    }

    /// The object, or `None` if it does not exist.
    #[track_caller]
    pub fn find(&self, path: &str) -> Option<Value> {
        match self.request("GET", path, &Value::Null) {
            Reply { status: 200, body } => Some(body),
            Reply { status: 404, .. } => None,
            Reply { status, body } => panic!("GET {path}: {status} {body}"),
        }
    }

    /// The object, or `None` for any failure. For waiting on a server that may be down.
    pub(crate) fn probe(&self, path: &str) -> Option<Value> {
        self.send("GET", path, JSON, &Value::Null)
            .ok()
            .filter(|reply| reply.status == 200)
            .map(|reply| reply.body)
    }

    /// The pod, or `None` if it does not exist.
    #[track_caller]
    pub fn pod(&self, namespace: &str, name: &str) -> Option<Value> {
        self.find(&format!("/api/v1/namespaces/{namespace}/pods/{name}"))
    }

    /// The items of a collection.
    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        match self.get(path)["items"].take() {
            Value::Array(items) => items,
            _ => panic!("{path} is not a collection"),
        }
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: &Value) -> Value {
        self.demand("POST", path, JSON, body)
    }

    /// Applies a JSON merge patch.
    #[track_caller]
    pub fn patch(&self, path: &str, patch: &Value) -> Value {
        self.demand("PATCH", path, "application/merge-patch+json", patch)
    }

    /// Asks for deletion, without waiting for it. Add `?gracePeriodSeconds=0` to force it.
    #[track_caller]
    pub fn delete(&self, path: &str) -> Value {
        self.demand("DELETE", path, JSON, &Value::Null)
    }

    /// Creates an object, in `default` if it needs a namespace and names none.
    #[track_caller]
    pub fn create(&self, object: &Value) -> Value {
        self.post(&self.collection_of(object), object)
    }

    /// Creates many objects at once, in no particular order.
    pub fn create_all(&self, objects: &[Value]) {
        in_parallel(objects, |object| drop(self.create(object)));
    }

    /// As [`Self::create_all`], and then writes each one's status, which creation drops.
    pub fn create_all_with_status(&self, objects: &[Value]) {
        in_parallel(objects, |object| {
            self.create(object);
            self.patch(
                &format!("{}/status", self.path_of(object)),
                &json!({"status": object["status"]}),
            );
        });
    }

    /// Creates or updates an object by server-side apply.
    #[track_caller]
    pub fn apply(&self, object: &Value) -> Value {
        let path = format!("{}?fieldManager=testbed&force=true", self.path_of(object));
        self.demand("PATCH", &path, "application/apply-patch+yaml", object)
    }

    /// Applies each document of a YAML text, in order.
    #[track_caller]
    pub fn apply_yaml(&self, text: &str) {
        for object in serde_saphyr::from_multiple::<Value>(text).expect("the manifest is not YAML")
        {
            self.apply(&object);
        }
    }

    /// The path of an object that has `apiVersion`, `kind` and a name.
    #[track_caller]
    pub fn path_of(&self, object: &Value) -> String {
        format!(
            "{}/{}",
            self.collection_of(object),
            text_at(object, "/metadata/name")
        )
    }

    #[track_caller]
    fn collection_of(&self, object: &Value) -> String {
        let (version, kind) = (text_at(object, "/apiVersion"), text_at(object, "/kind"));
        let root = format!(
            "/{}/{version}",
            if version.contains('/') { "apis" } else { "api" }
        );
        let collection = |discovery: &Value| {
            let mut resources = discovery["resources"].as_array()?.iter();
            let resource = resources
                .find(|one| one["kind"] == kind && !text_at(one, "/name").contains('/'))?;
            let plural = text_at(resource, "/name");
            let namespace = object["metadata"]["namespace"]
                .as_str()
                .unwrap_or("default");
            Some(match resource["namespaced"].as_bool()? {
                true => format!("{root}/namespaces/{namespace}/{plural}"),
                false => format!("{root}/{plural}"),
            })
        };
        let mut known = locked(&self.resources);
        // The kind of a new CustomResourceDefinition takes a moment to be served.
        for attempt in 0..20 {
            if let Some(path) = known.get(version).and_then(collection) {
                return path;
            }
            thread::sleep(attempt * Duration::from_millis(50));
            known.insert(version.to_owned(), self.find(&root).unwrap_or_default());
        }
        panic!("the API server has no {kind} in {version}")
    }

    /// The events of a collection, starting with its present members, until the connection ends.
    pub fn watch(&self, path: &str) -> Result<impl Iterator<Item = Value> + use<>, ureq::Error> {
        let path = format!(
            "{path}{}watch=true&resourceVersion=0",
            if path.contains('?') { '&' } else { '?' }
        );
        let response = self.open("GET", &path, JSON, &Value::Null)?;
        if !response.status().is_success() {
            return Err(ureq::Error::StatusCode(response.status().as_u16()));
        }
        let lines = BufReader::new(response.into_body().into_reader()).lines();
        Ok(lines.map_while(|line| serde_json::from_str(&line.ok()?).ok()))
    }
}

#[track_caller]
pub(crate) fn text_at<'a>(object: &'a Value, pointer: &str) -> &'a str {
    match object.pointer(pointer).and_then(Value::as_str) {
        Some(text) => text,
        None => panic!("no {pointer} in {object}"),
    }
}

/// Whether a pod or a node has the condition `Ready`.
pub(crate) fn is_ready(object: &Value) -> bool {
    let mut conditions = object["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten();
    conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
}

fn in_parallel(objects: &[Value], write: impl Fn(&Value) + Sync) {
    thread::scope(|scope| {
        for share in objects.chunks(objects.len().div_ceil(WRITERS).max(1)) {
            scope.spawn(|| share.iter().for_each(&write));
        }
    });
}
