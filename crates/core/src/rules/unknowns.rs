//! Which rules cannot judge an object while one of its values is unknown.

use super::*;
use crate::{model::UnknownValue, wording::some_of};

fn rules_that_need(value: &UnknownValue) -> Vec<&'static str> {
    let rules: &[Rule] = match value.key() {
        _ if value.is_size() => &[
            budget_never_allows::RULE,
            drain_takes_service_down::RULE,
            no_budget::RULE,
        ],
        "minAvailable" | "maxUnavailable" => &[
            budget_never_allows::RULE,
            budget_without_workload::RULE,
            budget_shifts_preemption::RULE,
        ],
        "terminationGracePeriodSeconds" | "seconds" => {
            &[grace_cut_short::RULE, prestop_exceeds_grace::RULE]
        }
        "priorityClassName" | "priority" => &[
            provider_stops_first::RULE,
            grace_cut_short::RULE,
            budget_shifts_preemption::RULE,
        ],
        "activeDeadlineSeconds" => &[drain_restarts_job::RULE],
        _ => &[],
    };
    rules.iter().map(|it| it.name).collect()
}

/// The rules that need a size look at it themselves, since some budgets refuse at every size.
pub(super) fn undermine(snapshot: &Snapshot, finding: &Finding) -> bool {
    let mut values = finding
        .objects
        .iter()
        .flat_map(|it| snapshot.unknown_values_of(it));
    values.any(|it| !it.is_size() && rules_that_need(it).contains(&finding.rule))
}

/// One for each value that a selected rule needs.
pub(super) fn sentences(snapshot: &Snapshot, selected: &[&Rule]) -> Vec<String> {
    let sentence = |value| {
        let mut names = rules_that_need(value);
        names.retain(|name| selected.iter().any(|it| it.name == *name));
        (!names.is_empty()).then(|| format!("{value} So it is not checked for {}.", some_of(names)))
    };
    snapshot
        .unknown_values
        .iter()
        .filter_map(sentence)
        .collect()
}
