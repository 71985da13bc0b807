//! A shutdown gives a pod less time than it asks for.

use std::collections::{BTreeMap, BTreeSet};

use super::{Finding, Needs, Rule, Scope, Setup, Severity};
use crate::{
    model::{
        CRITICAL_PRIORITY, DEFAULT_GRACE_SECONDS, Pod,
        kubelet::{BY_PRIORITY_FIELD, CRITICAL_FIELD, TOTAL_FIELD},
    },
    order::Band,
    plan::stopping,
    wording::some_of,
};

pub const RULE: Rule = Rule {
    name: "grace-cut-short",
    area: "Grace",
    severity: Severity::Warning,
    summary: "A shutdown gives a pod less time than it asks for",
    explanation: EXPLANATION,
    needs: Needs::KubeletAndPods,
    check,
};

const EXPLANATION: &str = "\
In a shutdown, a pod gets its `terminationGracePeriodSeconds` or the length of its phase, whichever is shorter. The
phase for ordinary pods lasts `shutdownGracePeriod` minus `shutdownGracePeriodCriticalPods`. Lengthen the phase,
shorten the pod's grace period, or drain the node before you shut it down. For a pod that needs 300 s:

```yaml
shutdownGracePeriod: 320s
shutdownGracePeriodCriticalPods: 20s
```

The rule does not report a pod with the default grace period of 30 s, since that value was probably not chosen. It
does report such a pod if its preStop hook sleeps for the whole phase, or if the phase lasts 0 s.";

/// The pods that one phase is too short for.
struct Cut<'s, 'a> {
    setup: &'s Setup<'a>,
    band: Band,
    /// Of the spot nodes that have this phase.
    notice_seconds: Option<i64>,
    replica_groups: BTreeSet<usize>,
}

fn check(scope: &Scope) -> Vec<Finding> {
    let mut by_phase = BTreeMap::new();
    for setup in scope.setups(&RULE) {
        let Some(bands) = &setup.bands else { continue };
        let notice_seconds = super::shutdown_exceeds_notice::longest_seconds(scope, setup);
        for at in scope.replica_groups_under(&RULE, setup) {
            let pod = scope.replica_groups[at].pod();
            let band = bands[bands.position_of(pod.kubelet_priority())];
            if given_seconds(pod, band, setup) < pod.grace_seconds()
                && is_harmed(pod, band)
                && !scope.ignores(&RULE, pod)
            {
                let cut = by_phase.entry((band.priority, band.seconds, band.setting));
                let cut = cut.or_insert(Cut {
                    setup,
                    band,
                    notice_seconds,
                    replica_groups: BTreeSet::new(),
                });
                cut.notice_seconds = cut.notice_seconds.into_iter().chain(notice_seconds).min();
                cut.replica_groups.insert(at);
            }
        }
    }
    by_phase
        .into_values()
        .filter_map(|cut| finding(scope, &cut))
        .collect()
}

fn given_seconds(pod: &Pod, band: Band, setup: &Setup) -> i64 {
    let grace =
        stopping::overridden_grace(pod, pod.grace_seconds().min(band.seconds), setup.version);
    // Old kubelets send the whole grace for a phase of 0 s, but do not wait for it.
    stopping::runtime_seconds(grace, setup.version).min(band.seconds.max(2))
}

fn is_harmed(pod: &Pod, band: Band) -> bool {
    if band.seconds <= 0 {
        // For critical pods this has its own finding.
        return pod.kubelet_priority() < CRITICAL_PRIORITY;
    }
    let sleep = pod.spec.longest_sleep().map_or(0, |(_, seconds)| seconds);
    pod.grace_seconds() != DEFAULT_GRACE_SECONDS
        || (band.seconds..pod.grace_seconds()).contains(&sleep)
}

fn finding(
    scope: &Scope,
    Cut {
        setup,
        band,
        notice_seconds,
        replica_groups,
    }: &Cut,
) -> Option<Finding> {
    let mut replica_groups: Vec<_> = replica_groups
        .iter()
        .map(|at| &scope.replica_groups[*at])
        .collect();
    replica_groups.sort_by_key(|group| (-group.pod().grace_seconds(), group.pod().family_name()));
    let pod = replica_groups.first()?.pod();
    let (asked, given) = (pod.grace_seconds(), given_seconds(pod, *band, setup));
    let mut others: Vec<_> = replica_groups
        .iter()
        .map(|it| it.pod())
        .filter(|it| it.family_name() != pod.family_name())
        .collect();
    others.dedup_by_key(|pod| pod.family_name());
    let mut message = format!(
        "{} asks for {asked} s; a shutdown gives it {given} s.",
        pod.family_name()
    );
    if let Some((_, sleep)) = pod
        .spec
        .longest_sleep()
        .filter(|(_, sleep)| *sleep >= given)
    {
        message += &format!(" Its preStop hook alone sleeps for {sleep} s.");
    }
    if !others.is_empty() {
        let others = some_of(
            others
                .iter()
                .map(|pod| format!("{} ({} s)", pod.family_name(), pod.grace_seconds())),
        );
        message += &format!(" The same phase cuts {others} short.");
    }
    let total_seconds = setup.bands.as_ref()?.total_seconds() + asked - band.seconds;
    let total = format!("{TOTAL_FIELD}: {total_seconds}s");
    let (phase, lines) = match band.setting {
        BY_PRIORITY_FIELD => (
            format!("the entry for priority {}", band.priority),
            vec![format!("shutdownGracePeriodSeconds: {asked}")],
        ),
        CRITICAL_FIELD => (
            "the critical phase".to_owned(),
            vec![total, format!("{CRITICAL_FIELD}: {asked}s")],
        ),
        _ => ("the shutdown".to_owned(), vec![total]),
    };
    let shorten = match pod.spec.longest_sleep() {
        Some((_, sleep)) if sleep >= given => "shorten the preStop hook and the grace",
        _ => "lower the grace",
    };
    let (help, lines) = match notice_seconds.filter(|it| *it < total_seconds) {
        Some(notice) => (
            format!(
                "{shorten}, or keep the pod off spot nodes, which are taken back after {notice} s"
            ),
            Vec::new(),
        ),
        None => (
            format!("{shorten}, drain the node before it shuts down, or lengthen {phase}"),
            lines,
        ),
    };
    let graces = replica_groups
        .iter()
        .filter_map(|it| it.place(scope.snapshot, "/spec/terminationGracePeriodSeconds"));
    Some(Finding {
        objects: replica_groups
            .iter()
            .flat_map(|group| group.objects(scope.snapshot))
            .collect(),
        help,
        lines,
        places: graces
            .chain(setup.kubelet.origin_of(band.setting))
            .collect(),
        ..RULE.finding(message)
    })
}
