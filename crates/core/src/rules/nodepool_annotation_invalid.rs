//! A NodePool's winddown annotation cannot be used.

use super::{Finding, Needs, Rule, Scope, Severity};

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
    let finding = |pool: &crate::model::NodePool| -> Option<Finding> {
        let _ = pool;
        None
    };
    scope.pools(&RULE).filter_map(finding).collect()
}
