//! Several replicas have no disruption budget.

use super::{Finding, Needs, Rule, Scope, Severity, served::Served};

pub const RULE: Rule = Rule {
    name: "replicas-without-budget",
    area: "Availability",
    severity: Severity::Note,
    summary: "A workload has several replicas and no disruption budget",
    explanation: EXPLANATION,
    needs: Needs::Pods,
    check,
};

const EXPLANATION: &str = "\
Without a PodDisruptionBudget (PDB), a drain does not wait for a replacement before it evicts the next replica. An
upgrade that goes from node to node can then stop them all. Add one:

```yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app: web}}
```

The rule does not judge a dump in which PDBs were not listed.";

fn check(scope: &Scope) -> Vec<Finding> {
    let are_listed = scope.snapshot.collected.contains("PodDisruptionBudget");
    let is_seen = |it: &Served| {
        are_listed
            || !it
                .workload
                .map_or(&it.pods[0].meta, |it| &it.meta)
                .is_admitted()
    };
    let finding = |it: &Served| {
        let message = format!(
            "{} has {} replicas, and no disruption budget in the input selects them, so drains can stop them all at once.",
            it.pods[0].family(),
            it.replicas
        );
        Finding {
            help: "add a PodDisruptionBudget with maxUnavailable: 1".into(),
            ..it.finding(scope, &RULE, message)
        }
    };
    let served = scope.served(&RULE);
    served
        .filter(|it| {
            it.replicas > 1 && !it.has_budget && is_seen(it) && it.only_node(scope).is_none()
        })
        .map(finding)
        .collect()
}
