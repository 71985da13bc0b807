//! cluster-autoscaler's removal of a node.

use std::collections::BTreeSet;

use super::{BlockerClass, Cause, Script, Setup, all_at_once};
use crate::{
    drainer::{Drainer, SAFE_TO_EVICT, Skip},
    model::{Behaviour, Millis, Node, Pod, VolumeSource},
    order::{Band, Bands, Policy},
};

const SCALE_DOWN_DISABLED: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
/// A manifest's pods are owned by the last two directly.
const REPLICATED_KINDS: [&str; 6] = [
    "ReplicationController",
    "ReplicaSet",
    "StatefulSet",
    "Job",
    "Deployment",
    "CronJob",
];

/// What its rules say of one pod.
enum Ruling {
    /// Whatever its budget allows now.
    Goes,
    GoesIfBudgetAllows,
    Keeps(Cause),
    /// Until the pod has finished.
    Awaits(Cause),
}

fn keeps(class: BlockerClass, why: &str, remedy: impl Into<String>) -> Cause {
    Cause::new(
        class,
        format!("cluster-autoscaler keeps the node: {why}"),
        remedy,
    )
}

fn mark_it(other: &str) -> String {
    format!("annotate the pod with {SAFE_TO_EVICT}: \"true\"{other}")
}

impl<'a> Setup<'a> {
    /// Upstream: <https://github.com/kubernetes/autoscaler/blob/cluster-autoscaler-1.36.1/cluster-autoscaler/core/scaledown/actuation/drain.go>
    pub(super) fn as_autoscaler(
        &self,
        node: &Node,
        pods: Vec<&'a Pod>,
        start: Millis,
        assumptions: &mut BTreeSet<String>,
    ) -> Script<'a> {
        let flags = self.autoscaler;
        let mut script = Script::new(Drainer::ClusterAutoscaler, self.policy(assumptions), start);
        script.cordons = flags.is_on("cordon-node-before-terminating");
        script.patience_seconds = Some(flags.seconds("max-pod-eviction-time").unwrap_or(120));
        for pod in pods {
            let choice = pod
                .meta
                .annotations
                .value("cluster-autoscaler.kubernetes.io/enable-ds-eviction");
            let takes_daemon = choice
                .map_or(flags.is_on("daemonset-eviction-for-occupied-nodes"), |it| {
                    it == "true"
                });
            let skip = Drainer::ClusterAutoscaler.skips(pod, takes_daemon, start);
            if let Some(skip) = skip.filter(|it| *it != Skip::Finished) {
                script.left.push((pod, skip.reason()));
                continue;
            }
            let ruling = self.ruling(pod, node, start);
            script
                .pods
                .extend((!matches!(ruling, Ruling::Awaits(_))).then_some(pod));
            match ruling {
                Ruling::Goes => {}
                Ruling::GoesIfBudgetAllows => script.needs_allowance.push(pod),
                Ruling::Keeps(cause) | Ruling::Awaits(cause) => {
                    script.objections.push((pod, cause))
                }
            }
        }
        if node.meta.annotations.value(SCALE_DOWN_DISABLED) == Some("true") {
            let cause = keeps(
                BlockerClass::Never,
                "it is annotated scale-down-disabled",
                "remove the node's annotation",
            );
            script.objections = script
                .pods
                .iter()
                .map(|pod| (*pod, cause.clone()))
                .collect();
        }
        if script
            .objections
            .iter()
            .any(|(_, cause)| cause.class.blocks())
        {
            script.pods.clear();
        }
        script
    }

    fn policy(&self, assumptions: &mut BTreeSet<String>) -> Policy {
        let longest = self
            .autoscaler
            .text("max-graceful-termination-sec")
            .unwrap_or("600");
        let bands = match self
            .autoscaler
            .text("drain-priority-config")
            .filter(|it| !it.is_empty())
        {
            Some(pairs) => Bands::parse(pairs, "--drain-priority-config"),
            None => Bands::parse(&format!("0:{longest}"), "--max-graceful-termination-sec"),
        };
        // To the autoscaler, 0 s means no cap.
        let uncapped = |band: &Band| Band {
            seconds: if band.seconds == 0 {
                i64::MAX
            } else {
                band.seconds
            },
            ..*band
        };
        match bands {
            Ok(bands) => Policy {
                bands: Bands::new(bands.iter().map(uncapped)).unwrap_or(bands),
                caps_grace: true,
                ..Policy::untimed()
            },
            Err(fault) => {
                assumptions.insert(format!(
                    "cluster-autoscaler's grace flags are ignored: {fault}."
                ));
                all_at_once()
            }
        }
    }

    /// The first rule that applies decides.
    ///
    /// Upstream: <https://github.com/kubernetes/autoscaler/blob/cluster-autoscaler-1.36.1/cluster-autoscaler/simulator/drainability/rules/rules.go>
    fn ruling(&self, pod: &Pod, node: &Node, now: Millis) -> Ruling {
        use BlockerClass::{NeedsFlag, Never, Transient};
        let flags = self.autoscaler;
        let version = flags.version().unwrap_or(node.version);
        let annotation = pod.meta.annotations.value(SAFE_TO_EVICT);
        let skips_custom = flags.is_on("skip-nodes-with-custom-controller-pods");
        let has_budget = || {
            self.snapshot
                .budgets
                .iter()
                .any(|budget| budget.selects(pod))
        };
        let keeps = |class, why: &str, remedy: String| Ruling::Keeps(keeps(class, why, remedy));
        match pod.meta.controller() {
            _ if skips_custom && let Some(cause) = self.fault_of_controller(pod) => {
                Ruling::Keeps(cause)
            }
            _ if pod.is_controlled_by("DaemonSet")
                || annotation == Some("true")
                || pod.is_finished() =>
            {
                Ruling::Goes
            }
            _ if annotation == Some("on-completion")
                && version.has(Behaviour::SafeToEvictOnCompletion) =>
            {
                let message = "cluster-autoscaler keeps the node until the pod has finished";
                Ruling::Awaits(match pod.runs_to_completion() {
                    true => Cause::waiting(message.into()),
                    false => Cause::new(
                        Never,
                        format!("{message}, and it is always restarted"),
                        mark_it(" instead"),
                    ),
                })
            }
            None => keeps(
                NeedsFlag,
                "no controller would replace the pod",
                mark_it(""),
            ),
            Some(owner) if skips_custom && !REPLICATED_KINDS.contains(&&*owner.kind) => keeps(
                NeedsFlag,
                &format!("it does not know whether a {} replaces its pod", owner.kind),
                mark_it(", or set --skip-nodes-with-custom-controller-pods=false"),
            ),
            _ if pod.meta.namespace == "kube-system"
                && flags.is_on("skip-nodes-with-system-pods")
                && !has_budget() =>
            {
                let (why, remedy) = (
                    "the pod is in kube-system and has no budget",
                    mark_it(", or give it a budget"),
                );
                let limit = flags
                    .seconds("blocking-system-pod-distruption-timeout")
                    .unwrap_or(3600);
                let age = pod
                    .meta
                    .creation_timestamp
                    .map(|it| now / 1000 - it.as_second());
                match version.has(Behaviour::SystemPodsBlockForAnHour) {
                    true if age > Some(limit) => Ruling::Goes,
                    true => keeps(
                        Transient,
                        &format!("{why}, which counts until it is {limit} s old"),
                        remedy,
                    ),
                    false => keeps(NeedsFlag, why, remedy),
                }
            }
            _ if annotation == Some("false") => keeps(
                Never,
                "the pod is annotated as not safe to evict",
                format!("remove {SAFE_TO_EVICT} from the pod"),
            ),
            _ if has_local_storage(pod) && flags.is_on("skip-nodes-with-local-storage") => keeps(
                NeedsFlag,
                "the pod has local storage",
                mark_it(", or set --skip-nodes-with-local-storage=false"),
            ),
            _ => Ruling::GoesIfBudgetAllows,
        }
    }

    /// Upstream: <https://github.com/kubernetes/autoscaler/blob/cluster-autoscaler-1.36.1/cluster-autoscaler/simulator/drainability/rules/replicacount/rule.go>
    fn fault_of_controller(&self, pod: &Pod) -> Option<Cause> {
        let (owner, snapshot) = (pod.meta.controller()?, self.snapshot);
        let is_built_in = matches!(owner.api_group(), "" | "apps" | "batch");
        // Only a read of the cluster is sure to hold every object of a kind.
        let is_listed = snapshot.taken_at.is_some() && snapshot.collected.contains(&owner.kind);
        let least: i32 = self.autoscaler.value("min-replica-count").unwrap_or(0);
        match snapshot.workload(&owner.kind, &pod.meta.namespace, &owner.name) {
            None if is_built_in && is_listed && owner.kind != "Node" => {
                let why = format!("the pod's {} {} does not exist", owner.kind, owner.name);
                Some(keeps(BlockerClass::NeedsRepair, &why, "delete the pod"))
            }
            Some(set)
                if owner.kind.starts_with("Replica")
                    && set.replicas.is_some_and(|it| it < least) =>
            {
                let why = format!("the pod's {} has fewer than {least} replicas", owner.kind);
                Some(keeps(
                    BlockerClass::NeedsFlag,
                    &why,
                    "add replicas, or lower --min-replica-count",
                ))
            }
            _ => None,
        }
    }
}

fn has_local_storage(pod: &Pod) -> bool {
    let safe = pod
        .meta
        .annotations
        .value("cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes");
    pod.spec.volumes.iter().any(|volume| {
        matches!(
            volume.source,
            VolumeSource::HostPath(_)
                | VolumeSource::EmptyDir {
                    in_memory: false,
                    ..
                }
        ) && !safe
            .unwrap_or_default()
            .split(',')
            .any(|name| name == volume.name)
    })
}
