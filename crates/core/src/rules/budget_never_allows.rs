//! A disruption budget refuses every eviction, even with all pods healthy.

use std::collections::BTreeMap;

use super::{Finding, Needs, Rule, Scope, Severity};
use crate::{
    model::{Amount, Budget, Pod, Snapshot, Workload},
    wording::{count, some_of},
};

pub const RULE: Rule = Rule {
    name: "budget-never-allows",
    area: "Budgets",
    severity: Severity::Error,
    summary: "A disruption budget refuses every eviction, even with all pods healthy",
    explanation: EXPLANATION,
    needs: Needs::Budgets,
    check,
};

const EXPLANATION: &str = "\
If a PodDisruptionBudget (PDB) requires all of its pods to be available, no node that runs one of them can be
drained. Percentages round up, so `minAvailable: 80%` of four pods requires all four. Add a replica, or allow one
disruption:

```yaml
spec:
  maxUnavailable: 1
```

The finding is only a warning if the PDB blocks drains just when an autoscaler is at its minimum, or if the manifest
does not set `replicas`. The rule skips a PDB that a known operator releases during a drain, and gives only a
note if another custom resource owns the PDB. You can describe your own operators in `winddown.toml`.

There is no automatic fix, because you have to choose between paying for another replica and accepting less
availability.";

/// The pods of one controller that a budget selects.
struct Share<'a> {
    pod: &'a Pod,
    workload: Option<&'a Workload>,
    selected: i32,
}

/// A budget's pods, all of them healthy.
#[derive(Clone, Copy, Default)]
struct Size {
    healthy: i32,
    /// The replicas of their controllers.
    scale: i32,
}

fn check(scope: &Scope) -> Vec<Finding> {
    let budgets = scope.snapshot.budgets.iter().zip(scope.pods_by_budget());
    budgets
        .filter(|(budget, _)| !scope.ignores_object(&RULE, &budget.meta))
        .filter_map(|(budget, pods)| finding(scope, budget, pods))
        .collect()
}

fn finding(scope: &Scope, budget: &Budget, pods: &[&Pod]) -> Option<Finding> {
    let snapshot = scope.snapshot;
    let shares = shares(snapshot, pods);
    // No drain evicts the others.
    let first = shares
        .iter()
        .find(|it| it.pod.is_drained() && !scope.ignores(&RULE, it.pod))?;
    let size = |at_minimum| {
        let sizes = shares
            .iter()
            .map(|share| share.size(snapshot, budget, at_minimum));
        sizes.fold(Size::default(), |sum, it| Size {
            healthy: sum.healthy.saturating_add(it.healthy),
            scale: sum.scale.saturating_add(it.scale),
        })
    };
    let (now, least) = (size(false), size(true));
    let blocks_now = !allows(budget, now) && budget.status.disruptions_allowed <= 0;
    let unscalable = needs_scale(budget)
        .then(|| shares.iter().find_map(Share::unscalable_kind))
        .flatten();
    let is_autoscaled = shares.iter().any(|it| {
        it.workload
            .is_some_and(|it| snapshot.autoscaler_of(it).is_some())
    });
    if !(blocks_now || unscalable.is_some() || is_autoscaled && !allows(budget, least))
        || is_released(snapshot, budget, first.pod)
    {
        return None;
    }

    let names = some_of(shares.iter().map(|share| share.pod.family_name()));
    let (field, rule) = match (budget.spec.max_unavailable, budget.spec.min_available) {
        (Some(amount), _) => ("maxUnavailable", format!("maxUnavailable: {amount}")),
        (_, Some(amount)) => ("minAvailable", format!("minAvailable: {amount}")),
        _ => (
            "selector",
            "neither minAvailable nor maxUnavailable".to_owned(),
        ),
    };
    let pods = |size: Size| count(size.healthy.unsigned_abs() as usize, "pod");
    let can_grow = is_autoscaled && (!blocks_now || allows(budget, most(snapshot, &shares, now)));
    let is_unsized = |it: &Share| {
        it.workload
            .is_some_and(|it| it.replicas.is_none() && snapshot.autoscaler_of(it).is_none())
    };
    let more = Size {
        healthy: now.healthy.saturating_add(100),
        scale: now.scale.saturating_add(100),
    };
    if allows(budget, more)
        && shares
            .iter()
            .filter_map(|it| it.workload)
            .any(|it| snapshot.size_is_unknown(it))
    {
        return None;
    }
    let (severity, why) = match unscalable {
        Some(kind) => (
            Severity::Warning,
            format!("it has {rule}, and the controller cannot size a {kind}"),
        ),
        None if needs_scale(budget) && now.scale == 0 => (
            Severity::Error,
            format!("it has {rule}, which counts only pods with a controller"),
        ),
        None if can_grow => (
            Severity::Warning,
            format!(
                "it has {rule}, and at the autoscaler's minimum it selects {}",
                pods(least)
            ),
        ),
        None if shares.iter().any(is_unsized) && allows(budget, more) => (
            Severity::Warning,
            format!(
                "it has {rule} and, with replicas left at its default, selects {}",
                pods(now)
            ),
        ),
        None => (
            Severity::Error,
            format!("it has {rule} and selects {}", pods(now)),
        ),
    };
    let operator = snapshot.operator_of(budget, first.pod);
    let unknown_owner = snapshot
        .unknown_owner_of(budget)
        .filter(|_| operator.is_none());
    let message = format!(
        "The budget {} lets no pod of {names} be evicted: {why}. A drain of their nodes cannot end.",
        budget.meta.key()
    );
    let cost = match now.healthy {
        1 => ", at the cost of an outage in each drain",
        _ => "",
    };
    let (help, lines) = match (budget.meta.owner.as_deref(), budget.spec.max_unavailable) {
        _ if let Some(help) = operator.and_then(|it| it.help.clone()) => (help, vec![]),
(Some(owner), _) => (
            format!(
                "{} {} owns the budget: add an instance or change the budget there",
                owner.kind, owner.name
            ),
            vec![],
        ),
        _ if unscalable.is_some() || now.scale == 0 => (
            "write minAvailable as a number below that of the pods".to_owned(),
            vec![],
        ),
        (None, Some(_)) => (
            format!("allow one disruption{cost}"),
            vec!["maxUnavailable: 1".to_owned()],
        ),
        (None, None) if budget.spec.min_available.is_none() => (
            "look for a misspelt key, or add".to_owned(),
            vec!["maxUnavailable: 1".to_owned()],
        ),
        (None, None) => (
            match cost {
"" => "add replicas, or replace minAvailable with".to_owned(),
_ => "add a replica; or, at the cost of an outage in each drain, replace minAvailable with".to_owned(),
},
            vec!["maxUnavailable: 1".to_owned()],
        ),
    };
    Some(Finding {
        // An unknown operator may well lift its budget on a cordon.
        severity: if unknown_owner.is_some() {
            Severity::Note
        } else {
            severity
        },
        objects: [budget.object_name()]
            .into_iter()
            .chain(shares.iter().map(|it| it.pod.manager_name(snapshot)))
            .collect(),
        help,
        lines,
        places: vec![budget.origin.at("/spec").entry(field)],
        ..RULE.finding(message)
    })
}

