//! What the workload controllers still have to do when the drain begins: pods to make, to update
//! and to remove.

use std::{ptr, sync::Arc};

use rustc_hash::FxHashMap;

use super::families::{Families, Family};
use crate::model::{Pod, PodPhase, PodSpec, PodStatus, Snapshot, Text, Workload, format_text};

/// More pods than this are not made up for one workload.
const MOST_MISSING: usize = 1000;

#[derive(Default)]
pub(super) struct Motion<'a> {
    /// By the address of a pod whose replacement differs from it.
    successors: FxHashMap<usize, Pod>,
    /// By family.
    pub changes: FxHashMap<usize, Change<'a>>,
}

pub(super) struct Change<'a> {
    pub workload: &'a Workload,
    pub replicas: usize,
    /// Pods that the controller has yet to make.
    pub missing: Vec<Pod>,
    /// Pods that a rollout replaces.
    pub outdated: Vec<&'a Pod>,
    /// How many pods a scale-down removes.
    pub surplus: usize,
}

pub(super) fn ordinal(pod: &Pod) -> i32 {
    let suffix = pod.meta.name.rsplit('-').next();
    suffix.and_then(|it| it.parse().ok()).unwrap_or(0)
}

/// Whether a controller starts another like it on some other node.
pub(super) fn is_replaced(pod: &Pod) -> bool {
    let owner = pod.meta.controller();
    owner.is_some_and(|it| !matches!(&*it.kind, "DaemonSet" | "Node"))
        && !pod.is_finished()
        && !pod.is_released()
}

/// A StatefulSet or an operator reuses the name, so it waits until the old pod is gone.
pub(super) fn is_replaced_after_exit(pod: &Pod) -> bool {
    let is_quick = |kind| matches!(kind, "ReplicaSet" | "ReplicationController" | "Deployment");
    pod.meta.controller().is_some_and(|it| !is_quick(&it.kind))
}

impl<'a> Motion<'a> {
    pub fn new(snapshot: &'a Snapshot, families: &Families<'a>) -> Self {
        let mut motion = Self::default();
        for (at, family) in families.all.iter().enumerate() {
            let leaving = family.pods.iter().filter(|it| it.is_terminating());
            for pod in leaving.filter(|it| is_replaced_after_exit(it)) {
                motion.add_successor(pod, unborn(pod));
            }
            let Some(workload) = family.workload.filter(|it| it.has_scale()) else {
                continue;
            };
            if workload.meta.deletion_timestamp.is_none() {
                let change = motion.change_of(snapshot, family, workload);
                if change.missing.len() + change.outdated.len() + change.surplus > 0 {
                    motion.changes.insert(at, change);
                }
            }
        }
        motion
    }

    fn add_successor(&mut self, pod: &Pod, successor: Pod) {
        self.successors.insert(ptr::from_ref(pod).addr(), successor);
    }

    /// What its controller would make in its place. That is most often a pod just like it.
    pub fn successor<'p>(&'p self, pod: &'p Pod) -> &'p Pod {
        self.successors
            .get(&ptr::from_ref(pod).addr())
            .unwrap_or(pod)
    }

    fn change_of(
        &mut self,
        snapshot: &'a Snapshot,
        family: &Family<'a>,
        workload: &'a Workload,
    ) -> Change<'a> {
        let (is_deployment, is_stateful) = (
            workload.kind == "Deployment",
            workload.kind == "StatefulSet",
        );
        let mut outdated = match is_deployment {
            true => old_pods_of_deployment(snapshot, family, workload),
            false => old_pods(family, workload),
        };
        outdated.retain(|it| !it.is_released());
        let updated = outdated
            .first()
            .map(|it| from_template(it, workload, snapshot));
        // A Deployment's old ReplicaSet keeps its template, and so replaces a pod with its like.
        for pod in outdated.iter().filter(|_| !is_deployment) {
            let spec = updated.as_ref().map(|it| PodSpec {
                volumes: pod.spec.volumes.clone(),
                ..(*it.spec).clone()
            });
            let spec = Arc::new(spec.unwrap_or_default());
            self.add_successor(
                pod,
                Pod {
                    spec,
                    ..unborn(pod)
                },
            );
        }
        let is_current = |pod: &&&Pod| !outdated.iter().any(|it| ptr::eq(*it, **pod));
        let model = match (family.pods.iter().rfind(is_current), updated) {
            (Some(pod), _) => pod,
            (None, Some(updated)) if workload.strategy.rolls || !is_deployment => &updated.clone(),
            _ => family.pods[0],
        };
        // A paused rollout keeps the pods that it has made beyond its replicas.
        let is_paused = is_deployment && !workload.strategy.rolls && !outdated.is_empty();
        outdated.retain(|it| workload.strategy.rolls && !it.is_terminating());

        let replicas = snapshot.replicas(workload).max(0) as usize;
        let live = family
            .pods
            .iter()
            .filter(|it| !it.is_terminating() && !it.is_released());
        let (names, surplus): (Vec<Text>, usize) = if is_stateful {
            let first = workload.strategy.first_ordinal;
            let ordinals = first..first.saturating_add(replicas as i32);
            let taken: rustc_hash::FxHashSet<i32> =
                family.pods.iter().map(|it| ordinal(it)).collect();
            let free = ordinals.clone().filter(|it| !taken.contains(it));
            let names = free.map(|it| format_text!("{}-{it}", workload.meta.name));
            let condemned = live.filter(|it| !ordinals.contains(&ordinal(it)));
            (names.take(MOST_MISSING).collect(), condemned.count())
        } else {
            let kept = live.count() - outdated.len();
            let names = (kept..replicas).map(|it| format_text!("{}-new-{it}", workload.meta.name));
            (
                names.take(MOST_MISSING).collect(),
                kept.saturating_sub(replicas),
            )
        };
        let make = |name| {
            let mut pod = unborn(model);
            pod.meta.name = name;
            if is_stateful {
                // It gets claims of its own.
                Arc::make_mut(&mut pod.spec).volumes = workload.template.spec.volumes.clone();
            }
            pod
        };
        // A file may hold only some of the pods.
        let is_whole = snapshot.taken_at.is_some()
            || workload.progress.replicas <= Some(family.pods.len() as i32);
        let may_create = is_whole && !workload.progress.cannot_create;
        Change {
            workload,
            replicas,
            missing: names.into_iter().filter(|_| may_create).map(make).collect(),
            outdated,
            surplus: surplus * usize::from(is_whole && !is_paused && workload.replicas.is_some()),
        }
    }
}

