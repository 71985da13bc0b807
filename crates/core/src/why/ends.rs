//! Why a whole pod ended.
//!
//! Upstream, the reasons of `DisruptionTarget`: <https://kubernetes.io/docs/concepts/workloads/pods/disruptions/#pod-disruption-conditions>

use super::{Event, History, Mark, PodState, Stop, StopCause, StopCause::*, Traces};
use crate::{drainer::Drainer, model::Timestamp};

pub(super) const NO_CONDITION: &str = "no DisruptionTarget condition";
/// An event that names no UID is about the pod that began to stop within this time.
const NEAR_SECONDS: i64 = 30;
/// A controller tells of a deletion at once, to the second.
const REPORT_SECONDS: i64 = 2;
/// A kubelet stops its last pod within this time of the start of a shutdown.
const SHUTDOWN_SECONDS: i64 = 300;
pub(super) const KUBELET: &str = "the kubelet";

/// One trace that tells the cause.
struct Sign {
    cause: StopCause,
    by: Option<String>,
    at: Option<Timestamp>,
    evidence: String,
}

/// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/eviction/helpers.go#L41-L66>
fn of_kubelets_message(message: &str) -> Option<StopCause> {
    let causes = [
        ("The node was low on", NodePressure),
        ("The node had condition", NodePressure),
        ("Usage of EmptyDir", StorageLimit),
        ("ephemeral local storage", StorageLimit),
        ("local ephemeral storage", StorageLimit),
        ("node shutdown", Shutdown),
        ("node is shutting down", Shutdown),
        ("critical pod", Preempted),
    ];
    causes
        .into_iter()
        .find(|it| message.contains(it.0))
        .map(|it| it.1)
}

fn of_status(PodState { pod, signs }: &PodState) -> Vec<Sign> {
    let (status, mut found) = (&signs.status, Vec::new());
    // The condition is set before the deletion, which may then fail.
    let conditions = status
        .conditions
        .iter()
        .filter(|_| pod.is_terminating() || pod.is_finished());
    for condition in conditions.filter(|it| it.name == "DisruptionTarget" && it.status == "True") {
        let (cause, by) = match &*condition.reason {
            "EvictionByEvictionAPI" => (Evicted, None),
            "PreemptionByScheduler" | "PreemptionByKubeScheduler" => (Preempted, None),
            "DeletionByTaintManager" | "DeletionByDeviceTaintManager" => {
                (Taint, Some("the taint manager"))
            }
            "DeletionByPodGC" => (Deleted, Some("the pod garbage collector")),
            "TerminationByKubelet" => (
                of_kubelets_message(&condition.message).unwrap_or(Unknown),
                Some(KUBELET),
            ),
            _ => (Unknown, None),
        };
        let evidence = format!(
            "condition DisruptionTarget, {}: {}",
            condition.reason, condition.message
        );
        found.push(Sign {
            cause,
            by: by.map(Into::into),
            at: condition.last_transition_time,
            evidence,
        });
    }
    let cause = match &*status.reason {
        "Terminated" | "Shutdown" | "NodeShutdown" => Some(Shutdown),
        "Preempting" => Some(Preempted),
        "DeadlineExceeded" => Some(Deadline),
        "Evicted" => Some(of_kubelets_message(&status.message).unwrap_or(Unknown)),
        _ if status.message.starts_with("Pod was rejected") => Some(Unknown),
        _ => None,
    };
    let evidence = format!("status {}: {}", status.reason, status.message);
    found.extend(cause.map(|cause| Sign {
        cause,
        by: Some(KUBELET.into()),
        at: None,
        evidence,
    }));
    found
}

fn preemptor(event: &Event, history: &History) -> String {
    let named = event
        .message
        .strip_prefix("Preempted by ")
        .and_then(|it| it.split(" on node").next());
    let by_uid = |uid: &str| {
        history
            .pods
            .iter()
            .find(|it| it.pod.meta.uid == uid)
            .map(|it| it.pod.key())
    };
    let known = event
        .related
        .as_ref()
        .map(|it| it.key())
        .or_else(|| by_uid(named?.strip_prefix("pod ")?));
    format!(
        "the scheduler, for {}",
        known.as_deref().or(named).unwrap_or("another pod")
    )
}

