//! Joins what was read into one snapshot, whatever the order of the input.

mod manifests;
mod nodes;
mod static_pods;

use std::sync::Arc;

pub(crate) use static_pods::{is_listed_as_static, no_pod_in};
use winddown_core::{model::*, wording::some_of};

use crate::{InputError, Options, found::Found, kubelet};

pub(crate) fn assemble(found: Found, options: &Options) -> Result<Snapshot, InputError> {
    let Found {
        pods,
        kubelet_pods,
        manifests,
        classes,
        workloads,
        layers,
        stats,
        record,
        cut_items: _,
        history: _,
        mut snapshot,
    } = found;
    let options = &Options {
        version: options.version.or(record
            .kubernetes_version
            .as_ref()
            .and_then(|text| text.parse().ok())),
        worker_profile: options
            .worker_profile
            .clone()
            .or(record.worker_profile.clone()),
        nodes: options
            .nodes
            .iter()
            .map(|name| bare_node_name(name).to_owned())
            .collect(),
    };
    (snapshot.pods, snapshot.workloads) = (pods, workloads);
    (snapshot.collected, snapshot.taken_at) = (record.collected, record.taken_at);
    (snapshot.assumptions, snapshot.stated_version) = (record.assumptions, options.version);

    snapshot.unknown_values = record.unknown_values;
    snapshot.unknown_values.sort();
    snapshot.unknown_values.dedup();

    let (static_pods, api_pods): (Vec<_>, Vec<_>) =
        kubelet_pods.into_iter().partition(is_listed_as_static);
    add_missing(&mut snapshot.pods, api_pods);
    sort_all(&mut snapshot);
    add_classes(&mut snapshot, classes);

    let reporting = static_pods
        .iter()
        .map(|pod| &pod.node)
        .chain(record.unseen.iter().map(|it| &it.node));
    nodes::complete(&mut snapshot, reporting.cloned().collect(), &stats, options);
    nodes::attach_documents(&mut snapshot, stats, record.unseen);
    kubelet::assign(layers, &mut snapshot, options)?;

    manifests::make_and_place_pods(&mut snapshot)?;
    let manifest_nodes = if record.manifest_nodes.is_empty() {
        &options.nodes
    } else {
        &record.manifest_nodes
    };
    static_pods::join(&mut snapshot, static_pods, manifests, manifest_nodes)?;
    snapshot.index_pods();
    derive_budget_statuses(&mut snapshot);

    snapshot
        .assumptions
        .sort_by_cached_key(Assumption::to_string);
    snapshot.assumptions.dedup();
    Ok(snapshot)
}

/// The API's copy of a pod is the better one; the kubelet's stands in where there is none.
fn add_missing(pods: &mut Vec<Pod>, from_kubelets: Vec<Pod>) {
    if !from_kubelets.is_empty() {
        let known: rustc_hash::FxHashSet<_> = pods.iter().map(|pod| pod.meta.sort_key()).collect();
        let missing: Vec<Pod> = from_kubelets
            .into_iter()
            .filter(|pod| !known.contains(&pod.meta.sort_key()))
            .collect();
        pods.extend(missing);
    }
}

fn sort_all(snapshot: &mut Snapshot) {
    let mut twice = Vec::new();
    // A Kustomize patch names its workload again, but makes no pod.
    let is_whole = |workload: &Workload| {
        workload
            .template
            .spec
            .containers
            .iter()
            .any(|it| !it.image.is_empty())
    };
    snapshot
        .workloads
        .sort_by(|a, b| (a.meta.sort_key(), &a.kind).cmp(&(b.meta.sort_key(), &b.kind)));
    for same in std::mem::take(&mut snapshot.workloads)
        .chunk_by(|a, b| a.meta.sort_key() == b.meta.sort_key() && a.kind == b.kind)
    {
        let best = same.iter().max_by_key(|it| {
            (
                it.meta.is_admitted(),
                is_whole(it),
                rank(&it.meta, &it.origin),
            )
        });
        let differs = |it: &Workload| {
            best.is_some_and(|best| {
                (&it.template.spec, it.replicas) != (&best.template.spec, best.replicas)
            })
        };
        twice.extend(
            best.filter(|_| same.iter().any(differs))
                .map(|it| format!("{} ({})", it.object_name(), it.origin.source.name)),
        );
        snapshot.workloads.extend(best.cloned());
    }
    drop_repeated_pods(&mut snapshot.pods, &mut twice);
    if !twice.is_empty() {
        snapshot.assume(format!(
            "Given more than once, and read from the file named: {}.",
            some_of(twice)
        ));
    }

    sort(&mut snapshot.nodes, |it| &it.meta);
    sort(&mut snapshot.budgets, |it| &it.meta);
    sort(&mut snapshot.autoscalers, |it| &it.meta);
    snapshot
        .autoscalers
        .sort_by(|a, b| a.target().cmp(&b.target()));
    sort(&mut snapshot.namespaces, |it| it);
    sort(&mut snapshot.services, |it| &it.meta);
    sort(&mut snapshot.quotas, |it| &it.meta);
    sort(&mut snapshot.node_pools, |it| &it.meta);
    sort(&mut snapshot.node_claims, |it| &it.meta);
    sort(&mut snapshot.virtual_machines, |it| &it.meta);
    sort(&mut snapshot.storage.claims, |it| &it.meta);
    sort(&mut snapshot.storage.volumes, |it| &it.meta);
    sort(&mut snapshot.storage.classes, |it| &it.meta);
    sort(&mut snapshot.storage.csi_nodes, |it| &it.meta);
    sort(&mut snapshot.storage.attachments, |it| &it.meta);
    // A validating and a mutating configuration may share a name.
    snapshot
        .webhooks
        .sort_by(|a, b| a.meta.name.cmp(&b.meta.name));
}

