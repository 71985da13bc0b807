//! Stops a pod's containers through the runtime, in the steps that a kubelet takes.

use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;
use tokio::{
    sync::watch,
    time::{Instant, timeout_at},
};
use winddown_core::{
    model::{Pod, Version},
    plan::{observed::StoppedBy, stopping::runtime_seconds},
};

use super::{Run, hook};
use crate::cri::{Container, persist};

/// Every preStop hook starts at once. A sidecar's signal waits for the main containers and for
/// later sidecars.
///
/// A stop that the kubelet or an earlier agent began keeps its clock. Nothing shows how far the
/// kubelet got with a hook, so that runs again, as Kubernetes allows.
///
/// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/kuberuntime/kuberuntime_container.go#L861-L965>
pub(super) async fn stop(run: &Run, pod: &Pod, mut running: Vec<Container>, grace_seconds: i64) {
    let told = run.journal.told(pod);
    let since =
        |(time, _): (Timestamp, _)| Duration::try_from(Timestamp::now().duration_since(time)).ok();
    let spent = told.and_then(since).unwrap_or_default();
    let own_grace = Duration::from_secs(pod.grace_seconds().unsigned_abs());
    let grace =
        Duration::from_secs(grace_seconds.unsigned_abs()).min(own_grace.saturating_sub(spent));
    let deadline = Instant::now() + grace;
    let mut has_hooks = !matches!(told, Some((_, StoppedBy::Runtime)));
    if pod.runs_to_completion() && !running.is_empty() {
        // Its hook can end it too, and no later agent may take that for finished work.
        run.journal.tell(pod, StoppedBy::Runtime);
        run.journal.save();
    }

    // The kubelet may have been starting a container when the fence went up.
    while !running.is_empty() {
        let sidecars: Vec<&str> = pod
            .spec
            .sidecars()
            .rev()
            .map(|sidecar| sidecar.name.as_str())
            .collect();
        // Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/kuberuntime/kuberuntime_termination_order.go#L43-L118>
        let turn_of = |it: &Container| {
            sidecars
                .iter()
                .position(|name| *name == it.name())
                .map_or(0, |at| at + 1)
        };
        let unfinished = watch::Sender::new(running.iter().map(turn_of).collect::<Vec<usize>>());
        let stop_one = |(at, container)| {
            let (turn, unfinished) = (turn_of(container), &unfinished);
            async move {
                if has_hooks
                    && let Err(fault) =
                        hook::pre_stop(&run.runtime, container, spent, deadline).await
                {
                    run.journal.note(format!(
                        "The preStop hook of {} in {} failed: {fault:#}.",
                        container.name(),
                        pod.key()
                    ));
                }
                let mut others = unfinished.subscribe();
                _ = timeout_at(
                    deadline,
                    others.wait_for(|turns| turns.iter().all(|other| *other >= turn)),
                )
                .await;
                run.journal.tell(pod, StoppedBy::Runtime);
                persist(|| {
                    run.runtime.stop(
                        container,
                        runtime_seconds(seconds_until(deadline), Version::NEWEST),
                    )
                })
                .await;
                unfinished.send_modify(|turns| turns[at] = usize::MAX);
            }
        };
        join_all(running.iter().enumerate().map(stop_one)).await;
        has_hooks = false;
        running = persist(|| run.runtime.running(Some(pod.kubelet_uid()))).await;
        running.retain(|_| !run.is_cancelled());
    }
}

/// Rounded up, because a kubelet counts only the whole seconds that have passed.
pub(super) fn seconds_until(deadline: Instant) -> i64 {
    deadline
        .saturating_duration_since(Instant::now())
        .as_secs_f64()
        .ceil() as i64
}
