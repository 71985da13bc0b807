//! Several disruption budgets select one pod.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::{Finding, Needs, Rule, Scope, Severity};
use crate::{
    model::{Budget, Pod},
    wording::some_of,
};

pub const RULE: Rule = Rule {
    name: "budgets-overlap",
    area: "Budgets",
    severity: Severity::Error,
    summary: "Several disruption budgets select one pod",
    explanation: EXPLANATION,
    needs: Needs::Budgets,
    check,
};

const EXPLANATION: &str = "\
The Eviction API refuses to evict a pod that more than one PodDisruptionBudget (PDB) selects, even if they all allow
a disruption. `kubectl drain` then fails. An empty selector, `{}`, selects every pod in its namespace.

Delete one of the PDBs, or narrow its selector:

```yaml
spec:
  selector:
    matchLabels: {app: shop, component: web}
```";

fn check(scope: &Scope) -> Vec<Finding> {
    let (budgets, selected) = (&scope.snapshot.budgets, scope.pods_by_budget());
    let (mut first, mut shared) = (
        FxHashMap::default(),
        FxHashMap::<_, (&Pod, Vec<usize>)>::default(),
    );
    for (at, pods) in selected
        .iter()
        .enumerate()
        .filter(|(at, _)| !scope.ignores_object(&RULE, &budgets[*at].meta))
    {
        for &pod in pods {
            let earlier = *first.entry(std::ptr::from_ref(pod)).or_insert(at);
            if earlier != at && pod.is_drained() {
                shared
                    .entry(std::ptr::from_ref(pod))
                    .or_insert((pod, vec![earlier]))
                    .1
                    .push(at);
            }
        }
    }
    // The broadest budget is the cause: one that takes a whole namespace overlaps every other
    // there.
    let mut by_broadest = BTreeMap::<usize, (BTreeSet<usize>, BTreeMap<&str, &Pod>)>::new();
    for (pod, among) in shared
        .into_values()
        .filter(|(pod, _)| !scope.ignores(&RULE, pod))
    {
        let Some(&broadest) = among.iter().max_by_key(|at| selected[**at].len()) else {
            continue;
        };
        let (others, pods) = by_broadest.entry(broadest).or_default();
        others.extend(among.into_iter().filter(|at| *at != broadest));
        let kept = pods.entry(pod.family_name()).or_insert(pod);
        *kept = std::cmp::min_by_key(*kept, pod, |pod| &pod.meta.name);
    }
    let finding = |(broadest, (others, pods)): (usize, (BTreeSet<usize>, BTreeMap<&str, &Pod>))| {
        let all: Vec<&Budget> = [broadest]
            .iter()
            .chain(&others)
            .map(|at| &budgets[*at])
            .collect();
        let message = format!(
            "No pod of {} can be evicted, whatever the budgets allow: {} selects it too, beside {}.",
            some_of(pods.keys()),
            describe(all[0]),
            some_of(all[1..].iter().map(|budget| describe(budget))),
        );
        let managers = pods.values().map(|pod| pod.manager_name(scope.snapshot));
        Finding {
            objects: all
                .iter()
                .map(|budget| budget.object_name())
                .chain(managers)
                .collect(),
            help: format!("delete {}, or narrow its selector", all[0].meta.key()),
            places: all
                .iter()
                .map(|budget| budget.origin.at("/spec/selector"))
                .collect(),
            ..RULE.finding(message)
        }
    };
    by_broadest.into_iter().map(finding).collect()
}

/// With the labels that cause the overlap.
fn describe(budget: &Budget) -> String {
    let requirements = budget
        .spec
        .selector
        .iter()
        .flat_map(|selector| &selector.requirements);
    let labels: Vec<_> = requirements
        .map(|it| match (it.operator, &it.values[..]) {
            (crate::model::Operator::In, values) => format!("{}={}", it.key, values.join("|")),
            _ => it.key.to_string(),
        })
        .collect();
    format!(
        "{} ({})",
        budget.meta.key(),
        if labels.is_empty() {
            "every pod".to_owned()
        } else {
            labels.join(", ")
        }
    )
}
