//! Records a shutdown that is not the agent's to carry out. It changes nothing.

use std::{sync::Arc, time::Duration};

use tokio::time::sleep;
use winddown_core::{
    model::Pod,
    plan::{
        Phase, PlannedPod,
        observed::{ShutdownOwner, StoppedBy},
        shutdown::plan_node,
    },
};

use super::Run;
use crate::logind::Logind;

const POLL: Duration = Duration::from_millis(100);

/// Holds the machine up for no longer than the kubelet does. A runtime does not tell when it sent
/// SIGTERM, so the record has only exits.
pub(super) async fn watch(run: &Arc<Run>, owner: ShutdownOwner, logind: Option<Logind>) -> bool {
    let inventory = run.inventory().await;
    let mut pods: Vec<&Pod> = inventory.pods.iter().map(|found| &found.pod).collect();
    let mut phases = plan_node(&inventory.node, pods.iter().copied()).phases;
    if phases.is_empty() {
        let pods = pods
            .iter()
            .map(|pod| PlannedPod::new(pod, 0, None, Default::default()))
            .collect();
        phases.push(Phase {
            start_seconds: 0,
            duration_seconds: 0,
            title: "no plan".to_owned(),
            pods,
        });
    }
    run.journal.plan(&phases, &pods);
    run.publish_in_background();
    let Some(logind) = logind.filter(|_| owner == ShutdownOwner::Kubelet) else {
        return true;
    };

    let kubelet_holds = async || {
        logind
            .holders()
            .await
            .map_or(true, |holders| holders.kubelet)
    };
    // One that has lost its lock still stops pods, and then the agent's lock is what gives it the
    // time.
    let has_lock = kubelet_holds().await;
    loop {
        let is_over = has_lock && !kubelet_holds().await;
        if let Ok(running) = run.runtime.running(None).await {
            let has_ended = |pod: &mut &Pod| {
                running
                    .iter()
                    .all(|container| container.pod_uid() != pod.kubelet_uid())
            };
            for pod in pods.extract_if(.., has_ended).collect::<Vec<_>>() {
                let exits = run
                    .runtime
                    .exits(pod.kubelet_uid(), run.journal.start_time())
                    .await;
                run.journal
                    .ended(pod, &exits.unwrap_or_default(), StoppedBy::Kubelet);
            }
        }
        if is_over || pods.is_empty() {
            return pods.is_empty();
        }
        sleep(POLL).await;
    }
}
