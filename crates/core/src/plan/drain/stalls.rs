//! What the simulation does when no eviction is allowed: wait for what frees itself, and explain
//! the rest.

use super::{
    BlockerClass,
    blockers::{self, Cause},
    simulated_node::SimulatedNode,
    simulation::{Event, Simulation},
};
use crate::{drainer::Drainer, model::Pod};

impl Simulation<'_> {
    /// Nothing is under way. Lets happen what needs no one's help: a pod finds room or starts, or
    /// an operator reacts.
    pub fn loosen(&mut self) -> bool {
        let refused: Vec<(usize, usize)> = self
            .active
            .iter()
            .flat_map(|&node_at| {
                self.nodes[node_at]
                    .refused()
                    .into_iter()
                    .map(move |pod| (node_at, pod))
            })
            .collect();
        if refused.is_empty() || self.place_pending() {
            return !refused.is_empty();
        }
        let mut loosened = false;
        for (node_at, at) in refused {
            let SimulatedNode {
                script,
                pods,
                state,
                ..
            } = &self.nodes[node_at];
            let (pod, grace) = (script.pods[at], state.order().members[at].grace);
            let [budget] = pods[at].budgets[..] else {
                continue;
            };
            if let Some(started) = self.pdbs.all[budget].await_starting_pods() {
                let cause = blockers::starting_pods(&self.pdbs.all[budget], &started);
                self.readiness
                    .extend(started.iter().map(|pod| (*pod as *const Pod, true)));
                self.retry(budget)
                    .into_iter()
                    .for_each(|(node_at, pod)| self.explain(node_at, pod, cause.clone()));
                loosened = true;
            } else if let Some(cause) =
                blockers::operator_budget(&self.pdbs.all[budget], pod, &self.replacements)
                && !cause.class.blocks()
            {
                self.explain(node_at, at, cause);
                self.stop(node_at, at, grace, false);
                loosened = true;
            }
        }
        loosened
    }

    /// Nothing is under way, and nothing will change.
    pub fn give_up_stuck_pods(&mut self, node_at: usize) {
        let it = &self.nodes[node_at];
        let protected = it
            .untouched()
            .filter(|&at| it.is_protected(at, self.snapshot, self.now));
        let mut stuck: Vec<usize> = it.refused().into_iter().chain(protected).collect();
        if stuck.is_empty() {
            stuck = it.untouched().collect();
        }
        self.give_up(node_at, stuck);
    }

    /// These pods stay. The drain is followed further without them, so that every blocker shows at
    /// once.
    pub fn give_up(&mut self, node_at: usize, stuck: Vec<usize>) {
        for at in stuck {
            let SimulatedNode { script, pods, .. } = &self.nodes[node_at];
            let cause = match (
                self.nodes[node_at].is_protected(at, self.snapshot, self.now),
                &pods[at].budgets[..],
            ) {
                (true, _) => blockers::do_not_disrupt(),
                (_, &[budget]) => {
                    let pdb = &self.pdbs.all[budget];
                    let is_recovering = self.events.values().flatten().any(|event| match event {
                        Event::Ready(pod) => self.pdbs.of(pod).contains(&budget),
                        Event::Gone {
                            node_at,
                            pod,
                            is_replaced_now,
                        } => {
                            *is_replaced_now && self.nodes[*node_at].pods[*pod].budgets == [budget]
                        }
                    });
                    match blockers::operator_budget(pdb, script.pods[at], &self.replacements) {
                        Some(cause) => cause,
                        None if (is_recovering || !pdb.starting.is_empty())
                            && pdb.broken.is_empty()
                            && !pdb.never_allows()
                            && pdb.lost.is_empty() =>
                        {
                            blockers::deadline_comes_first(pdb)
                        }
                        None => blockers::spent_budget(pdb, &mut self.replacements),
                    }
                }
                (_, []) => Cause::new(
                    BlockerClass::Transient,
                    "the deadline may pass before its turn comes",
                    "allow more time",
                ),
                (_, several) => blockers::several_budgets(
                    &several
                        .iter()
                        .map(|&it| self.pdbs.all[it].budget)
                        .collect::<Vec<_>>(),
                ),
            };
            // An earlier hope that the pod would go gives way to the reason why it does not.
            if self.nodes[node_at].pods[at].is_explained {
                let (key, before) = (
                    self.nodes[node_at].script.pods[at].key(),
                    self.blockers.len(),
                );
                self.blockers
                    .retain(|it| it.class.blocks() || it.pod != key);
                self.nodes[node_at].pods[at].is_explained = self.blockers.len() == before;
            }
            self.explain(node_at, at, cause);
            self.nodes[node_at].pods[at].is_gone = true;
        }
    }

    fn explain(&mut self, node_at: usize, at: usize, cause: Cause) {
        let SimulatedNode {
            node, script, pods, ..
        } = &mut self.nodes[node_at];
        if !std::mem::replace(&mut pods[at].is_explained, true) {
            let budgets: Vec<_> = pods[at]
                .budgets
                .iter()
                .map(|&it| self.pdbs.all[it].budget)
                .collect();
            self.blockers.push(cause.blocking(
                script.pods[at],
                node.name(),
                &budgets,
                self.snapshot,
            ));
        }
    }

    /// cluster-autoscaler removes a node only if all of its pods fit elsewhere.
    pub fn require_room(&mut self) {
        for pod in self
            .replacements
            .pending
            .clone()
            .into_iter()
            .filter(|_| self.request.drainer == Drainer::ClusterAutoscaler)
        {
            if !self.blockers.iter().any(|it| it.pod == pod.key()) {
                let message = format!(
                    "cluster-autoscaler keeps the node: the pod fits no other ({})",
                    self.replacements.why_pending(pod)
                );
                let cause = Cause::new(
                    BlockerClass::NeedsRoom,
                    message,
                    self.replacements.remedy_for(pod),
                );
                self.blockers
                    .push(cause.blocking(pod, &pod.node, &[], self.snapshot));
            }
        }
    }
}
