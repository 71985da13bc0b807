//! Which of the configurations in the input each node runs.

use std::{collections::BTreeMap, path::Path, sync::Arc};

use winddown_core::{
    model::{Assumption, Distribution, Node, Snapshot, Version, kubelet::LayerKind},
    wording::{NotFound, some_of},
};

use super::{
    FoundLayer, merge,
    stacks::{Stack, stacks},
};
use crate::{InputError, Options};

pub(crate) fn assign(
    mut layers: Vec<FoundLayer>,
    snapshot: &mut Snapshot,
    options: &Options,
) -> Result<(), InputError> {
    set_aside_unread_files(&mut layers, &mut snapshot.assumptions);
    // Talos refuses `machine.kubelet` beside a KubeletConfig document, so no fix may go there.
    let is_talos_at = |it: &FoundLayer, pointer| {
        it.distribution == Distribution::Talos && it.layer.origin.pointer == pointer
    };
    if layers.iter().any(|it| is_talos_at(it, "/config")) {
        layers.retain(|it| {
            !(is_talos_at(it, "/machine/kubelet/extraConfig") && it.layer.values.is_empty())
        });
    }
    layers.sort_by(|a, b| order(a).cmp(&order(b)));
    let mut own = BTreeMap::<&str, Stack>::new();
    layers
        .iter()
        .for_each(|found| own.entry(&found.node).or_default().push(found));
    let general = stacks(
        &own.remove("").unwrap_or_default(),
        &mut snapshot.assumptions,
    );
    let usual = usual_stack(&general, options, &mut snapshot.assumptions)?;

    let mut merged = BTreeMap::new();
    let mut shared = |at: usize, version| {
        Arc::clone(
            merged
                .entry((at, version))
                .or_insert_with(|| Arc::new(merge(&general[at], version))),
        )
    };
    let mut took_usual = false;
    for node in &mut snapshot.nodes {
        if let Some(stack) = own.get(node.name()) {
            let settings = Arc::new(merge(
                &stacks(stack, &mut Vec::new()).pop().unwrap_or_default(),
                node.version,
            ));
            snapshot.kubelets.push(settings.clone());
            node.kubelet = Some(settings);
        } else {
            let by_name = general
                .iter()
                .rposition(|stack| general.len() > 1 && names_node(source_name(stack), node));
            let is_dump = |at: &usize| general[*at][0].layer.kind == LayerKind::Configz;
            let by_label = general
                .iter()
                .rposition(|stack| stack.iter().any(|it| is_labelled(node, &it.label)));
            let chosen = by_name.or(by_label.filter(|_| usual.filter(is_dump).is_none()));
            took_usual |= chosen.is_none();
            node.kubelet = chosen.or(usual).map(|at| shared(at, node.version));
        }
    }
    let version = snapshot
        .nodes
        .first()
        .map_or(Version::NEWEST, |node| node.version);
    for (at, stack) in general.iter().enumerate() {
        if !merged.keys().any(|(used, _)| *used == at) {
            snapshot.kubelets.push(Arc::new(merge(stack, version)));
        }
    }
    snapshot.kubelets.extend(merged.into_values());

    if let Some(usual) = usual.filter(|_| took_usual) {
        let taken = source_name(&general[usual]);
        let mut others: Vec<&str> = general
            .iter()
            .map(|it| source_name(it))
            .filter(|name| *name != taken)
            .collect();
        others.dedup();
        if !others.is_empty() {
            let others = some_of(others);
            snapshot.assume(format!(
                "Nodes are planned with the kubelet settings in {taken}, not those in {others}."
            ));
        }
    }
    Ok(())
}

fn order(found: &FoundLayer) -> (LayerKind, &Path, usize) {
    (
        found.layer.kind,
        Path::new(
            found
                .copy_path
                .as_ref()
                .unwrap_or(&found.layer.origin.source.name),
        ),
        found.layer.origin.range.start,
    )
}

fn source_name<'a>(stack: &[&'a FoundLayer]) -> &'a str {
    let main = stack
        .iter()
        .find(|found| found.layer.kind != LayerKind::DistributionDefaults);
    main.map_or("", |found| &found.layer.origin.source.name)
}

