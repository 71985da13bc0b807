//! The requests that change a cluster. None is retried here: the caller knows how long it can wait.

use std::{sync::Arc, time::Duration};

use http::{Method, Request, header::CONTENT_TYPE};
use kube::Client;
use serde_json::{Value, json};
use winddown_core::model::Pod;
use winddown_input::Converter;

use crate::ApiError;

/// On an Eviction: its sender keeps the order itself, so the controller's gate lets it pass.
pub const ORDERED_ANNOTATION: &str = "winddown/ordered";
/// A webhook may take 30 s.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(35);

/// Cheap to clone.
#[derive(Clone)]
pub struct Cluster {
    pub(crate) client: Client,
    pub(crate) converter: Arc<Converter>,
    timeout: Duration,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct StopOptions {
    /// `None` leaves the pod its own.
    pub grace_seconds: Option<i64>,
    pub dry_run: bool,
}

impl Cluster {
    pub fn new(client: Client) -> Self {
        Self {
            client,
            converter: Arc::default(),
            timeout: REQUEST_TIMEOUT,
        }
    }

    /// The same connection, giving up on each request after this long.
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self {
            timeout,
            ..self.clone()
        }
    }

    pub(crate) fn with_client(&self, client: Client) -> Self {
        Self {
            client,
            ..self.clone()
        }
    }

    /// It retries nothing by itself.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// Gives the answer's text.
    pub async fn get(&self, path: &str) -> Result<String, ApiError> {
        self.send(Method::GET, path, "application/json", &Value::Null)
            .await
    }

    pub async fn cordon(&self, node: &str, dry_run: bool) -> Result<(), ApiError> {
        let path = format!(
            "/api/v1/nodes/{node}{}",
            if dry_run { "?dryRun=All" } else { "" }
        );
        self.patch(&path, &json!({"spec": {"unschedulable": true}}))
            .await
            .map(drop)
    }

    /// Success means that the pod has begun to stop, not that it has gone.
    pub async fn evict(&self, pod: &Pod, options: StopOptions) -> Result<(), ApiError> {
        let eviction = json!({
            "apiVersion": "policy/v1", "kind": "Eviction",
            "metadata": {"namespace": pod.meta.namespace, "name": pod.meta.name, "annotations": {ORDERED_ANNOTATION: "true"}},
            "deleteOptions": delete_options(pod, options),
        });
        self.send(
            Method::POST,
            &format!("{}/eviction", path_of(pod)),
            "application/json",
            &eviction,
        )
        .await
        .map(drop)
    }

    /// Passes every budget.
    pub async fn delete(&self, pod: &Pod, options: StopOptions) -> Result<(), ApiError> {
        self.send(
            Method::DELETE,
            &path_of(pod),
            "application/json",
            &delete_options(pod, options),
        )
        .await
        .map(drop)
    }

    /// Applies a strategic merge patch to a built-in object, and gives the answer's JSON.
    pub async fn patch(&self, path: &str, patch: &Value) -> Result<String, ApiError> {
        self.send(
            Method::PATCH,
            path,
            "application/strategic-merge-patch+json",
            patch,
        )
        .await
    }

    /// Any request; `null` sends no body. Gives the answer's JSON.
    pub async fn send(
        &self,
        method: Method,
        path: &str,
        media_type: &str,
        body: &Value,
    ) -> Result<String, ApiError> {
        let body = if body.is_null() {
            Vec::new()
        } else {
            body.to_string().into_bytes()
        };
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header(CONTENT_TYPE, media_type)
            .body(body);
        self.request(request).await
    }

    /// Sends a request that kube has built, and gives the answer's text.
    pub async fn request(
        &self,
        request: Result<Request<Vec<u8>>, impl ToString>,
    ) -> Result<String, ApiError> {
        let reply = self
            .client
            .request_text(request.map_err(ApiError::unanswered)?);
        let silence = |_| {
            ApiError::unanswered(format!(
                "cannot reach the API server: no answer within {:?}",
                self.timeout
            ))
        };
        Ok(tokio::time::timeout(self.timeout, reply)
            .await
            .map_err(silence)??)
    }
}

fn path_of(pod: &Pod) -> String {
    format!(
        "/api/v1/namespaces/{}/pods/{}",
        pod.meta.namespace, pod.meta.name
    )
}

/// The UID keeps a retry from hitting a successor of the same name.
fn delete_options(pod: &Pod, options: StopOptions) -> Value {
    json!({
        "preconditions": {"uid": pod.meta.uid},
        "gracePeriodSeconds": options.grace_seconds,
        "dryRun": options.dry_run.then_some(["All"]),
    })
}