fn of_event(event: &Event, history: &History) -> Option<Sign> {
    let reporter = || event.reporter().to_string();
    let ends_its_job = |it: &Event| {
        it.reason == "DeadlineExceeded"
            && it.object.kind == "Job"
            && it.object.uid == event.object.uid
            && it.last() >= event.last()
    };
    let (cause, by) = match &*event.reason {
        "Evicted" if let Some(cause) = of_kubelets_message(&event.message) => {
            (cause, KUBELET.into())
        }
        "Evicted" if event.reporter() == "kubelet" => (Unknown, KUBELET.into()),
        "Evicted" | "EvictedInPhase" | "EvictedByVPA" | "Descheduled" | "ScaleDown" => {
            (Evicted, reporter())
        }
        _ if event.is_descheduling() => (Evicted, reporter()),
        "Disrupted" if event.message.starts_with("Deleting the pod") => (Deleted, reporter()),
        "Preempted" => (Preempted, preemptor(event, history)),
        "Preempting" => (Preempted, "the kubelet, for a critical pod".into()),
        "NodeShutdown" => (Shutdown, KUBELET.into()),
        "DeadlineExceeded" => (Deadline, KUBELET.into()),
        "TaintManagerEviction" if event.message.starts_with("Marking for deletion") => {
            (Taint, "the taint manager".into())
        }
        "SuccessfulDelete" => (
            if event.object.kind == "Job" && history.events.iter().any(ends_its_job) {
                Deadline
            } else {
                ScaledDown
            },
            format!("the {} {}", event.object.kind, event.object.name),
        ),
        _ => return None,
    };
    Some(Sign {
        cause,
        by: Some(by),
        at: event.last(),
        evidence: event.describe(),
    })
}

/// When the deletion was asked for, and with what grace. The kubelet sets the grace to 0 once the
/// containers have ended. `None` if they had ended before.
fn deletion(PodState { pod, signs }: &PodState) -> Option<(Timestamp, Option<i64>)> {
    let grace = pod.meta.deletion_grace_period_seconds.unwrap_or(0);
    let asked = Timestamp::from_second(
        pod.meta
            .deletion_timestamp?
            .as_second()
            .saturating_sub(grace),
    )
    .ok()?;
    let mut exits = signs
        .status
        .container_statuses
        .iter()
        .filter_map(|it| it.state.terminated.as_ref()?.finished_at);
    let had_ended = pod.is_finished() && grace == 0 && exits.all(|it| it < asked);
    (!had_ended && !pod.node.is_empty()).then_some((
        asked,
        Some(grace).filter(|it| *it > 0 || !pod.is_finished()),
    ))
}

