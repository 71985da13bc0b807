//! The two forms of a shutdown's configuration, and the kubelet's validation of them.

use serde::Deserialize;

use super::{ConfigFault, KubeletConfig};
use crate::model::duration::GoDuration;

pub const TOTAL_FIELD: &str = "shutdownGracePeriod";
pub const CRITICAL_FIELD: &str = "shutdownGracePeriodCriticalPods";
pub const BY_PRIORITY_FIELD: &str = "shutdownGracePeriodByPodPriority";

/// An entry of `shutdownGracePeriodByPodPriority`. The kubelet does not validate these.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PriorityPeriod {
    pub priority: i32,
    pub shutdown_grace_period_seconds: i64,
}

impl KubeletConfig {
    /// In the kubelet's own words.
    pub fn shutdown_faults(&self) -> Vec<ConfigFault> {
        let (total, critical) = (
            self.shutdown_grace_period,
            self.shutdown_grace_period_critical_pods,
        );
        let uses_durations = total > GoDuration::ZERO || critical > GoDuration::ZERO;
        let mut faults = Vec::new();
        let mut refuse = |field, message: &str| faults.push(ConfigFault::new(field, message));

        if self.gate("GracefulNodeShutdown") != Some(false) {
            if critical > total {
                refuse(
                    CRITICAL_FIELD,
                    &format!("{CRITICAL_FIELD} {critical} must be <= {TOTAL_FIELD} {total}"),
                );
            }
            for (field, value) in [(TOTAL_FIELD, total), (CRITICAL_FIELD, critical)] {
                if value != GoDuration::ZERO && value.seconds() < 1 {
                    refuse(
                        field,
                        &format!("{field} {value} must be either zero or otherwise >= 1 sec"),
                    );
                }
            }
        } else if uses_durations {
            let gate = "requires feature gate GracefulNodeShutdown";
            refuse(
                TOTAL_FIELD,
                &format!("specifying {TOTAL_FIELD} or {CRITICAL_FIELD} {gate}"),
            );
        }
        if !self.shutdown_grace_period_by_pod_priority.is_empty() {
            let gate = "GracefulNodeShutdownBasedOnPodPriority";
            if self.gate(gate) == Some(false) {
                refuse(
                    BY_PRIORITY_FIELD,
                    &format!("Specifying {BY_PRIORITY_FIELD} requires feature gate {gate}"),
                );
            } else if uses_durations {
                let message = format!(
                    "Cannot specify both {BY_PRIORITY_FIELD} and {TOTAL_FIELD} at the same time"
                );
                refuse(BY_PRIORITY_FIELD, &message);
            }
        }
        faults
    }
}
