//! Spends a budget in its status, as the Eviction API does.
//!
//! The disruption controller takes an entry of `disruptedPods` back after two minutes, unless its pod
//! is being deleted by then.
//!
//! Upstream, `DeletionTimeout`: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/controller/disruption/disruption.go>

use serde_json::{Map, Value, json};
use winddown_cluster::{ApiError, Cluster, decode, resource_of};
use winddown_core::model::{Budget, Meta, Text, Timestamp};
use winddown_input::Kind;

const ATTEMPTS: usize = 8;

/// `Err` inside is the budget as it is now, which does not allow it.
pub async fn spend(
    cluster: &Cluster,
    budget: &Meta,
    pods: &[Text],
) -> Result<Result<(), Box<Budget>>, ApiError> {
    let object = cluster.object(
        &resource_of(Kind::PodDisruptionBudget),
        &budget.namespace,
        &budget.name,
    );
    let mut outcome = Ok(());
    for _ in 0..ATTEMPTS {
        let Some(json) = object.find_json().await? else {
            return Ok(Ok(()));
        };
        let (current, written): (Budget, Value) = (decode(&json)?, decode(&json)?);
        let Some(left) = current.allowance_after(pods) else {
            return Ok(Err(Box::new(current)));
        };
        // A pod that is listed already gets a new time, so that it cannot expire before the deletion.
        let now = Timestamp::now().strftime("%FT%TZ").to_string();
        let entries = Map::from_iter(pods.iter().map(|it| (it.to_string(), json!(now))));
        let patch = json!({
            "metadata": {"resourceVersion": written["metadata"]["resourceVersion"]},
            "status": {"disruptionsAllowed": left, "disruptedPods": entries},
        });
        outcome = object.patch_status(patch).await;
        if !outcome.as_ref().is_err_and(|it| it.code == Some(409)) {
            break;
        }
    }
    outcome.map(Ok)
}
