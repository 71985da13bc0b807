//! A disruption budget refuses every eviction, even with all pods healthy.

use super::{Rule, Severity};

pub const RULE: Rule = Rule {
    name: "budget-never-allows",
    area: "Budgets",
    severity: Severity::Error,
    summary: "A disruption budget refuses every eviction, even with all pods healthy",
    explanation: EXPLANATION,
};

const EXPLANATION: &str = "\
A budget that needs as many pods as there are blocks every drain of their nodes. Percentages round up, so
`minAvailable: 80%` of four pods needs all four. Add a replica, or allow one disruption:

```yaml
spec:
  maxUnavailable: 1
```

It is a warning when the budget blocks only at an autoscaler's minimum, or when the manifest leaves `replicas` out.
Budgets that an operator lifts after a cordon, such as those of CloudNativePG, Longhorn, Rook and Strimzi, are
passed over. There is no automatic fix, as each choice costs money or availability.";
