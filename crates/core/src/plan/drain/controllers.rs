//! What the workload controllers and the scheduler do in the simulation.

use std::ptr;

use super::{
    blockers::Cause,
    motion::{Change, is_replaced, is_replaced_after_exit, ordinal},
    new_nodes::NEW_NODE_SECONDS,
    recovery::Recovery,
    replacements::{Placed, Placement},
    simulation::{Event, Newcomer, Seat, Simulation},
};
use crate::{
    model::{Amount, Pod, Workload},
    order::Grace,
};

/// cluster-autoscaler's `--max-node-provision-time`. A pod that has waited longer gets no node.
const PROVISION_SECONDS: i64 = 15 * 60;
const DEFAULT_MAX_UNAVAILABLE: Amount = Amount::Percent(25);

impl<'a> Simulation<'a> {
    /// Pods that are waiting for a node are ahead of every replacement.
    pub fn begin_motion(&mut self) {
        let (outlook, motion) = (self.setting.outlook, self.setting.motion);
        for change in motion.changes.values() {
            change
                .missing
                .iter()
                .for_each(|pod| self.pdbs.expect(pod, 1));
            if change.workload.kind == "Deployment" {
                change
                    .outdated
                    .iter()
                    .for_each(|pod| self.pdbs.expect(pod, -1));
            }
        }
        for pod in self.snapshot.pods_on("") {
            if outlook.pending_seconds(pod) > Some(PROVISION_SECONDS) {
                self.replacements.note_unserved(pod);
            }
            let is_held = pod.spec.has_scheduling_gates
                || outlook.is_long_unschedulable(pod) && self.replacements.fits_now(pod);
            if !(pod.is_finished() || pod.is_terminating() || pod.is_static() || is_held) {
                self.controllers.has_stirred = true;
                let hope = Cause::waiting(format!(
                    "its budget waits for {} to become Ready",
                    pod.key()
                ));
                self.place(Newcomer {
                    pod,
                    replaces: None,
                    hope: Some(hope),
                });
            }
        }
        // A pod that starts just before its eviction needs its budget's allowance, like any other.
        let is_early = |pod: &&Pod| self.luck.is_early(("start", pod.meta.sort_key()));
        let starting: Vec<&Pod> = self.starting_on_drained_nodes().filter(is_early).collect();
        self.await_starting_pods_among(&starting);
        if self.luck.is_early("terminating pods") {
            self.await_terminating_pods();
        }
        let mut changing: Vec<usize> = motion.changes.keys().copied().collect();
        changing.sort_unstable();
        for family in changing {
            if self.luck.is_early(("family", family)) {
                self.let_controller_act(family);
            }
        }
    }

    /// Only a read of the cluster tells that a pod is starting at this very moment.
    pub fn starting_on_drained_nodes(&self) -> impl Iterator<Item = &'a Pod> + use<'a> {
        let (snapshot, outlook) = (self.snapshot, self.setting.outlook);
        let nodes = self
            .setting
            .selected
            .iter()
            .filter(move |_| snapshot.taken_at.is_some());
        let unready = nodes
            .flat_map(move |it| snapshot.pods_on(it.name()))
            .filter(|it| !it.status.ready);
        unready
            .filter(move |it| !it.is_terminating() && outlook.recovery_of(it) == Recovery::Expected)
    }

    fn workload_of(&self, pod: &Pod) -> Option<(usize, &'a Workload)> {
        let family = self.setting.families.position_of(pod)?;
        Some((family, self.setting.families.all[family].workload?))
    }

    /// The pod that has this one's place now.
    pub fn current(&self, pod: &'a Pod) -> &'a Pod {
        match self.controllers.made.contains(&ptr::from_ref(pod)) {
            true => self.setting.motion.successor(pod),
            false => pod,
        }
    }

    fn is_retired(&self, pod: &Pod) -> bool {
        self.controllers.retired.contains(&ptr::from_ref(pod))
    }

    /// A StatefulSet is being scaled down past it.
    fn is_condemned(&self, pod: &Pod) -> bool {
        self.workload_of(pod).is_some_and(|(_, set)| {
            let end = set
                .strategy
                .first_ordinal
                .saturating_add(self.snapshot.replicas(set));
            set.kind == "StatefulSet" && set.replicas.is_some() && ordinal(pod) >= end
        })
    }

    /// A StatefulSet's pods, made or not.
    fn members(&self, family: usize) -> impl Iterator<Item = &'a Pod> + use<'a> {
        let missing = self
            .setting
            .motion
            .changes
            .get(&family)
            .into_iter()
            .flat_map(|it| &it.missing);
        self.setting.families.all[family]
            .pods
            .iter()
            .copied()
            .chain(missing)
    }

    /// With `OrderedReady`, the pod that has to be Ready before this one is made.
    ///
    /// Upstream, `processReplica`: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/controller/statefulset/stateful_set_control.go>
    pub fn unready_before(&self, pod: &Pod) -> Option<&'a Pod> {
        let (family, _) = self
            .workload_of(pod)
            .filter(|it| it.1.strategy.is_ordered)?;
        let earlier = self
            .members(family)
            .filter(|it| ordinal(it) < ordinal(pod) && !self.is_unseen(it));
        let unready = earlier
            .map(|it| self.current(it))
            .filter(|it| !self.is_ready(it));
        unready.min_by_key(|it| ordinal(it))
    }

