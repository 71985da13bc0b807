//! Karpenter's termination of a node, alone or under `winddown controller`.

use std::collections::BTreeSet;

use super::{Script, Setup, all_at_once};
use crate::{
    drainer::{
        Drainer,
        karpenter::{self, DEADLINE_FIELD, GROUP_TITLES, Membership},
    },
    model::{DO_NOT_DISRUPT, LONGEST_SECONDS, Millis, NODE_POOL_LABEL, Node, Pod},
    order::Policy,
    stop::Spec,
};

impl<'a> Setup<'a> {
    pub(super) fn as_karpenter(
        &self,
        node: &'a Node,
        pods: Vec<&'a Pod>,
        mut start: Millis,
        assumptions: &mut BTreeSet<String>,
    ) -> Script<'a> {
        let member = self.membership(node, assumptions);
        let period = member.termination_grace_period();
        // Files do not say when they were read, so a removal is taken to have just begun.
        if self.snapshot.taken_at.is_none() {
            let stated = member.stated_deadline().zip(period);
            let began = stated.map(|(end, period)| end - period.seconds() * 1000);
            start = member.deleted_at().or(began).unwrap_or(start);
        }
        let deleted_at = member.deleted_at().unwrap_or(start);
        let policy = Policy {
            group_of: Some(karpenter::group),
            ..all_at_once()
        };
        let mut script = Script::new(Drainer::Karpenter, policy, start);
        let seconds_until = |end: Millis| ((end - start) / 1000).clamp(0, LONGEST_SECONDS);
        script.deadline_seconds = member.deadline(deleted_at).map(seconds_until);
        for pod in pods {
            match Drainer::Karpenter.skips(pod, true, start) {
                Some(skip) => script.left.push((pod, skip.reason())),
                None => script.pods.push(pod),
            }
        }

        if member.deleted_at().is_none() && self.is_kept_from_disruption(node, &script.pods, start)
        {
            assumptions.insert(format!(
                "Someone deletes the node: Karpenter does not consolidate one that has {DO_NOT_DISRUPT}, or a pod with it or with a budget that allows nothing."
            ));
        }

        let spec = Spec::of_karpenter(&member, deleted_at, &self.request.controller);
        let pool = member
            .pool_name()
            .or(member.pool.map(|it| &*it.meta.name))
            .unwrap_or_default();
        if spec.leader_evicts() {
            assumptions.insert(format!(
                "`winddown controller` runs, and carries out the annotations of the NodePool {pool}."
            ));
            return Script {
                spec,
                retry_millis: 0,
                ..script
            };
        }
        if let Some(Err(fault)) = member
            .pool
            .map(|it| Policy::of_node_pool(&it.meta.annotations, period))
        {
            assumptions.insert(format!(
                "An annotation of the NodePool {pool} is ignored: {fault}."
            ));
        }
        script.title =
            |order, phase| GROUP_TITLES[usize::from(order.phases[phase].slot.group)].to_owned();
        script
    }

    /// Upstream, `ValidatePodsDisruptable`: <https://github.com/kubernetes-sigs/karpenter/blob/2266468104f36373ed002241afaee2d3bbc26078/pkg/controllers/state/statenode.go>
    fn is_kept_from_disruption(&self, node: &Node, pods: &[&Pod], now: Millis) -> bool {
        let mut spent = self
            .snapshot
            .budgets
            .iter()
            .filter(|it| it.status.disruptions_allowed <= 0);
        node.meta.annotations.value(DO_NOT_DISRUPT) == Some("true")
            || pods.iter().any(|it| it.must_not_be_disrupted(Some(now)))
            || spent.any(|budget| pods.iter().any(|it| budget.selects(it)))
    }

    fn membership(&self, node: &'a Node, assumptions: &mut BTreeSet<String>) -> Membership<'a> {
        let mut member = self.memberships.of(node);
        if let (None, [only]) = (member.pool_name(), &self.snapshot.node_pools[..]) {
            assumptions.insert(format!(
                "Nodes without the label {NODE_POOL_LABEL} belong to the NodePool {}.",
                only.meta.name
            ));
            member.pool = Some(only);
        }
        if member.claim.is_none() && member.pool.is_none() {
            assumptions.insert(format!(
                "A node whose NodePool and NodeClaim are not in the input has no {DEADLINE_FIELD}."
            ));
        }
        member
    }
}
