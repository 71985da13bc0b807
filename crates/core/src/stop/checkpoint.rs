//! The part of another tool's drain that cannot be read from its node and pods.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::Mode;
use crate::model::{Millis, Pod, Text};

/// Drainers try again within seconds. After this silence it is another run, whose phase gets its
/// whole timeout.
const NEW_RUN_AFTER_MILLIS: Millis = 60_000;
/// Each change is a write to the ConfigMap, so the times of repeated requests are kept coarse.
const HEARD_STEP_MILLIS: Millis = 15_000;
const LEADER_STEP_MILLIS: Millis = 4_000;

/// Replicas of two releases read each other's, so the stored names are fixed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Checkpoint {
    /// Pods whose eviction the drainer has requested.
    #[serde(rename = "asked")]
    pub(super) requested: PodSet,
    /// When the last of them was first requested.
    #[serde(rename = "askedAt")]
    pub(super) requested_at: Millis,
    /// Roughly when any of them was last requested.
    heard_at: Millis,
    /// The pods with which the phase under way began.
    phase: PodSet,
    pub(super) phase_began_at: Millis,
    /// Pods whose phase has timed out.
    pub(super) overdue: PodSet,
    /// Pods that a budget or a webhook has refused the leader, and roughly when that last happened.
    #[serde(skip_serializing_if = "Option::is_none")]
    leader_refused: Option<(PodSet, Millis)>,
}

/// Pods of one node, by the ends of their UIDs, so that hundreds of drains fit one ConfigMap.
#[derive(Clone, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
pub(super) struct PodSet(BTreeSet<Text>);

fn tag(pod: &Pod) -> Text {
    match &pod.meta.uid {
        uid if uid.is_empty() => pod.key(),
        uid => uid.get(uid.len().saturating_sub(8)..).unwrap_or(uid).into(),
    }
}

impl PodSet {
    pub fn contains(&self, pod: &Pod) -> bool {
        self.0.contains(&tag(pod))
    }

    pub fn extend<'a>(&mut self, pods: impl IntoIterator<Item = &'a Pod>) {
        self.0.extend(pods.into_iter().map(tag));
    }
}

impl Checkpoint {
    pub fn changed_at(&self) -> Millis {
        self.requested_at.max(self.phase_began_at)
    }

    /// Gives the same result in any order and when repeated, so replicas agree without taking
    /// turns.
    pub fn merge(&mut self, other: Self) {
        self.requested.0.extend(other.requested.0);
        self.overdue.0.extend(other.overdue.0);
        self.requested_at = self.requested_at.max(other.requested_at);
        self.heard_at = self.heard_at.max(other.heard_at);
        if (other.phase_began_at, &other.phase) > (self.phase_began_at, &self.phase) {
            (self.phase, self.phase_began_at) = (other.phase, other.phase_began_at);
        }
        if let Some((pods, at)) = other.leader_refused {
            let (own_pods, own_at) = self.leader_refused.get_or_insert_default();
            own_pods.0.extend(pods.0);
            *own_at = at.max(*own_at);
        }
    }

    pub(super) fn is_idle(&self, mode: Mode, now: Millis) -> bool {
        matches!(mode, Mode::Webhook { idle_millis } if now - self.requested_at >= idle_millis)
    }

    pub(super) fn note_request(&mut self, pod: &Pod, mode: Mode, now: Millis) {
        let silence = now - self.heard_at;
        if silence >= NEW_RUN_AFTER_MILLIS && matches!(mode, Mode::Webhook { .. }) {
            self.phase_began_at = now;
        }
        if silence >= HEARD_STEP_MILLIS {
            self.heard_at = now;
        }
        if self.requested.contains(pod) {
            return;
        }
        // A phase that only a lone eviction waited for must not have timed out when a real drain
        // begins.
        if self.is_idle(mode, now) && self.phase.0.is_disjoint(&self.requested.0) {
            self.phase_began_at = now;
        }
        self.requested.extend([pod]);
        self.requested_at = now;
    }

    /// False if the phase that waits for these pods has begun already.
    pub(super) fn begin_phase<'a>(
        &mut self,
        awaited: impl Iterator<Item = &'a Pod>,
        now: Millis,
    ) -> bool {
        let awaited = PodSet(awaited.map(tag).collect());
        let is_new = awaited.0.is_disjoint(&self.phase.0);
        if is_new {
            (self.phase, self.phase_began_at) = (awaited, now);
        }
        is_new
    }

    pub(super) fn note_leader_was_refused(&mut self, pod: &Pod, now: Millis) {
        let (pods, at) = self.leader_refused.get_or_insert_default();
        pods.extend([pod]);
        if now - *at >= LEADER_STEP_MILLIS {
            *at = now;
        }
    }

    /// When the leader was given the pod, or last showed that it is trying to evict it.
    pub(super) fn leader_active_at(&self, pod: &Pod) -> Millis {
        let refused = self
            .leader_refused
            .as_ref()
            .filter(|(pods, _)| pods.contains(pod));
        self.changed_at().max(refused.map_or(0, |(_, at)| *at))
    }
}
