//! What the simulation does when no eviction is allowed: wait for what frees itself, and explain
//! the rest.

use std::ptr;

use super::{
    blockers::{BlockerClass, Cause},
    causes,
    motion::is_replaced_after_exit,
    recovery::Recovery,
    replacements::Placement,
    simulation::{Event, Seat, Simulation},
};
use crate::{
    drainer::{AutoscalerFlags, Drainer},
    model::Pod,
    wording::some_of,
};

/// Those that are let happen once, for the whole cluster.
#[derive(Clone, Copy)]
pub(super) enum Hope {
    StartingPods = 1,
    TerminatingPods = 2,
    Deadlines = 4,
    FailingPods = 8,
}

impl<'a> Simulation<'a> {
    /// Nothing is under way. Lets the next thing happen that needs no one's help, the surest first.
    pub fn loosen(&mut self) -> bool {
        let stuck: Vec<Seat> = (self.active.iter())
            .flat_map(|&node_at| {
                self.stuck_on(node_at)
                    .into_iter()
                    .map(move |at| (node_at, at))
            })
            .collect();
        !stuck.is_empty()
            && (self.place_pending()
                || self.await_disrupted_pods(&stuck)
                || self.await_starting_pods()
                || self.await_terminating_pods()
                || self.await_controllers(&stuck)
                || self.await_operators(&stuck, false)
                || self.await_deadlines()
                || self.await_failing_pods()
                || self.await_operators(&stuck, true))
    }

    fn stuck_on(&self, node_at: usize) -> Vec<usize> {
        let it = &self.nodes[node_at];
        let protected = it
            .untouched()
            .filter(|&at| it.is_protected(at, self.snapshot, self.now));
        it.refused().into_iter().chain(protected).collect()
    }

