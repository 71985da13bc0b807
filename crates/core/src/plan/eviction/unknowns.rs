//! Says what an eviction plan could not know, and which statistics it did not use.

use std::collections::BTreeMap;

use super::{Measure, observe};
use crate::{
    model::{Behaviour, KubeletDocument, Node, Snapshot, kubelet::Signal},
    wording::some_of,
};

pub(super) fn assumptions(snapshot: &Snapshot, nodes: &[&Node], signal: Signal) -> Vec<String> {
    // Each note is what comes before the names and what comes after, so that one note serves many
    // nodes.
    let mut notes = BTreeMap::<(&str, String), Vec<String>>::new();
    let mut note = |before, after: String, name: &str| {
        notes
            .entry((before, after))
            .or_default()
            .push(name.to_owned())
    };
    for node in nodes {
        match node
            .kubelet
            .as_ref()
            .map(|kubelet| kubelet.config.thresholds())
        {
            None => {
                let why = node.why_missing(KubeletDocument::Configz);
                note(
                    "The kubelet's default thresholds are assumed for",
                    format!(". Its settings: {why}."),
                    node.name(),
                );
            }
            Some(Err(fault)) => {
                let after = format!(", whose kubelet would not start: {fault}.");
                note(
                    "The kubelet's default thresholds are assumed for",
                    after,
                    node.name(),
                );
            }
            Some(Ok(_)) => {}
        }
        let Some(summary) = &node.stats else {
            let why = node.why_missing(KubeletDocument::Stats);
            let after = format!(
                ", so priority and requests alone give the order; a pod that uses more than it requests moves ahead \
                 of those that do not. Statistics: {why}."
            );
            note("Usage is unknown on", after, node.name());
            continue;
        };
        if observe(summary, signal).is_none() {
            note(
                "The statistics of",
                format!(" lack {signal}, so its headroom is unknown."),
                node.name(),
            );
        }
        if signal.measure() == Measure::Processes && !node.version.has(Behaviour::ProcessCounts) {
            let after = " counts no pod's processes, so pods of one priority go in any order.";
            note("The kubelet of", after.to_owned(), node.name());
        }
        let pods = snapshot.pods_on(node.name());
        for gone in summary
            .pods
            .iter()
            .filter(|stats| !pods.iter().any(|pod| stats.is_about(pod)))
        {
            let after = " are not used: no such pod is on the node, or it has another UID.";
            note(
                "The statistics for",
                after.to_owned(),
                &format!("{}/{}", gone.pod.namespace, gone.pod.name),
            );
        }
        let evictable = pods
            .iter()
            .filter(|pod| !pod.is_finished() && !pod.is_critical_to_kubelet());
        for pod in evictable.filter(|pod| summary.of_pod(pod).is_none()) {
            let after = ". The kubelet ranks such a pod first, but may have newer figures.";
            note("The statistics lack", after.to_owned(), &pod.key());
        }
    }
    let is_blind = nodes.iter().any(|node| node.stats.is_none());
    let unplanned = snapshot
        .nodes
        .iter()
        .filter(|it| is_blind && !nodes.iter().any(|node| node.name() == it.name()));
    // A live cluster has statistics for the nodes asked about only, so any others came from a file.
    for summary in snapshot
        .stray_stats
        .iter()
        .chain(unplanned.filter_map(|node| node.stats.as_ref()))
    {
        let after = format!(
            " are not used: they are those of the node {}.",
            summary.node.node_name
        );
        note("The statistics in", after, &summary.origin.source.name);
    }
    notes
        .into_iter()
        .map(|((before, after), names)| format!("{before} {}{after}", some_of(names)))
        .collect()
}
