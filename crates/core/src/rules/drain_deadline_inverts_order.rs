//! Karpenter's deadline stops critical pods before ordinary ones have gone.

use super::{Rule, Severity};

pub const RULE: Rule = Rule {
    name: "drain-deadline-inverts-order",
    area: "Order",
    severity: Severity::Warning,
    summary: "Karpenter's deadline stops critical pods before ordinary ones have gone",
    explanation: EXPLANATION,
};

const EXPLANATION: &str = "\
Karpenter drains ordinary pods first. But with a `terminationGracePeriod`, it deletes each pod as soon as only that
pod's own grace is left, whatever its class. A critical pod with a long grace is then the first to go.

Make the period at least the longest ordinary grace plus the longest critical one, or shorten the critical pod's
grace:

```yaml
spec:
  template:
    spec:
      terminationGracePeriod: 10m
```

Pods that tolerate Karpenter's taint are not drained, and do not count.";