/// A pod like this one that has not started yet.
fn unborn(pod: &Pod) -> Pod {
    let mut new = pod.clone();
    if pod.is_released() {
        new.meta.annotations = Default::default();
    }
    new.meta.deletion_timestamp = None;
    new.meta.deletion_grace_period_seconds = None;
    new.status = PodStatus {
        phase: PodPhase::Pending,
        ..PodStatus::default()
    };
    new
}

/// Containers that the template lacks are kept, as admission may have added them.
fn from_template(old: &Pod, workload: &Workload, snapshot: &Snapshot) -> Pod {
    let mut spec = (*workload.template.spec).clone();
    if snapshot.classes.admit(&mut spec).is_err() {
        spec.priority = old.spec.priority;
    }
    let is_listed = |name: &Text| spec.containers.iter().any(|it| it.name == *name);
    let (listed, added): (Vec<_>, Vec<_>) = old
        .spec
        .containers
        .iter()
        .partition(|it| is_listed(&it.name));
    if !listed.is_empty() {
        spec.containers.extend(added.into_iter().cloned());
    }
    let mut pod = unborn(old);
    let labels = old
        .meta
        .labels
        .iter()
        .chain(workload.template.meta.labels.iter());
    pod.meta.labels = labels
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect();
    Pod {
        spec: Arc::new(spec),
        ..pod
    }
}

/// Whether the template asks something else of the scheduler. Admission adds to a pod, so only the
/// requests and tolerations that the template states are compared.
fn differs(pod: &PodSpec, template: &PodSpec) -> bool {
    let has_other_requests = template.containers.iter().any(|wanted| {
        let own = pod.containers.iter().find(|it| it.name == wanted.name);
        let mut requests = wanted.resources.requests.iter();
        requests.any(|(name, amount)| {
            own.and_then(|it| it.resources.requests.get(name)) != Some(amount)
        })
    });
    let rules = |it: &PodSpec| {
        let terms = [&it.affinity.pod_affinity, &it.affinity.pod_anti_affinity];
        (
            terms.map(|it| it.required.len()),
            it.topology_spread_constraints.len(),
        )
    };
    !template.containers.is_empty()
        && (has_other_requests
            || pod.node_selector != template.node_selector
            || pod.affinity.node_affinity != template.affinity.node_affinity
            || rules(pod) != rules(template)
            || template
                .tolerations
                .iter()
                .any(|it| !pod.tolerations.contains(it)))
}

/// Upstream, `newVersionedStatefulSetPod`: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/controller/statefulset/stateful_set_utils.go>
fn old_pods<'a>(family: &Family<'a>, workload: &Workload) -> Vec<&'a Pod> {
    let newest = &workload.progress.update_revision;
    let is_old = |pod: &&Pod| {
        let revision = pod.meta.labels.get("controller-revision-hash");
        let is_held_back = workload.strategy.rolls && ordinal(pod) < workload.strategy.partition;
        match revision.filter(|_| !newest.is_empty()) {
            _ if is_held_back => false,
            Some(revision) if revision != newest => true,
            Some(_) if !workload.is_unobserved() => false,
            _ => workload.meta.generation != 1 && differs(&pod.spec, &workload.template.spec),
        }
    };
    family.pods.iter().copied().filter(is_old).collect()
}

fn old_pods_of_deployment<'a>(
    snapshot: &Snapshot,
    family: &Family<'a>,
    deployment: &Workload,
) -> Vec<&'a Pod> {
    let revision = |it: &Workload| {
        let written = it
            .meta
            .annotations
            .value("deployment.kubernetes.io/revision");
        written?.parse::<i64>().ok()
    };
    let progress = &deployment.progress;
    let is_settled = progress.replicas.is_some()
        && progress.replicas == progress.updated_replicas
        && !deployment.is_unobserved();
    let newest = family
        .pods
        .iter()
        .max_by_key(|it| it.meta.creation_timestamp);
    let newest = newest.filter(|it| it.meta.creation_timestamp.is_some());
    let is_old = |pod: &Pod| {
        let owner = pod.meta.controller().map_or("", |it| &it.name);
        let set = snapshot.workload("ReplicaSet", &pod.meta.namespace, owner);
        let has_other_spec = set.is_some_and(|it| it.template.spec != deployment.template.spec);
        match set.and_then(revision).zip(revision(deployment)) {
            _ if has_other_spec && deployment.is_unobserved() => true,
            Some((own, wanted)) => own < wanted,
            None if is_settled => false,
            None => {
                differs(&pod.spec, &deployment.template.spec)
                    || newest.is_some_and(|it| it.meta.owner != pod.meta.owner)
            }
        }
    };
    // Pods of one ReplicaSet are alike in this.
    let mut known = FxHashMap::default();
    let pods = family.pods.iter().copied();
    pods.filter(|pod| {
        let owner = pod.meta.owner.as_ref().map(Arc::as_ptr);
        *known.entry(owner).or_insert_with(|| is_old(pod))
    })
    .collect()
}
