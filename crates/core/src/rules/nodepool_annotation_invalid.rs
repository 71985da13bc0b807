//! A NodePool's winddown annotation cannot be used.

use super::{Finding, Needs, Rule, Scope, Severity};
use crate::{model::NodePool, order::Policy};

pub const RULE: Rule = Rule {
    name: "nodepool-annotation-invalid",
    area: "Order",
    severity: Severity::Error,
    summary: "A NodePool's winddown annotation cannot be used",
    explanation: EXPLANATION,
    needs: Needs::NodePools,
    check,
};

const EXPLANATION: &str = "\
The controller passes over a NodePool whose annotations it cannot use, so Karpenter drains those nodes with no time
kept for critical pods. Write one of these:

```yaml
metadata:
  annotations:
    winddown/termination-grace-period-critical-pods: 15s
    winddown/priority-phases: 0:60,2000000000:20
```";

fn check(scope: &Scope) -> Vec<Finding> {
    scope.pools(&RULE).filter_map(finding).collect()
}

fn finding(pool: &NodePool) -> Option<Finding> {
    let fault = Policy::of_node_pool(
        &pool.meta.annotations,
        pool.spec.template.spec.termination_grace_period,
    )
    .err()?;
    let message = format!(
        "The controller passes over the NodePool {}: {fault}.",
        pool.meta.name
    );
    Some(Finding {
        objects: vec![format!("NodePool/{}", pool.meta.name)],
        places: vec![pool.origin.at("/metadata/annotations").entry(fault.key())],
        ..RULE.finding(message)
    })
}
