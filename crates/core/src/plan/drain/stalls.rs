//! What the simulation does when no eviction is allowed: wait for what frees itself, and explain
//! the rest.

use super::{
    BlockerClass, Drainer,
    blockers::{self, Cause},
    simulated_node::SimulatedNode,
    simulation::{Event, Simulation},
};
use crate::{model::Pod, order::Stage};

impl Simulation<'_> {
    /// Nothing is under way. Lets happen what needs no one's help: a pod finds room or starts, or
    /// an operator reacts.
    pub fn loosen(&mut self) -> bool {
        let refused: Vec<(usize, usize)> = self
            .active
            .iter()
            .flat_map(|&lane| {
                self.lanes[lane]
                    .refused()
                    .into_iter()
                    .map(move |pod| (lane, pod))
            })
            .collect();
        if refused.is_empty() || self.place_pending() {
            return !refused.is_empty();
        }
        let mut loosened = false;
        for (lane, at) in refused {
            let SimulatedNode {
                script,
                fates,
                state,
                ..
            } = &self.lanes[lane];
            let (pod, grace) = (script.pods[at], state.order().members[at].grace);
            let (&[budget], false) = (&fates[at].budgets[..], script.holds.contains_key(&at))
            else {
                continue;
            };
            if let Some(started) = self.pdbs.all[budget].await_starting_pods() {
                let cause = blockers::starting_pods(&self.pdbs.all[budget], &started);
                self.readiness
                    .extend(started.iter().map(|pod| (*pod as *const Pod, true)));
                self.retry(budget)
                    .into_iter()
                    .for_each(|(lane, pod)| self.explain(lane, pod, cause.clone()));
                loosened = true;
            } else if let Some(cause) =
                blockers::operator_budget(&self.pdbs.all[budget], pod, &self.replacements)
                && !cause.class.blocks()
            {
                self.explain(lane, at, cause);
                self.stop(lane, at, grace, false);
                loosened = true;
            }
        }
        loosened
    }

    /// These pods stay. The drain is followed further without them, so that every blocker shows at
    /// once.
    pub fn give_up(&mut self, lane: usize, pods: Vec<usize>) {
        for at in pods {
            let SimulatedNode { script, fates, .. } = &self.lanes[lane];
            let cause = match (script.holds.get(&at), &fates[at].budgets[..]) {
                (Some(hold), _) => hold.clone(),
                (_, &[budget]) => {
                    let pdb = &self.pdbs.all[budget];
                    let is_recovering = self.events.values().flatten().any(|event| match event {
                        Event::Ready(pod) => self.pdbs.of(pod).contains(&budget),
                        Event::Gone {
                            lane,
                            pod,
                            is_replaced_now,
                        } => *is_replaced_now && self.lanes[*lane].fates[*pod].budgets == [budget],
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
            if self.lanes[lane].fates[at].is_explained {
                let (key, before) = (self.lanes[lane].script.pods[at].key(), self.blockers.len());
                self.blockers
                    .retain(|it| it.class.blocks() || it.pod != key);
                self.lanes[lane].fates[at].is_explained = self.blockers.len() == before;
            }
            self.explain(lane, at, cause);
            self.lanes[lane].state.observe(at, Stage::Gone);
        }
    }

    fn explain(&mut self, lane: usize, at: usize, cause: Cause) {
        let SimulatedNode {
            node,
            script,
            fates,
            ..
        } = &mut self.lanes[lane];
        if !std::mem::replace(&mut fates[at].is_explained, true) {
            let budgets: Vec<_> = fates[at]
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