    /// It seems to be missing only because the input lacks it.
    fn is_unseen(&self, pod: &Pod) -> bool {
        let is_made_up = self.snapshot.pods.element_offset(pod).is_none();
        is_made_up
            && self
                .pdbs
                .of(pod)
                .into_iter()
                .any(|it| self.pdbs.all[it].has_unseen_pods)
    }

    pub fn replace(&mut self, pod: &'a Pod, replaces: Option<Seat>, hope: Option<Cause>) {
        let newcomer = Newcomer {
            pod,
            replaces,
            hope,
        };
        if self.is_retired(pod) || self.is_condemned(pod) {
            self.controllers.retired.insert(pod);
        } else if self.unready_before(pod).is_some() {
            self.controllers.held_back.push(newcomer);
        } else {
            self.make(newcomer);
        }
    }

    fn make(&mut self, mut newcomer: Newcomer<'a>) {
        let successor = self.setting.motion.successor(newcomer.pod);
        self.controllers.made.insert(newcomer.pod);
        newcomer.pod = successor;
        match self.luck.is_usual() {
            true => _ = self.place(newcomer),
            false => self.controllers.racing.push(newcomer),
        }
    }

    /// Whether there were any.
    pub fn place_racing(&mut self) -> bool {
        let mut racing = std::mem::take(&mut self.controllers.racing);
        racing.sort_by_cached_key(|it| self.luck.rank(it.pod.meta.sort_key()));
        racing.into_iter().map(|it| self.place(it)).count() > 0
    }

    fn place(&mut self, newcomer: Newcomer<'a>) -> Placement {
        let placed = self.replacements.place(newcomer.pod);
        self.start(newcomer, placed, self.request.ready_seconds)
    }

    /// Follows up what the scheduler has decided.
    pub fn start(
        &mut self,
        Newcomer {
            pod,
            replaces,
            hope,
        }: Newcomer<'a>,
        Placed {
            placement,
            victims,
            launch,
        }: Placed<'a>,
        ready_seconds: i64,
    ) -> Placement {
        for victim in victims {
            self.face_preemption(victim, pod);
            self.count_out(victim);
            if is_replaced(victim) && !victim.is_terminating() {
                self.replace(victim, None, None);
            }
        }
        let stop = replaces.and_then(|(node_at, at)| self.nodes[node_at].pods[at].stop.as_mut());
        if let (Placement::Node(node), Some((_, detail))) = (placement, stop) {
            detail.replacement_node = Some(self.snapshot.nodes[node].meta.name.clone());
        }
        if placement != Placement::Pending {
            let seconds = ready_seconds + NEW_NODE_SECONDS * i64::from(launch.is_some());
            let freed = match placement {
                Placement::Node(node) => self.controllers.freed.get(&node).cloned(),
                _ => None,
            };
            let hopes = [freed, hope, launch, self.doubt_about_placing(pod)]
                .into_iter()
                .flatten();
            self.foresee(
                seconds,
                Event::Ready(pod, hopes.max_by_key(Cause::gravity).map(Box::new)),
            );
        } else if !pod.node.is_empty() {
            self.pdbs.note_lost(pod);
        }
        placement
    }

    fn doubt_about_placing(&self, pod: &Pod) -> Option<Cause> {
        let waits = |why| {
            Cause::waiting(format!(
                "its budget waits for the replacement of {}, {why}",
                pod.key()
            ))
        };
        let is_refused = || {
            ["PersistentVolumeClaim", "PersistentVolume"]
                .iter()
                .any(|it| self.snapshot.was_refused(it))
        };
        if pod.spec.has_resource_claims {
            let cause = waits("which has a resource claim; winddown does not model devices");
            Some(cause.doubted("check that another node has a free device for the claim"))
        } else if pod.claim_names().next().is_some() && is_refused() {
            let cause = waits("whose volume may tie it to this node or zone");
            Some(
                cause.doubted(
                    "get the right to `list` persistentvolumeclaims and persistentvolumes",
                ),
            )
        } else {
            None
        }
    }

