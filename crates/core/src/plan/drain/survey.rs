//! The verdict of every node, each as if it alone were drained.

use rustc_hash::FxHashMap;

use super::{
    Blocker, BlockerClass, DrainRequest, Verdict, causes, pdb_state::PdbStates, plan,
    recovery::Outlook,
};
use crate::{
    drainer::DrainOptions,
    model::{Node, Snapshot, Text, Timestamp},
};

/// Each plan costs time for every pod of the cluster. Beyond this, the nodes share one.
const PODS_IN_ALL_PLANS: usize = 1_000_000;

pub struct NodeVerdict {
    pub node: Text,
    pub verdict: Verdict,
    /// Those that block.
    pub blockers: Vec<Blocker>,
}

/// Whether all of its pods could be evicted at once, so that there is nothing to simulate.
fn waits_for_nothing(node: &Node, pdbs: &PdbStates, outlook: Outlook) -> bool {
    let (snapshot, mut taken) = (outlook.snapshot, FxHashMap::<usize, i32>::default());
    snapshot
        .pods_on(node.name())
        .iter()
        .filter(|it| it.is_drained())
        .all(|pod| {
            let budgets = pdbs.of(pod);
            let has_slack = budgets.iter().all(|&at| {
                let count = taken.entry(at).or_default();
                *count += 1;
                *count <= pdbs.all[at].slack
            });
            has_slack
                && pdbs.allow_eviction(&budgets, true, true)
                && snapshot.virtual_machine_of(pod).is_none()
                && causes::stays_in_api(pod, node, pod.grace_seconds(), outlook).is_none()
        })
}

pub fn survey(snapshot: &Snapshot, now: Timestamp) -> Vec<NodeVerdict> {
    let outlook = Outlook::new(snapshot, Some(now));
    let pdbs = PdbStates::new(outlook);
    let (free, open): (Vec<&Node>, Vec<&Node>) = snapshot
        .nodes
        .iter()
        .partition(|it| waits_for_nothing(it, &pdbs, outlook));
    drop(pdbs);
    let drains = |node: &&Node| NodeVerdict {
        node: node.meta.name.clone(),
        verdict: Verdict::Drains,
        blockers: Vec::new(),
    };
    let mut verdicts = Vec::from_iter(free.iter().map(drains));
    let is_shared = open.len() > 1 && open.len() * snapshot.pods.len() > PODS_IN_ALL_PLANS;
    let request = DrainRequest {
        now: Some(now),
        rolling: is_shared,
        ..DrainRequest::new(DrainOptions::of_any_drainer())
    };
    for nodes in open.chunks(if is_shared { open.len() } else { 1 }) {
        let plan = plan(snapshot, nodes, &request);
        let mut by_node = FxHashMap::<Text, Vec<Blocker>>::default();
        plan.answer
            .blockers
            .into_iter()
            .filter(Blocker::blocks)
            .for_each(|it| by_node.entry(it.node.clone()).or_default().push(it));
        for own in plan.nodes {
            let mut blockers = by_node.remove(&own.name).unwrap_or_default();
            // In a shared plan, the nodes before it have moved pods and used room.
            let was_there = |it: &Blocker| {
                snapshot
                    .pods_on(&own.name)
                    .iter()
                    .any(|pod| pod.key() == it.pod)
            };
            blockers
                .retain(|it| !is_shared || it.class != BlockerClass::NeedsRoom && was_there(it));
            let is_unproven = own.detail.verdict == Verdict::Blocked && blockers.is_empty();
            verdicts.push(NodeVerdict {
                verdict: if is_unproven {
                    Verdict::Unknown
                } else {
                    own.detail.verdict
                },
                node: own.name,
                blockers,
            });
        }
    }
    verdicts
}
