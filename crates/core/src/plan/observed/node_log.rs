//! Turns a log into episodes, host by host, and says what had to be inferred.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Context, Episode, Event, EventKind, ObservedCause, ShutdownOutcome, TimeKnown, containers,
    draft::Draft, evictions, names, shutdowns,
};
use crate::{
    model::{Behaviour, Text, Version},
    plan::stopping,
    wording::{count, some_of},
};

pub const UNNAMED_NODE: &str = "unknown";
/// How many events can lie between a line and its copy.
const DOUBLE_DISTANCE: usize = 8;
/// The last release whose logs have Go's notation in place of JSON.
const LAST_WITH_GO_NOTATION: Version = Version {
    minor: 27,
    patch: Version::LAST_PATCH,
};

pub fn episodes(events: &[Event], context: Context, assumptions: &mut Vec<String>) -> Vec<Episode> {
    let hosts = BTreeSet::from_iter(
        events
            .iter()
            .map(|event| &*event.host)
            .filter(|host| !host.is_empty()),
    );
    let only_host = hosts.first().copied().filter(|_| hosts.len() == 1);
    let mut by_host = BTreeMap::<_, Vec<_>>::new();
    for event in events {
        let known: &mut Vec<&Event> = by_host.entry(only_host.unwrap_or(&event.host)).or_default();
        // A line that went to both the journal and syslog is there twice.
        if !known
            .iter()
            .rev()
            .take(DOUBLE_DISTANCE)
            .any(|it| (it.time, &it.what) == (event.time, &event.what))
        {
            known.push(event);
        }
    }
    if events
        .iter()
        .any(|event| event.time.known == TimeKnown::Nothing)
    {
        assumptions
            .push("Some lines have no time, so each takes that of the line before it.".to_owned());
    }
    let context = Context {
        node: context.node.filter(|_| by_host.len() == 1),
        ..context
    };
    by_host
        .into_iter()
        .flat_map(|(host, events)| of_host(host, &events, context, assumptions))
        .collect()
}

fn of_host(
    host: &str,
    events: &[&Event],
    context: Context,
    assumptions: &mut Vec<String>,
) -> Vec<Episode> {
    let mut drafts = shutdowns::drafts(events);
    let is_armed = events
        .iter()
        .any(|it| matches!(it.what, EventKind::ManagerCreated { .. }));
    let has_failed = events
        .iter()
        .any(|it| matches!(it.what, EventKind::ManagerFailed(_)));
    if is_armed && !has_failed && drafts.is_empty() {
        assumptions.push(
        "Graceful shutdown was on, and logind announced no shutdown to the kubelet. If the machine went down, that \
         bypassed logind, as `reboot --force`, a power cut, and `reboot` before systemd 251 do. Use `systemctl reboot`, \
         or run `winddown check --host` on the node."
            .into(),
    );
    }
    let reliefs = events
        .iter()
        .filter(|it| it.what == EventKind::Relieved)
        .count();
    assumptions.extend((reliefs > 0).then(|| {
        format!("A disk threshold was met {}, and removing unused images and dead containers was enough.", count(reliefs, "time"))
    }));
    drafts.extend(evictions::drafts(events));
    drafts.sort_by_key(|draft| draft.position);
    let from_managers = drafts.iter().any(|draft| !draft.phases.is_empty());
    let strays = BTreeSet::from_iter(containers::add(&mut drafts, events));
    drafts.sort_by_key(|draft| draft.position);
    if !strays.is_empty() {
        assumptions.push(format!(
            "Left out: {} stopped for other reasons, such as a deletion or a probe ({}).",
            count(strays.len(), "pod"),
            some_of(&strays)
        ));
    }
    assumptions.extend(
        inferences(&drafts, from_managers)
            .into_iter()
            .map(str::to_owned),
    );

    let name = node_name(host, events, &drafts, context);
    let version = version(events, &name, context);
    let unsure = |stop: &super::draft::Stop| {
        stop.runtime_grace().is_none() && stop.pod_grace.is_some_and(|it| it < 2)
    };
    if version.is_none() && drafts.iter().flat_map(Draft::stops).any(unsure) {
        assumptions.push(format!(
            "The kubelet's version is unknown, so {} is assumed: since 1.28 a grace below 2s reaches the runtime as \
             2s. Give --kubernetes-version to change that.",
            Version::NEWEST
        ));
    }
    let version = version.unwrap_or(Version::NEWEST);
    // An older kubelet reads a grace of 0 as the pod's own, which the log does not give.
    let runtime_grace = |grace: i64| {
        (grace != 0 || version.has(Behaviour::ZeroGraceIsImmediate))
            .then(|| stopping::runtime_seconds(grace, version))
    };
    let mut episodes: Vec<Episode> = drafts
        .into_iter()
        .map(|draft| draft.finish(runtime_grace))
        .collect();
    for episode in &mut episodes {
        episode.name = name.clone();
        let pods = episode.phases.iter_mut().flat_map(|phase| &mut phase.pods);
        pods.for_each(|pod| pod.family = names::sketch(&pod.pod, &name).family());
        if episode.outcome == Some(ShutdownOutcome::Unfinished) {
            let note = "The log ends before the shutdown does: the power went first, or lines are missing.";
            episode.notes.push(note.to_owned());
        }
    }
    episodes
}

