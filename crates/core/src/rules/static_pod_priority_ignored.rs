//! A static pod names a priority class and has no number, so the kubelet ranks it at 0.

use std::collections::{BTreeMap, BTreeSet};

use super::{Edit, Finding, Needs, Rule, Scope, Severity};
use crate::{
    model::{Distribution, Evidence, Node, Pod},
    order::Bands,
    wording::some_of,
};

pub const RULE: Rule = Rule {
    name: "static-pod-priority-ignored",
    area: "Static pods",
    severity: Severity::Error,
    summary: "A static pod names a priority class, which the kubelet does not read",
    explanation: EXPLANATION,
    needs: Needs::StaticPods,
    check,
};

const EXPLANATION: &str = "\
Only the API server turns `priorityClassName` into a number, and the kubelet reads a static pod straight from its
manifest. So the kubelet gives the pod priority 0 and stops it with the ordinary pods, although kubectl shows the
class's value on the mirror pod. Set both fields:

```yaml
spec:
  priorityClassName: system-node-critical
  priority: 2000001000
```

The finding is only a warning if the pod would stop in the same shutdown phase at either priority. `--fix` adds
`priority`, which restarts the pod.";

fn check(scope: &Scope) -> Vec<Finding> {
    let default_class = scope
        .snapshot
        .classes
        .global_default()
        .map(|class| &class.meta.name);
    let mut by_class = BTreeMap::<_, Vec<(&Node, &Pod)>>::new();
    for (node, pod) in scope.static_pods(&RULE) {
        let Some(manifest) = &pod.static_pod else {
            continue;
        };
        // Admission writes the global default's name into a mirror whose manifest names no class.
        let inherited =
            manifest.evidence == Evidence::ManagedFields && default_class == Some(&manifest.class);
        let ignored = manifest.number.is_none() && pod.priority() != pod.kubelet_priority();
        if ignored && !manifest.class.is_empty() && !inherited {
            by_class
                .entry((&manifest.class, pod.priority()))
                .or_default()
                .push((node, pod));
        }
    }
    by_class
        .into_iter()
        .map(|((class, value), pods)| finding(scope, class, value, &pods))
        .collect()
}

fn finding(scope: &Scope, class: &str, value: i32, pods: &[(&Node, &Pod)]) -> Finding {
    let reorders = |(node, _): &(&Node, &Pod)| {
        let moves = |bands: Bands| bands.position_of(0) != bands.position_of(value);
        node.kubelet
            .as_ref()
            .is_none_or(|kubelet| Bands::of_kubelet(&kubelet.config).is_some_and(moves))
    };
    let names: BTreeSet<&str> = pods.iter().map(|(_, pod)| pod.family_name()).collect();
    let them = if names.len() == 1 { "it" } else { "them" };
    let (severity, harm) = match pods.iter().any(reorders) {
        true => (
            Severity::Error,
            format!("so a shutdown stops {them} with the ordinary pods"),
        ),
        false => (
            Severity::Warning,
            "which matters once shutdown phases tell the two apart".to_owned(),
        ),
    };
    let message = format!(
        "The kubelet ranks {} at priority 0, not at the {value} of {class} that kubectl shows, {harm}. It reads only \
         the number in a static pod's manifest.",
        some_of(names),
    );
    let generated = |(node, pod): &(&Node, &Pod)| {
        Distribution::of(node) == Distribution::Rke2
            || pod.static_pod.as_ref().is_some_and(|it| it.from_url)
    };
    let help = match pods.iter().any(generated) {
        true => "the distribution generates these manifests; they need this line under spec",
        false => "add this line under spec in each manifest; the pod restarts",
    };
    let from_file = |pod: &&Pod| {
        pod.static_pod
            .as_ref()
            .is_some_and(|it| it.evidence == Evidence::Manifest)
    };
    let manifests = pods.iter().map(|(_, pod)| *pod).filter(from_file);
    Finding {
        severity,
        objects: pods.iter().map(|(_, pod)| pod.object_name()).collect(),
        help: help.to_owned(),
        lines: vec![format!("priority: {value}")],
        places: manifests
            .map(|pod| pod.origin.at("/spec/priorityClassName"))
            .collect(),
        edits: pods
            .iter()
            .map(|(_, pod)| Edit::of_pod(scope.snapshot, pod, "priority", value.into()))
            .collect(),
        ..RULE.finding(message)
    }
}
