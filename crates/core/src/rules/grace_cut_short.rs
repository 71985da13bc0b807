//! A shutdown gives a pod less time than it asks for.

use super::{Rule, Severity};

pub const RULE: Rule = Rule {
    name: "grace-cut-short",
    area: "Grace",
    severity: Severity::Warning,
    summary: "A shutdown gives a pod less time than it asks for",
    explanation: EXPLANATION,
};

const EXPLANATION: &str = "\
In a shutdown a pod gets its `terminationGracePeriodSeconds` or the length of its phase, whichever is less. Ordinary
pods have `shutdownGracePeriod` less `shutdownGracePeriodCriticalPods`. Lengthen the phase, lower the pod's grace,
or drain the node first. For a pod that asks for 300 s:

```yaml
shutdownGracePeriod: 320s
shutdownGracePeriodCriticalPods: 20s
```

The default grace of 30 s is not taken as a request, unless the pod's preStop hook sleeps through the whole phase or
the phase lasts 0 s.";
