//! Shutdowns, from the lines of the kubelet's shutdown manager.

use super::{
    Event, EventKind, ObservedCause, ShutdownOutcome,
    draft::{Draft, DraftPhase, PHASE_GAP_SECONDS, Stop},
};
use crate::order::Bands;

/// After the longest grace so far, how long a shutdown may stay silent. The wait for unmounts takes
/// 123 s at most.
const PATIENCE_SECONDS: f64 = 180.0;
/// Less than it takes to stop a container, and more than lies between the kills of one band.
const LEAST_STOP_SECONDS: f64 = 0.02;

#[derive(Default)]
struct Reader {
    drafts: Vec<Draft>,
    bands: Option<Bands>,
    /// The last draft can take more pods.
    open: bool,
    longest_grace: i64,
}

pub fn drafts(events: &[&Event]) -> Vec<Draft> {
    let mut reader = Reader::default();
    events
        .iter()
        .enumerate()
        .for_each(|(position, event)| reader.read(event, position));
    reader.drafts
}

impl Reader {
    fn read(&mut self, event: &Event, position: usize) {
        let time = event.time.seconds;
        let patience = PATIENCE_SECONDS + self.longest_grace as f64;
        let current = self
            .drafts
            .last_mut()
            .filter(|draft| draft.reaches(time, patience));
        let open = self.open;
        match (&event.what, current) {
            (EventKind::ManagerCreated { bands, .. }, _) => {
                (self.bands, self.open) = (bands.clone(), false)
            }
            // Three lines announce one shutdown.
            (EventKind::ShutdownBegan, Some(draft)) if open && draft.pods.is_empty() => {}
            (EventKind::ShutdownBegan, _) | (EventKind::NodeShuttingDown, None) => {
                _ = self.begin(event, position)
            }
            (EventKind::ShutdownKills { pod, grace }, current) => {
                let stop = Stop {
                    pod_grace: *grace,
                    ..Stop::new(pod, time, position)
                };
                match current {
                    Some(draft)
                        if !draft.pods.contains(pod) && instant_band(draft, &stop).is_some() =>
                    {
                        let phase = instant_band(draft, &stop).unwrap_or_default();
                        draft.pods.insert(pod.clone());
                        draft.phases[phase].stops.push(stop);
                    }
                    Some(draft) if open && !draft.pods.contains(pod) => {
                        draft.add(stop, starts_phase(draft, time))
                    }
                    _ => self.begin(event, position).add(stop, true),
                }
                self.longest_grace = self.longest_grace.max(grace.unwrap_or(0));
            }
            (EventKind::ShutdownKilled { pod }, Some(draft)) => {
                draft
                    .stop_of(pod)
                    .into_iter()
                    .for_each(|stop| _ = stop.end.get_or_insert(time));
                draft.latest = time;
            }
            (EventKind::BandEnded { priority, seconds }, Some(draft)) => {
                if draft.phases.last().is_none_or(|phase| phase.end.is_some()) {
                    draft.phases.push(DraftPhase::default());
                }
                if let Some(phase) = draft.phases.last_mut() {
                    (phase.end, phase.priority, phase.limit) = (Some(time), *priority, *seconds);
                }
                draft.latest = time;
            }
            (EventKind::UnmountFailed, Some(draft)) => {
                let note = format!(
                    "Volumes were still mounted at the end of phase {}.",
                    draft.phases.len().max(1)
                );
                draft.episode.notes.push(note);
            }
            (EventKind::ShutdownCompleted, Some(draft)) => {
                draft
                    .phases
                    .last_mut()
                    .into_iter()
                    .for_each(|phase| _ = phase.end.get_or_insert(time));
                (draft.episode.outcome, draft.latest, self.open) =
                    (Some(ShutdownOutcome::Completed), time, false);
            }
            (EventKind::ShutdownCancelled, Some(draft)) => {
                (draft.episode.outcome, self.open) = (Some(ShutdownOutcome::Cancelled), false);
            }
            _ => {}
        }
    }

    fn begin(&mut self, event: &Event, position: usize) -> &mut Draft {
        let mut draft = Draft::new(ObservedCause::Shutdown, event.time, position);
        // An excerpt without the first line may well lack the last one too.
        draft.episode.outcome =
            (event.what == EventKind::ShutdownBegan).then_some(ShutdownOutcome::Unfinished);
        draft.bands = self.bands.clone();
        (self.open, self.longest_grace) = (true, 0);
        self.drafts.push_mut(draft)
    }
}

/// Before 1.32 no line marks the end of a band whose pods all ended in time.
fn starts_phase(draft: &Draft, time: f64) -> bool {
    let Some(phase) = draft.phases.last().filter(|phase| phase.end.is_none()) else {
        return true;
    };
    let gap = phase.stops.last().map_or(0.0, |stop| time - stop.start);
    let ended = phase.stops.iter().filter(|stop| stop.end.is_some()).count();
    gap > PHASE_GAP_SECONDS || (ended == phase.stops.len() && gap > LEAST_STOP_SECONDS)
}

/// A band of no seconds can time out, and the shutdown complete, before its kills are logged.
fn instant_band(draft: &Draft, stop: &Stop) -> Option<usize> {
    let just_ended = |phase: &DraftPhase| {
        phase
            .end
            .is_some_and(|end| stop.start - end < PHASE_GAP_SECONDS)
    };
    draft
        .phases
        .iter()
        .rposition(|phase| stop.pod_grace == Some(0) && phase.limit == Some(0) && just_ended(phase))
}
