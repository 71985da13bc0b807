//! One soft eviction can hold up all others for minutes.

use super::{
    Finding, Needs, Rule, Scope, Setup, Severity,
    soft_eviction::{self, LONGEST_FAIR_SECONDS},
};
use crate::{
    model::Pod,
    plan::eviction::{GraceRule, MAX_GRACE_FIELD},
};

pub const RULE: Rule = Rule {
    name: "eviction-grace-too-long",
    area: "Eviction",
    severity: Severity::Warning,
    summary: "One soft eviction can hold up all others for minutes",
    explanation: EXPLANATION,
    needs: Needs::Kubelet,
    check,
};

const EXPLANATION: &str = "\
The kubelet evicts one pod at a time and waits for it. Meanwhile it acts on no threshold, not even a hard one, so
the kernel's OOM killer or a full disk may come first. The rule fires when one pod can take more than 300 s.

```yaml
evictionMaxPodGracePeriod: 300
```

Before Kubernetes 1.32 every pod gets this time, even one that asked for less. `--fix` lowers it to 300 s.";

fn check(scope: &Scope) -> Vec<Finding> {
    let is_long = |setup: &&Setup| i64::from(setup.config().eviction_max_pod_grace_period) > LONGEST_FAIR_SECONDS;
    soft_eviction::findings(scope, &RULE, scope.setups(&RULE).filter(is_long), |setup, longest| {
        let harm = "Meanwhile the kubelet evicts no other pod, even at a hard threshold";
        let seconds = GraceRule::soft(setup.config(), setup.version).pod_seconds(longest.unwrap_or(&Pod::default()));
        let (severity, message) = if seconds > LONGEST_FAIR_SECONDS {
            let pod = longest.map_or("any pod", Pod::family_name);
            (Severity::Warning, format!("The soft eviction of {pod} can take {seconds} s. {harm}."))
        } else {
            let cap = setup.config().eviction_max_pod_grace_period;
            (
                Severity::Note,
                format!("{MAX_GRACE_FIELD} lets a soft eviction take {cap} s, should a pod ask for it. {harm}."),
            )
        };
        (severity, message, LONGEST_FAIR_SECONDS)
    })
}
