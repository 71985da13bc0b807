//! A shutdown plan as text.

use std::collections::BTreeMap;

use winddown_core::{
    plan::{
        Phase, PlannedPod,
        shutdown::{NodeShutdownPlan, PodShutdown, ShutdownPlan, State},
        stopping::ContainerStop,
    },
    wording::some_of,
};

use crate::{
    findings,
    page::*,
    timeline::{Marks, Timeline, write_spared, write_violations},
};

/// Past this many different plans, nodes with the same settings and phases fold although their pods
/// differ.
const MOST_PLANS: usize = 6;

struct Folded<'a> {
    nodes: Vec<&'a NodeShutdownPlan>,
    timeline: Timeline,
}

pub fn write(page: &mut Page, plan: &ShutdownPlan) {
    let (folded, summed) = fold(&plan.nodes);
    for Folded { nodes, timeline } in &folded {
        write_nodes(page, nodes, timeline, summed);
    }
    findings::write(page, &plan.findings);
    findings::assumptions(page, &plan.assumptions);
}

/// Also tells whether pods were added up across nodes.
fn fold(nodes: &[NodeShutdownPlan]) -> (Vec<Folded<'_>>, bool) {
    let settings = |node: &NodeShutdownPlan| {
        let detail = &node.detail;
        let values: Vec<_> = detail
            .settings
            .iter()
            .map(|it| (it.value.clone(), anonymous(&it.source, node)))
            .collect();
        (detail.kubernetes_version, detail.reason.clone(), values)
    };
    let mut alike = BTreeMap::<_, Vec<_>>::new();
    nodes.iter().for_each(|node| {
        alike
            .entry((settings(node), Timeline::new(node, marks)))
            .or_default()
            .push(node)
    });
    let summed = alike.len() > MOST_PLANS;
    let mut folded = BTreeMap::<_, Folded>::new();
    for (position, ((settings, timeline), nodes)) in alike.into_iter().enumerate() {
        let key = (
            settings,
            timeline.outline(),
            if summed { 0 } else { position },
        );
        let mut copies = std::iter::repeat_n(timeline, if summed { nodes.len() } else { 1 });
        let group = folded.entry(key).or_insert_with(|| Folded {
            nodes: Vec::new(),
            timeline: copies.next().unwrap_or_default(),
        });
        copies.for_each(|timeline| group.timeline.absorb(timeline));
        group.nodes.extend(nodes);
    }
    let mut folded: Vec<Folded> = folded.into_values().collect();
    folded
        .iter_mut()
        .for_each(|group| group.nodes.sort_by_key(|node| &node.name));
    folded.sort_by_key(|group| &group.nodes[0].name);
    (folded, summed)
}

fn anonymous(source: &str, node: &NodeShutdownPlan) -> String {
    source.replace(&format!("/nodes/{}/", node.name), "/nodes/NODE/")
}

fn write_nodes(page: &mut Page, nodes: &[&NodeShutdownPlan], timeline: &Timeline, summed: bool) {
    let (first, names) = (nodes[0], some_of(nodes.iter().map(|node| &node.name)));
    let detail = &first.detail;
    let verdict = match detail.graceful_shutdown {
        State::On => format!("up to {}", seconds(first.end_seconds())),
        State::Off => "graceful shutdown is off".to_owned(),
        State::Invalid => "the kubelet would not start".to_owned(),
        State::Unknown => "unknown".to_owned(),
    };
    page.heading(&format!(
        "Shutdown of {names} (Kubernetes {}): {verdict}",
        detail.kubernetes_version
    ));
    if summed && nodes.len() > 1 && detail.graceful_shutdown == State::On {
        page.text(
            3,
            FAINT,
            &format!("Pods are counted over all {} nodes.", nodes.len()),
        );
    }
    match detail.graceful_shutdown {
        State::On => {
            page.gap();
            timeline.write(page);
        }
        State::Off => {
            let consequence = "The kubelet stops no pod: they end with the machine, in no order and without their \
                               preStop hooks. To turn it on, set shutdownGracePeriod and shutdownGracePeriodCriticalPods.";
            page.text(3, WARY, &format!("{}. {consequence}", detail.reason));
        }
        State::Invalid | State::Unknown => page.text(3, WARY, &detail.reason),
    }
    page.gap();
    write_violations(
        page,
        nodes.iter().flat_map(|node| &node.detail.dependencies),
    );
    write_spared(page, nodes.iter().flat_map(|node| &node.spared));
    for setting in &detail.settings {
        let source = if nodes.len() > 1 {
            anonymous(&setting.source, first)
        } else {
            setting.source.clone()
        };
        page.text(
            3,
            FAINT,
            &format!("{}: {} from {source}", setting.name, setting.value),
        );
    }
}

pub(crate) fn marks(phase: &Phase<PodShutdown>, pod: &PlannedPod<PodShutdown>) -> Marks {
    let PodShutdown {
        priority_source,
        end_seconds,
        containers,
        awaits_unmount,
        ..
    } = &pod.detail;
    let mut notes: Vec<String> = containers.iter().filter_map(container_note).collect();
    let phase_end = phase.start_seconds + phase.duration_seconds;
    if !containers.is_empty() && *end_seconds > phase_end {
        notes.push(format!(
            "can run {} past its phase",
            seconds(end_seconds - phase_end)
        ));
    }
    notes.extend(awaits_unmount.map(|waits| match waits {
        true => "its volumes' unmount is awaited, within the phase's limit".to_owned(),
        false => "its volumes' unmount is not awaited before Kubernetes 1.32".to_owned(),
    }));
    let tag = if priority_source.is_some() {
        "(static)"
    } else {
        ""
    };
    Marks {
        tag,
        stopping: Some((phase.start_seconds, *end_seconds)),
        notes,
    }
}

fn container_note(stop: &ContainerStop) -> Option<String> {
    let hook = match (stop.pre_stop_seconds, stop.pre_stop_known) {
        (0, _) if !stop.sidecar => return None,
        (0, _) => String::new(),
        (time, true) => format!("preStop {}, ", seconds(time)),
        (time, false) => format!("preStop up to {}, ", seconds(time)),
    };
    let role = if stop.sidecar { "sidecar " } else { "" };
    let (signal, grace) = (seconds(stop.signal_seconds), seconds(stop.grace_seconds));
    Some(format!(
        "{role}{}: {hook}SIGTERM by +{signal}, then {grace} to exit",
        stop.name
    ))
}
