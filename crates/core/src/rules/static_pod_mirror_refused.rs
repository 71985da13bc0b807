//! Admission refuses a static pod's mirror, so the pod runs unseen by the API.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{Edit, Finding, Needs, Rule, Scope, Severity};
use crate::{
    model::{
        CRITICAL_PRIORITY, Evidence, HIGHEST_USER_PRIORITY, Pod, Refusal, Snapshot, StaticPod,
    },
    wording::some_of,
};

pub const RULE: Rule = Rule {
    name: "static-pod-mirror-refused",
    area: "Static pods",
    severity: Severity::Error,
    summary: "The API server refuses a static pod's mirror",
    explanation: EXPLANATION,
    needs: Needs::StaticPods,
    check,
};

const EXPLANATION: &str = "\
The API server rejects a pod if its `priority` differs from the value of its PriorityClass, or if that class does
not exist. For a static pod, it rejects only the mirror pod. The kubelet still runs the pod, but kubectl does not
list it, and the scheduler counts its resources as free. The two fields must agree:

```yaml
spec:
  priorityClassName: system-cluster-critical
  priority: 2000000000
```

If a suitable class exists, `--fix` sets the missing or wrong field, which restarts the pod.";

fn check(scope: &Scope) -> Vec<Finding> {
    let snapshot = scope.snapshot;
    let mut by_cause = BTreeMap::<_, (&StaticPod, &Refusal, Vec<&Pod>)>::new();
    for (_, pod) in scope.static_pods(&RULE) {
        if let Some(
            manifest @ StaticPod {
                mirror_refusal: Some(refusal),
                ..
            },
        ) = pod.static_pod.as_deref()
        {
            let cause = (refusal.to_string(), &manifest.class, manifest.number);
            by_cause
                .entry(cause)
                .or_insert((manifest, refusal, Vec::new()))
                .2
                .push(pod);
        }
    }
    by_cause
        .into_values()
        .map(|(manifest, refusal, pods)| finding(snapshot, manifest, refusal, &pods))
        .collect()
}

fn finding(snapshot: &Snapshot, manifest: &StaticPod, refusal: &Refusal, pods: &[&Pod]) -> Finding {
    let names: BTreeSet<&str> = pods.iter().map(|pod| pod.family_name()).collect();
    let message = format!(
        "kubectl and the scheduler do not see {}, although the kubelet runs {}. The API server refuses the mirror \
         pod: {refusal}.",
        some_of(&names),
        if names.len() == 1 { "it" } else { "them" },
    );
    let (field, help, values) = remedy(snapshot, manifest, refusal);
    let from_file = |pod: &&&Pod| {
        pod.static_pod
            .as_ref()
            .is_some_and(|it| it.evidence == Evidence::Manifest)
    };
    let edits = pods.iter().flat_map(|pod| {
        values
            .iter()
            .map(|(key, value)| Edit::of_pod(snapshot, pod, key, value.clone()))
    });
    Finding {
        objects: pods.iter().map(|pod| pod.object_name()).collect(),
        help,
        lines: super::yaml_lines(&values),
        places: pods
            .iter()
            .filter(from_file)
            .map(|pod| pod.origin.at("/spec").entry(field))
            .collect(),
        edits: edits.collect(),
        ..RULE.finding(message)
    }
}

/// The field at fault, what to do, and the fields of `spec` to write.
fn remedy(
    snapshot: &Snapshot,
    manifest: &StaticPod,
    refusal: &Refusal,
) -> (&'static str, String, Vec<(&'static str, Value)>) {
    const CLASS: &str = "priorityClassName";
    let write = "write this under spec in the manifest; the pod restarts".to_owned();
    let class_with = |number| {
        snapshot
            .classes
            .iter()
            .filter(|class| class.value <= number)
            .max_by_key(|class| class.value)
    };
    match refusal {
        Refusal::WrongNumber { computed, .. } if !manifest.class.is_empty() => {
            ("priority", write, vec![("priority", (*computed).into())])
        }
        Refusal::WrongNumber { given, .. } => match class_with(*given) {
            Some(class) if class.value == *given => (
                "priority",
                write,
                vec![(CLASS, class.meta.name.as_str().into())],
            ),
            Some(class) if *given > CRITICAL_PRIORITY => (
                "priority",
                write,
                vec![
                    (CLASS, class.meta.name.as_str().into()),
                    ("priority", class.value.into()),
                ],
            ),
            _ => {
                let value = (*given).min(HIGHEST_USER_PRIORITY);
                (
                    "priority",
                    format!(
                        "create a PriorityClass with value {value}, and set {CLASS} and priority to match"
                    ),
                    vec![],
                )
            }
        },
        Refusal::WrongPolicy { computed, .. } => (
            "preemptionPolicy",
            write,
            vec![("preemptionPolicy", computed.as_str().into())],
        ),
        _ => (
            CLASS,
            format!(
                "create the PriorityClass {}, or name one that exists",
                manifest.class
            ),
            vec![],
        ),
    }
}
