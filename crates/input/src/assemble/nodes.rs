//! The nodes: those that pods only name, the one assumed, and each one's version.

use std::{collections::BTreeSet, sync::Arc};

use winddown_core::{
    model::{stats::Summary, *},
    wording::some_of,
};

use crate::{Options, record::UnseenDocument};

const ASSUMED_NAME: &str = "node";

/// `named` are the nodes that kubelet documents speak of.
pub(super) fn complete(
    snapshot: &mut Snapshot,
    mut named: BTreeSet<Text>,
    stats: &[Summary],
    options: &Options,
) {
    let bound = snapshot
        .pods
        .iter()
        .chain(snapshot.workloads.iter().map(|workload| &workload.template));
    named.extend(
        bound
            .map(|pod| &pod.node)
            .collect::<rustc_hash::FxHashSet<_>>()
            .into_iter()
            .cloned(),
    );
    named.retain(|name| !name.is_empty() && snapshot.node(name).is_none());
    if snapshot.nodes.is_empty() && named.is_empty() {
        named.extend(stats.iter().map(|summary| summary.node.node_name.clone()));
    }
    if snapshot.nodes.is_empty() && named.is_empty() {
        let name = options.nodes.first().map_or(ASSUMED_NAME, String::as_str);
        snapshot
            .assumptions
            .push(Assumption::NoNodeNamed { name: name.into() });
        named.insert(name.into());
    } else if !named.is_empty() {
        let names = some_of(&named);
        snapshot.assume(format!(
            "No Node object is given for {names}; labels, taints and size are unknown."
        ));
    }
    snapshot.nodes.extend(named.into_iter().map(|name| {
        let labels = [
            ("kubernetes.io/hostname", name.clone()),
            ("kubernetes.io/os", "linux".into()),
        ];
        Node {
            meta: Meta {
                name,
                labels: labels.into_iter().collect(),
                ..Meta::default()
            },
            assumed: true,
            ..Node::default()
        }
    }));
    snapshot.nodes.sort_by(|a, b| a.meta.name.cmp(&b.meta.name));

    let mut versions = BTreeSet::new();
    for node in &mut snapshot.nodes {
        let version = options.version.or(node.kubelet_version.parse().ok());
        node.version = version.map_or(Version::NEWEST, Version::nearest_known);
        versions.insert(version);
    }
    snapshot
        .assumptions
        .extend(versions.into_iter().filter_map(|version| match version {
            None => Some(Assumption::NewestVersion),
            Some(known) if known == known.nearest_known() => None,
            Some(other) => Some(Assumption::Other(format!(
                "Kubernetes {other} is outside the known range; planned as {}.",
                other.nearest_known()
            ))),
        }));
}

pub(super) fn attach_documents(
    snapshot: &mut Snapshot,
    mut stats: Vec<Summary>,
    unseen: Vec<UnseenDocument>,
) {
    let position =
        |nodes: &[Node], name: &str| nodes.binary_search_by(|node| node.name().cmp(name)).ok();
    stats.sort_by_key(|summary| summary.node.memory.and_then(|memory| memory.time));
    for summary in stats.into_iter().map(Arc::new) {
        match position(&snapshot.nodes, &summary.node.node_name) {
            Some(at) => snapshot.nodes[at].stats = Some(summary),
            None => snapshot.stray_stats.push(summary),
        }
    }
    for UnseenDocument {
        node,
        document,
        why,
    } in unseen
    {
        if let Some(at) = position(&snapshot.nodes, &node) {
            snapshot.nodes[at].unseen.push(Unseen { document, why });
        }
    }
}
