//! Whether an operator releases a pod that the drain cannot evict.

use super::{
    blockers::{BlockerClass::*, Cause},
    causes::describe,
    replacements::Placement,
    simulation::{Seat, Simulation},
};
use crate::{
    model::{Budget, BudgetOperator, HOSTNAME_LABEL, OperatorNeed, Pod, Trigger},
    wording::some_of,
};

const FEWER_NODES: &str = "add a node, or drain fewer nodes at a time";

impl<'a> Simulation<'a> {
    fn only_budget(&self, seat: Seat) -> Option<&'a Budget> {
        match self.budgets_at(seat) {
            [only] => Some(self.pdbs.all[*only].budget),
            _ => None,
        }
    }

    pub fn operator_at(&self, seat: Seat) -> Option<&'a BudgetOperator> {
        let (pod, snapshot) = (self.pod_at(seat), self.snapshot);
        let of_budget = self
            .only_budget(seat)
            .and_then(|it| snapshot.operator_of(it, pod));
        let of_machine = || {
            snapshot
                .virtual_machine_of(pod)
                .filter(|it| it.refuses_eviction())?;
            snapshot
                .all_operators()
                .find(|it| it.needs.contains(&OperatorNeed::Migratable))
        };
        of_machine().or(of_budget)
    }

    /// `None` if no operator has a say. Otherwise it releases the pod, unless the cause blocks.
    pub fn ask_operator(&mut self, seat: Seat) -> Option<Cause> {
        let (pod, budget, snapshot) = (self.pod_at(seat), self.only_budget(seat), self.snapshot);
        let operator = self.operator_at(seat);
        let unknown_owner = budget.and_then(|it| snapshot.unknown_owner_of(it));
        let has_say = operator.map_or(unknown_owner.is_some(), BudgetOperator::releases_budgets);
        if !has_say {
            return None;
        }
        let hold = budget.map_or("a webhook".to_owned(), describe);
        if budget.is_some() && self.nodes[seat.0].script.asks_budget_first(pod) {
            let message = format!(
                "cluster-autoscaler keeps the node while {hold} allows nothing, so its operator sees no drain"
            );
            let remedy = "drain the node yourself, or annotate the pod as safe to evict";
            let is_spent = self.pdbs.all[self.budgets_at(seat)[0]].began_spent;
            if is_spent {
                return Some(Cause::new(Never, message, remedy));
            }
        }
        let Some(operator) = operator else {
            let owner = unknown_owner?;
            let message = format!(
                "{hold} allows nothing now, and winddown does not know whether the operator of {} {} releases it",
                owner.kind, owner.name
            );
            let remedy =
                "watch the drain for a stall warning, or describe the operator in winddown.toml";
            return Some(Cause::new(OperatorReleases, message, "").doubted(remedy));
        };
        let name = &operator.name;
        let help = operator
            .help
            .as_deref()
            .unwrap_or("see the operator's manual");
        let cannot = |why: &str| {
            format!("{hold} refuses the eviction, and {name} cannot release the pod: {why}")
        };
        if let Some(why) = operator.obstacle(pod, budget, snapshot) {
            return Some(Cause::new(Never, cannot(why), help));
        }
        if !self.is_triggered(operator, seat.0) {
            let why = format!(
                "it does not react to what {} does to a node",
                self.request.drainer.name()
            );
            return Some(Cause::new(Never, cannot(&why), help));
        }
        let action = operator.action.as_deref().unwrap_or("releases the pod");
        let message = format!("{hold} refuses the eviction at first; then {name} {action}");
        let release = Cause::new(
            OperatorReleases,
            message,
            format!("nothing, as long as {name} is running"),
        );
        let peers = operator.peers_of(pod, budget, snapshot);
        let unmet = operator
            .needs
            .iter()
            .filter_map(|need| self.lack(*need, operator, pod, &peers));
        let machine = snapshot.virtual_machine_of(pod);
        Some(match unmet.min_by_key(|it| it.uncertain) {
            Some(unmet) if unmet.uncertain => release.doubted(unmet.remedy),
            Some(unmet) => Cause::new(unmet.class, cannot(&unmet.message), unmet.remedy),
            None if machine.is_some_and(|it| it.is_moved_by_others()) => release
                .doubted("its evictionStrategy is External: check the controller that moves it"),
            None => release,
        })
    }

    fn is_triggered(&self, operator: &BudgetOperator, node_at: usize) -> bool {
        let (node, script) = (self.nodes[node_at].node, &self.nodes[node_at].script);
        let drainers_taint = self.request.drainer.taint();
        operator.reacts_to.contains(&Trigger::Eviction)
            || operator.reacts_to.contains(&Trigger::Cordon)
                && (script.cordons || node.unschedulable)
            || operator
                .taints
                .iter()
                .any(|it| Some(it.as_str()) == drainers_taint || node.has_taint(it))
    }

    /// Why the need is not met now.
    fn lack(
        &mut self,
        need: OperatorNeed,
        operator: &BudgetOperator,
        pod: &'a Pod,
        peers: &[&'a Pod],
    ) -> Option<Cause> {
        let no_room = |why: &str| Cause::new(NeedsRoom, why, FEWER_NODES);
        if need == OperatorNeed::Room {
            return (!self.replacements.has_room_for(pod, 1))
                .then(|| no_room("no other node has room for it"));
        }
        let peers: Vec<&Pod> = peers.iter().map(|it| self.current(it)).collect();
        let place = |peer: &Pod| self.replacements.placement_of(peer);
        let is_open = |peer: &&&Pod| {
            place(peer) != Placement::Pending && !self.replacements.is_on_cordoned_node(peer)
        };
        let unready: Vec<&Pod> = peers
            .iter()
            .copied()
            .filter(|it| !self.is_ready(it))
            .collect();
        match need {
            OperatorNeed::AnotherNode if !self.replacements.has_open_node() => {
                Some(no_room("no node is left outside this drain"))
            }
            OperatorNeed::ReadyPeerElsewhere
                if !peers.iter().filter(is_open).any(|it| self.is_ready(it)) =>
            {
                let open: Vec<&Pod> = peers.iter().filter(is_open).copied().collect();
                Some(
                    self.not_ready(&open)
                        .unwrap_or(no_room("no other instance runs outside this drain")),
                )
            }
            OperatorNeed::ReadyPeerUnlessAlone if unready.len() == peers.len() => {
                self.not_ready(&unready)
            }
            OperatorNeed::PeersReady => self.not_ready(&unready),
            OperatorNeed::PeersSettled
                if peers.iter().all(|it| place(it) != Placement::Pending) =>
            {
                let is_beside = peers.iter().any(|it| place(it) == place(pod));
                self.not_ready(&unready)
                    .or(is_beside.then(|| no_room("another instance has to leave this node first")))
            }
            OperatorNeed::OtherDomainsReady => {
                let is_beside = |it: &&Pod| {
                    it.node == pod.node
                        || it.spec.node_selector.get(HOSTNAME_LABEL) == Some(&pod.node)
                };
                let down: Vec<&Pod> = unready.into_iter().filter(|it| !is_beside(it)).collect();
                let labels = &pod.meta.labels;
                let is_shared = |key: &&crate::model::Text| {
                    labels.has(key)
                        && down
                            .iter()
                            .all(|it| it.meta.labels.get(key) == labels.get(key))
                };
                let cause = self.not_ready(&down)?;
                Some(match operator.peers.domains.iter().find(is_shared) {
                    Some(key) => cause.doubted(format!(
                        "check that the failure domain is {key}, and not the host"
                    )),
                    None => cause,
                })
            }
            _ => None,
        }
    }

    fn not_ready(&self, pods: &[&'a Pod]) -> Option<Cause> {
        let names = some_of(pods.iter().map(|it| it.key_with_state()));
        let is_evicted = |it: &&Pod| {
            !it.node.is_empty() && self.replacements.placement_of(it) == Placement::Pending
        };
        match pods.iter().all(is_evicted) {
            _ if pods.is_empty() => None,
            true => Some(Cause::new(
                NeedsRoom,
                format!("it waits for {names}, which no node can take"),
                FEWER_NODES,
            )),
            false => Some(Cause::new(
                NeedsRepair,
                format!("it waits for {names} to be Ready"),
                format!("repair {names}, or wait"),
            )),
        }
    }
}