pub(super) fn of(traces: &Traces, history: &History) -> Option<Stop> {
    let (mut stop, object) = (Stop::of(traces), traces.object);
    let deletion = object.and_then(deletion);
    let killings = traces
        .events
        .iter()
        .filter(|it| it.reason == "Killing" && it.message.starts_with("Stopping container"));
    let killing = killings.min_by_key(|it| it.first());
    let began = deletion
        .map(|it| it.0)
        .or(killing.and_then(|it| it.first()));
    let is_near = |event: &&&Event| match began.zip(event.last()) {
        // A controller also deletes a pod that has ended for another cause.
        Some((began, at)) => {
            let latest = if event.reason == "SuccessfulDelete" {
                REPORT_SECONDS
            } else {
                NEAR_SECONDS
            };
            (-NEAR_SECONDS..=latest).contains(&(at.as_second() - began.as_second()))
        }
        None => traces.uid.is_empty(),
    };
    let has_failed = |event: &Event| {
        let is_its_failure =
            |it: &&Event| it.reason == "ScaleDownFailed" && it.last() >= event.last();
        event.reason == "ScaleDown" && traces.events.iter().any(is_its_failure)
    };
    let events = traces
        .events
        .iter()
        .filter(|it| !has_failed(it))
        .chain(traces.deletions.iter().filter(is_near));
    let mut signs = object.map(of_status).unwrap_or_default();
    // The kubelet's own stops show in the pod only once they have ended.
    let is_over = object.is_none_or(|it| it.pod.is_terminating() || it.pod.is_finished());
    signs.extend(
        events
            .filter_map(|it| of_event(it, history))
            .filter(|it| is_over || it.by.as_deref() == Some(KUBELET)),
    );
    signs.sort_by_key(|it| (it.cause == Unknown, it.cause == ScaledDown));

    stop.at = began
        .into_iter()
        .chain(signs.iter().filter_map(|it| it.at))
        .min();
    stop.evidence = signs
        .iter()
        .map(|it| it.evidence.trim_end_matches([' ', ':']).to_owned())
        .collect();
    let mark = history.marks.get(&stop.node).filter(|_| deletion.is_some());
    match (signs.first(), deletion, killing) {
        (Some(first), ..) => {
            stop.cause = first.cause;
            stop.by = signs
                .iter()
                .filter(|it| it.cause == first.cause)
                .find_map(|it| it.by.clone());
        }
        (None, Some(_), _) if mark == Some(&Mark::Shutdown) => {
            (stop.cause, stop.by) = (Shutdown, Some("winddown agent".into()));
            stop.evidence
                .push("the node: winddown agent has marked it for a shutdown".into());
        }
        (None, Some(_), _) if tells_evictions(object?, history) => {
            stop.cause = Deleted;
            stop.evidence.push(format!(
                "{NO_CONDITION}, which an eviction or a preemption would have set"
            ));
        }
        (None, Some(_), _) => {}
        (None, None, Some(killing)) if object.is_none() => {
            if let Some(event) = shutdown_before(killing, history) {
                (stop.cause, stop.by) = (Shutdown, Some(KUBELET.into()));
                stop.evidence.push(event.describe());
            }
        }
        (None, None, _) => return None,
    }
    if let (Evicted, None, Some(Mark::Drain(drainer))) = (stop.cause, &stop.by, mark) {
        stop.evidence.push(match drainer {
            Drainer::Kubectl => "the node: it was cordoned, as in a drain".into(),
            _ => format!("the node: {} had tainted it for removal", drainer.name()),
        });
    }
    if let Some((asked, grace)) = deletion.filter(|_| stop.by.as_deref() != Some(KUBELET)) {
        stop.grace_seconds = grace;
        stop.evidence
            .push(format!("deletionTimestamp: asked to stop at {asked}"));
    }
    stop.evidence.extend(killing.map(|it| it.describe()));
    note_exits(&mut stop, object);
    Some(stop)
}

/// The event in which the node's kubelet told of the shutdown that was under way.
fn shutdown_before<'a>(killing: &Event, history: &'a History) -> Option<&'a Event> {
    let (node, at) = (killing.node()?, killing.first()?);
    let is_recent =
        |it: Timestamp| (0..=SHUTDOWN_SECONDS).contains(&(at.as_second() - it.as_second()));
    let told = history.events.iter().filter(|it| {
        it.reason == "Shutdown" && it.object.name == node && it.last().is_some_and(is_recent)
    });
    told.max_by_key(|it| it.last())
        .filter(|it| !it.message.contains("cancel"))
}

/// The condition came in 1.26.
fn tells_evictions(state: &PodState, history: &History) -> bool {
    !history.old_nodes.contains(&state.pod.node)
}

fn note_exits(stop: &mut Stop, object: Option<&PodState>) {
    let statuses = object.map_or(&[][..], |it| &it.signs.status.container_statuses);
    let exits = Vec::from_iter(statuses.iter().filter_map(|it| {
        Some((
            &it.name,
            it.state.terminated.as_ref().filter(|it| it.is_known())?,
        ))
    }));
    let was_killed = exits.iter().any(|it| it.1.was_killed() == Some(true));
    stop.killed =
        (was_killed || !exits.is_empty() && exits.len() == statuses.len()).then_some(was_killed);
    stop.at = stop
        .at
        .or(exits.iter().filter_map(|it| it.1.finished_at).max());
    stop.evidence.extend(
        exits
            .iter()
            .map(|(name, exit)| format!("container {name}: exit code {}", exit.exit_code)),
    );
}
