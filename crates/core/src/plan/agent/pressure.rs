//! When the agent's soft thresholds call for an eviction, and with how much grace.

use jiff::SignedDuration;

use super::AgentConfig;
use crate::{
    model::{
        Pod, Timestamp,
        kubelet::{Signal, Threshold},
        stats::Summary,
    },
    plan::eviction::observe,
};

/// A kubelet renews its figures every 10 to 15 s, and those of the image disk every minute.
const OLDEST_READING: SignedDuration = SignedDuration::from_secs(90);

/// Follows each threshold from one reading of the statistics to the next. Time is that of the
/// readings, so statistics that stand still never fill a grace period.
#[derive(Clone, Debug)]
pub struct Pressure {
    watched: Vec<Watched>,
    last_relief: Option<Timestamp>,
}

#[derive(Clone, Debug)]
struct Watched {
    threshold: Threshold,
    /// The first and the latest of an unbroken run of readings that met it.
    met: Option<(Timestamp, Timestamp)>,
    /// Its grace period has passed, so the minimum reclaim counts.
    due: bool,
}

impl Pressure {
    pub fn new(mut thresholds: Vec<Threshold>) -> Self {
        // Memory comes first, as in the kubelet.
        thresholds.sort_by_key(|threshold| threshold.signal);
        let watched = thresholds
            .into_iter()
            .map(|threshold| Watched {
                threshold,
                met: None,
                due: false,
            })
            .collect();
        Self {
            watched,
            last_relief: None,
        }
    }

    /// The threshold that calls for an eviction now.
    pub fn read(&mut self, summary: &Summary, now: Timestamp) -> Option<&Threshold> {
        let mut calling = None;
        for Watched {
            threshold,
            met,
            due,
        } in &mut self.watched
        {
            let is_fresh = |time: &Timestamp| now.duration_since(*time).abs() <= OLDEST_READING;
            let holds = |seen| {
                if *due {
                    threshold.shortfall(seen) > 0
                } else {
                    threshold.is_met(seen)
                }
            };
            let time = reading_time(summary, threshold.signal).filter(is_fresh);
            let Some(time) = time.filter(|_| observe(summary, threshold.signal).is_some_and(holds))
            else {
                (*met, *due) = (None, false);
                continue;
            };
            let unbroken =
                met.filter(|(_, latest)| *due || time.duration_since(*latest) <= OLDEST_READING);
            let since = unbroken.map_or(time, |(since, _)| since);
            *met = Some((since, time));
            *due = time.duration_since(since)
                >= SignedDuration::from_nanos(threshold.grace_period.nanos);
            if *due && Some(time) > self.last_relief {
                calling.get_or_insert(&*threshold);
            }
        }
        calling
    }

    /// Whether the last reading met no threshold.
    pub fn is_calm(&self) -> bool {
        self.watched.iter().all(|it| it.met.is_none())
    }

    /// An evicted pod has ended. Readings from before still count what it used.
    pub fn relieved(&mut self, now: Timestamp) {
        self.last_relief = Some(now);
    }
}

fn reading_time(summary: &Summary, signal: Signal) -> Option<Timestamp> {
    let node = &summary.node;
    match signal {
        Signal::Memory => node.memory?.time,
        Signal::AllocatableMemory => {
            node.system_containers
                .iter()
                .find(|it| it.name == "pods")?
                .memory?
                .time
        }
        Signal::NodeFs | Signal::NodeFsInodes => node.fs.as_ref()?.time,
        Signal::ImageFs | Signal::ImageFsInodes => node.runtime.image_fs.as_ref()?.time,
        Signal::ContainerFs | Signal::ContainerFsInodes => node.runtime.container_fs.as_ref()?.time,
        Signal::Pids => node.rlimit?.time,
    }
}

impl AgentConfig {
    /// Never 0, which would remove the pod's object while its containers run.
    pub fn eviction_grace_seconds(&self, pod: &Pod) -> i64 {
        match i64::from(self.eviction_max_pod_grace_period) {
            cap @ 1.. => pod.grace_seconds().clamp(1, cap),
            _ => pod.grace_seconds().max(1),
        }
    }
}