fn inferences(drafts: &[Draft], from_managers: bool) -> Vec<&'static str> {
    let stops = || {
        drafts
            .iter()
            .flat_map(Draft::stops)
            .filter(|stop| !stop.presumed || !stop.containers.is_empty())
    };
    let is_silent = |draft: &Draft| {
        draft.episode.cause == ObservedCause::Shutdown
            && draft.phases.is_empty()
            && draft.episode.outcome.is_none()
    };
    let sentences = [
        (
            drafts.iter().any(is_silent),
            "The log shows a shutdown but none of its pods: the kubelet logs those from -v=1, and their containers \
             from -v=2.",
        ),
        (
            drafts
                .iter()
                .any(|draft| draft.episode.cause == ObservedCause::Unknown),
            "No line of the shutdown manager or the eviction manager names a pod, so the cause is unknown: a \
             deletion or a failed probe logs the same lines.",
        ),
        (
            !from_managers && stops().next().is_some(),
            "Phases are inferred from the gaps between the \"Killing container\" lines. A pod with a preStop hook \
             can appear in a phase of its own.",
        ),
        (
            stops().any(|stop| stop.runtime_grace().is_none() && stop.pod_grace.is_some()),
            "Where a pod has no \"Killing container\" line (-v=2), the grace that reached the runtime is inferred \
             from the grace that the kubelet chose, as if it had no preStop hook.",
        ),
        (
            stops().any(|stop| stop.runtime_grace().is_none() && stop.pod_grace.is_none()),
            "The log does not give every pod's grace: that takes whole lines, and for an eviction -v=2.",
        ),
        (
            stops().any(|stop| stop.code().is_none() && stop.exit().is_some()),
            "Where the log has no exit code, a pod that lasted its whole grace is taken as killed.",
        ),
    ];
    sentences
        .into_iter()
        .filter_map(|(applies, sentence)| applies.then_some(sentence))
        .collect()
}

fn node_name(host: &str, events: &[&Event], drafts: &[Draft], context: Context) -> Text {
    let logged = events.iter().find_map(|event| match &event.what {
        EventKind::NodeNamed(name) => Some(name.as_str()),
        _ => None,
    });
    let pods = || drafts.iter().flat_map(Draft::stops).map(|stop| &*stop.pod);
    let host = Some(host).filter(|host| !host.is_empty());
    let confirmed = host.filter(|host| pods().any(|pod| pod.ends_with(host)));
    let only = context
        .snapshot
        .and_then(|snapshot| snapshot.nodes.first().filter(|_| snapshot.nodes.len() == 1));
    let guessed = || {
        pods()
            .find_map(names::node_of_static_pod)
            .or(host)
            .or(only.map(|node| node.name()))
    };
    context
        .node
        .or(logged)
        .or(confirmed)
        .or_else(guessed)
        .unwrap_or(UNNAMED_NODE)
        .into()
}

fn version(events: &[&Event], node: &str, context: Context) -> Option<Version> {
    let logged = events.iter().rev().find_map(|event| match event.what {
        EventKind::KubeletVersion(version) => Some(version),
        _ => None,
    });
    let of_node = context
        .snapshot
        .and_then(|snapshot| snapshot.node(node))
        .filter(|node| !node.assumed);
    let is_old = events.iter().any(|it| {
        matches!(
            it.what,
            EventKind::ManagerCreated {
                go_notation: true,
                ..
            }
        )
    });
    context
        .version
        .or(logged)
        .or(of_node.map(|node| node.version))
        .or(is_old.then_some(LAST_WITH_GO_NOTATION))
}
