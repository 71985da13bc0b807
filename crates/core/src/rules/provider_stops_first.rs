//! A shutdown stops a pod while others still need it.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Edit, Finding, Needs, ReplicaGroup, Rule, Scope, Severity};
use crate::{
    model::{CRITICAL_PRIORITY, DEFAULT_GRACE_SECONDS, NODE_CRITICAL_PRIORITY, Node, Pod},
    plan::shutdown,
    providers::{Dependencies, NEEDS_ANNOTATION, OrderViolation, Role, ViolationKind},
    wording::some_of,
};

pub const RULE: Rule = Rule {
    name: "provider-stops-first",
    area: "Order",
    severity: Severity::Error,
    summary: "A shutdown stops a pod while others still need it",
    explanation: EXPLANATION,
    needs: Needs::KubeletAndPods,
    check,
};

const EXPLANATION: &str = "\
A provider is a pod that other pods on its node need while they stop: the network plugin, a storage driver, a log
shipper or a local load balancer for the API server. The kubelet orders a shutdown only by priority, so a provider
can stop before those pods, or at the same time. Their networks then cannot be torn down, their volumes cannot be
unmounted, or their last logs are lost. Raise the provider's priority so that it stops in a later phase:

```yaml
spec:
  priorityClassName: system-node-critical
```

The rule also reports a pod whose grace period fills its whole phase, because that leaves no time to unmount its
volumes before the storage driver stops.

The finding is an error if the provider stops first, or if it serves volumes and stops at the same time. For a log
shipper it is at most a warning, and if both pods are already critical it is at most a note.

`--fix` sets the class if that moves the provider to a later phase. If winddown infers a dependency wrongly, correct
it with the annotation `winddown/provides`, `winddown/needs` or `winddown/does-not-need`.";

/// A violation between two replica groups.
struct Case {
    severity: Severity,
    violation: OrderViolation,
    user: usize,
    provider: usize,
}

fn check(scope: &Scope) -> Vec<Finding> {
    let cases: Vec<Case> = like_nodes(scope)
        .par_iter()
        .flat_map_iter(|(node, replica_groups)| cases(scope, node, replica_groups))
        .collect();
    let mut by_provider = BTreeMap::<_, Vec<Case>>::new();
    for case in cases {
        let pod = scope.replica_groups[case.provider].pod();
        by_provider
            .entry((&pod.meta.namespace, pod.family_name()))
            .or_default()
            .push(case);
    }
    by_provider
        .into_values()
        .filter_map(|cases| finding(scope, &cases))
        .collect()
}

/// Nodes with the same phases and providers are planned as one that runs the pods of them all.
fn like_nodes<'a>(scope: &Scope<'a>) -> Vec<(&'a Node, Vec<usize>)> {
    let declared = scope
        .replica_groups
        .iter()
        .filter_map(|group| group.pod().meta.annotations.value(NEEDS_ANNOTATION));
    let named: FxHashSet<&str> = declared
        .flat_map(|list| list.split([',', ' ', '\n', '/']))
        .collect();
    let provides = |group: &ReplicaGroup| {
        let pod = group.pod();
        named.contains(pod.family_name())
            || named.contains(&*pod.meta.name)
            || !Dependencies::among(&[pod], &scope.snapshot.storage)
                .providers
                .is_empty()
    };
    let is_provider: Vec<bool> = scope.replica_groups.par_iter().map(provides).collect();
    let mut alike = FxHashMap::<_, (&Node, FxHashSet<usize>)>::default();
    for setup in scope.setups(&RULE) {
        let Some(bands) = &setup.bands else { continue };
        let phases: Vec<_> = bands
            .iter()
            .map(|band| (band.priority, band.seconds))
            .collect();
        for node in setup
            .nodes
            .iter()
            .filter(|node| !RULE.is_ignored_by(&node.meta))
        {
            let replica_groups = scope.replica_groups_on(node);
            let providers: Vec<usize> = replica_groups
                .iter()
                .copied()
                .filter(|at| is_provider[*at])
                .collect();
            if !providers.is_empty() {
                alike
                    .entry((phases.clone(), setup.version, providers))
                    .or_insert((node, FxHashSet::default()))
                    .1
                    .extend(replica_groups);
            }
        }
    }
    let in_order = |(node, replica_groups): (_, FxHashSet<usize>)| {
        (node, Vec::from_iter(BTreeSet::from_iter(replica_groups)))
    };
    let mut alike: Vec<(&Node, _)> = alike.into_values().map(in_order).collect();
    alike.sort_by_key(|(node, _)| node.name());
    alike
}

fn cases(scope: &Scope, node: &Node, replica_groups: &[usize]) -> Vec<Case> {
    let pods: Vec<&Pod> = replica_groups
        .iter()
        .map(|at| scope.replica_groups[*at].pod())
        .collect();
    let plan = shutdown::plan_node(node, pods.iter().copied());
    let case = |violation: OrderViolation| {
        let (user, provider) = (
            replica_groups[violation.need.user],
            replica_groups[violation.need.provider],
        );
        let severity = severity(
            &violation,
            pods[violation.need.user],
            pods[violation.need.provider],
        )?;
        let ignored = [user, provider]
            .iter()
            .any(|at| scope.ignores(&RULE, scope.replica_groups[*at].pod()));
        (!ignored).then_some(Case {
            severity,
            violation,
            user,
            provider,
        })
    };
    Dependencies::in_cluster(&pods, scope.snapshot)
        .violations_in_shutdown(&pods, &plan)
        .into_iter()
        .filter_map(case)
        .collect()
}

