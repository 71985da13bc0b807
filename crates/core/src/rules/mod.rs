//! Faults that winddown finds, one file each.
//!
//! A rule reads a [`Scope`], in which replicas are folded into [`ReplicaGroup`]s and nodes into
//! [`Setup`]s. Findings with one message are merged afterwards, so a rule that leaves node names
//! out of its message reports each cause once.

mod baseline;
mod budget_never_allows;
mod budget_shifts_preemption;
mod budget_without_workload;
mod budgets_overlap;
mod critical_pods_get_no_time;
mod drain_deadline_inverts_order;
mod drain_restarts_job;
mod drain_takes_service_down;
mod edit;
mod environments;
mod eviction_defaults_dropped;
mod eviction_grace_negative;
mod eviction_grace_too_long;
mod eviction_grace_zero;
mod fix;
mod grace_cut_short;
mod graceful_shutdown_off;
mod host;
mod kubelet_config_invalid;
mod kubelet_config_unknown_key;
mod kubelet_not_understood;
mod logind_limit_too_low;
mod needs;
mod no_budget;
mod nodepool_annotation_invalid;
mod prestop_exceeds_grace;
mod provider_stops_first;
mod reboot_skips_logind;
mod replica_group;
mod replicas_on_one_node;
mod run_left_unfinished;
mod scope;
mod served;
mod setup;
mod shutdown_exceeds_notice;
mod shutdown_lock_not_held;
mod soft_eviction;
mod static_pod_mirror_refused;
mod static_pod_priority_ignored;
mod static_pod_stray_file;
mod unknowns;

pub use baseline::{Baseline, BaselineMatch};
pub use edit::*;
pub use environments::combine;
pub use fix::*;
pub use host::*;
use needs::Needs;
use rayon::prelude::*;
use replica_group::ReplicaGroup;
use scope::Scope;
use setup::Setup;

pub use crate::{edit::*, finding::*};
use crate::{
    model::{Meta, Node, Snapshot},
    wording::NotFound,
};

/// Rule names separated by commas, or `*`.
pub const IGNORE_ANNOTATION: &str = "winddown/ignore";

pub struct Rule {
    pub name: &'static str,
    pub area: &'static str,
    /// The gravest that its findings can be.
    pub severity: Severity,
    /// One line, without a full stop.
    pub summary: &'static str,
    /// Markdown: paragraphs and fenced code.
    pub explanation: &'static str,
    needs: Needs,
    check: fn(&Scope) -> Vec<Finding>,
}

/// Causes come before their effects, which is the order in which fixes are tried.
pub static RULES: [Rule; 30] = [
    kubelet_config_invalid::RULE,
    kubelet_not_understood::RULE,
    kubelet_config_unknown_key::RULE,
    static_pod_priority_ignored::RULE,
    static_pod_mirror_refused::RULE,
    static_pod_stray_file::RULE,
    graceful_shutdown_off::RULE,
    critical_pods_get_no_time::RULE,
    shutdown_exceeds_notice::RULE,
    logind_limit_too_low::RULE,
    shutdown_lock_not_held::RULE,
    reboot_skips_logind::RULE,
    provider_stops_first::RULE,
    drain_deadline_inverts_order::RULE,
    nodepool_annotation_invalid::RULE,
    grace_cut_short::RULE,
    prestop_exceeds_grace::RULE,
    eviction_grace_negative::RULE,
    eviction_grace_zero::RULE,
    eviction_grace_too_long::RULE,
    eviction_defaults_dropped::RULE,
    budget_never_allows::RULE,
    budget_without_workload::RULE,
    budgets_overlap::RULE,
    budget_shifts_preemption::RULE,
    drain_takes_service_down::RULE,
    replicas_on_one_node::RULE,
    no_budget::RULE,
    drain_restarts_job::RULE,
    run_left_unfinished::RULE,
];

impl Rule {
    pub fn named(name: &str) -> Result<&'static Self, NotFound> {
        let found = RULES.iter().find(|rule| rule.name == name);
        found.ok_or_else(|| NotFound::among("rule", name, RULES.iter().map(|rule| rule.name)))
    }

    fn finding(&self, message: String) -> Finding {
        Finding::new(self.name, self.severity, message)
    }

    fn is_ignored_by(&self, meta: &Meta) -> bool {
        ignored_names(meta).any(|name| name == self.name || name == "*")
    }
}

fn ignored_names(meta: &Meta) -> impl Iterator<Item = &str> {
    let names = meta
        .annotations
        .value(IGNORE_ANNOTATION)
        .into_iter()
        .flat_map(|list| list.split([',', ' ', '\n']));
    names.filter(|name| !name.is_empty())
}

/// The answer of `winddown check`.
#[derive(Clone, Debug, Default)]
pub struct Report {
    /// The gravest first.
    pub findings: Vec<Finding>,
    pub assumptions: Vec<String>,
    /// Those of the assumptions that say what the input lacks.
    general: Vec<String>,
    /// Each budget of a manifest, with whether it selects a pod.
    budgets: Vec<(String, bool)>,
}

impl Report {
    pub fn has_any(&self, severity: Severity) -> bool {
        self.findings.iter().any(|it| it.severity <= severity)
    }
}

pub fn check(snapshot: &Snapshot, host: Option<&Host>, rules: &[&Rule]) -> Report {
    let nodes: Vec<&Node> = snapshot.nodes.iter().collect();
    let scope = Scope::new(snapshot, &nodes, host);
    // Rules run in parallel, and a thread that waits for this could be handed one that asks again.
    scope.pods_by_budget();
    let mut findings = run(&scope, rules);
    findings.retain(|it| !unknowns::undermine(snapshot, it));
    let loaded = snapshot.assumptions.iter().map(ToString::to_string);
    let general = needs::unmet(&scope, rules);
    let assumptions = [
        loaded.collect(),
        unknowns::sentences(snapshot, rules),
        general.clone(),
        scope.faulty_annotations(),
    ]
    .concat();
    let budgets = snapshot.budgets.iter().zip(scope.pods_by_budget());
    let budgets = budgets
        .filter(|it| !it.0.meta.is_admitted())
        .map(|(it, pods)| (it.object_name(), !pods.is_empty()));
    Report {
        findings,
        assumptions,
        general,
        budgets: budgets.collect(),
    }
}

/// The findings that are shown under the shutdown plan of these nodes.
pub fn for_shutdown(snapshot: &Snapshot, nodes: &[&Node]) -> Vec<Finding> {
    run(
        &Scope::new(snapshot, nodes, None),
        &[
            &static_pod_priority_ignored::RULE,
            &static_pod_mirror_refused::RULE,
        ],
    )
}

fn run(scope: &Scope, rules: &[&Rule]) -> Vec<Finding> {
    let able = rules.par_iter().filter(|rule| rule.needs.is_met(scope));
    let mut findings: Vec<Finding> = able
        .flat_map_iter(|rule| merged((rule.check)(scope)))
        .collect();
    findings.sort_by_key(|finding| finding.severity);
    findings
}
