//! A preStop hook sleeps through the whole grace period.

use super::{Edit, Finding, Needs, ReplicaGroup, Rule, Scope, Severity};
use crate::model::{DEFAULT_GRACE_SECONDS, LONGEST_SECONDS, PodSpec};

pub const RULE: Rule = Rule {
    name: "prestop-exceeds-grace",
    area: "Grace",
    severity: Severity::Error,
    summary: "A preStop hook sleeps through the whole grace period",
    explanation: EXPLANATION,
    needs: Needs::Pods,
    check,
};

const EXPLANATION: &str = "\
Time spent in a preStop hook counts towards `terminationGracePeriodSeconds`. If the grace period ends during the
hook, the container gets only 2 s between SIGTERM and SIGKILL. Allow time for both the hook and the container's own
shutdown:

```yaml
spec:
  terminationGracePeriodSeconds: 75
  containers:
  - name: web
    lifecycle:
      preStop:
        sleep: {seconds: 45}
```

The rule counts `sleep` actions, and each `sleep` that an `exec` command is certain to run. If the sleep exactly
equals the grace period, the finding is a warning. `--fix` sets the grace period to the sleep plus 30 s.";

fn check(scope: &Scope) -> Vec<Finding> {
    // A workload that is scaled to zero has no pod, and the same fault.
    let idle = scope
        .snapshot
        .workloads
        .iter()
        .filter(|it| it.replicas == Some(0) && it.meta.controller().is_none());
    let idle: Vec<ReplicaGroup> = idle
        .map(|workload| ReplicaGroup {
            members: vec![&workload.template],
        })
        .collect();
    scope
        .replica_groups
        .iter()
        .chain(&idle)
        .filter_map(|group| finding(scope, group))
        .collect()
}

impl PodSpec {
    /// The pointer to the preStop hook that is sure to sleep longest, and its seconds.
    pub(super) fn longest_sleep(&self) -> Option<(String, i64)> {
        let main = self
            .containers
            .iter()
            .enumerate()
            .map(|(at, it)| ("containers", at, it));
        let sidecars = self
            .init_containers
            .iter()
            .enumerate()
            .filter(|(_, it)| it.is_sidecar());
        let all = main.chain(sidecars.map(|(at, it)| ("initContainers", at, it)));
        let sleeps =
            all.filter_map(|(list, at, it)| Some((list, at, it.pre_stop()?.sleep_seconds()?)));
        let (list, at, seconds) = sleeps.max_by_key(|(.., seconds)| *seconds)?;
        Some((
            format!("/spec/{list}/{at}/lifecycle/preStop"),
            seconds.min(LONGEST_SECONDS),
        ))
    }
}

fn finding(scope: &Scope, group: &ReplicaGroup) -> Option<Finding> {
    const FIELD: &str = "terminationGracePeriodSeconds";
    let (pod, grace) = (group.pod(), group.pod().grace_seconds());
    let (pointer, sleep) = pod
        .spec
        .longest_sleep()
        .filter(|(_, sleep)| *sleep >= grace.max(1))?;
    if scope.ignores(&RULE, pod) {
        return None;
    }
    let message = format!(
        "The preStop hook of {} sleeps for {sleep} s, and the pod's grace is {grace} s. The container is killed about \
         2 s after its SIGTERM, at every stop.",
        pod.family(),
    );
    let enough = sleep + DEFAULT_GRACE_SECONDS;
    Some(Finding {
        severity: if sleep > grace {
            Severity::Error
        } else {
            Severity::Warning
        },
        objects: group.objects(scope.snapshot),
        help: "shorten the sleep, or set this in the pod spec".to_owned(),
        lines: vec![format!("{FIELD}: {enough}")],
        places: group.place(scope.snapshot, &pointer).into_iter().collect(),
        edits: group
            .editable()
            .iter()
            .map(|pod| Edit::of_pod(scope.snapshot, pod, FIELD, enough.into()))
            .collect(),
        ..RULE.finding(message)
    })
}
