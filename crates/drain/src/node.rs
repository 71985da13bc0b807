//! One node's drain: observe, decide, act, record.

use std::time::Duration;

use winddown_cluster::ApiError;
use winddown_core::stop::{
    self, Cordon, DryRun, Failure, Next, NodeRecord, NodeRun, RunOutcome, Spec, State,
};

use crate::{
    narrator::Narrator,
    requests::{Requests, Shared},
    setup::{Drain, Interrupt},
    watches::Watches,
};

/// How often the clock alone is looked at, for stall warnings. It causes no request.
const TICK_MILLIS: i64 = 1000;

/// For the last look at the cordon, which the watch has nearly always shown already.
const CONFIRM_TIMEOUT: Duration = Duration::from_secs(3);

/// Why a node is not drained.
enum DrainError {
    Failed(Failure),
    CannotList(ApiError),
    Interrupted,
}

pub(crate) async fn drain<'a>(
    drain: &'a Drain<'a>,
    node: &'a str,
    cordon: Cordon,
    shared: &'a Shared<'a>,
    mut interrupt: Interrupt<'_>,
) -> NodeRecord {
    let (clock, start) = (drain.clock, drain.clock.now());
    let mut state = State::new(Spec::of_drain(
        drain.options,
        drain.dry_run != DryRun::None,
        start,
    ));
    let (mut watches, mut narrator) = (Watches::new(drain, node), Narrator::new(drain, node));
    let mut requests = Requests::new(drain, shared);
    let mut wake = start + TICK_MILLIS;
    let error = loop {
        tokio::select! {
            biased;
            () = &mut interrupt => break Some(DrainError::Interrupted),
            Some((pod, reply)) = requests.next_reply() => {
                let notice = state.record(pod, reply, clock.now());
                narrator.tell(&state, notice);
            }
            seen = watches.observe() => match seen {
                Ok(warning) => warning.into_iter().for_each(|text| narrator.warn(text)),
                Err(error) => break Some(DrainError::CannotList(error)),
            },
            () = clock.sleep_until(wake) => {}
        }
        let now = clock.now();
        wake = now + TICK_MILLIS;
        if !watches.is_listed || !watches.cordon.has_looked && now < start + TICK_MILLIS {
            if state
                .order()
                .limit_millis()
                .is_some_and(|limit| now >= start + limit)
            {
                break Some(DrainError::CannotList(ApiError::unanswered(
                    "no answer in time",
                )));
            }
            continue;
        }
        let step = watches.with_view(|view| {
            let step = stop::step(&mut state, view, now);
            narrator.tell(&state, step.notices.iter().cloned());
            narrator.tell_waits(&state, view, now);
            step
        });
        watches.widen(&state);
        step.actions
            .into_iter()
            .for_each(|action| requests.send(action, &state));
        match step.next {
            // A reply can trail the watch, and the record needs it.
            Next::Done if requests.are_under_way() => {}
            Next::Done if drain.dry_run != DryRun::None => break None,
            Next::Done => {
                watches
                    .cordon
                    .confirm(&drain.cluster.with_timeout(CONFIRM_TIMEOUT), node)
                    .await;
                let is_lifted = watches.cordon.lifted_by.is_some();
                break is_lifted.then_some(DrainError::Failed(Failure::Uncordoned));
            }
            Next::Failed(failure) => break Some(DrainError::Failed(failure)),
            Next::Wait(until) => wake = until.map_or(wake, |until| until.min(wake)),
        }
    };
    drop(requests);
    if let Some(surges) = shared.surges.as_ref().filter(|_| error.is_some()) {
        let is_stopping = |at: usize| state.pods()[at].stage.has_begun_to_stop();
        surges
            .put_back(node, |pod| !state.position_of(pod).is_some_and(is_stopping))
            .await;
    }
    let (outcome, reason) = match error {
        None => (RunOutcome::Drained, String::new()),
        Some(DrainError::Failed(failure)) => {
            let by = watches
                .cordon
                .lifted_by
                .as_ref()
                .map(|who| format!(" by {who}"));
            (
                RunOutcome::Failed,
                state.explain(failure) + &by.unwrap_or_default(),
            )
        }
        Some(DrainError::CannotList(error)) => {
            (RunOutcome::Failed, format!("cannot list its pods: {error}"))
        }
        Some(DrainError::Interrupted) => match state.pods_left() {
            left if left.is_empty() => (RunOutcome::Interrupted, "interrupted".into()),
            left => (
                RunOutcome::Interrupted,
                format!("interrupted with {left} left"),
            ),
        },
    };
    let now = clock.now();
    let detail = NodeRun::new(outcome, reason, cordon, now - start);
    watches.with_view(|view| state.to_record(node.into(), detail, view, now))
}
