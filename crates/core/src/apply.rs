//! A cluster as it would be once manifests are applied and every rollout has ended.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::{model::*, scheduling::Cluster, wording::some_of};

/// Why the API server would not take the change.
#[derive(Debug)]
pub struct Refused {
    pub origin: Origin,
    pub why: Refusal,
}

/// `change` holds the objects as they were written.
pub fn apply(
    snapshot: &mut Snapshot,
    mut change: Snapshot,
    classes: Vec<PriorityClass>,
) -> Result<(), Refused> {
    for class in classes {
        let origin = class.origin.clone();
        snapshot
            .classes
            .add(class)
            .map_err(|why| Refused { origin, why })?;
    }
    snapshot.assumptions.extend(change.assumptions);
    snapshot.unknown_values.extend(change.unknown_values);
    snapshot.unknown_values.sort();
    snapshot
        .collected
        .extend((!change.budgets.is_empty()).then(|| "PodDisruptionBudget".into()));
    // One that was exported from the cluster has the status of its old spec.
    change
        .budgets
        .iter_mut()
        .for_each(|it| it.meta.uid = Text::default());
    replace(&mut snapshot.budgets, change.budgets, |it| &it.meta);
    replace(&mut snapshot.autoscalers, change.autoscalers, |it| &it.meta);
    snapshot
        .autoscalers
        .sort_by(|a, b| a.target().cmp(&b.target()));
    replace(&mut snapshot.services, change.services, |it| &it.meta);
    replace(&mut snapshot.webhooks, change.webhooks, |it| &it.meta);
    replace(&mut snapshot.node_pools, change.node_pools, |it| &it.meta);
    replace(
        &mut snapshot.storage.classes,
        change.storage.classes,
        |it| &it.meta,
    );
    // What the cluster has bound or counted stays so.
    add_missing(&mut snapshot.namespaces, change.namespaces, |it| it);
    add_missing(&mut snapshot.quotas, change.quotas, |it| &it.meta);
    add_missing(&mut snapshot.storage.claims, change.storage.claims, |it| {
        &it.meta
    });
    add_missing(
        &mut snapshot.storage.volumes,
        change.storage.volumes,
        |it| &it.meta,
    );
    add_missing(&mut snapshot.nodes, change.nodes, |it| &it.meta);

    let mut families = FxHashMap::<_, Vec<Pod>>::default();
    for workload in &change.workloads {
        families.insert((workload.kind.clone(), workload.meta.key()), Vec::new());
    }
    let family_of = |pod: &Pod| (Text::from(pod.manager_kind()), pod.family());
    let mut left = Vec::new();
    for pod in std::mem::take(&mut snapshot.pods) {
        match families.get_mut(&family_of(&pod)) {
            Some(old) => old.push(pod),
            None => left.push(pod),
        }
    }
    snapshot.pods = left;
    let mut new_pods = Vec::new();
    let (mut applied, has_pods) = (Vec::new(), !change.workloads.is_empty());
    for mut workload in change.workloads {
        let old = families.remove(&(workload.kind.clone(), workload.meta.key()));
        admit(snapshot, &mut workload.template)?;
        // It has no rollout under way.
        workload.meta.generation = 1;
        new_pods.extend(pods_of(snapshot, &mut workload, old.unwrap_or_default()));
        applied.push(workload);
    }
    replace_workloads(snapshot, applied);
    for mut pod in change.pods {
        if !snapshot
            .pods
            .iter()
            .any(|it| it.meta.sort_key() == pod.meta.sort_key())
        {
            admit(snapshot, &mut pod)?;
            new_pods.push(pod);
        }
    }
    place(snapshot, new_pods);
    derive_statuses(snapshot);
    if has_pods {
        snapshot.assume("The workloads of --with are taken to have rolled out, with no sidecar injected and no pod preempted.");
    }
    Ok(())
}

fn replace<T>(known: &mut Vec<T>, mut new: Vec<T>, meta: fn(&T) -> &Meta) {
    new.reverse();
    std::mem::swap(known, &mut new);
    add_missing(known, new, meta);
}

pub fn add_missing<T>(known: &mut Vec<T>, more: Vec<T>, meta: fn(&T) -> &Meta) {
    known.extend(more);
    known.sort_by(|a, b| meta(a).sort_key().cmp(&meta(b).sort_key()));
    known.dedup_by(|a, b| meta(a).sort_key() == meta(b).sort_key());
}

fn admit(snapshot: &Snapshot, pod: &mut Pod) -> Result<(), Refused> {
    let admitted = snapshot.classes.admit(Arc::make_mut(&mut pod.spec));
    admitted.map_err(|why| Refused {
        origin: pod.origin.at("/spec/priorityClassName"),
        why,
    })
}

/// A manifest without `replicas` leaves them as they are, and an autoscaler has the last word.
pub fn replicas_after(snapshot: &Snapshot, workload: &Workload, running: usize) -> Option<i32> {
    let live = snapshot.workload(
        &workload.kind,
        &workload.meta.namespace,
        &workload.meta.name,
    );
    let now = live
        .and_then(|it| it.replicas)
        .or((running > 0).then_some(running as i32));
    let Some(autoscaler) = snapshot
        .autoscaler_of(workload)
        .filter(|_| workload.replicas != Some(0))
    else {
        return workload.replicas.or(now);
    };
    let wanted = now.or(workload.replicas).unwrap_or(1);
    Some(
        wanted
            .min(autoscaler.spec.max_replicas.unwrap_or(i32::MAX))
            .max(autoscaler.spec.min_replicas.unwrap_or(1)),
    )
}

