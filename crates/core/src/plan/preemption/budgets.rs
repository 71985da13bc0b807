//! The scheduler's own accounting of disruption budgets, and the Eviction API's, by which the
//! extender goes.
//!
//! Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/scheduler/framework/plugins/defaultpreemption/default_preemption.go#L419-L465>

use std::borrow::Cow;

use super::Policy;
use crate::{
    model::{Budget, Pod, PodPhase, SelectorIndex, Snapshot},
    scheduling::Resident,
};

pub struct Budgets<'a> {
    pub(super) policy: Policy,
    all: &'a [Budget],
    index: SelectorIndex<'a>,
    /// The budgets that select each of the snapshot's likenesses.
    selecting: Vec<Vec<usize>>,
    /// Whether each budget's status names disrupted pods. Few do, and this spares a look at the
    /// rest.
    has_disrupted: Vec<bool>,
    /// Each budget's allowance, side by side so that they stay in the processor's cache.
    allowed: Vec<i32>,
}

impl<'a> Budgets<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        Self::under(Policy::Scheduler, snapshot)
    }

    pub fn under(policy: Policy, snapshot: &'a Snapshot) -> Self {
        let all = &snapshot.budgets[..];
        // To the scheduler, an empty selector matches nothing.
        let selector = |budget: &'a Budget| {
            budget
                .spec
                .selector
                .as_ref()
                .filter(|it| !it.is_empty() || !policy.is_scheduler())
        };
        let index = SelectorIndex::new(
            all.iter()
                .map(|it| (it.meta.namespace.as_str(), selector(it))),
        );
        let (has_disrupted, allowed) = all
            .iter()
            .map(|it| {
                (
                    !it.status.disrupted_pods.is_empty(),
                    if policy.is_scheduler() {
                        it.status.disruptions_allowed
                    } else {
                        it.allowance()
                    },
                )
            })
            .unzip();
        let selecting = snapshot.by_likeness(|pod| matching(&index, pod, policy));
        Self {
            policy,
            all,
            index,
            selecting,
            has_disrupted,
            allowed,
        }
    }

    pub fn get(&self, position: usize) -> &'a Budget {
        &self.all[position]
    }

    pub(super) fn ledger(&self) -> Ledger<'_, 'a> {
        Ledger {
            budgets: self,
            spent: vec![0; self.all.len()],
        }
    }

    /// The budgets that lose by this pod's end, even if they have allowed for it already.
    ///
    /// Upstream, `canIgnorePDB`: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/registry/core/pod/storage/eviction.go>
    pub(super) fn guarding(&self, resident: &Resident) -> Vec<usize> {
        let mut budgets = self.selecting(resident).into_owned();
        budgets.retain(|at| self.guards(*at, resident));
        budgets
    }

    fn guards(
        &self,
        budget: usize,
        Resident {
            pod, terminating, ..
        }: &Resident,
    ) -> bool {
        let Budget { spec, status, .. } = &self.all[budget];
        let is_met =
            || status.desired_healthy > 0 && status.current_healthy >= status.desired_healthy;
        let is_spare = pod.status.unready_since.is_some()
            && (spec.unhealthy_pod_eviction_policy == "AlwaysAllow" || is_met());
        !terminating && pod.status.phase != PodPhase::Pending && !is_spare
    }

    /// Gives what it allows now. Below zero, it is broken.
    pub(super) fn change_allowance(&mut self, budget: usize, change: i32) -> i32 {
        self.allowed[budget] += change;
        self.allowed[budget]
    }

    fn selecting(&self, resident: &Resident) -> Cow<'_, [usize]> {
        let known = self.selecting.get(resident.likeness as usize);
        known.map_or_else(
            || matching(&self.index, resident.pod, self.policy).into(),
            Cow::from,
        )
    }
}

/// To the scheduler, no budget selects a pod without labels.
fn matching(index: &SelectorIndex, Pod { meta, .. }: &Pod, policy: Policy) -> Vec<usize> {
    if meta.labels.is_empty() && policy.is_scheduler() {
        Vec::new()
    } else {
        index.matching(&meta.namespace, &meta.labels)
    }
}

/// Charges pods to their budgets, one node at a time.
pub(super) struct Ledger<'b, 'a> {
    budgets: &'b Budgets<'a>,
    spent: Vec<i32>,
}

/// A pod that a budget has no allowance left for.
#[derive(Clone, Copy, Debug)]
pub(super) struct PdbViolation {
    /// Its position among the pods charged.
    pub pod: usize,
    pub budget: usize,
    /// The allowance that would have covered it.
    pub needed: i32,
}

impl<'a> Ledger<'_, 'a> {
    pub fn policy(&self) -> Policy {
        self.budgets.policy
    }

    /// Spends each budget's allowed disruptions on the pods in order, and returns those for which
    /// none is left. A pod spends one even if it is spared in the end.
    pub fn charge(&mut self, pods: &[&Resident<'a>]) -> Vec<PdbViolation> {
        let Budgets {
            all,
            has_disrupted,
            allowed,
            ..
        } = self.budgets;
        let (mut violations, mut touched) = (Vec::new(), Vec::with_capacity(pods.len()));
        for (pod, resident) in pods.iter().enumerate() {
            let is_disrupted = |at: usize| {
                has_disrupted[at] && all[at].status.disrupted_pods.has(&resident.pod.meta.name)
            };
            for &budget in self
                .budgets
                .selecting(resident)
                .iter()
                .filter(|at| !is_disrupted(**at))
                .filter(|at| {
                    self.budgets.policy.is_scheduler() || self.budgets.guards(**at, resident)
                })
            {
                touched.push(budget);
                self.spent[budget] += 1;
                if self.spent[budget] > allowed[budget] {
                    violations.push(PdbViolation {
                        pod,
                        budget,
                        needed: self.spent[budget],
                    });
                }
            }
        }
        touched
            .into_iter()
            .for_each(|budget| self.spent[budget] = 0);
        violations
    }
}
