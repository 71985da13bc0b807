//! Puts a running drain into words.

use rustc_hash::FxHashSet;
use winddown_core::{
    drainer::Skip,
    model::{Millis, Pod},
    stop::{Notice, PodOutcome, State, TrackedPod, View},
    wording::some_of,
};

use crate::setup::{Drain, DrainEvent};

pub(crate) struct Narrator<'a> {
    drain: &'a Drain<'a>,
    node: &'a str,
    warned: FxHashSet<String>,
    stalled: FxHashSet<usize>,
}

impl<'a> Narrator<'a> {
    pub fn new(drain: &'a Drain<'a>, node: &'a str) -> Self {
        Self {
            drain,
            node,
            warned: FxHashSet::default(),
            stalled: FxHashSet::default(),
        }
    }

    fn report(&self, event: DrainEvent) {
        (self.drain.report)(self.node, event);
    }

    /// Says each thing once.
    pub fn warn(&mut self, text: String) {
        if self.warned.insert(text.clone()) {
            self.report(DrainEvent::Warning(&text));
        }
    }

    pub fn tell(&mut self, state: &State, notices: impl IntoIterator<Item = Notice>) {
        let (order, key) = (state.order(), |at: usize| state.pods()[at].pod.key());
        let refusal = |at: usize| {
            state.pods()[at]
                .refusal
                .as_ref()
                .map_or("", |it| &it.message)
        };
        for notice in notices {
            match notice {
                Notice::PhaseBegan(phase) => {
                    let (of, pods) = (order.phases.len(), order.phases[phase].pods.len());
                    self.report(DrainEvent::Phase {
                        number: phase + 1,
                        of,
                        title: &order.title(phase),
                        pods,
                    });
                }
                Notice::PhaseTimedOut { phase, left } => {
                    let left = some_of(state.names(left));
                    self.warn(format!(
                        "phase {} ran out of time with {left} left",
                        phase + 1
                    ));
                }
                Notice::Arrived(at) => self.report(DrainEvent::Pod(&format!(
                    "{} arrived during the drain",
                    key(at)
                ))),
                Notice::OutOfTurn(at) => self.warn(format!("evicting {} before its phase, because an earlier phase cannot end without that", key(at))),
Notice::Accepted(at) => self.tell_acceptance(&state.pods()[at]),
                Notice::Refused(at) => self.report(DrainEvent::Held(&format!(
                    "{} has to wait: {}",
                    key(at),
                    refusal(at)
                ))),
                Notice::RefusedForGood(at) => {
                    self.warn(format!("cannot stop {}: {}", key(at), refusal(at)))
                }
                Notice::Removed(at) => {
                    let seconds = state.pods()[at].used_seconds().unwrap_or_default();
                    self.report(DrainEvent::Pod(&format!(
                        "{} has gone after {seconds:.1} s",
                        key(at)
                    )));
                }
                Notice::Overridden(objection, pods) => self.warn(format!(
                    "deleting {}: {}",
                    objection.subject(),
                    some_of(pods)
                )),
                Notice::Skipped(Skip::DaemonSet, pods) => self.warn(format!(
                    "ignoring DaemonSet-managed Pods: {}",
                    some_of(pods)
                )),
                Notice::Skipped(Skip::CameBack, pods) => self.warn(format!(
                    "leaving pods that come back to the node when they are evicted: {}",
                    some_of(pods)
                )),
                Notice::Skipped(..) => {}
                Notice::Cycle(words) => self.warn(words),
                Notice::DetachTimedOut(volumes) => self.warn(format!(
                    "no longer waiting for {} to detach",
                    some_of(volumes)
                )),
            }
        }
    }

    fn tell_acceptance(&mut self, tracked: &TrackedPod) {
        let (key, seconds) = (tracked.pod.key(), tracked.grace.map_or(0, |it| it.seconds));
        let verb = match tracked.outcome {
            Some(PodOutcome::DeletedAtDeadline) => {
                let why = tracked
                    .refusal
                    .as_ref()
                    .map(|it| format!(", past this refusal: {}", it.message));
                let why = why.unwrap_or_default();
                return self.warn(format!(
                    "deleted {key} at the deadline with {seconds} s of grace{why}"
                ));
            }
            Some(PodOutcome::Deleted) => "deleting",
            _ => "evicting",
        };
        let suffix = self.drain.dry_run.suffix();
        self.report(DrainEvent::Pod(&format!(
            "{verb} pod {key} with {seconds} s of grace{suffix}"
        )));
    }

    pub fn tell_waits(&mut self, state: &State, view: &View, now: Millis) {
        let mut because = None;
        for (at, tracked) in state.pods().iter().enumerate() {
            let wait = state.wait_of(at, view, now);
            let Some((since, wait)) = wait.and_then(|it| Some((it.held_up_since()?, it))) else {
                continue;
            };
            let key = tracked.pod.key();
            if now - since >= self.drain.stall_after.as_millis() as i64 && self.stalled.insert(at) {
                let advice = tracked
                    .waits_for_budget()
                    .then(|| advice_on_budget(&tracked.pod, view));
                let advice = advice.flatten().unwrap_or_default();
                self.warn(format!(
                    "stalled for {} s on {key}: {wait}{advice}",
                    (now - since) / 1000
                ));
            }
            because.get_or_insert_with(|| format!("{key}: {wait}"));
        }
        self.report(DrainEvent::Waiting {
            pods: state.awaited().len(),
            because: &because.unwrap_or_default(),
        });
    }
}

/// Who should have freed the pod's budget.
fn advice_on_budget(pod: &Pod, view: &View) -> Option<String> {
    let watched = view.budgets.and_then(|it| it.of(pod));
    let budget = watched.or_else(|| view.snapshot.budgets.iter().find(|it| it.selects(pod)))?;
    Some(match &budget.meta.owner {
        _ if budget.status.current_healthy < budget.status.expected_pods => {
            "; a replacement may be pending or unready".to_owned()
        }
        Some(owner) => format!(
            "; the operator of {} {} has not reacted to the cordon",
            owner.kind, owner.name
        ),
        None => "; if an operator manages this budget, it has not reacted to the cordon".to_owned(),
    })
}
