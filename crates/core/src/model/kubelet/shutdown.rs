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

/// The kubelet's rules for a period and for its last part, which is kept for critical pods. Each
/// comes with the name of its field, flag or annotation.
pub fn period_faults(periods: [(&'static str, GoDuration); 2]) -> Vec<ConfigFault> {
    let [(total_name, total), (critical_name, critical)] = periods;
    let mut faults = Vec::new();
    if critical > total {
        let message = format!("{critical_name} {critical} must be <= {total_name} {total}");
        faults.push(ConfigFault::new(critical_name, message));
    }
    for (name, value) in periods {
        if value != GoDuration::ZERO && value.seconds() < 1 {
            let message = format!("{name} {value} must be either zero or otherwise >= 1 sec");
            faults.push(ConfigFault::new(name, message));
        }
    }
    faults
}

/// What is wrong with a list of priorities and their seconds. The kubelet loads such a list, and
/// then stops pods with no time at all.
pub fn band_list_fault(bands: impl IntoIterator<Item = (i32, i64)>) -> Option<String> {
    let mut seen = std::collections::BTreeSet::new();
    bands
        .into_iter()
        .find_map(|(priority, seconds)| match seen.insert(priority) {
            false => Some(format!("priority {priority} is listed twice")),
            true => {
                (seconds < 0).then(|| format!("the seconds of priority {priority} must be >= 0"))
            }
        })
}

impl KubeletConfig {
    /// For winddown's own configuration files, which use the kubelet's fields and are stricter.
    pub fn validate_bands(&self) -> Result<(), ConfigFault> {
        let bands = self.shutdown_grace_period_by_pod_priority.iter();
        let of_list =
            band_list_fault(bands.map(|it| (it.priority, it.shutdown_grace_period_seconds)));
        let of_list = of_list.map(|message| ConfigFault::new(BY_PRIORITY_FIELD, message));
        self.shutdown_faults()
            .into_iter()
            .chain(of_list)
            .next()
            .map_or(Ok(()), Err)
    }

    /// In the kubelet's own words.
    pub fn shutdown_faults(&self) -> Vec<ConfigFault> {
        let (total, critical) = (
            self.shutdown_grace_period,
            self.shutdown_grace_period_critical_pods,
        );
        let uses_durations = total > GoDuration::ZERO || critical > GoDuration::ZERO;
        let is_on = self.gate("GracefulNodeShutdown") != Some(false);
        let mut faults = match is_on {
            true => period_faults([(TOTAL_FIELD, total), (CRITICAL_FIELD, critical)]),
            false => Vec::new(),
        };
        let mut refuse = |field, message: &str| faults.push(ConfigFault::new(field, message));

        if !is_on && uses_durations {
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