fn severity(violation: &OrderViolation, user: &Pod, provider: &Pod) -> Option<Severity> {
    let role = violation.need.role;
    // The missing number is the cause, and has its own finding.
    if provider.kubelet_priority() == 0 && provider.priority() >= CRITICAL_PRIORITY {
        return None;
    }
    Some(match violation.kind {
        ViolationKind::Together
            if violation.both_critical && role != Role::Etcd && !role.serves_volumes() =>
        {
            return None;
        }
        // The runtime tears a leftover sandbox down at the next boot, so only a plan shows this.
        ViolationKind::NoSlack if !role.serves_volumes() => return None,
        _ if violation.both_critical => Severity::Note,
        ViolationKind::NoSlack if user.grace_seconds() == DEFAULT_GRACE_SECONDS => Severity::Note,
        ViolationKind::NoSlack => Severity::Warning,
        _ if role == Role::Logs && user.kubelet_priority() >= CRITICAL_PRIORITY => Severity::Note,
        _ if role == Role::Logs => Severity::Warning,
        ViolationKind::Together if !role.serves_volumes() => Severity::Warning,
        _ => Severity::Error,
    })
}

fn finding(scope: &Scope, cases: &[Case]) -> Option<Finding> {
    let worst = cases
        .iter()
        .min_by_key(|case| (case.severity, case.violation.kind, -case.violation.seconds))?;
    let (kind, role) = (worst.violation.kind, worst.violation.need.role);
    let alike = || {
        cases
            .iter()
            .filter(|case| (case.severity, case.violation.kind) == (worst.severity, kind))
    };
    let users: BTreeSet<_> = alike()
        .map(|case| scope.replica_groups[case.user].pod().family_name())
        .collect();
    let providers: BTreeSet<usize> = cases.iter().map(|case| case.provider).collect();
    let (provider, user) = (
        &scope.replica_groups[worst.provider],
        &scope.replica_groups[worst.user],
    );

    let (name, users, seconds) = (
        provider.pod().family_name(),
        some_of(users),
        worst.violation.seconds,
    );
    let when = match kind {
        ViolationKind::Before => format!("before {users}, which can run {seconds} s without it"),
        ViolationKind::Together => {
            format!("together with {users}, which can run {seconds} s without it")
        }
        ViolationKind::NoSlack => {
            format!("with no slack after {users}, whose grace fills its phase")
        }
    };
    let pair = [user.pod(), provider.pod()];
    let need = crate::providers::Need {
        user: 0,
        provider: 1,
        ..worst.violation.need
    };
    let evidence = Dependencies::among(&pair, &scope.snapshot.storage).evidence(&need, &pair);
    let message = format!(
        "A shutdown stops the {} {name} {when}: {}. ({evidence}.)",
        role.title(),
        role.harm()
    );
    let finding = Finding {
        severity: worst.severity,
        objects: providers
            .iter()
            .flat_map(|at| scope.replica_groups[*at].objects(scope.snapshot))
            .collect(),
        places: provider
            .place(scope.snapshot, "/spec/priorityClassName")
            .into_iter()
            .collect(),
        ..RULE.finding(message)
    };
    let advice = |help: &str| {
        Some(Finding {
            help: help.to_owned(),
            ..finding.clone()
        })
    };
    if kind == ViolationKind::NoSlack {
        let has_spot = scope
            .setups(&RULE)
            .any(|it| super::shutdown_exceeds_notice::longest_seconds(scope, it).is_some());
        return advice(match has_spot {
            true => "lower the users' grace by the time that an unmount takes",
            false => {
                "lengthen the users' phase, or lower their grace, by the time that an unmount takes"
            }
        });
    } else if worst.violation.both_critical {
        return advice(
            "the kubelet cannot part critical pods of one priority; winddown agent stops them in order",
        );
    } else if provider.pod().kubelet_priority() >= CRITICAL_PRIORITY {
        return advice("add a phase for priority 2000000000 to shutdownGracePeriodByPodPriority");
    }
    let mut values = vec![("priorityClassName", "system-node-critical".into())];
    if provider.pod().is_static() {
        values.push(("priority", NODE_CRITICAL_PRIORITY.into()));
    }
    let pods = providers
        .iter()
        .flat_map(|at| scope.replica_groups[*at].editable());
    let edits = pods.flat_map(|pod| {
        values.iter().map(|(key, value): &(_, serde_json::Value)| {
            Edit::of_pod(scope.snapshot, pod, key, value.clone())
        })
    });
    let help = super::class_setting(provider.pod().manager_kind(), name)
        .map_or(format!("set this in the pod spec of {name}"), |it| {
            format!("give it this class through {it}")
        });
    Some(Finding {
        help,
        lines: super::yaml_lines(&values),
        edits: edits.collect(),
        ..finding
    })
}
