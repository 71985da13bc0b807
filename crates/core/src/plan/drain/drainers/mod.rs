//! What each drainer takes from a node, and in which order. Only winddown's own order knows
//! providers.

mod autoscaler;
mod karpenter;

use std::collections::BTreeSet;

use super::{
    blockers::{BlockerClass, Cause},
    recovery::Outlook,
    request::DrainRequest,
};
use crate::{
    drainer::{
        AutoscalerFlags, DrainOptions, Drainer, Objection, Selection, karpenter::Memberships,
    },
    model::{Millis, Node, Pod, Snapshot, Timestamp},
    order::{Band, Bands, Order, Policy},
    stop::{Actor, Spec},
};

pub(super) struct Script<'a> {
    pub spec: Spec,
    /// The pods that it stops.
    pub pods: Vec<&'a Pod>,
    /// Those that it leaves running, and why.
    pub left: Vec<(&'a Pod, &'static str)>,
    /// Why it would not even begin.
    pub objections: Vec<(&'a Pod, Cause)>,
    /// The calendar time at which the node's drain begins, as far as the input tells.
    pub start: Millis,
    /// Karpenter's, counted from the start, at which it deletes what is left.
    pub deadline_seconds: Option<i64>,
    /// The longest that it takes to notice a freed budget.
    pub retry_millis: Millis,
    /// How long it goes on asking for a pod that is refused.
    pub patience_seconds: Option<i64>,
    /// It does not pick the node while a budget of one of these allows nothing.
    pub needs_allowance: Vec<&'a Pod>,
    /// It sets `spec.unschedulable`, and not only a taint.
    pub cordons: bool,
    pub title: fn(&Order, usize) -> String,
}

impl Script<'_> {
    fn new(drainer: Drainer, policy: Policy, start: Millis) -> Self {
        let (pods, left, objections) = Default::default();
        Self {
            spec: Spec {
                policy,
                actor: Actor::Other(drainer),
                start,
            },
            pods,
            left,
            objections,
            start,
            deadline_seconds: None,
            retry_millis: drainer.retry_millis(),
            patience_seconds: None,
            needs_allowance: Vec::new(),
            cordons: drainer != Drainer::Karpenter,
            title: Order::title,
        }
    }

    pub fn asks_budget_first(&self, pod: &Pod) -> bool {
        self.needs_allowance.iter().any(|it| std::ptr::eq(*it, pod))
    }
}

/// A drainer with its settings for the whole cluster.
pub(super) struct Setup<'a> {
    snapshot: &'a Snapshot,
    request: &'a DrainRequest,
    now: Option<Timestamp>,
    autoscaler: AutoscalerFlags<'a>,
    memberships: Memberships<'a>,
    /// How many nodes it drains at a time.
    pub concurrency: usize,
}

impl<'a> Setup<'a> {
    pub fn new(
        Outlook { snapshot, now, .. }: Outlook<'a>,
        request: &'a DrainRequest,
        assumptions: &mut BTreeSet<String>,
    ) -> Self {
        let autoscaler = match request.drainer {
            Drainer::ClusterAutoscaler => AutoscalerFlags::find(snapshot),
            _ => AutoscalerFlags::default(),
        };
        if request.drainer == Drainer::ClusterAutoscaler && !autoscaler.is_found() {
            assumptions.insert("cluster-autoscaler's Deployment is not in the input, so its flags have their defaults.".into());
        }
        let concurrency = match request.drainer {
            Drainer::Winddown | Drainer::Karpenter => request.options.concurrency,
            Drainer::Kubectl => 1,
            Drainer::ClusterAutoscaler => autoscaler.value("max-drain-parallelism").unwrap_or(1),
        };
        Self {
            snapshot,
            request,
            now,
            autoscaler,
            memberships: Memberships::new(snapshot),
            concurrency: concurrency.max(1),
        }
    }

    /// For a node whose turn comes this long after the snapshot was taken.
    pub fn script(
        &self,
        node: &'a Node,
        pods: Vec<&'a Pod>,
        elapsed: Millis,
        assumptions: &mut BTreeSet<String>,
    ) -> Script<'a> {
        let DrainRequest {
            options, drainer, ..
        } = self.request;
        let start = self.now.map_or(0, |it| it.as_second() * 1000) + elapsed;
        match drainer {
            Drainer::Winddown => {
                // The filters have been applied, and a timeout that only the worst case reaches is
                // no verdict.
                let options = DrainOptions {
                    force: true,
                    delete_emptydir_data: true,
                    skip_wait_for_delete_timeout: 0,
                    timeout: Default::default(),
                    ..options.clone()
                };
                let script = Script::new(*drainer, all_at_once(), start);
                let spec = Spec::of_drain(&options, false, start);
                self.filter_as_kubectl(Script { spec, ..script }, pods)
            }
            Drainer::Kubectl => {
                let policy = Policy {
                    grace_override: options.policy().grace_override,
                    ..all_at_once()
                };
                let script = Script {
                    title: |_, _| "all at once".to_owned(),
                    ..Script::new(*drainer, policy, start)
                };
                self.filter_as_kubectl(script, pods)
            }
            Drainer::Karpenter => self.as_karpenter(node, pods, start, assumptions),
            Drainer::ClusterAutoscaler => self.as_autoscaler(node, pods, start, assumptions),
        }
    }

    /// A pod that needs a flag is followed as if the flag were given.
    fn filter_as_kubectl(&self, mut script: Script<'a>, pods: Vec<&'a Pod>) -> Script<'a> {
        for pod in pods {
            match self.request.options.select(pod, self.snapshot, self.now) {
                Selection::Take(_) => script.pods.push(pod),
                Selection::Skip(skip) => script.left.push((pod, skip.reason())),
                Selection::Refuse(objection) => {
                    let cause = Cause::new(
                        BlockerClass::NeedsFlag,
                        objection.message(),
                        format!("add {}", objection.flag()),
                    );
                    script.objections.push((pod, cause));
                    script
                        .pods
                        .extend((objection != Objection::DaemonSet).then_some(pod));
                }
            }
        }
        script
    }
}

fn all_at_once() -> Policy {
    let bands = Bands::new([Band {
        priority: 0,
        seconds: 0,
        setting: "",
    }]);
    Policy {
        bands: bands.expect("there is one band"),
        ..Policy::untimed()
    }
}
