//! What the drain of a node waits for, whoever runs it.

use serde::Serialize;

use super::{Explanation, History};
use crate::{
    drainer::{DrainOptions, Drainer},
    model::{Node, Pod, Snapshot, Text, Timestamp},
    plan::drain::{self, Blocker, DrainRequest},
};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Advice {
    Wait,
    Act,
    Unknown,
}

/// A pod that has yet to leave the node.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Remaining {
    pub pod: Text,
    pub waits_for: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
    pub advice: Advice,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remedy: Option<String>,
}

pub(super) fn describe(
    explanation: &mut Explanation,
    snapshot: &Snapshot,
    node: &Node,
    history: &History,
    now: Timestamp,
) -> Option<()> {
    let drainer = Drainer::of(node)?;
    let request = DrainRequest {
        drainer: if drainer == Drainer::Kubectl {
            Drainer::Winddown
        } else {
            drainer
        },
        now: Some(now),
        ..DrainRequest::new(DrainOptions::of_any_drainer())
    };
    let plan = drain::plan(snapshot, &[node], &request);
    let cordons = history
        .events
        .iter()
        .filter(|it| it.reason == "NodeNotSchedulable" && it.object.name == node.name());
    let cordoned = cordons.filter_map(|it| it.last()).max();
    let own = plan.nodes.first()?;
    let blocker_of = |key: &Text| plan.answer.blockers.iter().find(|it| it.pod == *key);
    let remains = |it: &&Pod| {
        blocker_of(&it.key()).is_some()
            || !it.is_finished() && own.spared.iter().all(|spared| spared.pod != it.key())
    };
    let remaining = |pod: &Pod| {
        let start = own
            .pods()
            .find(|it| it.1.pod == pod.key())
            .map(|it| it.1.detail.start_seconds);
        of_pod(pod, blocker_of(&pod.key()), start, snapshot, cordoned)
    };
    explanation.remaining = snapshot
        .pods_on(node.name())
        .iter()
        .filter(remains)
        .map(remaining)
        .collect();
    explanation
        .remaining
        .sort_by_key(|it| it.advice == Advice::Wait);
    explanation.assumptions.extend(plan.assumptions);
    explanation.assumptions.extend((drainer == Drainer::Kubectl).then(|| {
        "The node is cordoned, so some tool is taken to drain it, with --force, --ignore-daemonsets and --delete-emptydir-data.".into()
    }));
    (
        explanation.verdict,
        explanation.blockers,
        explanation.unknowns,
    ) = (
        Some(plan.answer.verdict),
        plan.answer.blockers,
        plan.answer.unknowns,
    );
    Some(())
}

fn of_pod(
    pod: &Pod,
    blocker: Option<&Blocker>,
    start_seconds: Option<i64>,
    snapshot: &Snapshot,
    cordoned: Option<Timestamp>,
) -> Remaining {
    let grace = pod.meta.deletion_grace_period_seconds.unwrap_or(0);
    let asked = pod
        .meta
        .deletion_timestamp
        .and_then(|it| Timestamp::from_second(it.as_second().saturating_sub(grace)).ok());
    let budgets = Vec::from_iter(
        snapshot
            .budgets
            .iter()
            .filter(|it| it.selects(pod) && it.allowance() <= 0),
    );
    let conditions = budgets.iter().flat_map(|it| &it.status.conditions);
    let spent = conditions
        .filter_map(|it| it.changed_at.as_ref()?.parse::<Timestamp>().ok())
        .max();
    let waits_for = match (blocker, pod.meta.deletion_timestamp, budgets.first()) {
        (Some(blocker), ..) => blocker.message.clone(),
        (_, Some(deadline), _) => format!("it is stopping, and its grace ends at {deadline}"),
        (_, _, Some(budget)) => format!(
            "the budget {} allows no disruption until a replacement is Ready",
            budget.meta.key()
        ),
        _ if start_seconds > Some(0) => "its turn, after other pods".into(),
        _ => "its eviction, which nothing holds back; if it stays, no drain is running".into(),
    };
    let advice = match blocker {
        Some(blocker) if blocker.uncertain => Advice::Unknown,
        Some(blocker) if blocker.blocks() => Advice::Act,
        _ => Advice::Wait,
    };
    Remaining {
        pod: pod.key(),
        waits_for,
        since: asked.or(spent.max(cordoned)),
        advice,
        remedy: blocker.map(|it| it.remedy.clone()),
    }
}