    /// Whether any pending pod has found a node since it was last tried.
    pub fn place_pending(&mut self) -> bool {
        let mut hopeful = self.replacements.take_hopeful();
        if !self.luck.is_usual() {
            hopeful.sort_by_cached_key(|it| self.luck.rank(it.meta.sort_key()));
        }
        let is_placed = |pod: &&'a Pod| {
            self.pdbs.lose(pod, false);
            let placement = self.place(Newcomer {
                pod,
                replaces: None,
                hope: None,
            });
            if placement == Placement::Pending && pod.node.is_empty() {
                self.pdbs.note_broken(pod);
            }
            placement != Placement::Pending
        };
        hopeful.into_iter().filter(is_placed).count() > 0
    }

    pub fn uncordon(&mut self, node: usize) {
        self.replacements.uncordon(node);
        for (_, pod) in Vec::from_iter(self.controllers.returning.extract_if(.., |it| it.0 == node))
        {
            self.foresee(self.request.ready_seconds, Event::Ready(pod, None));
        }
        self.place_pending();
    }

    /// The pod has become Ready, for which its controller may have waited.
    pub fn resume_controller_of(&mut self, pod: &Pod, hope: Option<&Cause>) {
        if self.controllers.held_back.is_empty() && self.controllers.moving.is_empty() {
            return;
        }
        let family = self.setting.families.position_of(pod);
        let is_due = |it: &Newcomer| {
            self.setting.families.position_of(it.pod) == family
                && self.unready_before(it.pod).is_none()
        };
        if let Some(at) = self.controllers.held_back.iter().position(is_due) {
            let mut newcomer = self.controllers.held_back.remove(at);
            newcomer.hope = newcomer
                .hope
                .into_iter()
                .chain(hope.cloned())
                .max_by_key(Cause::gravity);
            self.make(newcomer);
        }
        if let Some(family) = family.filter(|it| self.controllers.moving.contains(it)) {
            self.let_controller_act(family);
        }
    }

    /// Takes every step of a rollout or a scaling that is possible now. Whether there was any.
    pub fn let_controller_act(&mut self, family: usize) -> bool {
        let change = &self.setting.motion.changes[&family];
        if !self.luck.is_usual() && self.controllers.moving.insert(family) {
            self.await_starting_pods_among(&self.setting.families.all[family].pods);
        }
        let doing = if change.outdated.is_empty() {
            "scaling"
        } else {
            "rollout"
        };
        let hope = Cause::waiting(format!(
            "the {doing} of {} is under way, and frees it",
            change.workload.object_name()
        ));
        let step = || match change.workload.kind == "StatefulSet" {
            true => self.step_stateful_set(family, change, &hope).then_some(()),
            false => self.step_replicas(family, change, &hope).then_some(()),
        };
        let has_acted = std::iter::from_fn(step).count() > 0;
        self.controllers.has_stirred |= has_acted;
        has_acted
    }

    fn next_missing(&self, change: &'a Change<'a>) -> Option<&'a Pod> {
        let is_unmade = |pod: &&Pod| {
            !self.controllers.made.contains(&ptr::from_ref(*pod)) && !self.is_unseen(pod)
        };
        change.missing.iter().find(is_unmade)
    }

    fn make_missing(&mut self, pod: &'a Pod, hope: &Cause) {
        self.make(Newcomer {
            pod,
            replaces: None,
            hope: Some(hope.clone()),
        });
    }

    /// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/controller/deployment/rolling.go>
    fn step_replicas(&mut self, family: usize, change: &'a Change<'a>, hope: &Cause) -> bool {
        let made = change
            .missing
            .iter()
            .filter(|it| self.controllers.made.contains(&ptr::from_ref(*it)));
        let all = self.setting.families.all[family]
            .pods
            .iter()
            .copied()
            .chain(made);
        let live =
            all.filter(|it| !it.is_terminating() && !it.is_released() && !self.is_retired(it));
        let (old, new): (Vec<&Pod>, Vec<&Pod>) =
            live.partition(|pod| change.outdated.iter().any(|it| ptr::eq(*it, *pod)));
        let (replicas, total) = (change.replicas as i64, (old.len() + new.len()) as i64);
        let strategy = &change.workload.strategy;
        let surge = i64::from(change.workload.max_surge(replicas as i32));
        let unavailable = match strategy.max_unavailable.unwrap_or(DEFAULT_MAX_UNAVAILABLE) {
            Amount::Pods(pods) => i64::from(pods),
            Amount::Percent(percent) => replicas * i64::from(percent) / 100,
        };
        let least_available = replicas - unavailable.max(i64::from(surge == 0));
        if let Some(pod) = self
            .next_missing(change)
            .filter(|_| total < replicas + surge)
        {
            self.make_missing(pod, hope);
            return true;
        }
        let ready = |pods: &[&Pod]| pods.iter().filter(|it| self.is_ready(it)).count() as i64;
        let candidates = if change.surplus > 0 && new.len() > change.replicas {
            &new
        } else if old.len() as i64 + ready(&new) > least_available {
            &old
        } else {
            return false;
        };
        // Which of the Ready pods goes first cannot be foreseen.
        let takes_drained_first = self.luck.is_early(("drained first", family));
        let victim = candidates.iter().copied().min_by_key(|it| {
            let has_node = self.replacements.placement_of(it) != Placement::Pending;
            let is_ready = self.is_ready(self.current(it));
            (
                has_node,
                is_ready,
                self.replacements.is_on_cordoned_node(it) != takes_drained_first,
            )
        });
        let is_spare = ready(&old) + ready(&new) > least_available || ptr::eq(candidates, &new);
        let Some(victim) = victim.filter(|it| is_spare || !self.is_ready(it)) else {
            return false;
        };
        self.controllers.retired.insert(victim);
        self.end(self.current(victim), hope.clone());
        true
    }

    /// Upstream, `updateStatefulSet`: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/controller/statefulset/stateful_set_control.go>
    fn step_stateful_set(&mut self, family: usize, change: &'a Change<'a>, hope: &Cause) -> bool {
        if let Some(pod) = self
            .next_missing(change)
            .filter(|it| self.unready_before(it).is_none())
        {
            self.make_missing(pod, hope);
            return true;
        }
        let members = self.members(family).filter(|it| !self.is_unseen(it));
        let (condemned, kept): (Vec<&Pod>, Vec<&Pod>) =
            members.partition(|it| self.is_condemned(it));
        let is_unready = |pod: &&'a Pod| !self.is_ready(self.current(pod));
        if change.workload.strategy.is_ordered && kept.iter().any(is_unready) {
            return false;
        }
        let is_untouched = |pod: &&Pod| {
            !pod.is_terminating()
                && self.readiness.get(&ptr::from_ref(*pod)) != Some(&false)
                && !self.controllers.made.contains(&ptr::from_ref(*pod))
        };
        let last = |pods: &[&'a Pod]| {
            pods.iter()
                .copied()
                .filter(is_untouched)
                .max_by_key(|it| ordinal(it))
        };
        let is_next = |pod: &&Pod| {
            !kept
                .iter()
                .filter(|it| ordinal(it) > ordinal(pod))
                .any(is_unready)
        };
        let condemned = last(&condemned).filter(|_| change.surplus > 0);
        let Some(pod) = condemned.or(last(&change.outdated).filter(is_next)) else {
            return false;
        };
        self.end(pod, hope.clone());
        true
    }

    /// Something other than the drain removes the pod.
    pub fn end(&mut self, pod: &'a Pod, cause: Cause) {
        self.controllers.has_stirred = true;
        let seat_on = |&node_at: &usize| {
            let it = &self.nodes[node_at];
            it.untouched()
                .find(|&at| ptr::eq(it.script.pods[at], pod))
                .map(|at| (node_at, at))
        };
        if let Some(seat) = self.active.iter().find_map(seat_on) {
            let grace = Grace {
                seconds: pod.grace_seconds(),
                limited_by: None,
            };
            self.explain(seat, cause);
            return self.stop(seat, grace, true);
        }
        self.controllers.racing.retain(|it| !ptr::eq(it.pod, pod));
        if let Placement::Node(node) = self.replacements.placement_of(pod) {
            self.controllers.freed.insert(node, cause.clone());
        }
        self.count_out(pod);
        self.replacements.withdraw(pod);
        // A ReplicaSet and a Job have replaced their terminating pod already.
        let is_pending_exit = is_replaced_after_exit(pod) && !pod.is_controlled_by("Job");
        if is_replaced(pod) && (!pod.is_terminating() || is_pending_exit) {
            self.replace(pod, None, Some(cause));
        }
        if !self.luck.is_usual() {
            self.place_pending();
        }
    }
}