/// Each names the node of the pod that it replaces, if any.
fn pods_of(snapshot: &Snapshot, workload: &mut Workload, mut old: Vec<Pod>) -> Vec<Pod> {
    old.retain(|it| !it.is_finished() && !it.is_terminating());
    old.sort_by_key(|it| (it.meta.name.len(), it.meta.name.clone()));
    workload.replicas = replicas_after(snapshot, workload, old.len());
    let (template, name) = (&workload.template, &workload.meta.name);
    let is_known = snapshot
        .workload(&workload.kind, &workload.meta.namespace, name)
        .is_some();
    let named = |name| Pod {
        meta: Meta {
            name,
            ..template.meta.clone()
        },
        ..template.clone()
    };
    match &*workload.kind {
        // A Job's pods cannot be changed, and a CronJob's are yet to come.
        "Job" if is_known => old,
        "CronJob" => old,
        "DaemonSet" => {
            let nodes = snapshot
                .nodes
                .iter()
                .filter(|it| template.spec.suits_daemon_node(it));
            nodes
                .map(|it| Pod {
                    node: it.meta.name.clone(),
                    ..named(format_text!("{name}-{}", it.name()))
                })
                .collect()
        }
        _ => {
            let pod = |at: usize| match old.get(at) {
                Some(old) => successor(old, template),
                None => named(format_text!("{name}-{at}")),
            };
            (0..workload.replicas.unwrap_or(1).clamp(0, MOST_REPLICAS) as usize)
                .map(pod)
                .collect()
        }
    }
}

/// More than any cluster runs.
pub const MOST_REPLICAS: i32 = 500_000;

/// It keeps the claims that a StatefulSet made for it, and its illness unless an image changes.
pub fn successor(old: &Pod, template: &Pod) -> Pod {
    let mut pod = template.clone();
    (pod.meta.name, pod.meta.uid, pod.node) = (
        old.meta.name.clone(),
        old.meta.uid.clone(),
        old.node.clone(),
    );
    for (at, volume) in template.spec.volumes.iter().enumerate() {
        if let VolumeSource::Ephemeral(_) = volume.source
            && let Some(own) = old.spec.volumes.iter().find(|it| it.name == volume.name)
        {
            Arc::make_mut(&mut pod.spec).volumes[at] = own.clone();
        }
    }
    let has_image = |new: &Container| old.spec.containers.iter().any(|it| it.image == new.image);
    if !old.node.is_empty() && template.spec.containers.iter().all(has_image) {
        pod.status = old.status.clone();
    }
    pod
}

fn replace_workloads(snapshot: &mut Snapshot, applied: Vec<Workload>) {
    let mut all = applied;
    all.append(&mut snapshot.workloads);
    all.sort_by(|a, b| (a.meta.sort_key(), &a.kind).cmp(&(b.meta.sort_key(), &b.kind)));
    all.dedup_by(|a, b| (a.meta.sort_key(), &a.kind) == (b.meta.sort_key(), &b.kind));
    snapshot.workloads = all;
}

/// A pod stays on its predecessor's node if it still fits there.
fn place(snapshot: &mut Snapshot, mut pods: Vec<Pod>) {
    snapshot.index_pods();
    let mut cluster = Cluster::new(snapshot);
    let mut nodes = Vec::new();
    for pod in &pods {
        let own = cluster.position_of(&pod.node);
        let stays = |&node: &usize| {
            pod.is_controlled_by("DaemonSet") || cluster.incoming(pod).check_despite_cordon(node)
        };
        nodes.push(own.filter(stays).inspect(|node| cluster.add(pod, *node)));
    }
    for (pod, node) in pods.iter().zip(&mut nodes) {
        *node = node.or_else(|| cluster.place(pod));
    }
    drop(cluster);
    for (pod, node) in pods.iter_mut().zip(nodes) {
        let name = node
            .map(|it| snapshot.nodes[it].meta.name.clone())
            .unwrap_or_default();
        (pod.node_assumed, pod.node) = (pod.node != name, name);
        if node.is_none() {
            pod.status = PodStatus {
                phase: PodPhase::Pending,
                waiting_reason: "Unschedulable".into(),
                ..PodStatus::default()
            };
        }
    }
    let pending = std::collections::BTreeSet::from_iter(
        pods.iter().filter(|it| it.node.is_empty()).map(Pod::family),
    );
    if !pending.is_empty() {
        snapshot.assume(format!(
            "After --with, some pods of {} fit on no node.",
            some_of(pending)
        ));
    }
    snapshot.pods.extend(pods);
    snapshot.index_pods();
}

/// For the budgets that are new, or that select a changed pod.
fn derive_statuses(snapshot: &mut Snapshot) {
    let is_changed = |pod: &&Pod| {
        pod.meta
            .controller()
            .map_or(&pod.meta.uid, |it| &it.uid)
            .is_empty()
    };
    let budgets = snapshot.budgets.iter().zip(snapshot.pods_by_budget());
    let derived = Vec::from_iter(budgets.map(|(budget, pods)| {
        let is_stale = !budget.meta.is_admitted() || pods.iter().any(is_changed) || pods.is_empty();
        is_stale.then(|| budget.derive_status(&pods, snapshot))
    }));
    for (budget, status) in snapshot.budgets.iter_mut().zip(derived) {
        status.into_iter().for_each(|it| budget.status = it);
    }
}