    /// The pods that are as the snapshot has them, if this hope is still unspent.
    fn spend(&mut self, hope: Hope) -> Vec<&'a Pod> {
        let is_spent = self.controllers.hopes_spent & hope as usize != 0;
        self.controllers.hopes_spent |= hope as usize;
        let pods = if is_spent {
            &[][..]
        } else {
            &self.snapshot.pods
        };
        let concerns = |pod: &&Pod| match hope {
            Hope::StartingPods | Hope::FailingPods => !pod.status.ready,
            Hope::TerminatingPods => pod.is_terminating(),
            Hope::Deadlines => !pod.is_terminating(),
        };
        pods.iter()
            .filter(concerns)
            .filter(|it| self.is_as_found(it))
            .collect()
    }

    fn is_as_found(&self, pod: &Pod) -> bool {
        !pod.node.is_empty()
            && !pod.is_finished()
            && !self.readiness.contains_key(&ptr::from_ref(pod))
    }

    fn await_disrupted_pods(&mut self, stuck: &[Seat]) -> bool {
        let mut budgets = stuck.iter().flat_map(|&seat| self.budgets_at(seat));
        let Some(&budget) = budgets.find(|&&it| !self.pdbs.all[it].disrupted.is_empty()) else {
            return false;
        };
        let pods = std::mem::take(&mut self.pdbs.all[budget].disrupted);
        self.pdbs.all[budget].slack += pods.len() as i32;
        let names = some_of(pods.iter().map(|it| it.key()));
        self.retry(
            budget,
            Some(&Cause::waiting(format!(
                "its budget has just allowed the eviction of {names}"
            ))),
        );
        true
    }

    pub fn await_starting_pods(&mut self) -> bool {
        let pods = self.spend(Hope::StartingPods);
        self.await_starting_pods_among(&pods)
    }

    pub fn await_starting_pods_among(&mut self, pods: &[&'a Pod]) -> bool {
        self.recover(pods, Recovery::Expected, |pod| {
            Cause::waiting(format!("it waits for {} to become Ready", pod.key()))
        })
    }

    fn await_failing_pods(&mut self) -> bool {
        let pods = self.spend(Hope::FailingPods);
        self.recover(&pods, Recovery::Doubtful, |pod| {
            let message = format!(
                "it waits for {}, which has only just failed",
                pod.key_with_state()
            );
            Cause::waiting(message).doubted("repair that pod, or plan again in two minutes")
        })
    }

    fn recover(
        &mut self,
        pods: &[&'a Pod],
        wanted: Recovery,
        hope: impl Fn(&Pod) -> Cause,
    ) -> bool {
        let outlook = self.setting.outlook;
        let mut has_any = false;
        for pod in pods
            .iter()
            .filter(|it| !it.status.ready && !it.is_terminating())
        {
            if self.is_as_found(pod) && outlook.recovery_of(pod) == wanted {
                has_any = true;
                self.become_ready(pod, Some(&hope(pod)));
            }
        }
        has_any
    }

    pub fn await_terminating_pods(&mut self) -> bool {
        let (pods, outlook) = (self.spend(Hope::TerminatingPods), self.setting.outlook);
        let leaving: Vec<_> = pods
            .into_iter()
            .filter_map(|pod| Some((pod, outlook.seconds_to_go(pod)?)))
            .collect();
        for &(pod, seconds) in &leaving {
            let cause = Cause::waiting(format!(
                "it waits for the terminating pod {} to go",
                pod.key()
            ));
            match self.luck.is_early(("exit", pod.meta.sort_key())) {
                true => self.end(pod, cause),
                false => self.foresee(
                    (seconds - self.now / 1000).max(0),
                    Event::Ends(pod, cause.into()),
                ),
            }
        }
        !leaving.is_empty()
    }

    /// The earliest of the pods that end by the clock. One at a time, so that the drain is not
    /// taken to wait for a later one.
    fn await_deadlines(&mut self) -> bool {
        let outlook = self.setting.outlook;
        let ending = self.spend(Hope::Deadlines).into_iter().filter_map(|pod| {
            // On a node that cannot confirm it, a deletion helps only a drain that does not wait.
            let helps = || match self.replacements.is_on_cordoned_node(pod) {
                true => !self.waits_for_ever(),
                false => !is_replaced_after_exit(pod),
            };
            let by_taint = || outlook.seconds_to_taint_eviction(pod).filter(|_| helps());
            let by_deadline = outlook
                .seconds_to_deadline(pod)
                .map(|it| (it, pod, "its activeDeadlineSeconds end"));
            by_deadline.or_else(|| Some((by_taint()?, pod, "its node's taint evicts it")))
        });
        if self.controllers.deadlines.is_empty() {
            self.controllers.deadlines = ending.collect();
            self.controllers.deadlines.sort_by_key(|it| -it.0);
        }
        let Some((seconds, pod, why)) = self.controllers.deadlines.pop() else {
            return false;
        };
        if self.is_as_found(pod) {
            if pod.is_controlled_by("Job") {
                self.controllers.retired.insert(pod);
            }
            let cause = Cause::waiting(format!("{} stops in {seconds} s, when {why}", pod.key()));
            self.foresee(
                (seconds - self.now / 1000).max(0),
                Event::Ends(pod, cause.into()),
            );
        }
        true
    }

    /// The controllers of the stuck pods go first. Any other may still free room.
    fn await_controllers(&mut self, stuck: &[Seat]) -> bool {
        let (families, changes) = (self.setting.families, &self.setting.motion.changes);
        let own: Vec<usize> = stuck
            .iter()
            .filter_map(|&it| families.position_of(self.pod_at(it)))
            .collect();
        let mut changing: Vec<usize> = changes.keys().copied().collect();
        changing.sort_by_key(|it| (!own.contains(it), *it));
        changing
            .into_iter()
            .any(|family| self.let_controller_act(family))
    }

    /// One pod under each budget at a time, since an operator's needs depend on the others.
    fn await_operators(&mut self, stuck: &[Seat], even_in_doubt: bool) -> bool {
        let mut served = Vec::new();
        for &seat in stuck {
            let (pod, budgets) = (self.pod_at(seat), self.budgets_at(seat).to_vec());
            let is_protected = self.nodes[seat.0].is_protected(seat.1, self.snapshot, self.now);
            if is_protected || served.contains(&budgets) {
                continue;
            }
            let releases = |it: &Cause| !it.class.blocks() && (even_in_doubt || !it.uncertain);
            let Some(cause) = self.ask_operator(seat).filter(releases) else {
                continue;
            };
            let budget = budgets.first().map(|&it| self.pdbs.all[it].budget);
            if self
                .operator_at(seat)
                .is_some_and(|it| it.keeps_serving_for(pod, budget, self.snapshot))
            {
                self.outages.excuse(pod);
            }
            self.explain(seat, cause);
            self.stop(
                seat,
                self.nodes[seat.0].state.order().members[seat.1].grace,
                false,
            );
            served.push(budgets);
        }
        !served.is_empty()
    }

    /// Nothing is under way, and nothing will change.
    pub fn give_up_stuck_pods(&mut self, node_at: usize) {
        let mut stuck = self.stuck_on(node_at);
        if stuck.is_empty() {
            stuck = self.nodes[node_at].untouched().collect();
        }
        self.give_up(node_at, stuck);
    }

    /// These pods stay. The drain is followed further without them, so that every blocker shows at
    /// once.
    pub fn give_up(&mut self, node_at: usize, stuck: Vec<usize>) {
        for at in stuck {
            let cause = self.why_stuck((node_at, at));
            self.explain((node_at, at), cause);
            self.nodes[node_at].pods[at].is_gone = true;
        }
    }

    fn why_stuck(&mut self, seat @ (node_at, at): Seat) -> Cause {
        let (pod, node, budgets) = (
            self.pod_at(seat),
            self.nodes[node_at].node,
            self.budgets_at(seat).to_vec(),
        );
        if self.nodes[node_at].is_protected(at, self.snapshot, self.now) {
            return causes::do_not_disrupt(pod);
        } else if node.unreachable && self.waits_for_ever() {
            return causes::node_unreachable(node);
        }
        let is_only_hope = |&it: &usize| self.pdbs.all[it].never_allows();
        let is_machine = self
            .snapshot
            .virtual_machine_of(pod)
            .is_some_and(|it| it.refuses_eviction());
        let is_only_hope = is_machine || budgets.iter().all(is_only_hope);
        match (&budgets[..], self.ask_operator(seat)) {
            (_, Some(cause)) if is_only_hope || cause.class != BlockerClass::Never => cause,
            ([], _) => Cause::new(
                BlockerClass::Transient,
                "the deadline may pass before its turn comes",
                "allow more time",
            ),
            (&[budget], _) if self.is_recovering(budget) => {
                causes::deadline_comes_first(&self.pdbs.all[budget])
            }
            (&[budget], _) => (self.ordered_wait(budget)).unwrap_or_else(|| {
                let cause =
                    causes::spent_budget(&self.pdbs.all[budget], pod, &mut self.replacements);
                self.with_word_on_surge(pod, cause)
            }),
            (several, _) => causes::several_budgets(&Vec::from_iter(
                several.iter().map(|&it| self.pdbs.all[it].budget),
            )),
        }
    }

    /// For a drain whose deadline has passed while things were still under way.
    fn is_recovering(&self, budget: usize) -> bool {
        let pdb = &self.pdbs.all[budget];
        let helps = |event: &Event| match event {
            Event::Ready(pod, _) => pdb.budget.selects(pod),
            Event::Gone {
                seat,
                is_replaced_now,
            } => *is_replaced_now && self.budgets_at(*seat) == [budget],
            Event::Ends(..) | Event::Returns(_) => false,
        };
        let has_awaited_starts = self.controllers.hopes_spent & Hope::StartingPods as usize != 0;
        let is_placed = |pod: &&Pod| {
            pod.node.is_empty() && self.replacements.placement_of(pod) != Placement::Pending
        };
        (self.events.values().flatten().any(helps) || pdb.has_starting_pods && !has_awaited_starts)
            && pdb.broken.iter().all(is_placed)
            && pdb.lost.is_empty()
            && !pdb.never_allows()
    }

    /// If a StatefulSet holds back a replacement that the budget waits for.
    fn ordered_wait(&self, budget: usize) -> Option<Cause> {
        let pdb =
            Some(&self.pdbs.all[budget]).filter(|it| it.lost.is_empty() && !it.never_allows())?;
        let held = self
            .controllers
            .held_back
            .iter()
            .find(|it| pdb.budget.selects(it.pod))?;
        let earlier = self.unready_before(held.pod)?;
        let message = format!(
            "{} does not recover: with OrderedReady, the StatefulSet makes {} again only once {} is Ready",
            causes::describe(pdb.budget),
            held.pod.key(),
            earlier.key_with_state()
        );
        Some(Cause::new(
            BlockerClass::NeedsRepair,
            message,
            format!("repair {}", earlier.key()),
        ))
    }

    /// cluster-autoscaler removes a node only if all of its pods fit elsewhere.
    pub fn require_room(&mut self) {
        if self.request.drainer != Drainer::ClusterAutoscaler {
            return;
        }
        let least = AutoscalerFlags::find(self.snapshot).least_priority();
        for node_at in 0..self.nodes.len() {
            for at in 0..self.nodes[node_at].pods.len() {
                let pod = self.current(self.pod_at((node_at, at)));
                let is_pending = self
                    .controllers
                    .made
                    .contains(&ptr::from_ref(self.pod_at((node_at, at))))
                    && self.replacements.placement_of(pod) == Placement::Pending;
                if is_pending && pod.priority() >= least {
                    let why = self.replacements.why_pending(pod);
                    let message =
                        format!("cluster-autoscaler keeps the node: the pod fits no other ({why})");
                    let cause = Cause::new(
                        BlockerClass::NeedsRoom,
                        message,
                        self.replacements.remedy_for(pod),
                    );
                    self.explain((node_at, at), cause);
                }
            }
        }
    }
}
