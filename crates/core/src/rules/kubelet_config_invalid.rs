//! The kubelet refuses to start with these settings.

use super::{Rule, Severity};

pub const RULE: Rule = Rule {
    name: "kubelet-config-invalid",
    area: "Kubelet",
    severity: Severity::Error,
    summary: "The kubelet refuses to start with these settings",
    explanation: EXPLANATION,
};

const EXPLANATION: &str = "\
The kubelet validates its settings after it has merged its file, drop-ins and flags, and exits on the first fault. A
running kubelet does not reload, so the node is lost at its next restart, long after the edit.

The usual causes are a critical period longer than the total, the priority list together with the two durations, a
duration without a unit, and a soft threshold without a grace period. A drop-in that adds the list must also zero
the durations:

```yaml
shutdownGracePeriod: 0s
shutdownGracePeriodCriticalPods: 0s
shutdownGracePeriodByPodPriority:
- {priority: 0, shutdownGracePeriodSeconds: 20}
- {priority: 2000000000, shutdownGracePeriodSeconds: 10}
```

Only shutdown and eviction settings are validated. Other rules pass over a configuration until it is valid.";
