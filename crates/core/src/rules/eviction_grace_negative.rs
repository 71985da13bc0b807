//! A negative evictionMaxPodGracePeriod kills pods at once.

use super::{Finding, Needs, Rule, Scope, Setup, Severity, soft_eviction};
use crate::plan::{eviction::MAX_GRACE_FIELD, stopping};

pub const RULE: Rule = Rule {
    name: "eviction-grace-negative",
    area: "Eviction",
    severity: Severity::Error,
    summary: "A negative evictionMaxPodGracePeriod kills pods at once",
    explanation: EXPLANATION,
    needs: Needs::Kubelet,
    check,
};

const EXPLANATION: &str = "\
The kubelet's help says that a negative `evictionMaxPodGracePeriod` gives each pod its own grace period, but no
version does that. A pod evicted at a soft threshold gets 2 s, or 1 s before Kubernetes 1.28. Set a positive limit
instead:

```yaml
evictionMaxPodGracePeriod: 60
```

`--fix` uses the longest grace period of any evictable pod, but at least 30 s and at most 300 s.";

fn check(scope: &Scope) -> Vec<Finding> {
    let is_negative = |setup: &&Setup| setup.config().eviction_max_pod_grace_period < 0;
    soft_eviction::findings(
        scope,
        &RULE,
        scope.setups(&RULE).filter(is_negative),
        |setup, longest| {
            let message = format!(
                "{MAX_GRACE_FIELD} is {}, so a soft eviction gives every pod {} s and not, as the kubelet's help says, its \
             own grace.{}",
                setup.config().eviction_max_pod_grace_period,
                stopping::runtime_seconds(1, setup.version),
                soft_eviction::request_of(longest),
            );
            (
                Severity::Error,
                message,
                soft_eviction::fair_seconds(longest),
            )
        },
    )
}
