//! The chosen node's part of the plan: who goes, who stays, and why.

use super::{NodePreemption, Victim, replacement, search::Search, victims::Selection};
use crate::{
    model::{Pod, Text},
    plan::{NodePlan, Phase, PlannedPod, Spared, stopping},
    scheduling::{Cluster, Incoming},
    wording::some_of,
};

pub(super) struct Taken<'a> {
    node: usize,
    shortage: String,
    /// Most important first, each with the budgets that it breaks.
    victims: Vec<(&'a Pod, Vec<Text>)>,
    spared: Vec<Spared>,
}

impl<'a> Taken<'a> {
    pub fn new(search: &Search<'_, 'a>, chosen: &Selection<'_, 'a>) -> Self {
        let node = chosen.node;
        let removed = search
            .clear(node)
            .map(|cleared| cleared.removed)
            .unwrap_or_default();
        let violations = search.budgets.ledger().charge(&removed);
        let broken = search.budgets.ledger().charge(&chosen.victims);
        let (mut victims, mut spared) = (Vec::new(), Vec::new());
        for (at, resident) in removed.iter().enumerate() {
            let own = violations.iter().filter(|it| it.pod == at);
            let budgets: Vec<Text> = own
                .map(|it| search.budgets.get(it.budget).meta.key())
                .collect();
            if let Some(at) = chosen
                .victims
                .iter()
                .position(|it| std::ptr::eq(it.pod, resident.pod))
            {
                let own = broken
                    .iter()
                    .filter(|it| it.pod == at)
                    .map(|it| search.budgets.get(it.budget).meta.key());
                victims.push((
                    resident.pod,
                    if search.budgets.policy.is_scheduler() {
                        budgets
                    } else {
                        own.collect()
                    },
                ));
            } else if budgets.is_empty() {
                let younger = chosen
                    .victims
                    .iter()
                    .find(|it| it.priority == resident.priority && it.started > resident.started);
                let reason = younger.map_or("there is room without it".into(), |it| {
                    format!(
                        "it started before {}, and of equal priorities the younger goes",
                        it.pod.key()
                    )
                });
                spared.push(Spared::new(resident.pod, reason));
            } else {
                spared.push(Spared::new(
                    resident.pod,
                    format!("protected by the budget {}", some_of(budgets)),
                ));
            }
        }
        let Incoming { cluster, pod, .. } = search.incoming;
        let peers = cluster
            .residents(node)
            .iter()
            .filter(|it| it.priority >= pod.priority());
        spared.extend(peers.map(|it| {
            Spared::new(
                it.pod,
                format!("its priority is not below {}", pod.priority()),
            )
        }));
        Self {
            node,
            shortage: search.shortage_on(node),
            victims,
            spared,
        }
    }

    pub fn carry_out(
        self,
        cluster: &mut Cluster<'a>,
        incoming: &'a Pod,
    ) -> NodePlan<NodePreemption, Victim> {
        let Self {
            node,
            shortage,
            victims,
            spared,
        } = self;
        let version = cluster.snapshot.nodes[node].version;
        let pods: Vec<&Pod> = victims.iter().map(|(pod, _)| *pod).collect();
        let duration_seconds = pods
            .iter()
            .map(|pod| stopping::worst_case_seconds(pod, grace(pod), version))
            .max();
        let planned = |((pod, broken_budgets), replacement): ((&Pod, _), _)| {
            let limited_by =
                (grace(pod) < pod.grace_seconds()).then_some("deletionGracePeriodSeconds");
            let given = stopping::runtime_seconds(grace(pod), version);
            PlannedPod::new(
                pod,
                given,
                limited_by,
                Victim {
                    broken_budgets,
                    replacement,
                },
            )
        };
        let pods = victims
            .into_iter()
            .zip(replacement::replace(cluster, incoming, node, &pods))
            .map(planned)
            .collect();
        let phase = Phase {
            start_seconds: 0,
            duration_seconds: duration_seconds.unwrap_or(0),
            title: "".into(),
            pods,
        };
        NodePlan {
            name: cluster.name_of(node).clone(),
            detail: NodePreemption { shortage },
            phases: vec![phase],
            spared,
        }
    }
}

/// The scheduler deletes a victim with the pod's own grace, which does not change a stop that is
/// under way.
///
/// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/scheduler/util/utils.go#L181-L183>
fn grace(pod: &Pod) -> i64 {
    stopping::grace_under_way(pod).unwrap_or(pod.grace_seconds())
}
