//! What each drainer takes from a node, and in which order. Only winddown's own order knows
//! providers.

mod autoscaler;
mod karpenter;

use std::collections::{BTreeMap, BTreeSet};

pub(super) use karpenter::DEADLINE_FIELD as KARPENTER_DEADLINE;

use super::{BlockerClass, DrainRequest, Drainer, blockers::Cause};
use crate::{
    model::{Node, Pod, Snapshot},
    order::{Band, Bands, Objection, Order, Policy, Selection, order, order_by_rank_alone},
};

/// kubectl sleeps this long after a refusal.
const KUBECTL_RETRY_SECONDS: i64 = 5;

pub(super) struct Script<'a> {
    /// The pods that it stops.
    pub pods: Vec<&'a Pod>,
    /// Those that it leaves running, and why.
    pub left: Vec<(&'a Pod, &'static str)>,
    /// Why it would not even begin.
    pub objections: Vec<(&'a Pod, Cause)>,
    /// Pods, by position, that it waits for and never evicts.
    pub holds: BTreeMap<usize, Cause>,
    /// Karpenter's, at which it deletes what is left.
    pub deadline_seconds: Option<i64>,
    /// The longest that it takes to notice a freed budget.
    pub retry_seconds: i64,
    pub title: fn(&Order, usize) -> String,
}

impl Script<'_> {
    fn new(retry_seconds: i64) -> Self {
        let (pods, left, objections, holds) = Default::default();
        Self {
            pods,
            left,
            objections,
            holds,
            deadline_seconds: None,
            retry_seconds,
            title: Order::title,
        }
    }
}

/// A drainer with its settings for the whole cluster.
pub(super) struct Setup<'a> {
    snapshot: &'a Snapshot,
    request: &'a DrainRequest,
    autoscaler: autoscaler::Settings<'a>,
    /// How many nodes it drains at a time.
    pub concurrency: usize,
}

impl<'a> Setup<'a> {
    pub fn new(
        snapshot: &'a Snapshot,
        request: &'a DrainRequest,
        assumptions: &mut BTreeSet<String>,
    ) -> Self {
        let autoscaler = match request.drainer {
            Drainer::ClusterAutoscaler => autoscaler::Settings::find(snapshot, assumptions),
            _ => autoscaler::Settings::default(),
        };
        let concurrency = match request.drainer {
            Drainer::Winddown | Drainer::Karpenter => request.options.concurrency,
            Drainer::Kubectl => 1,
            Drainer::ClusterAutoscaler => autoscaler.parallelism(),
        };
        Self {
            snapshot,
            request,
            autoscaler,
            concurrency: concurrency.max(1),
        }
    }

    pub fn script(
        &self,
        node: &'a Node,
        pods: Vec<&'a Pod>,
        assumptions: &mut BTreeSet<String>,
    ) -> (Script<'a>, Order) {
        let options = &self.request.options;
        match self.request.drainer {
            Drainer::Winddown => {
                let script = self.filter_as_kubectl(pods, 0);
                // A timeout that only the worst case reaches is no verdict.
                let order = order(
                    &script.pods,
                    &self.snapshot.storage,
                    &Policy {
                        timeout_millis: None,
                        ..options.policy()
                    },
                );
                (script, order)
            }
            Drainer::Kubectl => {
                let script = self.filter_as_kubectl(pods, KUBECTL_RETRY_SECONDS);
                let order = order_by_rank_alone(
                    &script.pods,
                    &Policy {
                        grace_override: options.policy().grace_override,
                        ..all_at_once()
                    },
                );
                (
                    Script {
                        title: |_, _| "all at once".to_owned(),
                        ..script
                    },
                    order,
                )
            }
            Drainer::Karpenter => karpenter::script(self.snapshot, node, pods, assumptions),
            Drainer::ClusterAutoscaler => {
                self.autoscaler
                    .script(self.snapshot, node, pods, assumptions)
            }
        }
    }

    /// A pod that needs a flag is followed as if the flag were given.
    fn filter_as_kubectl(&self, pods: Vec<&'a Pod>, retry_seconds: i64) -> Script<'a> {
        let mut script = Script::new(retry_seconds);
        for pod in pods {
            match self
                .request
                .options
                .select(pod, self.snapshot, self.snapshot.taken_at)
            {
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
