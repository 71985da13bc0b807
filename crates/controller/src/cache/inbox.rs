//! Pods that show an end or a restart, as the watch brought them. The cache keeps too little of them.

use std::collections::HashMap;

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use winddown_core::{
    model::{Pod, PodPhase, Text},
    why::{Event, PodState},
};

/// Of pods, and of events. Beyond that, a storm is not recorded.
const MOST: usize = 10_000;

#[derive(Default)]
pub struct Inbox {
    /// By UID: the first and the latest state. Only the first may show the grace of a deletion.
    pods: Mutex<HashMap<Text, Vec<PodState>>>,
    events: Mutex<Vec<Event>>,
    pub dropped: Counter,
}

impl Inbox {
    pub fn note_pod(&self, pod: &Pod, json: &str) {
        let has_failed = pod.status.phase == PodPhase::Failed
            || pod.is_finished() && !pod.status.disruption_reason.is_empty();
        let is_restarting =
            pod.status.restarts > 0 || pod.status.waiting_reason == "CrashLoopBackOff";
        if !(pod.is_terminating() || has_failed || is_restarting) {
            return;
        }
        let state = PodState {
            pod: pod.clone(),
            signs: serde_json::from_str(json).unwrap_or_default(),
        };
        if !pod.is_terminating() && !state.has_fresh_exit(winddown_core::model::Timestamp::now()) {
            return;
        }
        let mut pods = self.pods.lock();
        if pods.len() >= MOST {
            self.dropped.inc();
            return;
        }
        let states = pods.entry(pod.meta.uid.clone()).or_default();
        states.truncate(usize::from(
            states.first().is_some_and(|it| it.pod.is_terminating()),
        ));
        states.push(state);
    }

    pub fn note_event(&self, event: Event) {
        let mut events = self.events.lock();
        if events.len() < MOST {
            events.push(event);
        }
    }

    pub fn take(&self) -> (Vec<Vec<PodState>>, Vec<Event>) {
        (
            std::mem::take(&mut *self.pods.lock())
                .into_values()
                .collect(),
            std::mem::take(&mut self.events.lock()),
        )
    }
}
