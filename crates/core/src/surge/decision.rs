//! Whether a pod may be evicted now.

use serde::{Deserialize, Serialize};

use super::limits::Obstacle;

/// The value of `--outages`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum OutagePolicy {
    #[default]
    Allow,
    /// Prevents what it can, and names the rest.
    Avoid,
    /// Prevents what it can, and stops at the rest.
    Refuse,
}

/// What is known of a Ready pod whose turn has come.
#[derive(Clone, Debug)]
pub struct Situation {
    /// Without it, its workload would have no Ready pod.
    pub is_last: bool,
    /// Its budget allows an eviction only while there is one pod more.
    pub has_tight_budget: bool,
    /// Another pod of its workload is starting, or is about to be made.
    pub is_sibling_coming: bool,
    pub obstacle: Option<Obstacle>,
    /// Other extra pods use up its `maxSurge` or its quota for now.
    pub must_queue: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Decision {
    Evict,
    StartReplacement,
    AwaitSibling,
    Queue,
    /// Nothing can prevent it.
    Outage(Obstacle),
}

pub fn decide(it: &Situation) -> Decision {
    let needs_copy = it.has_tight_budget || it.is_last && !it.is_sibling_coming;
    match &it.obstacle {
        None if needs_copy && it.must_queue => Decision::Queue,
        None if needs_copy => Decision::StartReplacement,
        _ if it.is_last && it.is_sibling_coming => Decision::AwaitSibling,
        Some(obstacle) if it.is_last => Decision::Outage(obstacle.clone()),
        // A tight budget refuses it, as it always has.
        _ => Decision::Evict,
    }
}
