//! An episode from the node agent's record.

use super::{
    Ending, Episode, LogTime, ObservedCause, ObservedPhase, ObservedPod, Predicted, RecordedPod,
    ShutdownOutcome, ShutdownRecord, TimeKnown, names, to_milliseconds,
};
use crate::{model::Timestamp, plan::Spared};

pub fn episode(record: &ShutdownRecord) -> Episode {
    let since =
        |time: Timestamp| to_milliseconds(time.duration_since(record.start_time).as_secs_f64());
    let family = |pod: &RecordedPod| match pod.family.is_empty() {
        true => names::sketch(&pod.pod, &record.node).family(),
        false => pod.family.clone(),
    };
    let (mut by_phase, mut spared) = (std::collections::BTreeMap::<_, Vec<_>>::new(), Vec::new());
    for pod in &record.pods {
        let planned = record
            .phases
            .get(pod.phase)
            .map(|phase| phase.start_seconds);
        let Some(start) = pod.sigterm_time.or(pod.exit_time).map(since) else {
            let reason = "not seen to stop before the record ends".to_owned();
            spared.push(Spared {
                pod: pod.pod.clone(),
                family: family(pod),
                reason,
            });
            continue;
        };
        by_phase.entry(pod.phase).or_default().push(ObservedPod {
            pod: pod.pod.clone(),
            family: family(pod),
            priority: Some(pod.priority),
            requested_grace_seconds: Some(pod.requested_grace_seconds),
            grace_seconds: Some(pod.grace_seconds),
            start_seconds: start,
            end_seconds: pod.exit_time.map(since),
            ending: pod.exit_code.map_or(Ending::Unknown, Ending::of_exit_code),
            exit_code: pod.exit_code,
            stopped_by: pod.stopped_by,
            predicted: planned.map(|start_seconds| Predicted {
                start_seconds,
                grace_seconds: pod.grace_seconds,
            }),
            ..ObservedPod::default()
        });
    }
    let phase = |(position, pods): (usize, Vec<ObservedPod>)| {
        // A pod that ended before its turn does not start its phase.
        let told = pods
            .iter()
            .filter(|pod| pod.stopped_by != Some(super::StoppedBy::Itself));
        let start = told
            .map(|pod| pod.start_seconds)
            .reduce(f64::min)
            .unwrap_or(pods[0].start_seconds);
        let end = pods
            .iter()
            .map(ObservedPod::latest_end)
            .fold(start, f64::max);
        let title = record
            .phases
            .get(position)
            .map(|phase| phase.title.clone())
            .unwrap_or_default();
        let duration_seconds = to_milliseconds(end - start);
        ObservedPhase {
            start_seconds: start,
            duration_seconds,
            title,
            pods,
            ..ObservedPhase::default()
        }
    };
    let phases: Vec<_> = by_phase.into_iter().map(phase).collect();
    let last_end = phases
        .iter()
        .map(|it| it.start_seconds + it.duration_seconds)
        .fold(0.0, f64::max);
    let unfinished = (record.outcome == ShutdownOutcome::Unfinished).then(|| {
        "The record has no end: the power went first, or the shutdown is still under way."
            .to_owned()
    });
    Episode {
        name: record.node.clone(),
        cause: ObservedCause::Shutdown,
        start_time: LogTime {
            seconds: record.start_time.as_second() as f64,
            known: TimeKnown::Utc,
        }
        .shown(),
        duration_seconds: record.end_time.map_or(to_milliseconds(last_end), since),
        outcome: Some(record.outcome),
        owner: Some(record.owner),
        phases,
        spared,
        notes: record.notes.iter().cloned().chain(unfinished).collect(),
        ..Episode::default()
    }
}
