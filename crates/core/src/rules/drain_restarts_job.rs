//! A drain makes a long Job start over.

use rustc_hash::FxHashSet;

use super::{Finding, Needs, ReplicaGroup, Rule, Scope, Severity};

pub const RULE: Rule = Rule {
    name: "drain-restarts-job",
    area: "Availability",
    severity: Severity::Note,
    summary: "A drain makes a long Job start over",
    explanation: EXPLANATION,
    needs: Needs::Pods,
    check,
};

const EXPLANATION: &str = "\
A drain evicts a Job's pod like any other. The new pod starts from the beginning, and the old one counts against
`backoffLimit`. Let the Job save its progress, or drain after it has ended. These annotations on the pod make Karpenter
and cluster-autoscaler wait for it:

```yaml
karpenter.sh/do-not-disrupt: \"true\"
cluster-autoscaler.kubernetes.io/safe-to-evict: \"false\"
```

A Job counts as long if its pod has run for an hour, or if its `activeDeadlineSeconds` allows more than that. A pod
with one of those annotations, or under a PodDisruptionBudget, is not reported.";

const LONG_SECONDS: i64 = 3600;

fn check(scope: &Scope) -> Vec<Finding> {
    let jobs = scope
        .replica_groups
        .iter()
        .filter(|it| matches!(it.pod().manager_kind(), "Job" | "CronJob"));
    let budgeted = scope
        .pods_by_budget()
        .iter()
        .flatten()
        .filter(|it| it.runs_to_completion());
    let budgeted: FxHashSet<_> = budgeted.map(|it| it.meta.sort_key()).collect();
    jobs.filter(|it| !budgeted.contains(&it.pod().meta.sort_key()))
        .filter_map(|it| finding(scope, it))
        .collect()
}

fn finding(scope: &Scope, group: &ReplicaGroup) -> Option<Finding> {
    let (snapshot, pod) = (scope.snapshot, group.pod());
    let annotations = &pod.meta.annotations;
    if annotations.has("karpenter.sh/do-not-disrupt")
        || annotations.value("cluster-autoscaler.kubernetes.io/safe-to-evict") == Some("false")
        || scope.ignores(&RULE, pod)
    {
        return None;
    }
    let started = group
        .members
        .iter()
        .filter_map(|it| it.status.start_time)
        .min();
    let age = snapshot
        .taken_at
        .zip(started)
        .map(|(now, then)| now.as_second() - then.as_second());
    let workload = snapshot.workload_of(pod);
    let deadline = workload
        .and_then(|it| it.strategy.active_deadline_seconds)
        .or(pod.spec.active_deadline_seconds);
    let length = match (age, deadline) {
        (Some(age @ LONG_SECONDS..), _) => format!("has run for {} minutes", age / 60),
        (_, Some(deadline)) if deadline > LONG_SECONDS => {
            format!("may run for {} minutes", deadline / 60)
        }
        _ => return None,
    };
    Some(Finding {
        objects: group.objects(snapshot),
        help: "let it save its progress, or drain after it has ended".into(),
        places: Vec::from_iter(workload.map(|it| it.origin.at("/metadata/name"))),
        ..RULE.finding(format!(
            "The {} {} {length}, and a drain of its node makes it start over.",
            pod.manager_kind(),
            pod.family()
        ))
    })
}
