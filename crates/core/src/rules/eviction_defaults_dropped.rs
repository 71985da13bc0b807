//! Setting one hard threshold turns the other defaults off.

use super::{Rule, Severity};

pub const RULE: Rule = Rule {
    name: "eviction-defaults-dropped",
    area: "Eviction",
    severity: Severity::Warning,
    summary: "Setting one hard threshold turns the other defaults off",
    explanation: EXPLANATION,
};

const EXPLANATION: &str = "\
`evictionHard` replaces the defaults as a whole. A file that sets only `memory.available` leaves the node with no
disk threshold, and the reverse leaves it to the OOM killer. List every signal or, since Kubernetes 1.33, ask for
the rest:

```yaml
evictionHard: {memory.available: 500Mi}
mergeDefaultEvictionSettings: true
```

Write `0%` to turn a threshold off on purpose. The `imagefs` thresholds are not asked for, as most nodes have one
disk. `--fix` adds the missing defaults.";
