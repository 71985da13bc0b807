//! The API server's AdmissionReview of an eviction, and the answer to it.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::{Value, json};
use winddown_cluster::ORDERED_ANNOTATION;
use winddown_core::model::Text;

pub const SELF_TEST_ANNOTATION: &str = "winddown/self-test";
/// Replicas of two releases can run side by side, so these words are fixed.
pub const SELF_TEST_ANSWER: &str = "the gate answers its self-test";

#[derive(Debug, PartialEq)]
pub enum Decision {
    /// The self-test is refused, to prove that the webhook was asked.
    SelfTest,
    /// Its turn is still to come.
    Held(String),
    /// The leader evicts it with a shorter grace. Once a pod is stopping, no later request hurries
    /// it.
    TakenOver(String),
    InTurn,
    /// Nobody drains its node, or the drain does not take it.
    NotDrained,
    /// From winddown, for winddown's own pod, or a dry run.
    Exempt,
    UnknownPod,
    Unsure(String),
}

impl Decision {
    /// For metrics.
    pub fn label(&self) -> &'static str {
        match self {
            Self::SelfTest => "self-test",
            Self::Held(_) => "held",
            Self::TakenOver(_) => "taken-over",
            Self::InTurn => "in-turn",
            Self::NotDrained => "not-drained",
            Self::Exempt => "exempt",
            Self::UnknownPod => "unknown-pod",
            Self::Unsure(_) => "unsure",
        }
    }
}

#[derive(Debug)]
pub struct Eviction {
    pub namespace: Text,
    pub name: Text,
    /// The pod's, if the sender named it.
    pub uid: Option<Text>,
    pub grace_seconds: Option<i64>,
    pub is_dry_run: bool,
    pub is_ordered: bool,
    pub is_self_test: bool,
}

pub struct Review {
    uid: Text,
    /// Or why this is not an eviction that can be judged.
    pub eviction: Result<Eviction, String>,
}

#[derive(Deserialize)]
struct Envelope<Request> {
    request: Request,
}

#[derive(Deserialize)]
struct Identified {
    uid: Text,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request {
    namespace: Text,
    name: Text,
    sub_resource: Option<Text>,
    dry_run: Option<bool>,
    object: Option<Object>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Object {
    metadata: Option<Metadata>,
    delete_options: Option<DeleteOptions>,
}

#[derive(Deserialize)]
struct Metadata {
    annotations: Option<HashMap<Text, Text>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct DeleteOptions {
    grace_period_seconds: Option<i64>,
    dry_run: Option<Vec<Text>>,
    preconditions: Option<Preconditions>,
}

#[derive(Deserialize)]
struct Preconditions {
    uid: Option<Text>,
}

/// Whether it can name an object, and so stand in a path of the API.
pub fn is_name(text: &str) -> bool {
    let is_plain = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit();
    text.len() <= 253
        && text.starts_with(is_plain)
        && text
            .chars()
            .all(|it| is_plain(it) || it == '-' || it == '.')
}

impl Review {
    /// Fails only if there is no UID to answer to.
    pub fn parse(body: &[u8]) -> serde_json::Result<Self> {
        let Envelope {
            request: Identified { uid },
        } = serde_json::from_slice(body)?;
        let request =
            serde_json::from_slice::<Envelope<Request>>(body).map_err(|fault| fault.to_string());
        Ok(Self {
            uid,
            eviction: request.and_then(|envelope| envelope.request.into_eviction()),
        })
    }

    pub fn answer(&self, decision: &Decision) -> Value {
        // Any code but 429 is fatal to kubectl, and `retryAfterSeconds` makes its client retry past
        // `--timeout`.
        let refuse = |message: &str| {
            let status = json!({"status": "Failure", "code": 429, "reason": "TooManyRequests", "message": message});
            json!({"allowed": false, "status": status})
        };
        let mut response = match decision {
            Decision::SelfTest => refuse(SELF_TEST_ANSWER),
            Decision::Held(message) | Decision::TakenOver(message) => refuse(message),
            Decision::Unsure(why) => {
                json!({"allowed": true, "warnings": [format!("winddown keeps no order: {why}")]})
            }
            _ => json!({"allowed": true}),
        };
        response["uid"] = self.uid.as_str().into();
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
    }
}

impl Request {
    fn into_eviction(self) -> Result<Eviction, String> {
        if self.sub_resource.is_some_and(|it| it != "eviction") {
            return Err("this is not an eviction".to_owned());
        }
        if !is_name(&self.namespace) || !is_name(&self.name) {
            return Err("no pod can have this name".to_owned());
        }
        let Object {
            metadata,
            delete_options,
        } = self.object.unwrap_or_default();
        let annotations = metadata.and_then(|it| it.annotations).unwrap_or_default();
        let is_marked = |key: &str| annotations.get(key).is_some_and(|value| value == "true");
        let options = delete_options.unwrap_or_default();
        Ok(Eviction {
            namespace: self.namespace,
            name: self.name,
            uid: options.preconditions.and_then(|it| it.uid),
            grace_seconds: options.grace_period_seconds,
            // kubectl's dry run shows only in the options.
            is_dry_run: self.dry_run == Some(true)
                || options.dry_run.is_some_and(|modes| !modes.is_empty()),
            is_ordered: is_marked(ORDERED_ANNOTATION),
            is_self_test: is_marked(SELF_TEST_ANNOTATION),
        })
    }
}
