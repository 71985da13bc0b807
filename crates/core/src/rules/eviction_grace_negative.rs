//! A negative evictionMaxPodGracePeriod kills pods at once.

use super::{Rule, Severity};

pub const RULE: Rule = Rule {
    name: "eviction-grace-negative",
    area: "Eviction",
    severity: Severity::Error,
    summary: "A negative evictionMaxPodGracePeriod kills pods at once",
    explanation: EXPLANATION,
};

const EXPLANATION: &str = "\
The kubelet's help says that a negative value defers to each pod's own grace. No version does that: a pod evicted
under a soft threshold gets 2 s, or 1 s before Kubernetes 1.28. Write the cap that you mean:

```yaml
evictionMaxPodGracePeriod: 60
```

`--fix` writes the longest grace that an evictable pod asks for, kept between 30 s and 300 s.";
