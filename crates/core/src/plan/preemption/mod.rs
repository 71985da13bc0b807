//! What the default scheduler does for a pod that fits no node, and why.
//!
//! Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/scheduler/framework/preemption/preemption.go#L103-L170>

mod budgets;
mod chance;
mod inversion;
mod limits;
mod offers;
mod policy;
mod replacement;
mod rollout;
mod room;
mod search;
mod taken;
mod victims;

use std::collections::BTreeMap;

pub use budgets::Budgets;
pub use chance::{Alternative, Chance};
pub use inversion::{Inversion, Shield};
pub use offers::{Offer, Pick, Ruling, can_sway, has_rules_about_others, rule};
pub use policy::Policy;
pub use replacement::Replacement;
pub use rollout::{Losses, Range, Rollout};
pub use room::make_room;
use search::Search;
use serde::Serialize;
use taken::Taken;
pub use victims::Criterion;
use victims::Selection;

use super::{Cause, Plan};
use crate::{
    model::{Behaviour, Pod, Snapshot, Text, Timestamp, Version, Workload},
    scheduling::{Cluster, FilterFailure, Incoming, RuledOut},
    wording::some_of,
};

pub type PreemptionPlan = Plan<Preemption, NodePreemption, Victim>;

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Preemption {
    pub outcome: Outcome,
    pub incoming: Preemptor,
    pub kubernetes_version: Version,
    #[serde(skip_serializing_if = "Policy::is_scheduler")]
    pub policy: Policy,
    /// For a workload. All other fields are about its first pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollout: Option<Rollout>,
    /// Why the pod is unschedulable.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// The nodes that have room already, the likeliest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fits_on: Vec<Text>,
    #[serde(flatten)]
    pub choice: Option<Choice>,
    pub ruled_out: Vec<RuledOut>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Fits,
    Preempts,
    Unschedulable,
}

#[derive(Clone, Debug, Serialize)]
pub struct Preemptor {
    pub pod: Text,
    pub priority: i32,
    /// CPU in millicores, the rest in whole units.
    pub requests: BTreeMap<Text, i64>,
}

/// How the node was chosen.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Choice {
    pub decided_by: Criterion,
    pub winner: Candidate,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runner_up: Option<Candidate>,
    /// The number of nodes on which preemption would work.
    pub candidate_count: usize,
    /// How many of them the scheduler compares, if not all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sample_size: Option<usize>,
    pub alternatives: Vec<Alternative>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inversion: Option<Inversion>,
    /// How to keep a budget that is broken.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub help: Option<&'static str>,
}

/// A node as the scheduler's criteria see it.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Candidate {
    pub node: Text,
    pub victims: Vec<Text>,
    pub budget_violations: usize,
    /// As the scheduler reads it. Older versions can overlook a higher one.
    pub highest_priority: i32,
    pub priority_sum: i64,
    /// The earliest among the victims of the highest priority.
    pub start_time: Option<Timestamp>,
}

#[derive(Clone, Debug, Serialize)]
pub struct NodePreemption {
    /// Why the pod does not fit as things stand.
    pub shortage: String,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Victim {
    /// The budgets that the scheduler counts as violated by this pod.
    pub broken_budgets: Vec<Text>,
    pub replacement: Replacement,
}

/// `pod` is a Pending pod of the snapshot, or one from outside it.
pub fn plan<'a>(snapshot: &'a Snapshot, pod: &'a Pod, policy: Policy) -> PreemptionPlan {
    let mut cluster = Cluster::new(snapshot);
    cluster.remove(pod);
    let (incoming, budgets) = rayon::join(
        || cluster.incoming(pod).for_many_trials(),
        || Budgets::under(policy, snapshot),
    );
    let (answer, taken) = decide(&incoming, &budgets);
    let assumptions = [
        snapshot.assumption_sentences(),
        limits::assumptions(&incoming, taken.is_some()),
    ]
    .concat();
    let nodes = taken.map(|taken| taken.carry_out(&mut cluster, pod));
    Plan::new(
        Cause::Preemption,
        answer,
        nodes.into_iter().collect(),
        assumptions,
    )
}

/// The workload's template has passed admission.
pub fn plan_rollout(snapshot: &Snapshot, workload: &Workload, policy: Policy) -> PreemptionPlan {
    let mut plan = plan(snapshot, &workload.template, policy);
    plan.answer.rollout = Some(rollout::plan(
        snapshot,
        workload,
        policy,
        &mut plan.assumptions,
    ));
    plan
}

impl Preemption {
    /// Whether every pod runs, and none is preempted for it.
    pub fn is_harmless(&self) -> bool {
        let is_harmless = |it: &Rollout| it.victims.is_empty() && it.unschedulable == 0;
        self.rollout
            .as_ref()
            .map_or(self.outcome == Outcome::Fits, is_harmless)
    }
}

