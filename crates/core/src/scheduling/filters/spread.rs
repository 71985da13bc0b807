//! PodTopologySpread: the `DoNotSchedule` constraints.
//!
//! Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/scheduler/framework/plugins/podtopologyspread/filtering.go#L314-L359>

use std::sync::Arc;

use crate::{
    model::{HOSTNAME_LABEL, Pod, SpreadConstraint},
    scheduling::{
        Cluster, FilterFailure, Resident,
        tallies::{Counted, Question, Tally},
    },
};

pub struct Spread<'a> {
    pod: &'a Pod,
    rules: Vec<Rule<'a>>,
}

struct Rule<'a> {
    constraint: &'a SpreadConstraint,
    tally: Arc<Tally>,
    /// The two smallest pod counts among the domains. With both, the smallest count outside any one
    /// domain needs no further search.
    least: [i32; 2],
    too_few_domains: bool,
    selects_itself: bool,
}

impl<'a> Spread<'a> {
    /// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/scheduler/framework/plugins/podtopologyspread/filtering.go#L237-L311>
    pub fn of(pod: &'a Pod, cluster: &Cluster<'a>) -> Self {
        let binding = pod
            .spec
            .topology_spread_constraints
            .iter()
            .filter(|it| it.when_unsatisfiable != "ScheduleAnyway");
        let keys: Vec<&str> = binding.clone().map(|it| it.topology_key.as_str()).collect();
        let rule = |(position, constraint): (usize, &'a SpreadConstraint)| {
            let selected = constraint.node_affinity_policy.as_deref() != Some("Ignore");
            let tolerated = constraint.node_taints_policy.as_deref() == Some("Honor");
            let counted = cluster.node_set(&pod.spec, selected, tolerated, &keys);

            let selects_all = |it: &crate::model::Selector| {
                it.is_empty()
                    && !constraint
                        .match_label_keys
                        .iter()
                        .any(|key| pod.meta.labels.has(key))
            };
            // An empty selector matches every pod, and yet the scheduler counts none.
            // Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/scheduler/framework/plugins/podtopologyspread/common.go#L145-L160>
            let selector = constraint
                .label_selector
                .as_ref()
                .filter(|it| !selects_all(it));
            let question =
                Question::new(Counted::Spreading(constraint, counted.demands.clone()), pod);
            let tally = cluster.tally(
                (question, &constraint.topology_key),
                || cluster.by_labels().maybe_selected(selector),
                |other, terminating| !terminating && selects(constraint, pod, other),
                |node| counted.holds[node as usize],
            );
            let domains = counted.domain_counts[position];
            let least = tally.least(domains);
            let too_few_domains = (domains as i32) < constraint.min_domains.unwrap_or(1);
            Rule {
                constraint,
                tally,
                least,
                too_few_domains,
                selects_itself: selects(constraint, pod, pod),
            }
        };
        Self {
            pod,
            rules: binding.enumerate().map(rule).collect(),
        }
    }

    pub fn around(&self, node: usize) -> Vec<i32> {
        self.rules
            .iter()
            .map(|rule| rule.tally.around(node).unwrap_or(0))
            .collect()
    }

    /// Whether a new, empty node beside this one would pass.
    pub fn allows_copy_of(&self, node: usize) -> bool {
        let counts = self.rules.iter().zip(self.around(node));
        let is_by_host = |rule: &Rule| rule.constraint.topology_key == HOSTNAME_LABEL;
        let counts = counts.map(|(rule, count)| if is_by_host(rule) { 0 } else { count });
        self.check(counts, node).is_ok()
    }

    pub fn counts(&self, other: &Pod) -> bool {
        self.rules
            .iter()
            .any(|rule| selects(rule.constraint, self.pod, other))
    }

    /// As in the scheduler, taking off a terminating pod lowers a count that never included it.
    ///
    /// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/scheduler/framework/plugins/podtopologyspread/filtering.go#L181-L213>
    pub fn change(&self, counts: &mut [i32], resident: &Resident, sign: i32) {
        for (rule, count) in self.rules.iter().zip(counts) {
            *count += sign * i32::from(selects(rule.constraint, self.pod, resident.pod));
        }
    }

    pub fn allows(&self, node: usize) -> bool {
        let counts = self
            .rules
            .iter()
            .map(|rule| rule.tally.around(node).unwrap_or(0));
        self.check(counts, node).is_ok()
    }

    pub fn check(
        &self,
        counts: impl Iterator<Item = i32>,
        node: usize,
    ) -> Result<(), FilterFailure<'static>> {
        // A node that lacks one of the keys is counted under none.
        let is_counted = || {
            self.rules
                .iter()
                .all(|rule| rule.tally.domains[node].is_some())
        };
        for (rule, count) in self.rules.iter().zip(counts) {
            let before = rule.tally.around(node).ok_or(FilterFailure::SpreadLabel)?;
            let elsewhere = rule.least[usize::from(before == rule.least[0] && is_counted())];
            let least = if rule.too_few_domains {
                0
            } else {
                elsewhere.min(count)
            };
            if count + i32::from(rule.selects_itself) - least > rule.constraint.max_skew {
                return Err(FilterFailure::Spread);
            }
        }
        Ok(())
    }
}

fn selects(constraint: &SpreadConstraint, owner: &Pod, other: &Pod) -> bool {
    let (own, labels) = (&owner.meta.labels, &other.meta.labels);
    owner.meta.namespace == other.meta.namespace
        && constraint
            .label_selector
            .as_ref()
            .is_some_and(|selector| selector.matches(labels))
        && constraint
            .match_label_keys
            .iter()
            .all(|key| own.get(key).is_none_or(|it| labels.get(key) == Some(it)))
}
