//! Every pod of a workload in turn, with the victims' replacements.

mod chooser;
mod controller;
mod run;

use std::collections::{BTreeMap, BTreeSet};

use controller::Task;
use rayon::prelude::*;
use run::Run;
use serde::Serialize;

use super::{Policy, policy::KEEP_BUDGETS_HELP};
use crate::model::{Pod, Quota, Snapshot, Text, Workload};

/// Up to this many nodes the scheduler compares them all.
const SMALL_CLUSTER: usize = 100;
/// A rollout is run again with other luck, as often as this many looks at a pod allow.
const WORK: usize = 3_000_000;
const LEAST_RUNS: usize = 3;
const MOST_RUNS: usize = 400;

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Rollout {
    pub workload: String,
    /// The pods that it makes.
    pub pods: usize,
    pub scheduled: usize,
    /// Those that fit nowhere, and those that the controller never gets to make.
    pub unschedulable: usize,
    /// Each once, in the order in which they go.
    pub victims: Vec<Text>,
    pub broken_budgets: Vec<Text>,
    /// The pods of its older revision that it stops itself.
    pub replaced: usize,
    /// A replacement can be preempted too, so this can exceed the number of `victims`.
    pub preemptions: usize,
    pub losses: Vec<Losses>,
    /// Of `preemptions` and `scheduled`, over runs in which ties, scores and timing went otherwise.
    pub preemption_range: Range,
    pub scheduled_range: Range,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub help: Option<&'static str>,
}

/// What one other workload loses.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Losses {
    pub family: Text,
    pub priority: i32,
    pub preemptions: usize,
    /// Its pods that have no running replacement at the end.
    pub not_replaced: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Range {
    pub least: usize,
    pub most: usize,
}

impl Range {
    fn of(counts: impl Iterator<Item = usize> + Clone) -> Self {
        Self {
            least: counts.clone().min().unwrap_or(0),
            most: counts.max().unwrap_or(0),
        }
    }
}

/// What could refuse or change the pods before the scheduler sees them.
fn about_admission(snapshot: &Snapshot, pod: &Pod) -> impl Iterator<Item = String> {
    let counts = |it: &&Quota| {
        it.spec
            .hard
            .iter()
            .any(|(name, _)| it.charge(pod, name) > 0)
    };
    let quotas = snapshot.quotas.iter().filter(counts);
    let lacks_requests = pod
        .spec
        .containers
        .iter()
        .any(|it| it.resources.requests.is_empty());
    let quota = |it: &Quota| {
        format!(
            "The ResourceQuota {} is taken to admit every pod.",
            it.meta.key()
        )
    };
    let defaults = "A container requests nothing, and no LimitRange is taken to give it a default.";
    quotas
        .map(quota)
        .chain(lacks_requests.then(|| defaults.into()))
}

pub(super) fn plan(
    snapshot: &Snapshot,
    workload: &Workload,
    policy: Policy,
    assumptions: &mut Vec<String>,
) -> Rollout {
    let task = Task::of(snapshot, workload, assumptions);
    assumptions.extend(about_admission(snapshot, &workload.template));
    let runs =
        (WORK / (snapshot.pods.len() * (task.slots.len() + 1)).max(1)).clamp(LEAST_RUNS, MOST_RUNS);
    let run =
        |seed: usize| Run::new(snapshot, &task, policy, (seed > 0).then_some(seed as u64)).finish();
    let results: Vec<_> = (0..=runs).into_par_iter().map(run).collect();
    let likely = &results[0];
    if snapshot.nodes.len() > SMALL_CLUSTER && !likely.victims.is_empty() {
        assumptions.push(format!(
            "Above {SMALL_CLUSTER} nodes the scheduler compares only a sample of them, so it may take other victims, and more."
        ));
    }
    let mut losses = BTreeMap::<Text, Losses>::new();
    for pod in &likely.victims {
        let own = losses.entry(pod.family()).or_insert_with(|| Losses {
            family: pod.family(),
            priority: pod.priority(),
            ..Losses::default()
        });
        own.preemptions += 1;
    }
    likely.lost.iter().for_each(|pod| {
        _ = losses
            .entry(pod.family())
            .and_modify(|it| it.not_replaced += 1)
    });
    let mut losses = Vec::from_iter(losses.into_values());
    losses.sort_by_key(|it| std::cmp::Reverse((it.priority, it.preemptions)));
    let mut seen = BTreeSet::new();
    Rollout {
        workload: workload.object_name(),
        pods: task.slots.len(),
        scheduled: likely.scheduled,
        unschedulable: task.slots.len() - likely.scheduled,
        victims: likely
            .victims
            .iter()
            .map(|it| it.key())
            .filter(|it| seen.insert(it.clone()))
            .collect(),
        broken_budgets: likely.broken.iter().cloned().collect(),
        replaced: likely.retired,
        preemptions: likely.victims.len(),
        losses,
        preemption_range: Range::of(results.iter().map(|it| it.victims.len())),
        scheduled_range: Range::of(results.iter().map(|it| it.scheduled)),
        help: (!likely.broken.is_empty()).then_some(KEEP_BUDGETS_HELP),
    }
}