/// In a drop-in folder the kubelet reads only `*.conf`, and a lone `.conf` elsewhere is a main
/// file.
///
/// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/cmd/kubelet/app/server.go#L361-L364>
fn set_aside_unread_files(layers: &mut Vec<FoundLayer>, assumptions: &mut Vec<Assumption>) {
    let folder = |found: &FoundLayer| {
        Path::new(&found.layer.origin.source.name)
            .parent()
            .map(Path::to_owned)
    };
    let in_dot_d = |found: &FoundLayer| {
        folder(found).is_some_and(|it| it.extension().is_some_and(|it| it == "d"))
    };
    let with_drop_ins: Vec<_> = layers
        .iter()
        .filter(|it| it.layer.kind == LayerKind::DropIn)
        .map(folder)
        .collect();
    let is_file = |found: &FoundLayer| found.layer.kind == LayerKind::File;
    let main_is_elsewhere = layers
        .iter()
        .any(|it| is_file(it) && !with_drop_ins.contains(&folder(it)));
    layers.retain(|found| {
        let (name, beside) = (
            &found.layer.origin.source.name,
            with_drop_ins.contains(&folder(found)),
        );
        let is_backup = name
            .rsplit('/')
            .next()
            .is_some_and(|name| name.contains(".conf"));
        let unread =
            is_file(found) && beside && (in_dot_d(found) || main_is_elsewhere || is_backup);
        if unread {
            assumptions.push(Assumption::Other(format!(
                "{name} is left out: among drop-ins the kubelet reads only names that end in .conf."
            )));
        }
        !unread
    });
    if let [only] = &mut layers
        .iter_mut()
        .filter(|it| it.layer.kind != LayerKind::Flags)
        .collect::<Vec<_>>()[..]
        && only.layer.kind == LayerKind::DropIn
        && only.layer.origin.source.name.ends_with("kubelet.conf")
        && !in_dot_d(only)
    {
        only.layer.kind = LayerKind::File;
    }
}

/// The position of the configuration for a node that has none of its own.
fn usual_stack(
    stacks: &[Stack],
    options: &Options,
    assumptions: &mut Vec<Assumption>,
) -> Result<Option<usize>, InputError> {
    fn profile<'a>(stack: &[&'a FoundLayer]) -> Option<&'a str> {
        stack
            .iter()
            .map(|found| found.profile.as_str())
            .find(|name| !name.is_empty())
    }
    let named = |name| {
        stacks
            .iter()
            .rposition(|stack| profile(stack) == Some(name))
    };
    if let Some(name) = &options.worker_profile {
        let missing = || {
            NotFound::among(
                "k0s worker profile",
                name,
                stacks.iter().filter_map(|it| profile(it)),
            )
        };
        return named(name)
            .map(Some)
            .ok_or_else(|| InputError::new(missing().to_string()));
    }
    let Some(last) = stacks.last().and_then(|stack| profile(stack)) else {
        return Ok(stacks.len().checked_sub(1));
    };
    let chosen = if named("default").is_some() {
        "default"
    } else {
        last
    };
    if stacks
        .iter()
        .filter_map(|it| profile(it))
        .any(|name| name != "default")
    {
        assumptions.push(Assumption::Other(format!(
            "Workers run the k0s profile {chosen:?}; choose another with --worker-profile."
        )));
    }
    Ok(named(chosen))
}

/// Whether a path such as `configz/worker-1.json` has the node's name in it as a whole.
fn names_node(path: &str, node: &Node) -> bool {
    let apart = |neighbour: Option<char>| neighbour.is_none_or(|c| !c.is_alphanumeric());
    !node.assumed
        && path.match_indices(node.name()).any(|(at, name)| {
            apart(path[..at].chars().last()) && apart(path[at + name.len()..].chars().next())
        })
}

fn is_labelled(node: &Node, label: &str) -> bool {
    label
        .split_once('=')
        .is_some_and(|(key, value)| node.meta.labels.value(key) == Some(value))
}
