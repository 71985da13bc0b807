//! Why one container of a pod stopped.

use super::{Event, History, PodState, Stop, StopCause, Traces, ends::KUBELET, history::Exit};
use crate::model::{PodPhase, Text};

/// A kubelet reports a reboot within this time of finding its containers gone.
const BOOT_SECONDS: i64 = 300;

/// The container that the kubelet has stopped for a failed probe.
///
/// Upstream, `computePodActions`: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/kuberuntime/kuberuntime_manager.go>
fn probed(event: &Event) -> Option<&str> {
    let (before, after) = event
        .message
        .split_once(" failed ")
        .filter(|_| event.reason == "Killing")?;
    before
        .rsplit(' ')
        .next()
        .filter(|_| after.contains(" probe"))
}

fn of_probe(event: &Event, container: &str, traces: &Traces) -> Stop {
    let own = traces.object.and_then(|it| {
        it.signs
            .spec
            .containers
            .iter()
            .find(|it| it.name == container)
    });
    let probe = own.map(|it| {
        if event.message.contains("startup probe") {
            &it.startup_probe
        } else {
            &it.liveness_probe
        }
    });
    let stop = Stop::of(traces);
    Stop {
        container: container.into(),
        at: event.last(),
        cause: StopCause::Probe,
        by: Some(KUBELET.into()),
        grace_seconds: probe
            .and_then(|it| it.termination_grace_period_seconds)
            .or(stop.requested_grace_seconds),
        evidence: vec![event.describe()],
        ..stop
    }
}

fn of_exit(
    container: &Text,
    exit: &Exit,
    restarts: i32,
    traces: &Traces,
    history: &History,
) -> Stop {
    let is_during_run = |event: &&Event| {
        event.reason == "Killing"
            && event.last() > exit.started_at
            && event
                .first()
                .zip(exit.finished_at)
                .is_none_or(|it| it.0 <= it.1)
    };
    let killings = || traces.events.iter().copied().filter(is_during_run);
    // As for a resize or a changed image.
    let is_restart = |it: &&Event| {
        it.message.starts_with(&format!("Container {container} "))
            || it.message == "FailedPostStartHook"
    };
    let mut stop = Stop {
        container: container.clone(),
        ..Stop::of(traces)
    };
    let is_boot = |event: &&Event| {
        let gap = event
            .last()
            .zip(exit.finished_at)
            .map(|(boot, end)| (boot.as_second() - end.as_second()).abs());
        event.reason == "Rebooted"
            && event.object.name == stop.node
            && !exit.is_known()
            && gap.is_some_and(|it| it <= BOOT_SECONDS)
    };
    if exit.reason == "OOMKilled" {
        (stop.cause, stop.by, stop.grace_seconds) =
            (StopCause::OutOfMemory, Some("the kernel".into()), Some(0));
    } else if let Some(event) = killings().find(|it| probed(it) == Some(container)) {
        stop = of_probe(event, container, traces);
    } else if let Some(event) = killings().find(is_restart) {
        stop.by = Some(KUBELET.into());
        stop.evidence.push(event.describe());
    } else if let Some(event) = history.events.iter().find(is_boot) {
        stop.cause = StopCause::Shutdown;
        stop.evidence.push(event.describe());
    }
    (stop.at, stop.killed) = (exit.finished_at, exit.was_killed());
    stop.evidence.push(format!(
        "container {container}: exit code {} ({}); restarts so far: {restarts}",
        exit.exit_code, exit.reason
    ));
    stop
}

/// A pod keeps only the last exit of each container, and the one before that while it waits.
fn exits(
    PodState { pod, signs }: &PodState,
    has_ended: bool,
) -> impl Iterator<Item = (&Text, &Exit, i32)> {
    let status = &signs.status;
    let statuses = status
        .container_statuses
        .iter()
        .map(|it| (it, false))
        .chain(status.init_container_statuses.iter().map(|it| (it, true)));
    statuses.flat_map(move |(status, is_init)| {
        let is_done = move |it: &&Exit| it.exit_code == 0 && (is_init || pod.runs_to_completion());
        let current = status.state.terminated.as_ref().filter(|it| {
            // In a pod that has failed, an init container may be the cause.
            let has_succeeded = pod.status.phase == PodPhase::Succeeded;
            let is_sidecar_of_finished_pod =
                is_init && (has_succeeded || pod.is_finished() && it.exit_code > 128);
            let went_with_pod = has_ended || pod.is_terminating() || is_sidecar_of_finished_pod;
            it.reason == "OOMKilled" || !went_with_pod
        });
        let earlier = status
            .last_state
            .terminated
            .as_ref()
            .filter(|it| it.finished_at.is_some());
        current
            .into_iter()
            .chain(earlier)
            .filter(move |it| !is_done(it))
            .map(|it| (&status.name, it, status.restart_count))
    })
}

/// `has_ended` tells that the containers' present exits are part of the whole pod's end.
pub(super) fn of(traces: &Traces, history: &History, has_ended: bool) -> Vec<Stop> {
    let exits = traces
        .object
        .into_iter()
        .flat_map(|it| exits(it, has_ended));
    let mut stops = Vec::from_iter(
        exits.map(|(name, exit, restarts)| of_exit(name, exit, restarts, traces, history)),
    );
    for (event, container) in traces
        .events
        .iter()
        .filter_map(|it| Some((*it, probed(it)?)))
    {
        let is_told = |it: &Stop| {
            it.cause == StopCause::Probe && it.container == container && it.at >= event.last()
        };
        if !stops.iter().any(is_told) {
            stops.push(of_probe(event, container, traces));
        }
    }
    stops
}
