//! What the three rules on `evictionMaxPodGracePeriod` share.

use std::collections::BTreeMap;

use super::{Finding, Rule, Scope, Setup, Severity};
use crate::{
    model::{DEFAULT_GRACE_SECONDS, Pod},
    plan::eviction::MAX_GRACE_FIELD,
};

/// The longest that one eviction should keep the kubelet from all others.
pub const LONGEST_FAIR_SECONDS: i64 = 300;

/// Judges the setups that have a soft threshold. `judge` gets the evictable pod with the longest
/// grace under that value of the field, and gives the severity, the message and a better value.
pub fn findings<'s, 'a: 's>(
    scope: &Scope,
    rule: &Rule,
    setups: impl Iterator<Item = &'s Setup<'a>>,
    judge: impl Fn(&Setup, Option<&Pod>) -> (Severity, String, i64),
) -> Vec<Finding> {
    let is_soft = |setup: &&Setup| {
        setup
            .config()
            .thresholds()
            .iter()
            .flatten()
            .any(|threshold| !threshold.is_hard())
    };
    let mut by_value = BTreeMap::<_, Vec<&Setup>>::new();
    setups.filter(is_soft).for_each(|it| {
        by_value
            .entry(it.config().eviction_max_pod_grace_period)
            .or_default()
            .push(it)
    });
    let mut findings = Vec::new();
    for setups in by_value.into_values() {
        let pods = setups
            .iter()
            .flat_map(|setup| scope.replica_groups_under(rule, setup))
            .map(|at| scope.replica_groups[at].pod());
        let evictable =
            pods.filter(|pod| !pod.is_critical_to_kubelet() && !scope.ignores(rule, pod));
        let longest = evictable.max_by_key(|pod| pod.grace_seconds());
        for setup in setups {
            let (severity, message, better) = judge(setup, longest);
            let field = if setup.kubelet.layer_of(MAX_GRACE_FIELD).is_some() {
                MAX_GRACE_FIELD
            } else {
                "evictionSoft"
            };
            let finding = Finding {
                severity,
                ..setup.finding(rule, field, message)
            };
            findings.push(finding.mended_by(setup, &[(MAX_GRACE_FIELD, better.into())]));
        }
    }
    findings
}

/// A sentence to append, with its leading space.
pub fn request_of(pod: Option<&Pod>) -> String {
    pod.map(|pod| format!(" {} asks for {} s.", pod.family_name(), pod.grace_seconds()))
        .unwrap_or_default()
}

pub fn fair_seconds(longest: Option<&Pod>) -> i64 {
    longest
        .map_or(0, Pod::grace_seconds)
        .clamp(DEFAULT_GRACE_SECONDS, LONGEST_FAIR_SECONDS)
}
