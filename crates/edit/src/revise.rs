//! The snapshot as it would be after some edits.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde_json::Value;
use winddown_core::{
    model::{Evidence, KubeletSettings, Origin, Pod, PriorityClasses, Snapshot, Version},
    rules::{Change, Edit, Subject},
};
use winddown_input::kubelet::{FoundLayer, merge};

pub fn revised(snapshot: &Snapshot, edits: &[&Edit]) -> Snapshot {
    let mut snapshot = snapshot.clone();
    let (of_kubelets, of_pods): (Vec<&Edit>, _) = edits
        .iter()
        .partition(|it| matches!(it.subject, Subject::Kubelet { .. }));
    revise_kubelets(&mut snapshot, &of_kubelets);

    let mut by_family = FxHashMap::<_, Vec<&Edit>>::default();
    of_pods
        .into_iter()
        .for_each(|edit| by_family.entry(family_of(edit)).or_default().push(edit));
    for pod in snapshot.pods.iter_mut().chain(
        snapshot
            .workloads
            .iter_mut()
            .map(|workload| &mut workload.template),
    ) {
        let edits = by_family
            .get(&(&*pod.meta.namespace, pod.family_name()))
            .into_iter()
            .flatten();
        let edits: Vec<&Edit> = edits.copied().filter(|edit| concerns(edit, pod)).collect();
        if !edits.is_empty() {
            revise_pod(pod, &edits, &snapshot.classes);
        }
    }
    snapshot.index_pods();
    snapshot
}

/// The namespace and the name.
pub fn family_of(edit: &Edit) -> (&str, &str) {
    match &edit.subject {
        Subject::StaticPod { family, .. } | Subject::Pods { family, .. } => {
            family.split_once('/').unwrap_or_default()
        }
        Subject::Kubelet { .. } => Default::default(),
    }
}

/// For a pod of the edit's family.
fn concerns(edit: &Edit, pod: &Pod) -> bool {
    match edit.subject {
        Subject::StaticPod { .. } => {
            pod.is_static() && identity(&edit.origin) == identity(&pod.origin)
        }
        _ => !pod.is_static(),
    }
}

fn identity(origin: &Origin) -> (usize, usize, &str) {
    (
        Arc::as_ptr(&origin.source).addr(),
        origin.range.start,
        &origin.pointer,
    )
}

fn revise_pod(pod: &mut Pod, edits: &[&Edit], classes: &PriorityClasses) {
    let spec = Arc::make_mut(&mut pod.spec);
    // What is written, as against what admission made of it.
    let (mut class, mut number) = match &pod.static_pod {
        Some(manifest) => (manifest.class.clone(), manifest.number),
        None => (spec.priority_class_name.clone(), None),
    };
    let mut is_ranked_anew = false;
    for edit in edits {
        let Change::Set(value) = &edit.change else {
            continue;
        };
        match edit.path.as_str() {
            "/spec/terminationGracePeriodSeconds" => {
                spec.termination_grace_period_seconds = value.as_i64();
                continue;
            }
            "/spec/priority" => number = value.as_i64().and_then(|number| number.try_into().ok()),
            "/spec/priorityClassName" => class = value.as_str().unwrap_or_default().into(),
            _ => {}
        }
        is_ranked_anew = true;
    }
    if is_ranked_anew {
        (
            spec.priority_class_name,
            spec.priority,
            spec.preemption_policy,
        ) = (class.clone(), number, "".into());
        let refusal = classes.admit(spec).err();
        if let Some(manifest) = &mut pod.static_pod {
            (manifest.class, manifest.number, manifest.mirror_refusal) = (class, number, refusal);
            if manifest.evidence == Evidence::MirrorAlone {
                manifest.evidence = Evidence::ManagedFields;
            }
        }
    }
}

fn revise_kubelets(snapshot: &mut Snapshot, edits: &[&Edit]) {
    let mut by_layer = FxHashMap::<_, Vec<&Edit>>::default();
    edits.iter().for_each(|edit| {
        by_layer
            .entry(identity(&edit.origin))
            .or_default()
            .push(edit)
    });
    let remerged = |old: &Arc<KubeletSettings>, version| {
        if !old
            .layers
            .iter()
            .any(|layer| by_layer.contains_key(&identity(&layer.origin)))
        {
            return old.clone();
        }
        let mut layers = Vec::new();
        for mut layer in old.layers.iter().cloned() {
            let mut values = Value::Object(layer.values);
            for edit in by_layer.get(&identity(&layer.origin)).into_iter().flatten() {
                change_value(
                    &mut values,
                    &Origin::default().at(&edit.path).steps().collect::<Vec<_>>(),
                    &edit.change,
                );
            }
            layer.values = values.as_object().cloned().unwrap_or_default();
            layers.push(FoundLayer {
                layer,
                distribution: old.distribution,
                ..FoundLayer::default()
            });
        }
        Arc::new(merge(&layers.iter().collect::<Vec<_>>(), version))
    };
    let mut known = FxHashMap::default();
    let usual = snapshot
        .nodes
        .first()
        .map_or(Version::NEWEST, |node| node.version);
    let of_nodes = snapshot
        .nodes
        .iter_mut()
        .filter_map(|node| Some((node.kubelet.as_mut()?, node.version)));
    for (settings, version) in of_nodes.chain(
        snapshot
            .kubelets
            .iter_mut()
            .map(|settings| (settings, usual)),
    ) {
        *settings = known
            .entry(Arc::as_ptr(settings))
            .or_insert_with(|| remerged(settings, version))
            .clone();
    }
}

/// Makes the maps on the way, but no list. `None` if the path cannot be followed.
pub fn change_value(root: &mut Value, steps: &[String], change: &Change) -> Option<()> {
    let (key, path) = steps.split_last()?;
    let mut parent = root;
    for step in path {
        parent = match (step.parse::<usize>(), parent) {
            (Ok(at), list) => list.get_mut(at)?,
            (Err(_), map) => as_map(map)?.entry(step).or_insert(Value::Null),
        };
    }
    let map = as_map(parent)?;
    match change {
        Change::Set(value) => json_patch::merge(map.entry(key).or_insert(Value::Null), value),
        Change::Rename(name) => {
            let value = map.remove(key)?;
            map.insert((*name).to_owned(), value);
        }
    }
    Some(())
}

fn as_map(value: &mut Value) -> Option<&mut serde_json::Map<String, Value>> {
    if value.is_null() {
        *value = Value::Object(Default::default());
    }
    value.as_object_mut()
}
