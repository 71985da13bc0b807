//! A budget makes the scheduler preempt a more important pod.

use super::{Rule, Severity};

pub const RULE: Rule = Rule {
    name: "budget-shifts-preemption",
    area: "Budgets",
    severity: Severity::Warning,
    summary: "A budget makes the scheduler preempt a more important pod",
    explanation: EXPLANATION,
};

const EXPLANATION: &str = "\
The scheduler avoids breaking a budget before it looks at priority. A budget with no room on pods of low priority
therefore turns preemption on pods of higher priority. Add replicas or loosen the budget; the finding says by how
much.

The rule plans the preemption of pods that wait for a node, and of one more replica of running workloads, which is a
note. It tries the 16 most important ones, and needs Node objects for their sizes.";
