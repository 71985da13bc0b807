//! The harm that an episode shows, under the names of the rules that predict it.

use std::collections::{BTreeMap, BTreeSet};

use super::{Ending, Episode, Event, EventKind, ObservedCause, ObservedPod, names};
use crate::{
    finding::{Finding, Severity},
    model::{CRITICAL_PRIORITY, Node, Pod, Snapshot, Storage},
    plan::{NodePlan, Phase, PlannedPod, links},
    providers::{Dependencies, OrderViolation, Role, Span, ViolationKind},
    wording::{count, some_of},
};

/// The least timeout that reaches the runtime, which is what a grace of nothing becomes.
const LEAST_SECONDS: i64 = 2;

/// Faults that the kubelet names itself.
pub fn from_complaints(events: &[Event]) -> Vec<Finding> {
    let (mut failures, mut refusals) = (BTreeSet::new(), BTreeMap::new());
    for event in events {
        match &event.what {
            EventKind::ManagerFailed(error) => _ = failures.insert(error),
            EventKind::MirrorRefused { pod, error } => _ = refusals.insert(pod, error),
            _ => {}
        }
    }
    let help = "run `winddown check --host` on the node".to_owned();
    let failures = failures.into_iter().map(|error| {
        let rule = if error.contains("InhibitDelayMaxSec") {
            "logind-limit-too-low"
        } else {
            "shutdown-lock-not-held"
        };
        let message = format!(
            "The kubelet's shutdown manager did not start, so a shutdown stops no pod: {error}"
        );
        Finding {
            help: help.clone(),
            ..Finding::new(rule, Severity::Error, message)
        }
    });
    let refusals = refusals.into_iter().map(|(pod, error)| {
        let message =
            format!("The API server refused the mirror of {pod}, which runs unseen: {error}");
        let finding = Finding::new("static-pod-mirror-refused", Severity::Error, message);
        Finding {
            objects: vec![format!("Pod/{pod}")],
            help: help.clone(),
            ..finding
        }
    });
    failures.chain(refusals).collect()
}

/// Pods that were killed when a grace ran out that was not their own.
pub fn grace(episode: &Episode) -> Option<Finding> {
    let is_cut = |pod: &ObservedPod, limit: Option<i64>| match (
        pod.pod_grace_seconds.or(pod.grace_seconds),
        pod.requested_grace_seconds,
    ) {
        (Some(given), Some(asked)) => given.max(pod.grace_seconds.unwrap_or(0)) < asked,
        (Some(given), None) if episode.cause == ObservedCause::Eviction => given <= LEAST_SECONDS,
        (given, _) => given.is_some() && given == limit,
    };
    let pods = episode.phases.iter().flat_map(|phase| {
        phase
            .pods
            .iter()
            .filter(|pod| is_cut(pod, phase.limit_seconds))
    });
    let killed: Vec<_> = pods.filter(|pod| pod.ending == Ending::Killed).collect();
    let fates = BTreeSet::from_iter(killed.iter().map(|pod| {
        let asked = pod
            .requested_grace_seconds
            .map(|asked| format!(" of its {asked}s"))
            .unwrap_or_default();
        format!(
            "{} after {}s{asked}",
            pod.family,
            pod.grace_seconds.unwrap_or(0)
        )
    }));
    let message = format!(
        "In {}, SIGKILL ended {} at the node's limit on grace rather than the pod's own: {}.",
        episode.describe(),
        count(killed.len(), "pod"),
        some_of(fates)
    );
    let objects = killed
        .iter()
        .map(|pod| format!("Pod/{}", pod.pod))
        .collect();
    let help = match episode.cause {
        ObservedCause::Eviction if episode.resource.is_empty() && episode.ranking.is_empty() => {
            "if it exceeded its own storage limit, raise that limit: no setting gives such a pod more grace"
        }
        ObservedCause::Eviction => {
            "set a soft threshold above the hard one, and a positive evictionMaxPodGracePeriod"
        }
        _ => "lengthen their phases of the shutdown, or drain the node first",
    };
    let help = help.to_owned();
    (!killed.is_empty()).then(|| Finding {
        objects,
        help,
        ..Finding::new("grace-cut-short", Severity::Warning, message)
    })
}

