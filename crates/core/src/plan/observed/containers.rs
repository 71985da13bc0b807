//! The lines about containers and statuses, which tell the grace that reached the runtime and each
//! pod's end.

use rustc_hash::FxHashMap;

use super::{
    Event, EventKind, ObservedCause,
    draft::{ContainerStop, Draft, PHASE_GAP_SECONDS, Stop},
};
use crate::model::Text;

/// How long after a pod's stop a line about it can still come.
const LATE_SECONDS: f64 = 60.0;
/// How long a stop can take when the log does not give its grace.
const UNKNOWN_GRACE_SECONDS: i64 = 600;
/// A pod's worker can wait this long for the kubelet's next look at the runtime before it stops a
/// container.
const RELIST_SECONDS: f64 = 1.0;
/// More than any pod has.
const MOST_CONTAINERS: usize = 100;
/// By how much a line can be late for the timer behind it.
const JITTER_SECONDS: f64 = 0.05;

/// A draft, one of its phases, and one of that phase's stops.
type Place = (usize, usize, usize);

struct Reader<'a> {
    drafts: &'a mut Vec<Draft>,
    by_pod: FxHashMap<Text, Vec<Place>>,
    by_container: FxHashMap<Text, Place>,
    /// The managers' lines name no pod, so the stops are made from these.
    infers: bool,
    /// How many drafts the managers' lines made.
    announced: usize,
    shows_ends: bool,
    strays: Vec<Text>,
}

/// Gives the pods whose containers were stopped outside every episode.
pub fn add(drafts: &mut Vec<Draft>, events: &[&Event]) -> Vec<Text> {
    let mut by_pod = FxHashMap::<_, Vec<_>>::default();
    for (at, draft) in drafts.iter().enumerate() {
        for (phase, stops) in draft.phases.iter().map(|phase| &phase.stops).enumerate() {
            stops.iter().enumerate().for_each(|(stop, it)| {
                by_pod
                    .entry(it.pod.clone())
                    .or_default()
                    .push((at, phase, stop))
            });
        }
    }
    let infers = by_pod.is_empty();
    let shows_ends = events
        .iter()
        .any(|event| matches!(event.what, EventKind::ContainerEnded { .. }));
    let announced = drafts.len();
    let mut reader = Reader {
        drafts,
        by_pod,
        by_container: FxHashMap::default(),
        infers,
        announced,
        shows_ends,
        strays: Vec::new(),
    };
    events
        .iter()
        .enumerate()
        .for_each(|(position, event)| _ = reader.read(event, position));
    reader.strays
}

