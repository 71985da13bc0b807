//! The shutdown phase of critical pods lasts 0 s.

use super::{Rule, Severity};

pub const RULE: Rule = Rule {
    name: "critical-pods-get-no-time",
    area: "Shutdown",
    severity: Severity::Error,
    summary: "The shutdown phase of critical pods lasts 0 s",
    explanation: EXPLANATION,
};

const EXPLANATION: &str = "\
`shutdownGracePeriodCriticalPods` is the part of the total that is kept for critical pods, and it defaults to zero.
The kubelet then signals etcd, the network plugin and the storage drivers, and lets the machine power off in the
same instant. An entry of 0 s in `shutdownGracePeriodByPodPriority` does the same.

```yaml
shutdownGracePeriod: 60s
shutdownGracePeriodCriticalPods: 20s
```

`--fix` gives critical pods a third of the total.";
