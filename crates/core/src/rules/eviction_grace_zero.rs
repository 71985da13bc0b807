//! A soft eviction is as abrupt as a hard one.

use super::{Finding, Needs, Rule, Scope, Setup, Severity, soft_eviction};
use crate::{model::Behaviour, plan::eviction::MAX_GRACE_FIELD};

pub const RULE: Rule = Rule {
    name: "eviction-grace-zero",
    area: "Eviction",
    severity: Severity::Warning,
    summary: "A soft eviction is as abrupt as a hard one",
    explanation: EXPLANATION,
    needs: Needs::Kubelet,
    check,
};

const EXPLANATION: &str = "\
`evictionSoftGracePeriod` is not the time that a pod gets to stop. It is how long a threshold must be met before the
kubelet evicts. The pod's time comes from `evictionMaxPodGracePeriod`, which defaults to 0. Since Kubernetes 1.30.7,
that default gives the pod 2 s. Set both:

```yaml
evictionSoft: {memory.available: 1Gi}
evictionSoftGracePeriod: {memory.available: 1m}
evictionMaxPodGracePeriod: 60
```

`--fix` uses the longest grace period of any evictable pod, but at least 30 s and at most 300 s.";

fn check(scope: &Scope) -> Vec<Finding> {
    let is_abrupt = |setup: &&Setup| {
        setup.config().eviction_max_pod_grace_period == 0
            && setup.version.has(Behaviour::ZeroGraceIsImmediate)
            && !setup.kubelet.is_partial
    };
    soft_eviction::findings(
        scope,
        &RULE,
        scope.setups(&RULE).filter(is_abrupt),
        |_, longest| {
            let message = format!(
                "A soft eviction gives every pod 2 s, as a hard one does, because {MAX_GRACE_FIELD} is 0, its default.{}",
                soft_eviction::request_of(longest),
            );
            (
                Severity::Warning,
                message,
                soft_eviction::fair_seconds(longest),
            )
        },
    )
}
