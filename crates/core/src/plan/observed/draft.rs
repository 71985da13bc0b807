//! An episode while its log is being read. Times are the log's own.

use rustc_hash::FxHashSet;

use super::{Ending, Episode, LogTime, ObservedCause, ObservedPhase, ObservedPod, to_milliseconds};
use crate::{model::Text, order::Bands};

/// The kills of one phase start within milliseconds of each other, and a band lasts whole seconds.
pub const PHASE_GAP_SECONDS: f64 = 0.5;
/// More than any node runs. Past it a new episode begins, which bounds the work for each line.
pub const MOST_PODS: usize = 2000;

#[derive(Default)]
pub struct Draft {
    pub episode: Episode,
    pub began: LogTime,
    /// The position in the log of its first event.
    pub position: usize,
    /// The time of its latest event.
    pub latest: f64,
    pub bands: Option<Bands>,
    pub phases: Vec<DraftPhase>,
    pub pods: FxHashSet<Text>,
}

#[derive(Default)]
pub struct DraftPhase {
    pub stops: Vec<Stop>,
    pub end: Option<f64>,
    pub priority: Option<i32>,
    pub limit: Option<i64>,
}

/// The stop of one pod.
#[derive(Default)]
pub struct Stop {
    pub pod: Text,
    pub position: usize,
    pub start: f64,
    /// When the kubelet saw it gone.
    pub end: Option<f64>,
    pub pod_grace: Option<i64>,
    pub containers: Vec<ContainerStop>,
    pub exit_code: Option<i32>,
    pub status_lost: bool,
    /// It led an eviction's ranking, but no line says that it was evicted.
    pub presumed: bool,
    /// Only its end was logged.
    pub start_unknown: bool,
}

pub struct ContainerStop {
    pub id: Text,
    pub signal: f64,
    pub grace: Option<i64>,
    pub end: Option<f64>,
    pub exit_code: Option<i32>,
}

impl Draft {
    pub fn new(cause: ObservedCause, began: LogTime, position: usize) -> Self {
        let episode = Episode {
            cause,
            ..Episode::default()
        };
        Self {
            episode,
            began,
            position,
            latest: began.seconds,
            ..Self::default()
        }
    }

    /// Whether an event at `time` can still belong to it. A clock that went back means another boot
    /// or another log.
    pub fn reaches(&self, time: f64, patience_seconds: f64) -> bool {
        let has_room = self
            .pods
            .len()
            .max(self.phases.len())
            .max(self.episode.spared.len())
            < MOST_PODS;
        has_room && (self.began.seconds - 1.0..=self.latest + patience_seconds).contains(&time)
    }

    pub fn add(&mut self, stop: Stop, starts_phase: bool) {
        if starts_phase || self.phases.is_empty() {
            self.phases.push(DraftPhase::default());
        }
        self.pods.insert(stop.pod.clone());
        self.latest = self.latest.max(stop.start);
        let last = self.phases.len() - 1;
        self.phases[last].stops.push(stop);
    }

    pub fn stop_of(&mut self, pod: &str) -> Option<&mut Stop> {
        self.phases
            .iter_mut()
            .rev()
            .flat_map(|phase| &mut phase.stops)
            .find(|stop| stop.pod == pod)
    }

    pub fn stops(&self) -> impl Iterator<Item = &Stop> {
        self.phases.iter().flat_map(|phase| &phase.stops)
    }

