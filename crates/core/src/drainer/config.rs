//! The configuration of `winddown controller`.

use serde::Deserialize;

use crate::{
    model::{
        LONGEST_SECONDS,
        duration::GoDuration,
        kubelet::{ConfigFault, KubeletConfig, PriorityPeriod},
    },
    order::{Bands, Policy},
    surge::{GuardSpec, OutagePolicy},
};

/// Well inside the quarter of an hour after which a managed upgrade gives up on a node.
const PHASE_TIMEOUT_SECONDS: i64 = 300;
/// Twice the pause of the slowest drainer between two tries.
const IDLE_TIMEOUT_SECONDS: i64 = 20;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct ControllerConfig {
    shutdown_grace_period: GoDuration,
    shutdown_grace_period_critical_pods: GoDuration,
    shutdown_grace_period_by_pod_priority: Vec<WrittenBand>,
    phase_timeout: Option<GoDuration>,
    idle_timeout: Option<GoDuration>,
    pub outages: OutagePolicy,
    ready_timeout: Option<GoDuration>,
}

/// Unlike the kubelet's [`PriorityPeriod`], it needs both keys and allows no other.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct WrittenBand {
    priority: i32,
    shutdown_grace_period_seconds: i64,
}

impl ControllerConfig {
    fn as_kubelet(&self) -> KubeletConfig {
        let period = |band: &WrittenBand| PriorityPeriod {
            priority: band.priority,
            shutdown_grace_period_seconds: band.shutdown_grace_period_seconds,
        };
        let bands = self.shutdown_grace_period_by_pod_priority.iter();
        KubeletConfig {
            shutdown_grace_period: self.shutdown_grace_period,
            shutdown_grace_period_critical_pods: self.shutdown_grace_period_critical_pods,
            shutdown_grace_period_by_pod_priority: bands.map(period).collect(),
            ..KubeletConfig::default()
        }
    }

    pub fn validate(&self) -> Result<(), ConfigFault> {
        for (field, value) in [
            ("phaseTimeout", self.phase_timeout),
            ("idleTimeout", self.idle_timeout),
            ("readyTimeout", self.ready_timeout),
        ] {
            if let Some(value) = value.filter(|value| value.seconds() < 1) {
                return Err(ConfigFault::new(
                    field,
                    format!("{field} {value} must be >= 1 sec"),
                ));
            }
        }
        if self.outages == OutagePolicy::Refuse {
            let message = "outages must be allow or avoid: a webhook cannot refuse another tool's whole drain";
            return Err(ConfigFault::new("outages", message.to_owned()));
        }
        self.as_kubelet().validate_bands()
    }

    pub fn avoids_outages(&self) -> bool {
        self.outages == OutagePolicy::Avoid
    }

    pub fn guard_spec(&self) -> GuardSpec {
        GuardSpec {
            policy: self.outages,
            ready_timeout: self.ready_timeout.and_then(GoDuration::positive_millis),
            is_controller: true,
            ..GuardSpec::default()
        }
    }

    /// For drains whose NodePool asks for nothing. The webhook cannot shorten a grace, so a band's
    /// seconds only limit how long it holds up the next.
    pub fn policy(&self) -> Policy {
        match Bands::of_kubelet(&self.as_kubelet()) {
            Some(bands) => Policy {
                phase_timeout_seconds: self.phase_timeout.map(seconds),
                ..Policy::timed(bands)
            },
            None => Policy {
                phase_timeout_seconds: Some(self.phase_timeout_seconds()),
                ..Policy::untimed()
            },
        }
    }

    /// For phases that have no time of their own.
    pub fn phase_timeout_seconds(&self) -> i64 {
        self.phase_timeout.map_or(PHASE_TIMEOUT_SECONDS, seconds)
    }

    pub fn idle_seconds(&self) -> i64 {
        self.idle_timeout.map_or(IDLE_TIMEOUT_SECONDS, seconds)
    }
}

fn seconds(duration: GoDuration) -> i64 {
    duration.seconds().min(LONGEST_SECONDS)
}
