//! What each pod is waiting for.

use std::fmt;

use super::{Refusal, Stage, State, View};
use crate::{
    model::{DO_NOT_DISRUPT, Millis, Text},
    wording::some_of,
};

#[derive(Clone, Debug, PartialEq)]
pub enum Wait {
    EarlierPhase,
    DoNotDisrupt {
        until: Option<Millis>,
    },
    /// The API has yet to answer.
    Reply,
    Refused {
        refusal: Refusal,
        since: Millis,
    },
    /// It is using its grace.
    Termination,
    /// Its grace ended then, and it is still there.
    Removal {
        since: Millis,
    },
    Detach {
        volumes: Vec<Text>,
        since: Millis,
    },
}

impl Wait {
    /// Since when the pod has been held up. `None` for a wait that is part of every run.
    pub fn held_up_since(&self) -> Option<Millis> {
        match *self {
            Self::Refused { since, .. } | Self::Removal { since } | Self::Detach { since, .. } => {
                Some(since)
            }
            _ => None,
        }
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::EarlierPhase => write!(out, "an earlier phase has not ended"),
            Self::DoNotDisrupt { .. } => write!(out, "it has the annotation {DO_NOT_DISRUPT}"),
            Self::Reply => write!(out, "a request may have been on its way"),
            Self::Refused { refusal, .. } => write!(out, "{}", refusal.message),
            Self::Termination => write!(out, "it is stopping"),
            Self::Removal { .. } => out.write_str(
                "its grace is over and it is still there; check the kubelet and the pod's finalizers",
            ),
            Self::Detach { volumes, .. } => write!(out, "it has exited, and {} is still attached", some_of(volumes)),
        }
    }
}

impl State {
    /// `None` for a pod that has gone, or that can be stopped now.
    pub fn wait_of(&self, at: usize, view: &View, now: Millis) -> Option<Wait> {
        let tracked = &self.pods[at];
        match (tracked.stage, tracked.refusal.clone()) {
            (Stage::Gone, _) => None,
            (Stage::Releasing, _) => Some(Wait::Detach {
                volumes: self.volumes_held_by(at, view),
                since: tracked.removed?,
            }),
            (Stage::Stopping, _) => {
                let grace = tracked
                    .grace
                    .map_or(tracked.pod.grace_seconds(), |it| it.seconds);
                let since = tracked.stopped? + grace * 1000;
                Some(if now > since {
                    Wait::Removal { since }
                } else {
                    Wait::Termination
                })
            }
            (_, Some(refusal)) => Some(Wait::Refused {
                refusal,
                since: tracked.first_requested?,
            }),
            (Stage::Requested, None) => Some(Wait::Reply),
            _ if !tracked.is_due => Some(Wait::EarlierPhase),
            _ => self.karpenters_hold(at, now),
        }
    }
}
