//! Finds out whether the API server really calls the webhook, which under `failurePolicy: Ignore`
//! nothing else shows.
//!
//! It sends a dry run of an eviction for a pod that does not exist. Admission comes first, so the
//! answer is the webhook's refusal if it was called, and "not found" if it was skipped.

use std::{sync::Arc, time::Duration};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::DeleteOptions;
use tracing::info;
use winddown_core::model::Meta;

use crate::{
    objects::webhook_kind,
    options::NAME,
    registration::WEBHOOK_NAME,
    replica::Controller,
    review::{SELF_TEST_ANNOTATION, SELF_TEST_ANSWER},
};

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
            Ok(()) if !was_reached => info!("the API server calls the webhook"),
            Err(why) if failures % FAILURES_BETWEEN_WARNINGS == FAILURES_BEFORE_WARNING => {
                let webhook = Meta {
                    name: NAME.into(),
                    ..Meta::default()
                };
                let message = format!("Evictions may pass in no order: {why}");
                controller.events.warning(
                    &webhook_kind(controller.options.is_mutating),
                    &webhook,
                    "GateSkipped",
                    message,
                );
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
    let options = DeleteOptions {
        dry_run: Some(vec!["All".into()]),
        ..DeleteOptions::default()
    };
    let pod = controller.cluster.pod(&controller.namespace, POD);
    match pod.evict(SELF_TEST_ANNOTATION, options).await {
        Err(fault) if fault.message.contains(SELF_TEST_ANSWER) => Ok(()),
        Err(fault) if fault.code != Some(404) => Err(format!("the self-test failed: {fault}")),
        _ => Err(format!(
            "the API server skips {WEBHOOK_NAME}. Check that it can reach the controller's address; its log names the cause"
        )),
    }
}
