//! The kubelet does not stop pods when the node shuts down.

use super::{Finding, Host, Needs, Rule, Scope, Setup, Severity};
use crate::model::kubelet::{BY_PRIORITY_FIELD, CRITICAL_FIELD, KOPS_VPC_SOURCE, TOTAL_FIELD};

pub const RULE: Rule = Rule {
    name: "graceful-shutdown-off",
    area: "Shutdown",
    severity: Severity::Warning,
    summary: "The kubelet does not stop pods when the node shuts down",
    explanation: EXPLANATION,
    needs: Needs::Kubelet,
    check,
};

const EXPLANATION: &str = "\
Graceful node shutdown is off unless you give it time: its feature gate is on by default, but both of its durations
default to zero. Pods are then killed with the rest of the system, in no particular order and without running their
preStop hooks. The API still shows them as Running after the node is off. To turn it on:

```yaml
shutdownGracePeriod: 30s
shutdownGracePeriodCriticalPods: 10s
```

`--fix` writes these values. Before you set more than 30 s, read `logind-limit-too-low`.

These settings have no flags. A kubelet that has only flags, as on AKS and MicroK8s, needs a `--config` file, which also
changes its defaults for authentication and authorization. `sudo winddown agent --install` needs no change to the
kubelet. `check --host` does not report this rule while the agent would stop the pods. Without `--host`, winddown cannot
see the agent, so ignore the rule for those nodes.";

fn check(scope: &Scope) -> Vec<Finding> {
    if scope.host.is_some_and(Host::agent_stops_pods) {
        return Vec::new();
    }
    let is_off =
        |setup: &&Setup| setup.bands.is_none() && !setup.kubelet.is_partial && !setup.is_windows();
    scope.setups(&RULE).filter(is_off).map(finding).collect()
}

fn finding(setup: &Setup) -> Finding {
    let harm =
        "Pods are killed with the rest of the system, in no order and without their preStop hooks";
    if setup.config().gate("GracefulNodeShutdown") == Some(false) {
        let message = format!(
            "Graceful shutdown is off: the feature gate GracefulNodeShutdown is false. {harm}."
        );
        let help = format!("turn the gate on, and set {TOTAL_FIELD} and {CRITICAL_FIELD}");
        return Finding {
            help,
            ..setup.finding(&RULE, "featureGates", message)
        };
    }
    if setup.kubelet.describe_source(TOTAL_FIELD) == KOPS_VPC_SOURCE {
        let message = format!(
            "Graceful shutdown is off: kOps turns it off with Amazon VPC networking. {harm}."
        );
        return Finding {
            help: "run `sudo winddown agent --install` on the nodes".into(),
            ..setup.finding(&RULE, "", message)
        };
    }
    let message =
        format!("Graceful shutdown is off: {TOTAL_FIELD} is zero, as it is by default. {harm}.");
    let mut keys = setup
        .kubelet
        .layers
        .iter()
        .flat_map(|layer| layer.values.keys());
    let is_mistyped = |key: &&String| {
        key.to_lowercase().contains("shutdown")
            && ![TOTAL_FIELD, CRITICAL_FIELD, BY_PRIORITY_FIELD].contains(&key.as_str())
    };
    // Values of winddown's choice must not stand in for those that the user meant.
    if let Some(key) = keys.find(is_mistyped) {
        return Finding {
            help: format!("correct the key {key}"),
            ..setup.finding(&RULE, key, message)
        };
    }
    // No common logind drop-in allows less than 30 s.
    let values = [(TOTAL_FIELD, "30s".into()), (CRITICAL_FIELD, "10s".into())];
    setup
        .finding(&RULE, TOTAL_FIELD, message)
        .mended_by(setup, &values)
}
