//! Who needs whom on a node, as a plan shows it.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::{
    model::{Pod, Text},
    providers::{Dependencies, OrderViolation, Role, ViolationKind},
};

/// One family of pods that needs another.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Link {
    pub provider: Text,
    pub user: Text,
    pub role: Role,
    pub evidence: String,
    /// Set if the plan stops the provider too early.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[serde(rename = "lapse")]
    pub violation: Option<ViolationKind>,
    /// For how long the user can outlive it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seconds: Option<i64>,
    /// The violation is between two critical pods, which no priority class would part.
    #[serde(skip)]
    pub both_critical: bool,
}

/// The needs whose breach does harm, each with the worst violation among its pods.
pub fn links(
    pods: &[&Pod],
    dependencies: &Dependencies,
    violations: &[OrderViolation],
) -> Vec<Link> {
    let families: Vec<Text> = pods.iter().map(|pod| pod.family()).collect();
    let mut links = BTreeMap::new();
    for need in dependencies.needs.iter().filter(|need| need.firm) {
        let (provider, user) = (&families[need.provider], &families[need.user]);
        links.entry((provider, user)).or_insert_with(|| Link {
            provider: provider.clone(),
            user: user.clone(),
            role: need.role,
            evidence: dependencies.evidence(need, pods),
            violation: None,
            seconds: None,
            both_critical: false,
        });
    }
    for violation in violations {
        let link = links.get_mut(&(
            &families[violation.need.provider],
            &families[violation.need.user],
        ));
        if let Some(link) = link.filter(|link| link.seconds < Some(violation.seconds)) {
            (link.violation, link.seconds, link.both_critical) = (
                Some(violation.kind),
                Some(violation.seconds),
                violation.both_critical,
            );
        }
    }
    links.into_values().collect()
}

/// Cycles, and annotations that could not be read.
pub fn oddities(pods: &[&Pod], dependencies: &Dependencies) -> Vec<String> {
    let cycles = dependencies
        .cycles
        .iter()
        .map(|cycle| format!("There is a {}.", cycle.describe(pods)));
    let unread = dependencies.bad_annotations.iter().map(|&pod| {
        format!(
            "{} on {} names no known role, and is ignored.",
            crate::providers::PROVIDES_ANNOTATION,
            pods[pod].family()
        )
    });
    cycles.chain(unread).collect()
}
