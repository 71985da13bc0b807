//! Who outlives its provider in a plan.

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::{Dependencies, Need, Role};
use crate::{
    model::{CRITICAL_PRIORITY, Pod},
    shape::{NodePlan, Phase, PlannedPod},
};

/// A firm need that a plan does not meet.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OrderViolation {
    pub need: Need,
    pub kind: ViolationKind,
    /// From the provider's stop signal to the user's end. A provider may exit as soon as it is told
    /// to.
    pub seconds: i64,
    /// The plan ranks both as critical, as in a stock kubeadm cluster: no priority class would part
    /// them.
    pub both_critical: bool,
}

/// When the provider is told to stop, from worst to mildest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ViolationKind {
    Before,
    Together,
    /// After the user, whose grace fills its phase and leaves no time to unmount or to tear its
    /// network down.
    NoSlack,
}

/// One pod's stop, in seconds from the start of the plan.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub start: i64,
    pub end: i64,
    /// Its phase ends by the clock, no later than the pod does.
    pub fills_phase: bool,
}

impl Dependencies {
    /// For any plan of these pods. A pod that the plan leaves out neither outlives nor fails
    /// another.
    pub fn violations<D, P>(&self, pods: &[&Pod], plan: &NodePlan<D, P>) -> Vec<OrderViolation> {
        self.violations_by(pods, plan, |phase, pod| Span {
            start: phase.start_seconds,
            end: phase.start_seconds + pod.grace_seconds,
            fills_phase: pod.grace_seconds > phase.duration_seconds,
        })
    }

    /// For a plan whose pods carry timings of their own.
    pub fn violations_by<D, P>(
        &self,
        pods: &[&Pod],
        plan: &NodePlan<D, P>,
        span_of: impl Fn(&Phase<P>, &PlannedPod<P>) -> Span,
    ) -> Vec<OrderViolation> {
        if !self.needs.iter().any(|need| need.firm) {
            return Vec::new();
        }
        let planned: FxHashMap<_, _> = (plan.pods())
            .filter_map(|(phase, pod)| {
                Some((
                    pod.pod.split_once('/')?,
                    (span_of(phase, pod), pod.priority),
                ))
            })
            .collect();
        let spans: Vec<_> = pods
            .iter()
            .map(|pod| planned.get(&pod.meta.sort_key()))
            .collect();
        let violation = |need: &Need| {
            let ((user, user_priority), (provider, provider_priority)) =
                (spans[need.user]?, spans[need.provider]?);
            let kind = match provider.start - user.start {
                ..0 => ViolationKind::Before,
                0 => ViolationKind::Together,
                _ if (need.role.serves_volumes() || need.role == Role::Cni)
                    && user.fills_phase
                    && user.end >= provider.start =>
                {
                    ViolationKind::NoSlack
                }
                _ => return None,
            };
            let both_critical = *user_priority.min(provider_priority) >= CRITICAL_PRIORITY;
            Some(OrderViolation {
                need: *need,
                kind,
                seconds: user.end - provider.start,
                both_critical,
            })
        };
        self.needs
            .iter()
            .filter(|need| need.firm)
            .filter_map(violation)
            .collect()
    }
}
