//! One report for a repository whose environments were each checked on their own.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Finding, Report, budget_without_workload};
use crate::wording::some_of;

/// A fault that several environments share is one finding, which names them all.
pub fn combine(reports: Vec<Report>) -> Report {
    let is_general = |it: &String| reports.iter().all(|report| report.general.contains(it));
    let mut seen = FxHashSet::default();
    let assumptions = reports.iter().flat_map(|report| {
        report
            .assumptions
            .iter()
            .filter(|it| !report.general.contains(it) || is_general(it))
    });
    let mut assumptions = Vec::from_iter(assumptions.filter(|it| seen.insert(*it)).cloned());

    let budgets = || reports.iter().flat_map(|it| &it.budgets);
    let used: FxHashSet<String> = budgets().filter(|it| it.1).map(|it| it.0.clone()).collect();
    let mut idle = BTreeSet::from_iter(
        budgets()
            .map(|it| it.0.clone())
            .filter(|it| !used.contains(it)),
    );

    let (mut findings, mut positions) = (Vec::<Finding>::new(), FxHashMap::default());
    for finding in reports.into_iter().flat_map(|it| it.findings) {
        if finding.rule == budget_without_workload::RULE.name {
            // A budget that all environments share may be meant for one of them.
            if finding.environments.is_empty() && used.contains(&finding.objects[0]) {
                continue;
            }
            idle.remove(&finding.objects[0]);
        }
        let place = finding
            .places
            .first()
            .map(|it| (it.source.name.clone(), it.range.start, it.pointer.clone()));
        let at = *positions
            .entry((finding.key(), finding.severity, place))
            .or_insert(findings.len());
        match findings.get_mut(at) {
            Some(first) => first.environments.extend(finding.environments),
            None => findings.push(finding),
        }
    }
    findings.sort_by_key(|it| it.severity);
    if !idle.is_empty() {
        assumptions.push(format!(
            "No pod in the input belongs to {}, so it is unknown whether an eviction would be allowed.",
            some_of(idle)
        ));
    }
    Report {
        findings,
        assumptions,
        ..Report::default()
    }
}
