//! Who chooses the victims: the scheduler alone, or `winddown extender`.

use serde::Serialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Policy {
    /// Budgets come before priority, and are broken if there is no other way.
    #[default]
    Scheduler,
    /// Budgets only break ties.
    PriorityFirst,
    /// No budget is ever broken.
    KeepBudgets,
}

impl Policy {
    pub const OF_EXTENDER: [Self; 2] = [Self::PriorityFirst, Self::KeepBudgets];

    pub fn name(self) -> &'static str {
        match self {
            Self::Scheduler => "scheduler",
            Self::PriorityFirst => "priority-first",
            Self::KeepBudgets => "keep-budgets",
        }
    }

    pub fn is_scheduler(&self) -> bool {
        *self == Self::Scheduler
    }
}

pub(super) const KEEP_BUDGETS_HELP: &str = "With `winddown extender --policy keep-budgets`, other pods would go or the pod would wait; --policy keep-budgets shows which.";
pub(super) const PRIORITY_FIRST_HELP: &str =
    "Or put priority first, with `winddown extender --policy priority-first`.";
