//! A NodePool's winddown annotation cannot be used.

use super::{Rule, Severity};

pub const RULE: Rule = Rule {
    name: "nodepool-annotation-invalid",
    area: "Order",
    severity: Severity::Error,
    summary: "A NodePool's winddown annotation cannot be used",
    explanation: EXPLANATION,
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
