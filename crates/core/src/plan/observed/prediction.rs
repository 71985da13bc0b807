//! Sets what a cluster's plan predicts beside an episode.

use std::collections::BTreeMap;

use super::{
    Context, Episode, ExplainShutdown, ObservedCause, Predicted, ShutdownOwner,
    node_log::UNNAMED_NODE,
};
use crate::{
    finding::Finding,
    model::{Node, Snapshot, Text, kubelet::Signal},
    plan::{NodePlan, eviction, shutdown},
    wording::some_of,
};

pub fn node_of<'a>(
    episode: &Episode,
    context: Context<'a>,
    assumptions: &mut Vec<String>,
) -> Option<&'a Node> {
    let snapshot = context.snapshot?;
    let node = snapshot
        .node(&episode.name)
        .or(snapshot.nodes.first().filter(|_| snapshot.nodes.len() == 1));
    match node {
        None if episode.name == UNNAMED_NODE => {
            assumptions.push("The log does not name its node, so nothing is predicted. Give --node.".to_owned());
        }
        None => assumptions.push(format!(
            "The cluster has no node named {}, so nothing is predicted for it. Give its name with --node.",
            episode.name
        )),
        Some(node) if node.name() != episode.name && !node.assumed => {
            assumptions.push(format!("{} is taken to be {}, the cluster's only node.", episode.name, node.name()));
        }
        Some(_) => {}
    }
    node
}

/// Gives the cluster's findings that explain the episode.
pub fn compare(
    episode: &mut Episode,
    snapshot: &Snapshot,
    node: &Node,
    explain: ExplainShutdown,
) -> Vec<Finding> {
    match episode.cause {
        // The record holds the agent's own plan, which the kubelet's would only contradict.
        _ if episode.owner == Some(ShutdownOwner::Agent) => Vec::new(),
        ObservedCause::Eviction => {
            let signal = episode.signal.unwrap_or(match &*episode.resource {
                "ephemeral-storage" => Signal::NodeFs,
                "inodes" => Signal::NodeFsInodes,
                "pids" => Signal::Pids,
                _ => Signal::Memory,
            });
            let plan = eviction::plan(snapshot, &[node], signal);
            plan.nodes.iter().for_each(|plan| set_beside(episode, plan));
            // A plan repeats the snapshot's assumptions first, and so does the replay.
            let own = plan
                .assumptions
                .into_iter()
                .skip(snapshot.assumptions.len());
            episode.notes.extend(own);
            Vec::new()
        }
        ObservedCause::Shutdown | ObservedCause::Unknown => {
            let plan = shutdown::plan_node(node, snapshot.pods_on(node.name()));
            if plan.detail.graceful_shutdown == shutdown::State::On {
                set_beside(episode, &plan);
            } else {
                episode
                    .notes
                    .push(format!("No shutdown is predicted: {}.", plan.detail.reason));
            }
            explain(snapshot, &[node])
        }
    }
}

fn set_beside<N, P>(episode: &mut Episode, plan: &NodePlan<N, P>) {
    let mut unseen: Vec<_> = plan.pods().collect();
    let seen: Vec<Text> = episode.pods().map(|pod| pod.pod.clone()).collect();
    let mut odd = BTreeMap::<String, Vec<Text>>::new();
    // For each pod of both, its observed phase and the start of its predicted one.
    let mut pairs = Vec::new();
    for (position, phase) in episode.phases.iter_mut().enumerate() {
        for pod in &mut phase.pods {
            // A replica may have been replaced since.
            let replaced = || {
                unseen
                    .iter()
                    .position(|(_, it)| it.family == pod.family && !seen.contains(&it.pod))
            };
            let Some(at) = unseen
                .iter()
                .position(|(_, planned)| planned.pod == pod.pod)
                .or_else(replaced)
            else {
                odd.entry("stopped, but not in the plan".to_owned())
                    .or_default()
                    .push(pod.pod.clone());
                continue;
            };
            let (phase, planned) = unseen.remove(at);
            pod.family = planned.family.clone();
            pod.priority = Some(planned.priority).filter(|_| planned.priority_known);
            pod.requested_grace_seconds = Some(planned.requested_grace_seconds);
            pod.predicted = Some(Predicted {
                start_seconds: phase.start_seconds,
                grace_seconds: planned.grace_seconds,
            });
            // A preStop hook spends grace before the runtime gets the rest, and the plan's figure
            // is without one.
            let as_planned =
                [pod.grace_seconds, pod.pod_grace_seconds].contains(&Some(planned.grace_seconds));
            if let Some(given) = pod.grace_seconds.filter(|_| !as_planned) {
                let fate = format!("got {given}s, not the {}s predicted", planned.grace_seconds);
                odd.entry(fate).or_default().push(pod.pod.clone());
            }
            pairs.push((position, phase.start_seconds, pod.pod.clone()));
        }
    }
    // Evictions end with the pressure, so a pod that was left is news only if one behind it was
    // taken.
    let last = pairs.iter().map(|(_, start, _)| *start).max().unwrap_or(0);
    unseen.retain(|(phase, _)| {
        episode.cause != ObservedCause::Eviction || phase.start_seconds < last
    });
    unseen.iter().for_each(|(_, it)| {
        odd.entry("in the plan, but not seen to stop".to_owned())
            .or_default()
            .push(it.pod.clone())
    });
    for (pod, when) in out_of_turn(&pairs) {
        odd.entry(format!("stopped {when} in the order than predicted"))
            .or_default()
            .push(pod.clone());
    }
    episode.differences = Some(
        odd.into_iter()
            .map(|(fate, pods)| format!("{}: {fate}", some_of(pods)))
            .collect(),
    );
}

/// Takes the pods out one by one that disagree with the most others about who goes first, until
/// none does.
fn out_of_turn(pairs: &[(usize, i64, Text)]) -> Vec<(&Text, &'static str)> {
    // Above zero where `own` came later than predicted, as seen from `other`.
    let lateness = |own: usize, other: usize| {
        let ((phase, start, _), (other_phase, other_start, _)) = (&pairs[own], &pairs[other]);
        (phase.cmp(other_phase) as i64 - start.cmp(other_start) as i64).signum()
    };
    let mut left: Vec<(usize, i64)> = (0..pairs.len())
        .map(|own| {
            (
                own,
                (0..pairs.len())
                    .map(|other| lateness(own, other).abs())
                    .sum(),
            )
        })
        .collect();
    let mut moved = Vec::new();
    while let Some(worst) = (0..left.len())
        .filter(|at| left[*at].1 > 0)
        .max_by_key(|at| left[*at].1)
    {
        let (own, _) = left.remove(worst);
        let late: i64 = left.iter().map(|(other, _)| lateness(own, *other)).sum();
        left.iter_mut()
            .for_each(|(other, quarrels)| *quarrels -= lateness(own, *other).abs());
        moved.push((&pairs[own].2, if late > 0 { "later" } else { "earlier" }));
    }
    moved
}
