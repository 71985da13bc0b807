//! The kubelet ignores a key of its configuration.

use super::{Rule, Severity};

pub const RULE: Rule = Rule {
    name: "kubelet-config-unknown-key",
    area: "Kubelet",
    severity: Severity::Warning,
    summary: "The kubelet ignores a key of its configuration",
    explanation: EXPLANATION,
};

const EXPLANATION: &str = "\
An unknown key costs one line in the kubelet's log, and the setting keeps its default. Keys are case-sensitive.

```yaml
shutdownGracePeriodSeconds: 60  # ignored
shutdownGracePeriod: 60s        # read
```

A key that resembles no known one is a note, as it may come from a newer Kubernetes. `--fix` renames a key that is a
slip of one or two letters.";