/// Of two copies of one object, the cluster's beats a manifest, the newer the older, and the later
/// file the earlier.
fn rank<'a>(meta: &Meta, origin: &'a Origin) -> impl Ord + use<'a> {
    (
        meta.is_admitted(),
        meta.creation_timestamp,
        meta.generation,
        &origin.source.name,
        origin.range.start,
    )
}

fn sort<T>(objects: &mut Vec<T>, meta: fn(&T) -> &Meta) {
    objects.reverse();
    objects.sort_by(|a, b| {
        let (a, b) = (meta(a), meta(b));
        a.sort_key()
            .cmp(&b.sort_key())
            .then((b.is_admitted(), b.generation).cmp(&(a.is_admitted(), a.generation)))
    });
    objects.dedup_by(|a, b| meta(a).sort_key() == meta(b).sort_key());
}

fn drop_repeated_pods(pods: &mut Vec<Pod>, twice: &mut Vec<String>) {
    let mut best = rustc_hash::FxHashMap::with_capacity_and_hasher(pods.len(), Default::default());
    let (mut keep, mut differing) = (vec![true; pods.len()], std::collections::BTreeSet::new());
    for (at, pod) in pods.iter().enumerate() {
        let first = best.entry(pod.meta.sort_key()).or_insert(at);
        if *first != at {
            let other = &pods[*first];
            if !Arc::ptr_eq(&pod.spec, &other.spec) || pod.node != other.node {
                differing.insert(pod.meta.sort_key());
            }
            let wins = rank(&pod.meta, &pod.origin) > rank(&other.meta, &other.origin);
            keep[if wins {
                std::mem::replace(first, at)
            } else {
                at
            }] = false;
        }
    }
    let taken = differing.iter().map(|key| &pods[best[key]]);
    twice.extend(taken.map(|pod| format!("{} ({})", pod.object_name(), pod.origin.source.name)));
    let mut keep = keep.into_iter();
    pods.retain(|_| keep.next().unwrap_or(true));
}

fn add_classes(snapshot: &mut Snapshot, mut classes: Vec<PriorityClass>) {
    sort(&mut classes, |it| &it.meta);
    classes.sort_by_key(|class| !class.meta.is_admitted());
    for class in classes {
        let name = class.meta.name.clone();
        if let Err(refusal) = snapshot.classes.add(class) {
            snapshot.assume(format!(
                "The API server refuses the PriorityClass {name}: {refusal}."
            ));
        }
    }
    // A dump of pods alone still shows each class that is in use, with its value.
    for pod in snapshot.pods.iter().filter(|pod| pod.meta.is_admitted()) {
        let PodSpec {
            priority_class_name: name,
            priority,
            preemption_policy,
            ..
        } = &*pod.spec;
        if let Some(value) =
            priority.filter(|_| !name.is_empty() && snapshot.classes.get(name).is_none())
        {
            let meta = Meta {
                name: name.clone(),
                uid: pod.meta.uid.clone(),
                ..Meta::default()
            };
            let preemption_policy = preemption_policy.clone();
            _ = snapshot.classes.add(PriorityClass {
                meta,
                value,
                preemption_policy,
                ..PriorityClass::default()
            });
        }
    }
}

/// A manifest has no status, so it gets the one that the disruption controller would write.
fn derive_budget_statuses(snapshot: &mut Snapshot) {
    let is_raw =
        |budget: &Budget| !budget.meta.is_admitted() && budget.status == BudgetStatus::default();
    if snapshot.budgets.iter().any(is_raw) {
        let selected = snapshot.budgets.iter().zip(snapshot.pods_by_budget());
        let derived: Vec<_> = selected
            .map(|(it, pods)| is_raw(it).then(|| it.derive_status(&pods, snapshot)))
            .collect();
        for (budget, status) in snapshot.budgets.iter_mut().zip(derived) {
            budget.status = status.unwrap_or_else(|| std::mem::take(&mut budget.status));
        }
    }
}
