//! The record of the shutdown under way, from which a restarted agent goes on.

use std::{fs, path::PathBuf, time::Duration};

use jiff::Timestamp;
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use winddown_core::{
    model::Pod,
    plan::{Phase, observed::*},
};

use crate::{cri::Exit, host::Host, store};

/// With the path of its file.
pub struct Journal(watch::Sender<Entry>, PathBuf);

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    /// On the machine's monotonic clock, which outlasts the agent and cannot be set.
    started: Duration,
    record: ShutdownRecord,
    #[serde(skip)]
    is_saved: bool,
}

fn monotonic_now() -> Duration {
    clock_gettime(ClockId::Monotonic)
        .try_into()
        .unwrap_or_default()
}

impl Journal {
    pub fn begin(host: &Host, owner: ShutdownOwner) -> Self {
        let record = ShutdownRecord::new(host.node.clone(), owner, Timestamp::now());
        let record = ShutdownRecord {
            boot_id: host.boot_id.clone(),
            ..record
        };
        Self(
            watch::Sender::new(Entry {
                started: monotonic_now(),
                record,
                is_saved: false,
            }),
            host.path(store::JOURNAL),
        )
    }

    /// That of an earlier agent in this boot.
    pub fn find(host: &Host) -> Option<Self> {
        let path = host.path(store::JOURNAL);
        Some(Self(watch::Sender::new(store::read(&path)?), path))
    }

    pub fn elapsed(&self) -> Duration {
        monotonic_now().saturating_sub(self.0.borrow().started)
    }

    pub fn start_time(&self) -> Timestamp {
        self.0.borrow().record.start_time
    }

    fn change(&self, change: impl FnOnce(&mut ShutdownRecord)) {
        self.0.send_modify(|entry| {
            change(&mut entry.record);
            entry.is_saved = false;
        });
    }

    fn change_pod(&self, pod: &Pod, change: impl FnOnce(&mut RecordedPod)) {
        self.change(|record| {
            record
                .pods
                .iter_mut()
                .find(|it| it.uid == pod.kubelet_uid())
                .map_or((), change)
        });
    }

    /// Logs it too, unless it has been said.
    pub fn note(&self, sentence: impl Into<String>) {
        let sentence = sentence.into();
        if !self.0.borrow().record.notes.contains(&sentence) {
            tracing::warn!("{sentence}");
            self.change(|record| record.notes.push(sentence));
        }
    }

    /// The first plan stands. A later one adds only the pods that it did not have.
    pub fn plan<Detail>(&self, phases: &[Phase<Detail>], pods: &[&Pod]) {
        self.change(|record| {
            let is_first = record.phases.is_empty();
            for Phase {
                title,
                start_seconds,
                duration_seconds,
                pods: planned,
            } in phases
            {
                let mut position = record
                    .phases
                    .iter()
                    .position(|it| !is_first && it.title == *title);
                for (planned, pod) in planned
                    .iter()
                    .flat_map(|it| pods.iter().map(move |pod| (it, pod)))
                {
                    let is_planned = planned.pod.split_once('/') == Some(pod.meta.sort_key());
                    if !is_planned || record.pods.iter().any(|it| it.uid == pod.kubelet_uid()) {
                        continue;
                    }
                    let phase = *position.get_or_insert_with(|| {
                        let (start_seconds, duration_seconds) = (*start_seconds, *duration_seconds);
                        record.phases.push(RecordedPhase {
                            title: title.clone(),
                            start_seconds,
                            duration_seconds,
                        });
                        record.phases.len() - 1
                    });
                    record.pods.push(RecordedPod {
                        pod: planned.pod.clone(),
                        uid: pod.kubelet_uid().into(),
                        family: planned.family.clone(),
                        phase,
                        priority: planned.priority,
                        requested_grace_seconds: planned.requested_grace_seconds,
                        grace_seconds: planned.grace_seconds,
                        ..RecordedPod::default()
                    });
                }
            }
        });
    }

    /// When the pod was first told to stop, and by which way.
    pub fn told(&self, pod: &Pod) -> Option<(Timestamp, StoppedBy)> {
        let entry = self.0.borrow();
        let recorded = entry
            .record
            .pods
            .iter()
            .find(|it| it.uid == pod.kubelet_uid())?;
        recorded.sigterm_time.zip(recorded.stopped_by)
    }

    pub fn tell(&self, pod: &Pod, by: StoppedBy) {
        self.change_pod(pod, |recorded| {
            recorded.sigterm_time.get_or_insert_with(Timestamp::now);
            recorded.stopped_by = Some(by);
        });
    }

    /// `by` is for a pod that was never told to stop.
    pub fn ended(&self, pod: &Pod, exits: &[Exit], by: StoppedBy) {
        self.change_pod(pod, |recorded| {
            let time = exits
                .iter()
                .map(|exit| exit.time)
                .max()
                .or(recorded.exit_time);
            recorded.exit_time = time.or_else(|| Some(Timestamp::now()));
            recorded.exit_code = exits
                .iter()
                .map(|exit| exit.code)
                .max()
                .or(recorded.exit_code);
            recorded.stopped_by.get_or_insert(by);
        });
    }

    pub fn have_all_ended(&self) -> bool {
        let pods = &self.0.borrow().record.pods;
        !pods.is_empty() && pods.iter().all(|pod| pod.exit_time.is_some())
    }

    pub fn close(&self, outcome: ShutdownOutcome) {
        self.change(|record| (record.outcome, record.end_time) = (outcome, Some(Timestamp::now())));
    }

    /// To memory only, so it is quick.
    pub fn save(&self) {
        self.0.send_modify(|entry| {
            if !std::mem::replace(&mut entry.is_saved, true)
                && let Err(fault) = store::write_surely(&self.1, entry)
            {
                tracing::warn!("cannot write {}: {fault}", store::JOURNAL);
            }
        });
    }

    /// To the disk, on another thread.
    pub async fn publish(&self, host: &Host) {
        // One write at a time, so that an older state never lands last.
        let turn = host.disk.clone().lock_owned().await;
        let (record, keep) = (self.0.borrow().record.clone(), host.config.keep_records);
        let folder = host.path(store::RECORDS);
        let write = move || {
            if let Err(fault) = store::save_record(&folder, &record, keep) {
                tracing::warn!("cannot write the record in {}: {fault}", store::RECORDS);
            }
            drop(turn);
        };
        _ = tokio::time::timeout(Duration::from_secs(2), tokio::task::spawn_blocking(write)).await;
    }

    /// The machine goes on running.
    pub async fn cancel(&self, host: &Host) {
        self.close(ShutdownOutcome::Cancelled);
        _ = fs::remove_file(&self.1);
        self.publish(host).await;
    }
}
