//! The findings that a team has accepted for now.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Finding, Severity};

/// Users store it, so the names are fixed.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Baseline {
    pub baseline_version: u32,
    findings: BTreeSet<Entry>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Entry {
    #[serde(flatten)]
    fault: Fault,
    severity: Severity,
}

/// It holds no line and no message, since those change while the fault stays.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Fault {
    rule: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    environment: String,
    /// An object, or one of the kubelet's settings.
    subject: String,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct BaselineMatch {
    /// The findings that are not shown.
    pub known: usize,
    /// The entries that no finding matches any more.
    pub fixed: usize,
}

fn faults(finding: &Finding) -> Vec<Fault> {
    // Nodes come and go, and share their settings.
    let mut subjects = Vec::from_iter(
        finding
            .objects
            .iter()
            .filter(|it| !it.starts_with("Node/"))
            .cloned(),
    );
    if subjects.is_empty() {
        let setting = finding.places.first().and_then(|it| it.steps().last());
        subjects.push(setting.unwrap_or_default());
    }
    let named = finding.environments.iter().cloned();
    let environments = named.chain(finding.environments.is_empty().then(String::new));
    let faults = environments.flat_map(|environment| {
        subjects.iter().map(move |it| Fault {
            rule: finding.rule.into(),
            environment: environment.clone(),
            subject: it.clone(),
        })
    });
    faults.collect()
}

impl Baseline {
    pub const VERSION: u32 = 1;

    pub fn of(findings: &[Finding]) -> Self {
        let entries = findings.iter().flat_map(|it| {
            faults(it).into_iter().map(|fault| Entry {
                fault,
                severity: it.severity,
            })
        });
        Self {
            baseline_version: Self::VERSION,
            findings: entries.collect(),
        }
    }

    /// A finding stays if it has become graver, or concerns one more object or environment. An entry
    /// whose environment is not among `environments` any more follows its fault to a new one.
    pub fn remove_known(
        &self,
        findings: &mut Vec<Finding>,
        environments: &[&str],
    ) -> BaselineMatch {
        let entries = self.findings.iter().rev();
        let mut gravest = BTreeMap::from_iter(entries.map(|it| (&it.fault, it.severity)));
        let present = BTreeSet::from_iter(findings.iter().flat_map(faults));
        let mut homeless = BTreeMap::<_, Vec<&Fault>>::new();
        for &fault in gravest.keys().filter(|it| !present.contains(**it)) {
            if fault.environment.is_empty() || !environments.contains(&&*fault.environment) {
                homeless
                    .entry((&fault.rule, &fault.subject))
                    .or_default()
                    .push(fault);
            }
        }
        for fault in &present {
            let old = homeless.get_mut(&(&fault.rule, &fault.subject));
            let old = old
                .filter(|_| !gravest.contains_key(fault))
                .and_then(Vec::pop);
            let severity = old.and_then(|it| gravest.remove(it));
            gravest.extend(severity.map(|it| (fault, it)));
        }
        let is_known = |finding: &mut Finding| {
            faults(finding)
                .iter()
                .all(|it| gravest.get(it).is_some_and(|it| *it <= finding.severity))
        };
        BaselineMatch {
            known: findings.extract_if(.., is_known).count(),
            fixed: gravest.keys().filter(|it| !present.contains(**it)).count(),
        }
    }
}