/// Whether a budget would make this pod preempt one of higher priority than it otherwise would.
pub fn inversion<'a>(
    cluster: &Cluster<'a>,
    budgets: &Budgets<'a>,
    pod: &'a Pod,
) -> Option<Inversion> {
    let incoming = cluster.incoming(pod).for_many_trials();
    let failures = search::failures(&incoming)
        .ok()
        .filter(|failures| ineligibility(&incoming, failures).is_none())?;
    Search::run(&incoming, budgets, failures).inversion()
}

fn decide<'a>(
    incoming: &Incoming<'_, 'a>,
    budgets: &Budgets<'a>,
) -> (Preemption, Option<Taken<'a>>) {
    let Incoming { cluster, pod, .. } = *incoming;
    let requests = incoming
        .request
        .iter()
        .filter(|(_, amount)| *amount > 0)
        .map(|(name, it)| (name.into(), it));
    let answer = |outcome, reason, ruled_out| Preemption {
        outcome,
        incoming: Preemptor {
            pod: pod.key(),
            priority: pod.priority(),
            requests: requests.collect(),
        },
        kubernetes_version: cluster.version,
        policy: budgets.policy,
        rollout: None,
        reason,
        fits_on: Vec::new(),
        choice: None,
        ruled_out,
    };
    let failures = match search::failures(incoming) {
        Ok(failures) => failures,
        Err(mut fitting) => {
            let (nominated, best) = (
                cluster.position_of(&pod.status.nominated_node),
                incoming.best_node(),
            );
            fitting.sort_by_key(|node| (Some(*node) != nominated, Some(*node) != best));
            let fits_on = fitting
                .into_iter()
                .map(|node| cluster.name_of(node).clone())
                .collect();
            return (
                Preemption {
                    fits_on,
                    ..answer(Outcome::Fits, String::new(), incoming.ruled_out())
                },
                None,
            );
        }
    };
    if let Some(reason) = ineligibility(incoming, &failures) {
        return (
            answer(Outcome::Unschedulable, reason, incoming.ruled_out()),
            None,
        );
    }
    let search = Search::run(incoming, budgets, failures);
    let Some(chosen) = search.candidates.first() else {
        let reason = if cluster.snapshot.nodes.is_empty() {
            "there is no node"
        } else if search.is_held_by_budget() {
            "every way to make room would break a budget"
        } else {
            "preemption would not help"
        };
        return (
            answer(
                Outcome::Unschedulable,
                reason.to_owned(),
                search.ruled_out(),
            ),
            None,
        );
    };
    let runner_up = search.candidates.get(1);
    let choice = Choice {
        decided_by: runner_up.map_or(Criterion::OnlyCandidate, |other| {
            chosen.score.first_difference(&other.score)
        }),
        winner: Candidate::new(chosen, cluster),
        runner_up: runner_up.map(|it| Candidate::new(it, cluster)),
        candidate_count: search.candidates.len(),
        sample_size: search.sample_size(),
        alternatives: search.alternatives(),
        inversion: search.inversion(),
        help: (chosen.score.violations + chosen.score.tie_violations > 0)
            .then_some(policy::KEEP_BUDGETS_HELP),
    };
    let answer = Preemption {
        choice: Some(choice),
        ..answer(Outcome::Preempts, String::new(), search.ruled_out())
    };
    (answer, Some(Taken::new(&search, chosen)))
}

/// Why the scheduler does not even try to preempt.
///
/// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/scheduler/framework/plugins/defaultpreemption/default_preemption.go#L363-L387>
fn ineligibility(incoming: &Incoming, failures: &[FilterFailure]) -> Option<String> {
    let Incoming { cluster, pod, .. } = *incoming;
    if pod.spec.preemption_policy == "Never" {
        return Some("its preemptionPolicy is Never".to_owned());
    }
    let node = cluster
        .position_of(&pod.status.nominated_node)
        .filter(|node| failures[*node].is_resolvable())?;
    let any_will_do = !cluster
        .version
        .has(Behaviour::OnlyPreemptedPodsHoldNomination);
    let leaving = cluster
        .residents(node)
        .iter()
        .filter(|it| it.terminating && it.priority < pod.priority());
    let leaving = leaving
        .filter(|it| any_will_do || it.pod.status.disruption_reason == "PreemptionByScheduler");
    let names = some_of(leaving.map(|it| it.pod.key()));
    let node = cluster.name_of(node);
    (!names.is_empty())
        .then(|| format!("it is nominated to {node}, and is waiting for {names} to stop"))
}

impl Candidate {
    fn new(
        Selection {
            node,
            victims,
            score,
        }: &Selection,
        cluster: &Cluster,
    ) -> Self {
        Self {
            node: cluster.name_of(*node).clone(),
            victims: victims.iter().map(|victim| victim.pod.key()).collect(),
            budget_violations: score.violations + score.tie_violations,
            highest_priority: score.priority,
            priority_sum: victims
                .iter()
                .map(|victim| i64::from(victim.priority))
                .sum(),
            start_time: Timestamp::from_second(score.started.0).ok(),
        }
    }
}