fn shares<'a>(snapshot: &'a Snapshot, pods: &[&'a Pod]) -> Vec<Share<'a>> {
    let mut shares = BTreeMap::new();
    for pod in pods
        .iter()
        .filter(|pod| !pod.is_finished() && !pod.is_terminating())
    {
        let key = (
            pod.family_name(),
            pod.meta.controller().map(|owner| &owner.kind),
        );
        shares
            .entry(key)
            .or_insert_with(|| Share {
                pod,
                workload: snapshot.workload_of(pod),
                selected: 0,
            })
            .selected += 1;
    }
    shares.into_values().collect()
}

impl Share<'_> {
    fn size(&self, snapshot: &Snapshot, budget: &Budget, at_minimum: bool) -> Size {
        let Some(workload) = self.workload.filter(|workload| workload.has_scale()) else {
            return Size {
                healthy: self.selected,
                scale: if self.pod.meta.controller().is_some() {
                    self.selected
                } else {
                    0
                },
            };
        };
        let minimum = snapshot
            .autoscaler_of(workload)
            .filter(|_| at_minimum)
            .map(|it| it.spec.min_replicas.unwrap_or(1).max(1));
        let scale = minimum.unwrap_or(snapshot.replicas(workload));
        // A selector can take only some of a controller's pods, such as the leader.
        let takes_all = budget
            .spec
            .selector
            .as_ref()
            .is_some_and(|it| it.matches(&workload.template.meta.labels));
        Size {
            healthy: if takes_all {
                scale
            } else {
                self.selected.min(scale)
            },
            scale,
        }
    }

    fn unscalable_kind(&self) -> Option<&str> {
        let kind = self.pod.meta.controller()?.kind.as_str();
        matches!(kind, "DaemonSet" | "Job" | "CronJob").then_some(kind)
    }
}

/// The size at the autoscalers' maximums.
fn most(snapshot: &Snapshot, shares: &[Share], now: Size) -> Size {
    let room = |workload| {
        Some(
            snapshot
                .autoscaler_of(workload)?
                .spec
                .max_replicas
                .unwrap_or(100)
                .saturating_sub(snapshot.replicas(workload)),
        )
    };
    let room = shares
        .iter()
        .filter_map(|share| room(share.workload?))
        .fold(0, i32::saturating_add)
        .max(0);
    Size {
        healthy: now.healthy.saturating_add(room),
        scale: now.scale.saturating_add(room),
    }
}

fn needs_scale(budget: &Budget) -> bool {
    budget.spec.max_unavailable.is_some()
        || matches!(budget.spec.min_available, Some(Amount::Percent(_)))
}

fn allows(budget: &Budget, Size { healthy, scale }: Size) -> bool {
    match (budget.spec.max_unavailable, budget.spec.min_available) {
        (Some(amount), _) => scale > 0 && healthy > scale - amount.of(scale),
        (None, Some(Amount::Pods(needed))) => healthy > needed,
        (None, Some(amount)) => scale > 0 && healthy > amount.of(scale),
        (None, None) => false,
    }
}

fn is_released(snapshot: &Snapshot, budget: &Budget, pod: &Pod) -> bool {
    let operator = snapshot.operator_of(budget, pod);
    operator.is_some_and(|it| it.obstacle(pod, Some(budget), snapshot).is_none())
}
