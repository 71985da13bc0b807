//! The node's kubelet may have settings that were not read.

use super::{Finding, Needs, Rule, Scope, Severity};

pub const RULE: Rule = Rule {
    name: "kubelet-not-understood",
    area: "Kubelet",
    severity: Severity::Warning,
    summary: "The node's kubelet may have settings that were not read",
    explanation: EXPLANATION,
    needs: Needs::Host,
    check,
};

const EXPLANATION: &str = "\
`check --host` takes the kubelet's flags from its process, or else from its systemd unit. If the unit only starts a
script, or names an environment file that is missing, the flags are unknown, and so are the files that they name. The
other rules can then miss a fault. Run the check while the kubelet is running, or check the settings that it reports:

```sh
kubectl get --raw /api/v1/nodes/worker-1/proxy/configz | winddown check -f -
```

This rule needs `--host`.";

fn check(scope: &Scope) -> Vec<Finding> {
    let finding = |why| {
        Finding {
        help: "run this on the node while its kubelet is running, or run `winddown check` on the cluster".into(),
        ..RULE.finding(format!("The kubelet's settings are not known for sure: {why}."))
    }
    };
    scope
        .host
        .and_then(|it| it.doubt.as_ref())
        .map(finding)
        .into_iter()
        .collect()
}
