//! The kubelet does not stop pods when the node shuts down.

use super::{Rule, Severity};

pub const RULE: Rule = Rule {
    name: "graceful-shutdown-off",
    area: "Shutdown",
    severity: Severity::Warning,
    summary: "The kubelet does not stop pods when the node shuts down",
    explanation: EXPLANATION,
};

const EXPLANATION: &str = "\
The feature gate is on by default, but both periods default to zero, which turns the feature off. Pods are then
killed with the rest of the system: no preStop hook, no order, and the API shows them as Running on a dead node.

```yaml
shutdownGracePeriod: 30s
shutdownGracePeriodCriticalPods: 10s
```

`--fix` writes these values. Before you go above 30 s, see `logind-limit-too-low`. Where `winddown agent` stops the
pods in the kubelet's place, `--host` sees its lock and stays quiet; elsewhere, ignore this rule for those nodes.";
