//! Finds out whether the API server really asks the gate, which under `failurePolicy: Ignore`
//! nothing else shows.
//!
//! It sends a dry run of an eviction for a pod that does not exist. Admission comes first, so the
//! answer is the gate's refusal if the gate was asked, and "not found" if it was skipped.

use std::{sync::Arc, time::Duration};

use http::Method;
use serde_json::json;
use tracing::info;
use winddown_core::model::Meta;

use crate::{Controller, NAME, events::Event, registration::WEBHOOK_NAME};

pub const ANNOTATION: &str = "winddown/self-test";
pub const ANSWER: &str = "the gate answers its self-test";
const POD: &str = "winddown-self-test";
const WHILE_PASSING: Duration = Duration::from_secs(10);
const WHILE_FAILING: Duration = Duration::from_secs(1);
/// A new replica takes some seconds to join its Service.
const FAILURES_BEFORE_WARNING: u32 = 10;
/// About ten minutes.
const FAILURES_BETWEEN_WARNINGS: u32 = 600;

pub async fn repeat(controller: Arc<Controller>) {
    while controller.served.current().is_none() {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    let mut failures = 0u32;
    loop {
        let outcome = probe(&controller).await;
        let was_reached = controller.metrics.reached.set(outcome.is_ok().into()) == 1;
        failures = if outcome.is_ok() {
            0
        } else {
            failures.wrapping_add(1)
        };
        match outcome {
            Ok(()) if !was_reached => info!("the API server asks the gate"),
            Err(why) if failures % FAILURES_BETWEEN_WARNINGS == FAILURES_BEFORE_WARNING => {
                let webhook = Meta {
                    name: NAME.into(),
                    ..Meta::default()
                };
                let message = format!("Evictions may pass in no order: {why}");
                controller.events.push(Event::warning(
                    "ValidatingWebhookConfiguration",
                    &webhook,
                    "GateSkipped",
                    message,
                ));
            }
            _ => {}
        }
        tokio::time::sleep(if failures == 0 {
            WHILE_PASSING
        } else {
            WHILE_FAILING
        })
        .await;
    }
}

async fn probe(controller: &Controller) -> Result<(), String> {
    let namespace = &controller.namespace;
    let eviction = json!({
        "apiVersion": "policy/v1", "kind": "Eviction",
        "metadata": {"namespace": namespace, "name": POD, "annotations": {ANNOTATION: "true"}},
    });
    let path = format!("/api/v1/namespaces/{namespace}/pods/{POD}/eviction?dryRun=All");
    match controller
        .cluster
        .send(Method::POST, &path, "application/json", &eviction)
        .await
    {
        Err(fault) if fault.message.contains(ANSWER) => Ok(()),
        Err(fault) if fault.code != Some(404) => Err(format!("the self-test failed: {fault}")),
        _ => Err(format!(
            "the API server skips {WEBHOOK_NAME}. Check that it can reach the controller's address; its log names the cause"
        )),
    }
}