/// Also fills in the episode's dependencies.
pub fn providers(
    episode: &mut Episode,
    known: Option<(&Snapshot, &Node)>,
    assumptions: &mut Vec<String>,
) -> Vec<Finding> {
    // The kubelet evicts by use, and never a static or critical pod.
    if episode.cause == ObservedCause::Eviction {
        return Vec::new();
    }
    let on_node = known.map_or(&[][..], |(snapshot, node)| snapshot.pods_on(node.name()));
    let real = |pod: &ObservedPod| on_node.iter().find(|it| it.key() == pod.pod).cloned();
    let owned: Vec<Pod> = episode
        .pods()
        .map(|it| real(it).unwrap_or_else(|| names::sketch(&it.pod, &episode.name)))
        .collect();
    let pods: Vec<&Pod> = owned.iter().collect();
    let mut dependencies = match known {
        Some((snapshot, _)) => Dependencies::in_cluster(&pods, snapshot),
        None => Dependencies::among(&pods, &Storage::default()),
    };
    // A rollout of a DaemonSet stops a provider too, so without a cause only the static ones count.
    dependencies
        .needs
        .retain(|need| episode.cause == ObservedCause::Shutdown || pods[need.provider].is_static());
    let observed: Vec<&ObservedPod> = episode.pods().collect();
    let mut violations = violations(episode, &pods, &dependencies);
    violations.retain(|violation| violation.seconds > 0);
    violations.iter_mut().for_each(|violation| {
        violation.seconds = (violation.seconds as f64 / 1000.0).round() as i64
    });

    let mut by_provider = BTreeMap::<usize, Vec<&OrderViolation>>::new();
    violations
        .iter()
        .filter(|it| !it.both_critical)
        .for_each(|it| by_provider.entry(it.need.provider).or_default().push(it));
    let findings: Vec<_> = by_provider
        .values()
        .map(|violations| too_early(episode, &observed, &pods, violations))
        .collect();
    if known.is_none() && !findings.is_empty() {
        assumptions.push(
            "Providers are known by their names alone. Give the cluster with -f for the rest."
                .to_owned(),
        );
    }
    episode.dependencies = links::links(&pods, &dependencies, &violations);
    findings
}

/// In milliseconds.
fn violations(
    episode: &Episode,
    pods: &[&Pod],
    dependencies: &Dependencies,
) -> Vec<OrderViolation> {
    let milliseconds = |seconds: f64| (seconds * 1000.0) as i64;
    let mut specs = pods.iter();
    let phases = episode.phases.iter().enumerate().map(|(position, phase)| {
        let is_last = position + 1 == episode.phases.len();
        let pods = phase.pods.iter().zip(&mut specs).map(|(pod, spec)| {
            // Where nothing tells, the system's pods in the last phase get the benefit of the
            // doubt.
            let likely = if is_last && spec.meta.namespace == "kube-system" {
                CRITICAL_PRIORITY
            } else {
                0
            };
            let priority = pod.priority.or(phase.priority).unwrap_or(likely);
            PlannedPod {
                priority,
                ..PlannedPod::new(spec, 0, None, milliseconds(pod.latest_end()))
            }
        });
        let start_seconds = milliseconds(phase.start_seconds);
        Phase {
            start_seconds,
            duration_seconds: 0,
            title: String::new(),
            pods: pods.collect(),
        }
    });
    let plan = NodePlan {
        name: episode.name.clone(),
        detail: (),
        phases: phases.collect(),
        spared: Vec::new(),
    };
    dependencies.violations_by(pods, &plan, |phase, pod| Span {
        start: phase.start_seconds,
        end: pod.detail,
        fills_phase: false,
    })
}

fn too_early(
    episode: &Episode,
    observed: &[&ObservedPod],
    pods: &[&Pod],
    violations: &[&OrderViolation],
) -> Finding {
    let (provider, role) = (pods[violations[0].need.provider], violations[0].need.role);
    let users = |kind| {
        BTreeSet::from_iter(
            violations
                .iter()
                .filter(|it| it.kind == kind)
                .map(|it| pods[it.need.user].family_name()),
        )
    };
    let orders = [
        ("before", users(ViolationKind::Before)),
        ("together with", users(ViolationKind::Together)),
    ];
    let orders = orders
        .iter()
        .filter(|(_, users)| !users.is_empty())
        .map(|(word, users)| format!("{word} {}", some_of(users)));
    let mut message = format!(
        "In {}, {} (the {}) was told to stop {}, up to {}s too early. Without it, {}.",
        episode.describe(),
        provider.family_name(),
        role.title(),
        Vec::from_iter(orders).join(", and "),
        violations
            .iter()
            .map(|violation| violation.seconds)
            .max()
            .unwrap_or(0),
        role.harm(),
    );
    let lost = observed.iter().filter(|pod| pod.status_lost).count();
    if lost > 0 && role >= Role::ApiPath {
        message += &format!(
            " The last status of {} did not reach the API.",
            count(lost, "pod")
        );
    }
    let is_grave = role.serves_volumes() || provider.is_static();
    let severity = if is_grave && episode.cause == ObservedCause::Shutdown {
        Severity::Error
    } else {
        Severity::Warning
    };
    let help = match provider.is_static() {
        true => {
            "give its manifest both priority and priorityClassName; `winddown check --host` on the node shows how"
        }
        false => "give it a priority in a later band than that of its users",
    };
    Finding {
        objects: vec![provider.object_name()],
        help: help.to_owned(),
        ..Finding::new("provider-stops-first", severity, message)
    }
}
