//! The Eviction API's rules, and each budget's allowance as the drain spends and regains it.

use crate::model::{Amount, Budget, Pod, PodPhase, SelectorIndex, Snapshot, Timestamp};

/// For this long, a pod that runs and is not Ready is taken to be still starting.
const STARTING_SECONDS: i64 = 120;

pub(super) struct PdbStates<'a> {
    index: SelectorIndex<'a>,
    pub all: Vec<PdbState<'a>>,
}

pub(super) struct PdbState<'a> {
    pub budget: &'a Budget,
    /// Healthy pods beyond those that it needs. An eviction needs one.
    slack: i32,
    pub expected: i32,
    pub desired: i32,
    /// The controller cannot size the pods' owner, so it allows nothing.
    pub unsized_owner: bool,
    /// It allowed nothing before the drain began.
    pub began_spent: bool,
    /// Unhealthy pods that will be healthy, or replaced, without anyone's help.
    pub starting: Vec<&'a Pod>,
    pub broken: Vec<&'a Pod>,
    /// Evicted pods whose replacement fits nowhere.
    pub lost: Vec<&'a Pod>,
}

impl<'a> PdbState<'a> {
    fn open(
        budget: &'a Budget,
        pods: &[&'a Pod],
        snapshot: &Snapshot,
        fits: &impl Fn(&'a Pod) -> bool,
    ) -> Self {
        let is_stale = budget.status.observed_generation < budget.meta.generation
            || budget.status == Default::default();
        let derived =
            (is_stale && !budget.sync_failed()).then(|| budget.derive_status(pods, snapshot));
        let status = derived.as_ref().unwrap_or(&budget.status);
        let slack = match status.disruptions_allowed {
            allowed @ 1.. => allowed,
            _ => status
                .current_healthy
                .saturating_sub(status.desired_healthy)
                .min(0),
        };
        let is_healthy = |pod: &Pod| {
            pod.status.ready && !pod.is_terminating() && !status.disrupted_pods.has(&pod.meta.name)
        };
        // A ReplicaSet has replaced its terminating pod already.
        let counts = |pod: &Pod| {
            !(pod.is_finished() || pod.is_terminating() && !is_replaced_after_exit(pod))
        };
        let unhealthy = pods
            .iter()
            .copied()
            .filter(|pod| counts(pod) && !is_healthy(pod));
        let (starting, broken) = unhealthy.partition(|pod| {
            is_starting(pod, snapshot.taken_at) && (!pod.node.is_empty() || fits(pod))
        });
        Self {
            budget,
            slack,
            expected: status.expected_pods,
            desired: status.desired_healthy,
            unsized_owner: status
                .conditions
                .iter()
                .any(|condition| condition.reason == "SyncFailed"),
            began_spent: slack <= 0,
            starting,
            broken,
            lost: Vec::new(),
        }
    }

    /// It would refuse even with every pod healthy.
    pub fn never_allows(&self) -> bool {
        self.unsized_owner || self.expected <= self.desired
    }

    fn allows(&self, ready: bool) -> bool {
        let always = self.budget.spec.unhealthy_pod_eviction_policy == "AlwaysAllow";
        let is_met = self.slack >= 0 && self.desired > 0;
        let has_allowance =
            self.slack > 0 && !self.unsized_owner && (self.expected > 0 || !self.began_spent);
        has_allowance || !ready && (always || is_met)
    }

    /// Lets the starting pods become healthy, if that is enough to allow an eviction.
    pub fn await_starting_pods(&mut self) -> Option<Vec<&'a Pod>> {
        let gain = self.starting.len() as i32;
        (gain > 0 && !self.never_allows() && self.slack + gain >= 0).then(|| {
            self.slack += gain;
            std::mem::take(&mut self.starting)
        })
    }
}

/// Whether a controller starts another like it on some other node.
pub(super) fn is_replaced(pod: &Pod) -> bool {
    pod.meta
        .controller()
        .is_some_and(|it| !matches!(&*it.kind, "DaemonSet" | "Node"))
        && !pod.is_finished()
}

/// A StatefulSet or an operator reuses the name, so it waits until the old pod is gone.
pub(super) fn is_replaced_after_exit(pod: &Pod) -> bool {
    pod.meta.controller().is_some_and(|it| {
        !matches!(
            &*it.kind,
            "ReplicaSet" | "ReplicationController" | "Deployment"
        )
    })
}

/// Whether an unhealthy pod is on its way up. Without the time of reading, one that runs counts as
/// broken.
fn is_starting(pod: &Pod, now: Option<Timestamp>) -> bool {
    let age = now
        .zip(pod.status.start_time)
        .map(|(now, start)| now.as_second() - start.as_second());
    let is_new =
        pod.status.phase == PodPhase::Pending || age.is_some_and(|age| age < STARTING_SECONDS);
    let waits_normally = matches!(
        &*pod.status.waiting_reason,
        "" | "ContainerCreating" | "PodInitializing"
    );
    pod.is_terminating() || pod.status.ready || is_new && waits_normally && pod.status.restarts == 0
}

impl<'a> PdbStates<'a> {
    /// `fits` says whether an unscheduled pod has a node to go to.
    pub fn new(snapshot: &'a Snapshot, fits: impl Fn(&'a Pod) -> bool) -> Self {
        let selected = snapshot.budgets.iter().zip(snapshot.pods_by_budget());
        let all = selected
            .map(|(budget, pods)| PdbState::open(budget, &pods, snapshot, &fits))
            .collect();
        Self {
            index: SelectorIndex::of_budgets(&snapshot.budgets),
            all,
        }
    }

    /// The positions of the budgets that select a pod.
    pub fn of(&self, pod: &Pod) -> Vec<usize> {
        self.index.matching(&pod.meta.namespace, &pod.meta.labels)
    }

    /// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/registry/core/pod/storage/eviction.go>
    pub fn allow_eviction(&self, budgets: &[usize], running: bool, ready: bool) -> bool {
        match budgets {
            [] => true,
            _ if !running => true,
            [only] => self.all[*only].allows(ready),
            _ => false,
        }
    }

    /// The pod is told to stop, by an eviction or past its budget.
    pub fn lose(&mut self, pod: &Pod, ready: bool) {
        for at in self.of(pod) {
            let pdb = &mut self.all[at];
            pdb.slack -= i32::from(ready);
            pdb.starting.retain(|it| !std::ptr::eq(*it, pod));
            pdb.broken.retain(|it| !std::ptr::eq(*it, pod));
            let counts_pods = matches!(pdb.budget.spec.min_available, Some(Amount::Pods(_)));
            pdb.expected -= i32::from(counts_pods && !is_replaced(pod));
        }
    }

    /// A replacement is Ready. Gives the budgets that gain by it.
    pub fn regain(&mut self, pod: &Pod) -> Vec<usize> {
        let budgets = self.of(pod);
        for &at in &budgets {
            self.all[at].slack += 1;
            self.all[at].lost.retain(|it| !std::ptr::eq(*it, pod));
        }
        budgets
    }

    pub fn note_lost(&mut self, pod: &'a Pod) {
        self.of(pod)
            .into_iter()
            .for_each(|at| self.all[at].lost.push(pod));
    }
}
