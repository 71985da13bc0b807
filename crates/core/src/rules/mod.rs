//! Faults that winddown finds, one file each.

mod budget_never_allows;
mod budget_shifts_preemption;
mod budgets_overlap;
mod critical_pods_get_no_time;
mod drain_deadline_inverts_order;
mod eviction_defaults_dropped;
mod eviction_grace_negative;
mod eviction_grace_too_long;
mod eviction_grace_zero;
mod finding;
mod grace_cut_short;
mod graceful_shutdown_off;
mod kubelet_config_invalid;
mod kubelet_config_unknown_key;
mod logind_limit_too_low;
mod nodepool_annotation_invalid;
mod prestop_exceeds_grace;
mod provider_stops_first;
mod shutdown_exceeds_notice;
mod shutdown_lock_not_held;
mod static_pod_mirror_refused;
mod static_pod_priority_ignored;
mod static_pod_stray_file;

pub use finding::*;

use crate::{
    model::{Node, Snapshot},
    wording::NotFound,
};

pub struct Rule {
    pub name: &'static str,
    pub area: &'static str,
    /// The gravest that its findings can be.
    pub severity: Severity,
    /// One line, without a full stop.
    pub summary: &'static str,
    /// Markdown: paragraphs and fenced code.
    pub explanation: &'static str,
}

/// Causes come before their effects, which is the order in which fixes are tried.
pub static RULES: [Rule; 22] = [
    kubelet_config_invalid::RULE,
    kubelet_config_unknown_key::RULE,
    static_pod_priority_ignored::RULE,
    static_pod_mirror_refused::RULE,
    static_pod_stray_file::RULE,
    graceful_shutdown_off::RULE,
    critical_pods_get_no_time::RULE,
    shutdown_exceeds_notice::RULE,
    logind_limit_too_low::RULE,
    shutdown_lock_not_held::RULE,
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
];

impl Rule {
    pub fn named(name: &str) -> Result<&'static Self, NotFound> {
        let found = RULES.iter().find(|rule| rule.name == name);
        found.ok_or_else(|| NotFound::among("rule", name, RULES.iter().map(|rule| rule.name)))
    }
}

/// The findings that are shown under the shutdown plan of these nodes.
pub fn for_shutdown(snapshot: &Snapshot, nodes: &[&Node]) -> Vec<Finding> {
    let mut findings = static_pod_priority_ignored::check(snapshot, nodes);
    findings.extend(static_pod_mirror_refused::check(snapshot, nodes));
    findings
}
