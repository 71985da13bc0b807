//! Every replica of a workload runs on the same node.

use super::{Finding, Needs, Rule, Scope, Severity, served::Served};

pub const RULE: Rule = Rule {
    name: "replicas-on-one-node",
    area: "Availability",
    severity: Severity::Warning,
    summary: "Every replica of a workload runs on the same node",
    explanation: EXPLANATION,
    needs: Needs::Pods,
    check,
};

const EXPLANATION: &str = "\
The scheduler only prefers to spread replicas, and never moves them afterwards. When they share a node, its shutdown
or failure stops them all, and so does a drain unless a PodDisruptionBudget (PDB) holds it back. Restart the workload
to spread it, and keep it spread:

```yaml
topologySpreadConstraints:
  - {maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {app: web}}}
```

With a PDB, the finding is a note. The rule needs a live cluster or a dump with more than one node.";

fn check(scope: &Scope) -> Vec<Finding> {
    let finding = |served: &Served| {
        let node = served.only_node(scope)?;
        let (severity, event, more) = match served.has_budget {
            true => (Severity::Note, "a shutdown", ""),
            false => (
                Severity::Warning,
                "a drain or a shutdown",
                ", and give them a PodDisruptionBudget",
            ),
        };
        let message = format!(
            "All {} replicas of {} run on {node}, so {event} of that node stops them together.",
            served.pods.len(),
            served.pods[0].family()
        );
        Some(Finding {
            severity,
            help: format!(
                "spread them with a topology spread constraint on kubernetes.io/hostname{more}"
            ),
            ..served.finding(scope, &RULE, message)
        })
    };
    scope.served(&RULE).filter_map(finding).collect()
}
