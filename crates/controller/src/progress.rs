//! The part of a drain that cannot be read from its node and pods.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use winddown_core::model::{Pod, Text};

/// Instants are in milliseconds since 1970.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Progress {
    /// Pods whose eviction someone has asked for.
    pub asked: Pods,
    /// When the last of them was first asked for.
    pub asked_at: i64,
    /// Roughly when any of them was last asked for.
    pub heard_at: i64,
    /// The pods with which the phase under way began.
    pub phase: Pods,
    pub phase_began_at: i64,
    /// Pods whose phase has timed out.
    pub overdue: Pods,
}

/// Pods of one node, by the ends of their UIDs, so that hundreds of drains fit one ConfigMap.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pods(BTreeSet<Text>);

fn tag(pod: &Pod) -> &str {
    let uid = &pod.meta.uid;
    uid.get(uid.len().saturating_sub(8)..).unwrap_or(uid)
}

impl Pods {
    pub fn contains(&self, pod: &Pod) -> bool {
        self.0.contains(tag(pod))
    }

    pub fn meets(&self, other: &Self) -> bool {
        !self.0.is_disjoint(&other.0)
    }

    pub fn add(&mut self, other: Self) {
        self.0.extend(other.0);
    }
}

impl<'a> FromIterator<&'a Pod> for Pods {
    fn from_iter<I: IntoIterator<Item = &'a Pod>>(pods: I) -> Self {
        Self(pods.into_iter().map(|pod| tag(pod).into()).collect())
    }
}

impl Progress {
    pub fn changed_at(&self) -> i64 {
        self.asked_at.max(self.phase_began_at)
    }

    /// Gives the same result in any order and when repeated, so replicas agree without taking
    /// turns.
    pub fn merge(&mut self, other: Self) {
        self.asked.add(other.asked);
        self.overdue.add(other.overdue);
        self.asked_at = self.asked_at.max(other.asked_at);
        self.heard_at = self.heard_at.max(other.heard_at);
        if (other.phase_began_at, &other.phase.0) > (self.phase_began_at, &self.phase.0) {
            (self.phase, self.phase_began_at) = (other.phase, other.phase_began_at);
        }
    }
}
