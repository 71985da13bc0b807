//! A Service has one pod behind it.

use std::collections::BTreeSet;

use super::{Finding, Needs, Rule, Scope, Severity, served::Served};
use crate::{
    model::{Selector, SelectorIndex},
    wording::some_of,
};

pub const RULE: Rule = Rule {
    name: "drain-takes-service-down",
    area: "Availability",
    severity: Severity::Note,
    summary: "A Service has one pod behind it, so a drain takes it down",
    explanation: EXPLANATION,
    needs: Needs::Pods,
    check,
};

const EXPLANATION: &str = "\
A drain stops a pod before its replacement is Ready. If that is the only pod behind a Service, requests fail in
between. Run a second replica:

```yaml
spec:
  replicas: 2
```

For a Deployment that can run twice for a moment, `winddown drain --outages avoid` and `winddown roll` start the
replacement first. A pod under a PodDisruptionBudget is not reported: whoever wrote that has chosen between an outage
and a blocked drain.";

fn check(scope: &Scope) -> Vec<Finding> {
    let services = &scope.snapshot.services;
    let selectors = Vec::from_iter(services.iter().map(|it| Selector::from(&it.spec.selector)));
    let index = SelectorIndex::new(services.iter().zip(&selectors).map(|(service, selector)| {
        (
            service.meta.namespace.as_str(),
            Some(selector).filter(|it| !it.is_empty()),
        )
    }));
    let mut pods_behind = vec![0; services.len()];
    for group in &scope.replica_groups {
        for pod in group
            .members
            .iter()
            .filter(|it| !it.is_terminating())
            .take(2)
        {
            index
                .matching(&pod.meta.namespace, &pod.meta.labels)
                .into_iter()
                .for_each(|at| pods_behind[at] += 1);
        }
    }
    let finding = |served: &Served| {
        let pod = served.pods[0];
        let own = index
            .matching(&pod.meta.namespace, &pod.meta.labels)
            .into_iter();
        let names = BTreeSet::from_iter(
            own.filter(|at| pods_behind[*at] == 1)
                .map(|at| &services[at].meta.name),
        );
        let noun = if names.len() == 1 {
            "Service"
        } else {
            "Services"
        };
        let may_run_twice = pod.manager_kind() == "Deployment"
            && !pod.spec.has_external_volumes()
            && served.workload.is_none_or(|it| !it.strategy.recreates);
        let help = match may_run_twice {
            true => "run two replicas, or drain with --outages avoid",
            false => "run two replicas if it can, or plan for the outage",
        };
        (!names.is_empty()).then(|| Finding {
            help: help.into(),
            ..served.finding(
                scope,
                &RULE,
                format!(
                    "{} has one replica, so a drain of its node takes the {noun} {} down.",
                    pod.family(),
                    some_of(&names)
                ),
            )
        })
    };
    scope
        .served(&RULE)
        .filter(|it| it.replicas == 1 && !it.has_budget)
        .filter_map(finding)
        .collect()
}
