//! One request, from the cache to the answer.

use std::time::Duration;

use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};
use winddown_cluster::resource_of;
use winddown_core::{
    model::{Budget, Pod},
    plan::preemption::{self, Offer, Pick, Policy, Ruling},
    wording::some_of,
};
use winddown_input::Kind;

use super::{
    Extender,
    protocol::{Question, result},
    spending::spend,
};

/// Within the scheduler's own patience.
const PATIENCE: Duration = Duration::from_secs(4);
/// The scheduler's watch can be a moment ahead.
const CATCH_UP: Duration = Duration::from_millis(100);
/// A budget can turn out to allow less than the cache said.
const ROUNDS: usize = 5;
const PROMISE_LASTS: Duration = Duration::from_secs(5);
const REPEAT_EVENT_AFTER: Duration = Duration::from_secs(600);

fn describe(Pick { node, victims }: &Pick) -> String {
    format!("{} on {node}", some_of(victims.iter().map(|it| it.key())))
}

impl Extender {
    /// With the outcome, as the metrics name it.
    pub async fn answer(&self, question: &Question) -> (&'static str, Value) {
        let why = match timeout(PATIENCE, self.decide(question)).await {
            Ok(Ok(answer)) => return answer,
            Ok(Err(why)) => why,
            Err(_) => "the API server is too slow".into(),
        };
        if self.policy == Policy::PriorityFirst {
            return ("passed-through", result(&question.offers));
        }
        self.tell(
            &question.pod,
            "PreemptionDeferred",
            format!("No pod is preempted for now, because {why}"),
        );
        ("deferred", result(&[]))
    }

    async fn decide(
        &self,
        Question { pod, offers }: &Question,
    ) -> Result<(&'static str, Value), String> {
        let mut fresher = Vec::<Budget>::new();
        'rounds: for round in 0..ROUNDS {
            if !self.cache.can_judge_preemption() {
                break;
            }
            let promised = self.recent_promises();
            let mut snapshot =
                tokio::task::block_in_place(|| self.cache.snapshot_for(pod, offers, promised));
            for budget in &fresher {
                let known = snapshot
                    .budgets
                    .iter_mut()
                    .find(|it| it.meta.sort_key() == budget.meta.sort_key());
                known.into_iter().for_each(|it| it.clone_from(budget));
            }
            let ruling = tokio::task::block_in_place(|| {
                preemption::rule(&snapshot, pod, offers, self.policy)
            });
            if ruling.is_behind && round == 0 {
                sleep(CATCH_UP).await;
                continue;
            } else if ruling.is_behind && ruling.pick.is_none() {
                break;
            }
            for (budget, names) in &ruling.spending {
                let spent = spend(&self.cluster, &budget.meta, names).await;
                if let Err(current) = spent.map_err(|fault| {
                    format!("the budget {} cannot be spent: {fault}", budget.meta.key())
                })? {
                    fresher.push(*current);
                    continue 'rounds;
                }
                self.spent.inc_by(names.len() as u64);
            }
            let answer = self.conclude(pod, &ruling);
            // Freeing so many pods takes milliseconds, for which the scheduler need not wait.
            drop(ruling);
            tokio::task::spawn_blocking(move || drop(snapshot));
            return Ok(answer);
        }
        Err("winddown extender is not in step with the cluster".into())
    }

    /// The scheduler never reports its choice, so it is given only one.
    fn conclude(
        &self,
        pod: &Pod,
        Ruling {
            pick,
            overruled,
            at_stake,
            ..
        }: &Ruling,
    ) -> (&'static str, Value) {
        let policy = self.policy.name();
        let Some(pick) = pick else {
            if let Some(theirs) = overruled {
                let (theirs, budgets) = (describe(theirs), some_of(at_stake));
                let message = format!(
                    "Waiting under the policy {policy}: preempting {theirs} would break the budget {budgets}, and no other choice keeps every budget"
                );
                self.tell(pod, "PreemptionRefused", message);
            }
            return ("refused", result(&[]));
        };
        let mut nominated = pod.clone();
        nominated.status.nominated_node = pick.node.clone();
        self.promised
            .lock()
            .insert(pod.meta.uid.clone(), (nominated, Instant::now()));
        if let Some(theirs) = overruled {
            let message = format!(
                "Preempting {} instead of {}, under the policy {policy}",
                describe(pick),
                describe(theirs)
            );
            self.tell(pod, "PreemptionChanged", message);
        }
        let victims = pick.victims.iter().map(|it| it.meta.uid.clone()).collect();
        (
            if overruled.is_some() {
                "changed"
            } else {
                "kept"
            },
            result(&[Offer {
                node: pick.node.clone(),
                victims,
                violations: 0,
            }]),
        )
    }

    fn recent_promises(&self) -> Vec<Pod> {
        let mut promised = self.promised.lock();
        promised.retain(|_, it| it.1.elapsed() < PROMISE_LASTS);
        promised.values().map(|it| it.0.clone()).collect()
    }

    fn tell(&self, pod: &Pod, reason: &str, message: String) {
        let mut told = self.told.lock();
        told.retain(|_, it| it.1.elapsed() < REPEAT_EVENT_AFTER);
        if told.get(&pod.meta.uid).is_none_or(|it| it.0 != message) {
            told.insert(pod.meta.uid.clone(), (message.clone(), Instant::now()));
            match reason {
                "PreemptionChanged" => {
                    self.events
                        .normal(&resource_of(Kind::Pod), &pod.meta, reason, message)
                }
                _ => self
                    .events
                    .warning(&resource_of(Kind::Pod), &pod.meta, reason, message),
            }
        }
    }
}