    /// `runtime_grace` gives the runtime's timeout for a pod's grace, where no container's line
    /// shows it.
    pub fn finish(mut self, runtime_grace: impl Fn(i64) -> Option<i64>) -> Episode {
        self.phases.iter_mut().for_each(|it| {
            it.stops
                .retain(|stop| !stop.presumed || !stop.containers.is_empty())
        });
        self.phases.retain(|phase| !phase.stops.is_empty());
        let zero = self
            .stops()
            .map(|stop| stop.start)
            .fold(self.began.seconds, f64::min);
        let since = |time: f64| to_milliseconds(time - zero);
        for (index, phase) in self.phases.iter().enumerate() {
            let start = phase
                .stops
                .iter()
                .map(|stop| stop.start)
                .fold(f64::MAX, f64::min);
            let pods: Vec<_> = phase
                .stops
                .iter()
                .map(|stop| stop.observed(&since, &runtime_grace))
                .collect();
            let last_end = pods.iter().map(ObservedPod::latest_end).fold(0.0, f64::max);
            let next = self
                .phases
                .get(index + 1)
                .map_or(f64::MAX, |next| since(next.stops[0].start));
            let end = phase.end.map_or(last_end.min(next), since);
            let band = self.bands.as_ref().zip(phase.priority);
            let title = band.map(|(bands, priority)| bands.title(bands.position_of(priority)));
            self.episode.phases.push(ObservedPhase {
                start_seconds: since(start),
                duration_seconds: to_milliseconds(end - since(start)),
                title: title
                    .or(phase.priority.map(|it| format!("band of priority {it}")))
                    .unwrap_or_default(),
                priority: phase.priority,
                limit_seconds: phase.limit,
                pods,
            });
        }
        let last_end = self
            .episode
            .phases
            .iter()
            .map(|it| it.start_seconds + it.duration_seconds)
            .fold(0.0, f64::max);
        self.episode.duration_seconds = to_milliseconds(last_end);
        self.episode.start_time = LogTime {
            seconds: zero,
            ..self.began
        }
        .shown();
        self.episode
    }
}

impl Stop {
    pub fn new(pod: &Text, start: f64, position: usize) -> Self {
        Self {
            pod: pod.clone(),
            start,
            position,
            ..Self::default()
        }
    }

    pub fn runtime_grace(&self) -> Option<i64> {
        self.containers
            .iter()
            .filter_map(|container| container.grace)
            .max()
    }

    /// When its last container ended. The kubelet sees the pod gone only after the sandbox has
    /// stopped too.
    pub fn exit(&self) -> Option<f64> {
        let ends: Option<Vec<f64>> = self
            .containers
            .iter()
            .map(|container| container.end)
            .collect();
        ends.into_iter()
            .flatten()
            .reduce(f64::max)
            .into_iter()
            .chain(self.end)
            .reduce(f64::min)
    }

    pub fn code(&self) -> Option<i32> {
        self.containers
            .iter()
            .filter_map(|container| container.exit_code)
            .max()
            .or(self.exit_code)
    }

    fn observed(
        &self,
        since: &impl Fn(f64) -> f64,
        runtime_grace: &impl Fn(i64) -> Option<i64>,
    ) -> ObservedPod {
        let grace = self
            .runtime_grace()
            .or_else(|| runtime_grace(self.pod_grace?));
        ObservedPod {
            pod: self.pod.clone(),
            pod_grace_seconds: self.pod_grace,
            grace_seconds: grace,
            start_seconds: since(self.start),
            end_seconds: self.exit().map(since),
            ending: self
                .code()
                .map_or_else(|| self.ending_by_time(grace), Ending::of_exit_code),
            exit_code: self.code(),
            status_lost: self.status_lost,
            ..ObservedPod::default()
        }
    }

    /// The runtime sends SIGKILL when the timeout is over.
    fn ending_by_time(&self, grace: Option<i64>) -> Ending {
        let outlasts =
            |start: f64, end: Option<f64>, grace: Option<i64>| Some(end? - start >= grace? as f64);
        let mut overdue: Vec<_> = self
            .containers
            .iter()
            .map(|it| outlasts(it.signal, it.end.or(self.end), it.grace))
            .collect();
        if overdue.is_empty() {
            overdue.push(outlasts(self.start, self.end, grace));
        }
        match () {
            _ if overdue.contains(&Some(true)) => Ending::Killed,
            _ if overdue.contains(&None) => Ending::Unknown,
            _ => Ending::Exited,
        }
    }
}

impl ObservedPod {
    /// Its end, or else the end of its grace.
    pub fn latest_end(&self) -> f64 {
        self.end_seconds
            .unwrap_or(self.start_seconds + self.grace_seconds.unwrap_or(0) as f64)
    }
}
