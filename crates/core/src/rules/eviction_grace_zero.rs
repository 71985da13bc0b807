//! A soft eviction is as abrupt as a hard one.

use super::{Rule, Severity};

pub const RULE: Rule = Rule {
    name: "eviction-grace-zero",
    area: "Eviction",
    severity: Severity::Warning,
    summary: "A soft eviction is as abrupt as a hard one",
    explanation: EXPLANATION,
};

const EXPLANATION: &str = "\
`evictionSoftGracePeriod` is how long a threshold must be met before the kubelet acts. The time that the pod then
gets is `evictionMaxPodGracePeriod`, which defaults to 0. Since Kubernetes 1.30.7 that means 2 s.

```yaml
evictionSoft: {memory.available: 1Gi}
evictionSoftGracePeriod: {memory.available: 1m}
evictionMaxPodGracePeriod: 60
```

`--fix` writes the longest grace that an evictable pod asks for, kept between 30 s and 300 s.";
