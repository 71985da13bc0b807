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
The kubelet evicts one pod at a time, and waits for it to stop. While it waits it evicts nothing else, even at a
hard threshold, so the node can run out of memory or disk space. The rule warns if one eviction can take more than
300 s. `--fix` lowers the limit to that:

```yaml
evictionMaxPodGracePeriod: 300
```

Before Kubernetes 1.32, this value replaces each pod's grace period, even if the pod's own is shorter. On those
versions the rule also gives a note if the value is within 300 s but longer than any pod's own grace period.";

fn check(scope: &Scope) -> Vec<Finding> {
    let is_long = |setup: &&Setup| {
        i64::from(setup.config().eviction_max_pod_grace_period) > LONGEST_FAIR_SECONDS
    };
    let overshoots = |setup: &&Setup| {
        let rule = GraceRule::soft(setup.config(), setup.version);
        let pods = scope
            .replica_groups_under(&RULE, setup)
            .into_iter()
            .map(|at| scope.replica_groups[at].pod());
        let longest = pods
            .filter(|pod| !pod.is_critical_to_kubelet())
            .max_by_key(|pod| pod.grace_seconds());
        longest.is_some_and(|pod| rule.pod_seconds(pod) > pod.grace_seconds().max(1))
    };
    let setups = scope
        .setups(&RULE)
        .filter(|setup| is_long(setup) || overshoots(setup));
    soft_eviction::findings(scope, &RULE, setups, |setup, longest| {
        let harm = "Meanwhile the kubelet evicts no other pod, even at a hard threshold";
        let seconds = GraceRule::soft(setup.config(), setup.version)
            .pod_seconds(longest.unwrap_or(&Pod::default()));
        let (severity, message) = if seconds > LONGEST_FAIR_SECONDS {
            let pod = longest.map_or("any pod", Pod::family_name);
            (
                Severity::Warning,
                format!("The soft eviction of {pod} can take {seconds} s. {harm}."),
            )
        } else if let Some(pod) = longest.filter(|pod| seconds > pod.grace_seconds()) {
            let (name, asked) = (pod.family_name(), pod.grace_seconds());
            let message = format!(
                "{name} asks for {asked} s, and this kubelet's soft eviction gives it {seconds} s. {harm}."
            );
            return (Severity::Note, message, asked);
        } else {
            let cap = setup.config().eviction_max_pod_grace_period;
            (
                Severity::Note,
                format!(
                    "{MAX_GRACE_FIELD} lets a soft eviction take {cap} s, should a pod ask for it. {harm}."
                ),
            )
        };
        (severity, message, LONGEST_FAIR_SECONDS)
    })
}
