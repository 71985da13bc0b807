//! A drain's options as plain values, for both its plan and its execution.

use std::collections::BTreeSet;

use crate::{
    model::{LONGEST_SECONDS, Selector, Text, duration::GoDuration, kubelet::period_faults},
    order::{Bands, KUBELET_MARGIN_SECONDS, Policy},
    surge::{GuardSpec, OutagePolicy},
};

pub const GRACE_PERIOD_FLAG: &str = "--grace-period";
pub const DEADLINE_FLAG: &str = "--termination-grace-period";
pub const RESERVE_FLAG: &str = "--termination-grace-period-critical-pods";
pub const PHASES_FLAG: &str = "--priority-phases";

/// Each field is the flag of the same name. A zero duration means none.
#[derive(Clone, Debug, Default)]
pub struct DrainOptions {
    pub pod_selector: Option<Selector>,
    pub force: bool,
    pub ignore_daemonsets: bool,
    pub delete_emptydir_data: bool,
    /// `None` leaves each pod its own.
    pub grace_period: Option<i64>,
    /// For each node.
    pub timeout: GoDuration,
    pub disable_eviction: bool,
    /// In seconds; 0 is off.
    pub skip_wait_for_delete_timeout: i64,
    pub termination_grace_period: GoDuration,
    pub termination_grace_period_critical_pods: GoDuration,
    pub priority_phases: Option<Bands>,
    pub delete_at_deadline: bool,
    /// How many nodes are drained at a time; 0 is read as 1.
    pub concurrency: usize,
    /// No flag: the plan finds these families. Their pods go before their phase once every pod that
    /// an earlier phase still waits for has been refused.
    pub out_of_turn: BTreeSet<Text>,
    pub outages: OutagePolicy,
    pub ready_timeout: GoDuration,
    /// No flag: the plan finds no room for an extra pod when these nodes lose these families.
    pub crowded_out: BTreeSet<(Text, Text)>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum BadOptions {
    #[error("{0}")]
    Periods(String),
    #[error("cannot specify both {PHASES_FLAG} and {DEADLINE_FLAG} at the same time")]
    BothForms,
    #[error("--delete-at-deadline needs a deadline: add {DEADLINE_FLAG} or {PHASES_FLAG}")]
    NoDeadline,
}

impl DrainOptions {
    /// For a drain whose flags are not known. Tools that upgrade nodes take every pod.
    pub fn of_any_drainer() -> Self {
        Self {
            force: true,
            ignore_daemonsets: true,
            delete_emptydir_data: true,
            ..Self::default()
        }
    }

    /// The kubelet's rules for its shutdown periods.
    pub fn validate(&self) -> Result<(), BadOptions> {
        let (total, critical) = (
            self.termination_grace_period,
            self.termination_grace_period_critical_pods,
        );
        if let Some(fault) = period_faults([(DEADLINE_FLAG, total), (RESERVE_FLAG, critical)]).pop()
        {
            return Err(BadOptions::Periods(fault.message));
        }
        match (total > GoDuration::ZERO, &self.priority_phases) {
            (true, Some(_)) => Err(BadOptions::BothForms),
            (false, None) if self.delete_at_deadline => Err(BadOptions::NoDeadline),
            _ => Ok(()),
        }
    }

    pub fn guard_spec(&self) -> GuardSpec {
        GuardSpec {
            policy: self.outages,
            ready_timeout: self.ready_timeout.positive_millis(),
            passes_budgets: self.disable_eviction,
            crowded_out: self.crowded_out.clone(),
            is_controller: false,
        }
    }

    pub fn policy(&self) -> Policy {
        let (total, critical) = (
            self.termination_grace_period,
            self.termination_grace_period_critical_pods,
        );
        let base = match self.priority_phases.clone() {
            Some(bands) if self.delete_at_deadline => Policy {
                margin_seconds: KUBELET_MARGIN_SECONDS,
                ..Policy::timed(bands)
            },
            // Moving on while a budget holds a pod would invert the order for no gain.
            Some(bands) => Policy {
                bands,
                caps_grace: true,
                ..Policy::untimed()
            },
            None if total > GoDuration::ZERO => {
                Policy::with_reserve(total, critical, [DEADLINE_FLAG, RESERVE_FLAG])
            }
            None => Policy::untimed(),
        };
        Policy {
            timeout_millis: self.timeout.positive_millis(),
            grace_override: self
                .grace_period
                .map(|seconds| (seconds.clamp(0, LONGEST_SECONDS), GRACE_PERIOD_FLAG)),
            delete_at_deadline: self.delete_at_deadline,
            ..base
        }
    }
}
