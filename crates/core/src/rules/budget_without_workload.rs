//! A disruption budget allows nothing, whichever pods it comes to select.

use super::{Finding, Needs, Rule, Scope, Severity};
use crate::model::{Amount, Budget};

pub const RULE: Rule = Rule {
    name: "budget-without-workload",
    area: "Budgets",
    severity: Severity::Warning,
    summary: "A disruption budget allows nothing, and its workload is not in the input",
    explanation: EXPLANATION,
    needs: Needs::Nothing,
    check,
};

const EXPLANATION: &str = "\
A repository often holds a PodDisruptionBudget (PDB) for pods that a HelmRelease or an operator makes. With
`maxUnavailable: 0` or `minAvailable: 100%`, it refuses every eviction however many pods there are. Allow one
disruption:

```yaml
spec:
  maxUnavailable: 1
```

On a live cluster, a PDB that selects no pod is not reported. One that selects some is left to `budget-never-allows`.";

fn check(scope: &Scope) -> Vec<Finding> {
    let may_lack_pods =
        |it: &Budget| !it.meta.is_admitted() || !scope.snapshot.collected.contains("Pod");
    let budgets = scope.snapshot.budgets.iter().zip(scope.pods_by_budget());
    budgets
        .filter(|(it, pods)| {
            pods.is_empty() && may_lack_pods(it) && !scope.ignores_object(&RULE, &it.meta)
        })
        .filter_map(|it| finding(it.0))
        .collect()
}

fn finding(budget: &Budget) -> Option<Finding> {
    budget
        .spec
        .selector
        .as_ref()
        .filter(|_| budget.meta.owner.is_none())?;
    let (field, amount) = match (budget.spec.max_unavailable, budget.spec.min_available) {
        (Some(it @ (Amount::Pods(0) | Amount::Percent(0))), _) => ("maxUnavailable", it),
        (None, Some(it @ Amount::Percent(100))) => ("minAvailable", it),
        _ => return None,
    };
    Some(Finding {
        objects: vec![budget.object_name()],
        help: format!("replace {field} with"),
        lines: vec!["maxUnavailable: 1".into()],
        places: vec![budget.origin.at("/spec").entry(field)],
        ..RULE.finding(format!(
            "The budget {} has {field}: {amount}, so it will let none of its pods be evicted. They are not in the input.",
            budget.meta.key()
        ))
    })
}
