//! One soft eviction can hold up all others for minutes.

use super::{Rule, Severity};

pub const RULE: Rule = Rule {
    name: "eviction-grace-too-long",
    area: "Eviction",
    severity: Severity::Warning,
    summary: "One soft eviction can hold up all others for minutes",
    explanation: EXPLANATION,
};

const EXPLANATION: &str = "\
The kubelet evicts one pod at a time and waits for it. Meanwhile it acts on no threshold, not even a hard one, so
the kernel's OOM killer or a full disk may come first. The rule fires when one pod can take more than 300 s.

```yaml
evictionMaxPodGracePeriod: 300
```

Before Kubernetes 1.32 every pod gets this time, even one that asked for less. `--fix` lowers it to 300 s.";
