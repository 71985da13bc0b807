//! Tells the API what becomes of a pod, where the kubelet cannot.

use jiff::Timestamp;
use serde_json::{Value, json};
use winddown_cluster::{ApiError, Cluster, ErrorKind, StopOptions};
use winddown_core::model::Pod;

use super::items;
use crate::cri::Exit;

/// The kubelet's own words, so that what reads its shutdowns reads the agent's too.
pub const REASON: &str = "Terminated";
pub const MESSAGE: &str = "Pod was terminated in response to imminent node shutdown.";

const FAILED_ANNOTATION: &str = "winddown/failed-for-shutdown";

/// Takes a pod that is about to stop out of its Services, and lets its controller replace it.
pub async fn withdraw(cluster: &Cluster, pod: &Pod, grace_seconds: i64) -> Result<(), ApiError> {
    let mut conditions = vec![condition("Ready", "False", "NodeShutdown")];
    conditions.extend(pod.runs_to_completion().then(disruption));
    write(cluster, pod, json!({"conditions": conditions})).await?;
    if pod.is_replaced_elsewhere() {
        cluster
            .delete(pod, StopOptions::with_grace(grace_seconds.max(1)))
            .await?;
    }
    Ok(())
}

/// Has a running kubelet stop a Job's pod, which it would take for a success if it exited with 0. The
/// kubelet keeps a phase that is final, and looks at the pod at once because an annotation has changed.
///
/// Upstream, `generateAPIPodStatus`: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/kubelet_pods.go>
pub async fn fail(cluster: &Cluster, pod: &Pod) -> Result<(), ApiError> {
    let conditions = [condition("Ready", "False", "NodeShutdown"), disruption()];
    let patch = json!({
        "metadata": {"uid": pod.meta.uid, "annotations": {FAILED_ANNOTATION: "true"}},
        "status": {"phase": "Failed", "reason": REASON, "message": MESSAGE, "conditions": conditions},
    });
    cluster
        .pod(&pod.meta.namespace, &pod.meta.name)
        .patch_status(patch)
        .await
}

/// For a pod whose containers have all ended. One that the kubelet will start again becomes
/// Pending: Failed is final. `succeeded` is for one that finished its work before it was told to
/// stop.
pub async fn conclude(
    cluster: &Cluster,
    pod: &Pod,
    exits: &[Exit],
    succeeded: bool,
) -> Result<(), ApiError> {
    let concluded = async {
        let object: Value = cluster
            .pod(&pod.meta.namespace, &pod.meta.name)
            .get()
            .await?;
        if object["metadata"]["uid"] != pod.meta.uid.as_str() {
            return Ok(());
        }
        if succeeded {
            return write(cluster, pod, json!({"phase": "Succeeded"})).await;
        }
        let is_deleted =
            object["metadata"]["deletionTimestamp"].is_string() || pod.is_replaced_elsewhere();
        let is_final =
            !pod.is_static() && (is_deleted || object["spec"]["restartPolicy"] != "Always");
        if pod.is_static()
            || !matches!(
                object["status"]["phase"].as_str(),
                Some("Succeeded" | "Failed")
            )
        {
            write(cluster, pod, ended(&object["status"], exits, is_final)).await?;
        }
        if is_deleted && !pod.is_static() {
            cluster.delete(pod, StopOptions::with_grace(0)).await?;
        }
        Ok::<(), ApiError>(())
    };
    concluded.await.or_else(|fault| {
        if fault.kind == ErrorKind::NotFound {
            Ok(())
        } else {
            Err(fault)
        }
    })
}

fn ended(old: &Value, exits: &[Exit], is_final: bool) -> Value {
    let mut conditions = ["Ready", "ContainersReady"]
        .map(|name| condition(name, "False", "NodeShutdown"))
        .to_vec();
    conditions.extend(is_final.then(disruption));
    let phase = if is_final { "Failed" } else { "Pending" };
    let mut status =
        json!({"phase": phase, "reason": REASON, "message": MESSAGE, "conditions": conditions});
    for list in ["containerStatuses", "initContainerStatuses"] {
        let mut containers = items(&old[list]).to_vec();
        for container in containers
            .iter_mut()
            .filter(|it| it["state"]["running"].is_object())
        {
            let exit = exits
                .iter()
                .rfind(|exit| container["name"] == exit.container.name());
            let terminated = json!({
                // As the kubelet reports a container that it cannot find.
                "exitCode": exit.map_or(137, |exit| exit.code),
                "reason": REASON,
                "containerID": container["containerID"],
                "startedAt": container["state"]["running"]["startedAt"],
                "finishedAt": exit.map(|exit| exit.time),
            });
            container["state"] = json!({"terminated": terminated});
            (container["ready"], container["started"]) = (false.into(), false.into());
        }
        status[list] = containers.into();
    }
    status
}

fn condition(name: &str, status: &str, reason: &str) -> Value {
    json!({"type": name, "status": status, "reason": reason, "lastTransitionTime": Timestamp::now()})
}

/// A Job's failure policy can tell from this that the pod was not at fault.
fn disruption() -> Value {
    let mut condition = condition("DisruptionTarget", "True", "TerminationByKubelet");
    condition["message"] = MESSAGE.into();
    condition
}

/// The UID cannot change, so the patch fails on a successor of the same name.
async fn write(cluster: &Cluster, pod: &Pod, status: Value) -> Result<(), ApiError> {
    let patch = json!({"metadata": {"uid": pod.meta.uid}, "status": status});
    cluster
        .pod(&pod.meta.namespace, &pod.meta.name)
        .patch_status(patch)
        .await
}
