//! What an eviction or a delete does in the simulation.

use super::{
    answer::PodDrain,
    blockers::{BlockerClass, Cause},
    causes,
    motion::{is_replaced, is_replaced_after_exit},
    simulated_node::SimulatedNode,
    simulation::{Event, Seat, Simulation},
};
use crate::{
    drainer::{Drainer, karpenter::DEADLINE_FIELD},
    model::PodPhase,
    order::Grace,
    plan::stopping,
    stop::Reply,
};

impl Simulation<'_> {
    /// Karpenter deletes each pod when its own grace just fits, whatever its turn. Gives the next
    /// such time.
    pub fn delete_for_deadline(&mut self, node_at: usize) -> Option<i64> {
        let it = &self.nodes[node_at];
        let left = it.script.deadline_seconds? - (self.now - it.began) / 1000;
        let asked = |it: &SimulatedNode, pod: usize| it.script.pods[pod].grace_seconds();
        let (due, later): (Vec<usize>, Vec<usize>) =
            it.untouched().partition(|&pod| asked(it, pod) >= left);
        for pod in due {
            let it = &mut self.nodes[node_at];
            it.pods[pod].out_of_turn = it.has_earlier_pods(pod) && !it.state.pods()[pod].is_due;
            let grace = Grace {
                seconds: left.max(1),
                limited_by: (asked(it, pod) > left).then_some(DEADLINE_FIELD),
            };
            self.stop((node_at, pod), grace, true);
        }
        let it = &self.nodes[node_at];
        let times = later
            .into_iter()
            .map(|pod| it.script.deadline_seconds.unwrap_or(0) - asked(it, pod));
        times.min().map(|seconds| seconds * 1000)
    }

    /// Whether the drainer would get the pod evicted now.
    pub fn allows_eviction(&self, seat: Seat) -> bool {
        let (pod, budgets) = (self.pod_at(seat), self.budgets_at(seat));
        let ready = self.is_ready(pod);
        let running = ready || !pod.is_finished() && pod.status.phase != PodPhase::Pending;
        let machine = self
            .snapshot
            .virtual_machine_of(pod)
            .filter(|_| !pod.is_finished());
        let is_spent = |&at: &usize| self.pdbs.all[at].began_spent && self.pdbs.all[at].slack <= 0;
        self.pdbs.allow_eviction(budgets, running, ready)
            && !machine.is_some_and(|it| it.refuses_eviction())
            && !(budgets.iter().any(is_spent) && self.nodes[seat.0].script.asks_budget_first(pod))
    }

    pub fn evict(&mut self, seat @ (node_at, at): Seat, grace: Grace) {
        let past_budgets = self.request.options.disable_eviction;
        if !past_budgets && !self.allows_eviction(seat) {
            let it = &mut self.nodes[node_at];
            it.pods[at].was_refused = true;
            return it.state.retry_at(at, None);
        }
        let it = &mut self.nodes[node_at];
        it.pods[at].out_of_turn = it
            .state
            .phase()
            .is_some_and(|phase| phase < it.state.order().members[at].phase);
        let waited = it.state.pods()[at]
            .first_requested
            .map_or(0, |since| (it.calendar(self.now) - since) / 1000);
        // With no allowance at the start, it has not begun to evict.
        let has_begun = |&at: &usize| !self.pdbs.all[at].began_spent;
        if let Some(limit) = it.script.patience_seconds.filter(|limit| waited > *limit)
            && it.pods[at].budgets.iter().all(has_begun)
        {
            let message = format!(
                "cluster-autoscaler gives the node up after {limit} s of refusals, and the budget can hold this pod for {waited} s"
            );
            let remedy =
                "raise --max-pod-eviction-time, or shorten the grace period of the budget's pods";
            self.explain(seat, Cause::new(BlockerClass::NeedsFlag, message, remedy));
        }
        self.stop(seat, grace, past_budgets);
    }

    pub fn stop(&mut self, seat @ (node_at, at): Seat, mut grace: Grace, deleted: bool) {
        let (pod, node) = (self.pod_at(seat), self.nodes[node_at].node);
        if pod.is_finished() {
            (grace.seconds, grace.limited_by) = (0, None);
        }
        let seconds = match grace.seconds == 0 || self.luck.is_early(("exit", pod.meta.sort_key()))
        {
            true => 0,
            false => stopping::worst_case_seconds(pod, grace.seconds, node.version),
        };
        let it = &mut self.nodes[node_at];
        let start_seconds = (self.now - it.began) / 1000;
        let detail = PodDrain {
            start_seconds,
            end_seconds: start_seconds + seconds,
            deleted,
            replacement_node: it.pods[at].copy.as_ref().and_then(|it| it.node.clone()),
        };
        let copy_ready_at = it.pods[at].copy.as_ref().map(|it| it.ready_at);
        it.pods[at].stop = Some((grace, detail));
        it.state
            .record(at, Reply::Accepted(grace), it.calendar(self.now));

        let stays = causes::stays_in_api(pod, node, grace.seconds, self.setting.outlook);
        let is_gone_later = stays.as_ref().is_none_or(|it| it.uncertain);
        if let Some(cause) = stays.filter(|_| self.waits_for_ever()) {
            self.explain(seat, cause);
        }
        self.outages.note_stop(pod);
        let returned_by = self
            .budgets_at(seat)
            .iter()
            .find_map(|&it| self.pdbs.all[it].returned_by);
        if let Some(operator) = returned_by {
            self.controllers
                .returning
                .push((self.nodes[node_at].position, pod));
            if operator.keeps_serving {
                self.outages.excuse(pod);
            }
        } else if !is_replaced(pod) {
            self.pdbs.expect(pod, -1);
        }
        self.count_out(pod);
        if let Some(ready_at) = copy_ready_at {
            // From here on the pod stands for its copy.
            self.readiness.insert(pod, ready_at <= self.now);
            self.replacements
                .remove_original(pod, self.nodes[node_at].position);
            self.wake_guarded_pods(None);
        } else {
            self.replacements.withdraw(pod);
        }
        let is_made_again = is_replaced(pod) && returned_by.is_none() && copy_ready_at.is_none();
        let is_replaced_later = is_made_again && is_replaced_after_exit(pod);
        // With luck, the successor of a pod that exits at once races the other replacements.
        let is_quick = is_replaced_later && is_gone_later && seconds == 0 && !self.luck.is_usual();
        if is_quick || is_made_again && !is_replaced_later && !pod.is_terminating() {
            self.replace(pod, Some(seat), None);
        }
        let is_replaced_now = is_replaced_later && is_gone_later && !is_quick;
        self.foresee(
            seconds,
            Event::Gone {
                seat,
                is_replaced_now,
            },
        );
    }

    /// Both autoscalers stop waiting for a pod that outlasts its grace.
    pub fn waits_for_ever(&self) -> bool {
        matches!(self.request.drainer, Drainer::Winddown | Drainer::Kubectl)
            && self.request.options.skip_wait_for_delete_timeout <= 0
    }
}
