//! Finds out whether a budget made a pod of higher priority the victim, and what would avoid that.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Policy, policy::PRIORITY_FIRST_HELP, search::Search};
use crate::{
    model::Text,
    wording::{count, some_of},
};

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Inversion {
    /// The victim of the highest priority.
    pub victim: Text,
    pub victim_priority: i32,
    /// The most important of the pods that would go if there were no budgets.
    pub shielded: Text,
    pub shielded_priority: i32,
    pub budgets: Vec<Shield>,
    pub message: String,
    pub help: String,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Shield {
    /// `namespace/name`.
    pub budget: Text,
    pub disruptions_allowed: i32,
    /// The allowance at which it would no longer divert this preemption.
    pub disruptions_needed: i32,
}

impl Search<'_, '_> {
    pub fn inversion(&self) -> Option<Inversion> {
        let chosen = self
            .candidates
            .first()
            .filter(|_| self.budgets.policy != Policy::PriorityFirst)?;
        let victim = chosen
            .victims
            .iter()
            .find(|it| it.priority == chosen.highest_priority())?;
        let natural = self.unbudgeted_below(victim.priority)?;
        let shielded = natural.victims.iter().find(|it| !chosen.takes(it))?;
        let cleared = self.clear(natural.node)?;
        let violations = self.budgets.ledger().charge(&cleared.removed);
        // Later violations of a budget need more, so the last one stands.
        let needs: BTreeMap<usize, i32> = (violations
            .iter()
            .filter(|it| natural.takes(cleared.removed[it.pod])))
        .map(|it| (it.budget, it.needed))
        .collect();
        let shield = |(position, disruptions_needed)| {
            let budget = self.budgets.get(position);
            let disruptions_allowed = budget.status.disruptions_allowed;
            Shield {
                budget: budget.meta.key(),
                disruptions_allowed,
                disruptions_needed,
            }
        };
        let budgets: Vec<Shield> = needs.into_iter().map(shield).collect();
        if budgets.is_empty() {
            return None;
        }
        let message = format!(
            "{} (priority {}) is preempted while {} (priority {}) lives, because the scheduler counts budget \
             violations before priority, and {} {} the latter.",
            victim.pod.key(),
            victim.priority,
            shielded.pod.key(),
            shielded.priority,
            some_of(budgets.iter().map(|it| format!("the budget {}", it.budget))),
            if budgets.len() == 1 {
                "protects"
            } else {
                "protect"
            },
        );
        let changes = budgets.iter().map(|it| {
            let needed = count(it.disruptions_needed.unsigned_abs() as usize, "disruption");
            format!(
                "{} allow {needed} (now {})",
                it.budget, it.disruptions_allowed
            )
        });
        let help = format!(
            "To avoid it, let {}: loosen the budget, or add replicas on other nodes. {PRIORITY_FIRST_HELP}",
            some_of(changes)
        );
        Some(Inversion {
            victim: victim.pod.key(),
            victim_priority: victim.priority,
            shielded: shielded.pod.key(),
            shielded_priority: shielded.priority,
            budgets,
            message,
            help,
        })
    }
}