impl Reader<'_> {
    fn read(&mut self, event: &Event, position: usize) -> Option<()> {
        let time = event.time.seconds;
        match &event.what {
            EventKind::PodGrace { pod, grace } => {
                let place = self.stopping(pod, event, position)?;
                let stop = self.stop(place);
                stop.pod_grace = stop.pod_grace.or(*grace);
            }
            EventKind::ContainerKills {
                pod,
                container,
                grace,
            } => {
                let Some(place) = self.stopping(pod, event, position) else {
                    self.strays.push(pod.clone());
                    return None;
                };
                self.by_container.insert(container.clone(), place);
                let stop = self.stop(place);
                if stop.start_unknown {
                    stop.start = stop.start.min(time);
                }
                // The runtime signals a container once, however often the kubelet asks.
                if stop.containers.len() < MOST_CONTAINERS
                    && stop.containers.iter().all(|known| known.id != *container)
                {
                    let id = container.clone();
                    stop.containers.push(ContainerStop {
                        id,
                        signal: time,
                        grace: *grace,
                        end: None,
                        exit_code: None,
                    });
                }
            }
            EventKind::ContainerEnded {
                container,
                exit_code,
            } => {
                let stop = self.stop(*self.by_container.get(container)?);
                let known = stop
                    .containers
                    .iter_mut()
                    .find(|known| known.id == *container)?;
                (known.end, known.exit_code) =
                    (known.end.or(Some(time)), known.exit_code.or(*exit_code));
            }
            EventKind::Reported { pod, exit_code } => {
                let stop = self.stop(self.find(pod, time, position, LATE_SECONDS)?);
                (stop.exit_code, stop.status_lost) = (exit_code.or(stop.exit_code), false);
            }
            EventKind::ReportFailed { pod } => {
                self.stop(self.find(pod, time, position, LATE_SECONDS)?)
                    .status_lost = true;
            }
            _ => {}
        }
        Some(())
    }

    fn stop(&mut self, (draft, phase, stop): Place) -> &mut Stop {
        &mut self.drafts[draft].phases[phase].stops[stop]
    }

    /// The pod's stop that covers this time, and of several the nearest in the log.
    fn find(&self, pod: &str, time: f64, position: usize, late_seconds: f64) -> Option<Place> {
        let stop = |&(draft, phase, stop): &Place| &self.drafts[draft].phases[phase].stops[stop];
        let covers = |stop: &Stop| {
            let longest = stop
                .pod_grace
                .or(stop.runtime_grace())
                .unwrap_or(UNKNOWN_GRACE_SECONDS) as f64;
            let earliest = stop.start
                - if stop.start_unknown {
                    longest
                } else {
                    PHASE_GAP_SECONDS
                };
            // Up to 1.27 a preStop hook may take the whole grace before the runtime gets it again.
            (earliest..=stop.end.unwrap_or(stop.start + 2.0 * longest) + late_seconds)
                .contains(&time)
        };
        let places = self.by_pod.get(pod)?;
        let next = places.partition_point(|place| stop(place).position <= position);
        let near = places[next.saturating_sub(2)..places.len().min(next + 1)].iter();
        near.filter(|place| covers(stop(place)))
            .min_by_key(|place| stop(place).position.abs_diff(position))
            .copied()
    }

    fn stopping(&mut self, pod: &Text, event: &Event, position: usize) -> Option<Place> {
        let time = event.time.seconds;
        let known = self.find(pod, time, position, PHASE_GAP_SECONDS);
        if known.is_some() || !self.infers {
            return known;
        }
        let running = |draft: &Draft| {
            let last = draft
                .phases
                .last()
                .into_iter()
                .flat_map(|phase| &phase.stops);
            let grace = last
                .filter_map(|stop| stop.pod_grace.or(stop.runtime_grace()))
                .max()
                .unwrap_or(0);
            draft.reaches(time, grace as f64 + LATE_SECONDS) && !draft.pods.contains(pod)
        };
        // A shutdown that only the node's condition shows takes the stops that follow it.
        let announced =
            |draft: &Draft| draft.episode.cause == ObservedCause::Shutdown && running(draft);
        let last = self
            .drafts
            .len()
            .checked_sub(1)
            .filter(|last| running(&self.drafts[*last]));
        let at = last
            .or_else(|| self.drafts[..self.announced].iter().position(announced))
            .unwrap_or_else(|| {
                self.drafts
                    .push(Draft::new(ObservedCause::Unknown, event.time, position));
                self.drafts.len() - 1
            });
        let draft = &mut self.drafts[at];
        let starts_phase = draft
            .phases
            .last()
            .is_none_or(|phase| is_over(&phase.stops, time, self.shows_ends));
        draft.add(Stop::new(pod, time, position), starts_phase);
        let phase = draft.phases.len() - 1;
        let place = (at, phase, draft.phases[phase].stops.len() - 1);
        self.by_pod.entry(pod.clone()).or_default().push(place);
        Some(place)
    }
}

/// A phase ends with its last pod, or with its band, which is no shorter than any grace in it.
fn is_over(stops: &[Stop], time: f64, shows_ends: bool) -> bool {
    let (Some(first), Some(last)) = (stops.first(), stops.last()) else {
        return true;
    };
    let elapsed = time - first.start + JITTER_SECONDS;
    // The runtime's 2 s may stand for a pod's 1 s.
    let grace = |stop: &Stop| {
        stop.pod_grace
            .or(stop.runtime_grace().map(|it| if it == 2 { 1 } else { it }))
    };
    let may_have_ended = match shows_ends {
        true => stops.iter().all(|stop| stop.exit().is_some()),
        false => time - last.start > PHASE_GAP_SECONDS && elapsed >= RELIST_SECONDS,
    };
    may_have_ended || elapsed >= stops.iter().filter_map(grace).fold(1, i64::max) as f64
}
