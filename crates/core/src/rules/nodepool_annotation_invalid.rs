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
The winddown controller ignores a NodePool's annotations if they are invalid. Karpenter then drains that pool's
nodes with no time reserved for critical pods. Use one of these two annotations, not both:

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
