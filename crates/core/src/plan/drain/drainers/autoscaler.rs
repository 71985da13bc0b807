//! cluster-autoscaler's removal of a node.

use std::collections::BTreeSet;

use super::{BlockerClass, Cause, Script, all_at_once};
use crate::{
    drainer::Drainer,
    model::{Container, Millis, Node, Pod, Snapshot, VolumeSource},
    order::{Bands, Policy},
};

const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";

/// Its flags, from its own container.
#[derive(Default)]
pub(super) struct Settings<'a>(Option<&'a Container>);

impl<'a> Settings<'a> {
    pub fn find(snapshot: &'a Snapshot, assumptions: &mut BTreeSet<String>) -> Self {
        let pods = snapshot
            .pods
            .iter()
            .chain(snapshot.workloads.iter().map(|workload| &workload.template));
        let is_autoscaler = |it: &&Container| {
            [&it.image, &it.name]
                .iter()
                .any(|text| text.contains("cluster-autoscaler"))
        };
        let found = pods
            .flat_map(|pod| &pod.spec.containers)
            .find(is_autoscaler);
        if found.is_none() {
            assumptions.insert(
                "cluster-autoscaler's Deployment is not in the input, so its flags have their defaults.".into(),
            );
        }
        Self(found)
    }

    fn flag(&self, name: &str) -> Option<&'a str> {
        self.0?.flag(name)
    }

    /// For the switches, which are all on by default.
    fn is_on(&self, name: &str) -> bool {
        !matches!(
            self.flag(name),
            Some("false" | "False" | "FALSE" | "f" | "F" | "0")
        )
    }

    pub fn parallelism(&self) -> usize {
        self.flag("max-drain-parallelism")
            .and_then(|text| text.parse().ok())
            .unwrap_or(1)
    }

    pub fn script(
        &self,
        snapshot: &Snapshot,
        node: &Node,
        pods: Vec<&'a Pod>,
        start: Millis,
        assumptions: &mut BTreeSet<String>,
    ) -> Script<'a> {
        let mut script = Script::new(Drainer::ClusterAutoscaler, self.policy(assumptions), start);
        for pod in pods {
            let evicts_daemon = || match pod
                .meta
                .annotations
                .value("cluster-autoscaler.kubernetes.io/enable-ds-eviction")
            {
                Some(choice) => choice == "true",
                None => self.is_on("daemonset-eviction-for-occupied-nodes"),
            };
            match pod {
                _ if pod.is_static() => script.left.push((pod, "static pod")),
                _ if pod.is_controlled_by("DaemonSet") && !evicts_daemon() => {
                    script.left.push((pod, "managed by a DaemonSet"))
                }
                _ => {
                    script.objections.extend(
                        self.objection(pod, node, snapshot)
                            .map(|cause| (pod, cause)),
                    );
                    script.pods.push(pod);
                }
            }
        }
        script
    }

    fn policy(&self, assumptions: &mut BTreeSet<String>) -> Policy {
        let bands = match self
            .flag("drain-priority-config")
            .filter(|text| !text.is_empty())
        {
            Some(pairs) => Bands::parse(pairs, "--drain-priority-config"),
            None => Bands::parse(
                &format!(
                    "0:{}",
                    self.flag("max-graceful-termination-sec").unwrap_or("600")
                ),
                "--max-graceful-termination-sec",
            ),
        };
        match bands {
            Ok(bands) => {
                // To the autoscaler, 0 s means no cap.
                let uncapped = |band: &crate::order::Band| crate::order::Band {
                    seconds: if band.seconds == 0 {
                        i64::MAX
                    } else {
                        band.seconds
                    },
                    ..*band
                };
                Policy {
                    bands: Bands::new(bands.iter().map(uncapped)).unwrap_or(bands),
                    caps_grace: true,
                    ..Policy::untimed()
                }
            }
            Err(fault) => {
                assumptions.insert(format!(
                    "cluster-autoscaler's grace flags are ignored: {fault}."
                ));
                all_at_once()
            }
        }
    }

    /// Why the autoscaler would not pick this pod's node.
    fn objection(&self, pod: &Pod, node: &Node, snapshot: &Snapshot) -> Option<Cause> {
        let annotation = pod.meta.annotations.value(SAFE_TO_EVICT);
        let is_pinned_node = node
            .meta
            .annotations
            .value("cluster-autoscaler.kubernetes.io/scale-down-disabled")
            == Some("true");
        let keeps = |class, why: &str, remedy: String| {
            Some(Cause::new(
                class,
                format!("cluster-autoscaler keeps the node: {why}"),
                remedy,
            ))
        };
        let mark = |other: &str| format!("annotate the pod with {SAFE_TO_EVICT}: \"true\"{other}");
        let safe_volumes = pod
            .meta
            .annotations
            .value("cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes");
        let has_local_storage = pod.spec.volumes.iter().any(|volume| {
            matches!(
                volume.source,
                VolumeSource::HostPath(_)
                    | VolumeSource::EmptyDir {
                        in_memory: false,
                        ..
                    }
            ) && !safe_volumes
                .unwrap_or_default()
                .split(',')
                .any(|name| name == volume.name)
        });
        let has_budget = || snapshot.budgets.iter().any(|budget| budget.selects(pod));
        if is_pinned_node {
            keeps(
                BlockerClass::Never,
                "it is annotated scale-down-disabled",
                "remove the node's annotation".into(),
            )
        } else if pod.is_finished()
            || pod.is_controlled_by("DaemonSet")
            || annotation == Some("true")
        {
            None
        } else if annotation == Some("false") {
            keeps(
                BlockerClass::Never,
                "the pod is annotated as not safe to evict",
                format!("remove {SAFE_TO_EVICT} from the pod"),
            )
        } else if pod.meta.controller().is_none() {
            keeps(
                BlockerClass::NeedsFlag,
                "no controller would replace the pod",
                mark(""),
            )
        } else if pod.meta.namespace == "kube-system"
            && self.is_on("skip-nodes-with-system-pods")
            && !has_budget()
        {
            keeps(
                BlockerClass::NeedsFlag,
                "the pod is in kube-system and has no budget",
                mark(", or give it a budget"),
            )
        } else if has_local_storage && self.is_on("skip-nodes-with-local-storage") {
            keeps(
                BlockerClass::NeedsFlag,
                "the pod has local storage",
                mark(", or set --skip-nodes-with-local-storage=false"),
            )
        } else {
            None
        }
    }
}
