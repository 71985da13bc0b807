//! Raw manifests become the pods that they would make: admitted, and placed on nodes.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;
use winddown_core::{model::*, wording::some_of};

use crate::{InputError, limits, objects::respec};

pub(super) fn make_and_place_pods(snapshot: &mut Snapshot) -> Result<(), InputError> {
    let has_live_pods = snapshot.pods.iter().any(|pod| pod.meta.is_admitted());
    let raw: Vec<Pod> = snapshot
        .pods
        .extract_if(.., |pod| !pod.meta.is_admitted() && !pod.is_static())
        .collect();
    let owners: FxHashSet<(&str, &str)> = (snapshot.pods.iter().chain(&raw))
        .filter(|pod| pod.meta.controller().is_some() && !snapshot.workloads.is_empty())
        .map(|pod| (pod.meta.namespace.as_str(), pod.family_name()))
        .collect();
    // A dump of workloads without their pods is read like the manifests that it came from.
    let makes_pods = |workload: &&Workload| {
        let has_pods = workload.meta.is_admitted() && has_live_pods
            || owners.contains(&workload.meta.sort_key());
        !has_pods
            && workload.meta.controller().is_none()
            && !workload.template.spec.containers.is_empty()
    };
    let workloads: Vec<&Workload> = snapshot.workloads.iter().filter(makes_pods).collect();

    let mut maker = Maker {
        snapshot,
        pods: Vec::new(),
        refused: Vec::new(),
        turn: 0,
    };
    for workload in workloads {
        maker.make_replicas(workload)?;
    }
    let mut raw = raw;
    raw.sort_by(|a, b| a.meta.sort_key().cmp(&b.meta.sort_key()));
    for pod in raw.into_iter().filter(|pod| !is_helm_test(&pod.meta)) {
        if let Some(pod) = maker.admit(pod) {
            let eligible = maker.eligible_nodes(&pod);
            maker.place(pod, &eligible);
        }
    }

    let Maker { pods, refused, .. } = maker;
    if snapshot.nodes.len() > 1 && pods.iter().any(|pod| pod.node_assumed) {
        snapshot.assume("Pods of raw manifests are spread evenly over the nodes that they select.");
    }
    let mut by_cause = BTreeMap::<&str, Vec<Text>>::new();
    refused
        .iter()
        .for_each(|it| by_cause.entry(&it.why).or_default().push(it.pod.family()));
    let refusals = by_cause.into_iter().map(|(why, pods)| {
        format!(
            "The API server refuses the pods of {}: {why}.",
            some_of(pods)
        )
    });
    snapshot.assumptions.extend(refusals.map(Assumption::Other));
    snapshot.pods.extend(pods);
    snapshot.refused.extend(refused);
    Ok(())
}

fn is_helm_test(meta: &Meta) -> bool {
    meta.annotations
        .value("helm.sh/hook")
        .is_some_and(|hooks| hooks.starts_with("test"))
}

struct Maker<'a> {
    snapshot: &'a Snapshot,
    pods: Vec<Pod>,
    refused: Vec<RefusedPod>,
    /// Counts placements, to deal pods out in turn.
    turn: usize,
}

impl<'a> Maker<'a> {
    fn make_replicas(&mut self, workload: &Workload) -> Result<(), InputError> {
        let replicas = self.snapshot.replicas(workload).max(0) as usize;
        if replicas == 0 || is_helm_test(&workload.meta) {
            return Ok(());
        }
        let Some(template) = self.admit(workload.template.clone()) else {
            return Ok(());
        };
        let eligible = self.eligible_nodes(&template);
        let is_daemon = workload.kind == "DaemonSet";
        let count = if is_daemon { eligible.len() } else { replicas };
        if self.pods.len() + count > limits::MADE_PODS {
            let cause = format!(
                "the manifests would make more than the limit of {} pods",
                limits::MADE_PODS
            );
            return Err(InputError::at(&workload.origin.at("/spec/replicas"), cause));
        }
        // Workloads of different kinds may share a name, and their pods must not.
        let same_name = ["StatefulSet", "Deployment", "DaemonSet", "Job", "CronJob"]
            .into_iter()
            .take_while(|kind| workload.kind != *kind);
        let clashes = same_name.into_iter().any(|kind| {
            self.snapshot
                .workload(kind, &workload.meta.namespace, &workload.meta.name)
                .is_some()
        });
        let infix = if clashes {
            format!("-{}", workload.kind.to_lowercase())
        } else {
            String::new()
        };
        for index in 0..count {
            let mut pod = template.clone();
            if is_daemon {
                pod.node = eligible[index].meta.name.clone();
                pod.meta.name = format_text!("{}{infix}-{}", workload.meta.name, pod.node);
            } else {
                pod.meta.name = format_text!("{}{infix}-{index}", workload.meta.name);
            }
            self.place(pod, &eligible);
        }
        Ok(())
    }

    fn admit(&mut self, mut pod: Pod) -> Option<Pod> {
        let mut verdict = Ok(());
        respec(&mut pod, |spec| verdict = self.snapshot.classes.admit(spec));
        let Err(refusal) = verdict else {
            return Some(pod);
        };
        if pod.node.is_empty() {
            let first = self
                .eligible_nodes(&pod)
                .first()
                .copied()
                .or(self.snapshot.nodes.first());
            pod.node = first.map(|node| node.meta.name.clone()).unwrap_or_default();
        }
        self.refused.push(RefusedPod {
            pod,
            why: refusal.to_string(),
        });
        None
    }

    /// An assumed node takes every pod, short of one for another operating system.
    fn eligible_nodes(&self, pod: &Pod) -> Vec<&'a Node> {
        let is_daemon = pod.is_controlled_by("DaemonSet");
        let admits = |node: &&Node| {
            if node.assumed {
                return !(is_daemon
                    && pod.spec.node_selector.value("kubernetes.io/os") == Some("windows"));
            }
            if is_daemon {
                return pod.spec.suits_daemon_node(node);
            }
            !node.unschedulable
                && pod.spec.selects_node(node)
                && node
                    .taints
                    .iter()
                    .all(|it| !it.keeps_pods_off() || pod.spec.tolerates(it))
        };
        if pod.node.is_empty() {
            self.snapshot.nodes.iter().filter(admits).collect()
        } else {
            self.snapshot.node(&pod.node).into_iter().collect()
        }
    }

    fn place(&mut self, mut pod: Pod, eligible: &[&Node]) {
        if pod.node.is_empty() && pod.status.phase != PodPhase::Pending {
            match eligible.get(self.turn % eligible.len().max(1)) {
                Some(node) => (pod.node, pod.node_assumed) = (node.meta.name.clone(), true),
                None => (pod.status.phase, pod.status.ready) = (PodPhase::Pending, false),
            }
            self.turn += 1;
        }
        self.pods.push(pod);
    }
}
