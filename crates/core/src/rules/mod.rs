//! Faults that winddown finds, one file each.
//!
//! A rule reads a [`Scope`], in which replicas are folded into [`ReplicaGroup`]s and nodes into
//! [`Setup`]s. Findings with one message are merged afterwards, so a rule that leaves node names
//! out of its message reports each cause once.

mod budget_never_allows;
mod budget_shifts_preemption;
mod budgets_overlap;
mod critical_pods_get_no_time;
mod drain_deadline_inverts_order;
mod edit;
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
mod nodepool_annotation_invalid;
mod prestop_exceeds_grace;
mod provider_stops_first;
mod reboot_skips_logind;
mod replica_group;
mod run_left_unfinished;
mod scope;
mod setup;
mod shutdown_exceeds_notice;
mod shutdown_lock_not_held;
mod soft_eviction;
mod static_pod_mirror_refused;
mod static_pod_priority_ignored;
mod static_pod_stray_file;

pub use edit::*;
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
pub static RULES: [Rule; 25] = [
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
    budgets_overlap::RULE,
    budget_shifts_preemption::RULE,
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
#[derive(Clone, Debug)]
pub struct Report {
    /// The gravest first.
    pub findings: Vec<Finding>,
    pub assumptions: Vec<String>,
}

impl Report {
    pub fn has_errors(&self) -> bool {
        self.findings
            .iter()
            .any(|finding| finding.severity == Severity::Error)
    }
}

pub fn check(snapshot: &Snapshot, host: Option<&Host>, rules: &[&Rule]) -> Report {
    let nodes: Vec<&Node> = snapshot.nodes.iter().collect();
    let scope = Scope::new(snapshot, &nodes, host);
    let assumptions = [
        snapshot.assumption_sentences(),
        needs::unmet(&scope, rules),
        scope.faulty_annotations(),
    ]
    .concat();
    Report {
        findings: run(&scope, rules),
        assumptions,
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
