//! Runs of evictions, from the lines of the kubelet's eviction manager.

use super::{
    Event, EventKind, ObservedCause,
    draft::{Draft, Stop},
};
use crate::{
    model::{Text, kubelet::Signal},
    plan::Spared,
};

/// A quiet time that ends a run: the default `evictionPressureTransitionPeriod`.
const PATIENCE_SECONDS: f64 = 300.0;

const UNRANKED: &str = "The log has no threshold and no ranking before this. That is how the kubelet evicts a pod that \
                        exceeds its own storage limit; `winddown why` reads the reason from the pod.";

#[derive(Default)]
struct Reader<'a> {
    drafts: Vec<Draft>,
    /// What the pass under way reclaims.
    resource: Text,
    met: Vec<(Signal, &'a Text)>,
    /// The rest of its ranking, behind the pod that is presumed to be evicted.
    behind: &'a [Text],
    /// The last stop of the last draft has not ended.
    waiting: bool,
}

pub fn drafts(events: &[&Event]) -> Vec<Draft> {
    let mut reader = Reader::default();
    events
        .iter()
        .enumerate()
        .for_each(|(position, event)| reader.read(event, position));
    reader.drafts
}

impl<'a> Reader<'a> {
    fn read(&mut self, event: &'a Event, position: usize) {
        let time = event.time.seconds;
        match &event.what {
            EventKind::ThresholdMet { signal, resource } => {
                self.met.retain(|(_, known)| *known != resource);
                self.met.push((*signal, resource));
            }
            EventKind::Reclaiming { resource } => self.resource = resource.clone(),
            // At the default verbosity the next line about the victim is its end, so its stop
            // starts here.
            EventKind::Ranked(pods) => {
                let Some((first, behind)) = pods.split_first() else {
                    return;
                };
                let draft = self.add(
                    event,
                    Stop {
                        presumed: true,
                        ..Stop::new(first, time, position)
                    },
                );
                if draft.episode.ranking.is_empty() {
                    draft.episode.ranking = pods.clone();
                }
                self.behind = behind;
            }
            EventKind::TooCriticalToEvict { pod } => {
                let next = self.behind.split_off_first().cloned().unwrap_or_default();
                self.under_way(time)
                    .into_iter()
                    .for_each(|stop| stop.pod = next.clone());
                let Some(draft) = self
                    .drafts
                    .last_mut()
                    .filter(|it| it.reaches(time, PATIENCE_SECONDS))
                else {
                    return;
                };
                if draft.episode.spared.iter().all(|known| known.pod != *pod) {
                    let reason = "critical, so the kubelet passed it over".to_owned();
                    draft.episode.spared.push(Spared {
                        pod: pod.clone(),
                        family: pod.clone(),
                        reason,
                    });
                }
            }
            EventKind::Relieved => self.resource = Text::default(),
            EventKind::NothingToEvict => {
                let draft = self.draft_at(event, time, position);
                draft.latest = time;
                let note = "A threshold was met, and the node had no pod to evict. Something other than pods uses the resource.".to_owned();
                draft
                    .episode
                    .notes
                    .extend((!draft.episode.notes.contains(&note)).then_some(note));
            }
            EventKind::Evicting { pod } => _ = self.confirm(event, pod, position, false),
            EventKind::Evicted { pod, gone } => {
                self.confirm(event, pod, position, true)
                    .into_iter()
                    .for_each(|stop| stop.end = gone.then_some(time));
                self.drafts
                    .last_mut()
                    .into_iter()
                    .for_each(|draft| draft.latest = time);
                (self.waiting, self.behind) = (false, &[]);
            }
            _ => {}
        }
    }

    fn under_way(&mut self, time: f64) -> Option<&mut Stop> {
        let stop = self
            .drafts
            .last_mut()?
            .phases
            .last_mut()?
            .stops
            .last_mut()?;
        (self.waiting && time >= stop.start).then_some(stop)
    }

    fn confirm(
        &mut self,
        event: &Event,
        pod: &Text,
        position: usize,
        at_its_end: bool,
    ) -> Option<&mut Stop> {
        let (time, was_ranked) = (event.time.seconds, self.behind.contains(pod));
        match self.under_way(time) {
            Some(stop) if stop.pod == *pod || (stop.presumed && was_ranked) => {
                (stop.pod, stop.presumed) = (pod.clone(), false);
            }
            // No ranking comes before the eviction of a pod that is over its own storage limit.
            _ => {
                let is_unexplained = self.resource.is_empty() && !self.waiting;
                let follows_a_ranking = self
                    .drafts
                    .last()
                    .is_some_and(|it| !it.episode.ranking.is_empty());
                if is_unexplained && follows_a_ranking {
                    self.drafts
                        .push(Draft::new(ObservedCause::Eviction, event.time, position));
                }
                let stop = Stop {
                    start_unknown: at_its_end,
                    ..Stop::new(pod, time, position)
                };
                let episode = &mut self.add(event, stop).episode;
                if episode.resource.is_empty() && episode.notes.is_empty() {
                    episode.notes.push(UNRANKED.into());
                }
            }
        }
        self.under_way(time)
    }

    fn add(&mut self, event: &Event, stop: Stop) -> &mut Draft {
        self.waiting = true;
        let draft = self.draft_at(event, stop.start, stop.position);
        draft.add(stop, true);
        draft
    }

    fn draft_at(&mut self, event: &Event, time: f64, position: usize) -> &mut Draft {
        let resource = std::mem::take(&mut self.resource);
        let continues = |draft: &Draft| {
            draft.reaches(time, PATIENCE_SECONDS)
                && (resource.is_empty() || draft.episode.resource == resource)
        };
        if !self.drafts.last().is_some_and(continues) {
            let mut draft = Draft::new(ObservedCause::Eviction, event.time, position);
            draft.episode.signal = self
                .met
                .iter()
                .find(|(_, known)| **known == resource)
                .map(|(signal, _)| *signal);
            draft.episode.resource = resource;
            self.drafts.push(draft);
        }
        let last = self.drafts.len() - 1;
        &mut self.drafts[last]
    }
}
