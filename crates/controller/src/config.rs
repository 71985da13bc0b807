//! The file of `--config`.

use std::{path::Path, sync::Arc};

use serde::Deserialize;
use winddown_core::{
    model::{
        LONGEST_SECONDS, Origin,
        duration::GoDuration,
        kubelet::{BY_PRIORITY_FIELD, KubeletConfig, PriorityPeriod},
    },
    order::{Bands, Policy},
};
use winddown_input::{InputError, decode_value, parse_value, read_text};

/// Well inside the quarter of an hour after which a managed upgrade gives up on a node.
const PHASE_TIMEOUT_SECONDS: i64 = 300;
/// Twice the pause of the slowest drainer between two tries.
const IDLE_TIMEOUT_SECONDS: i64 = 20;

#[derive(Clone, Debug)]
pub struct Config {
    /// The gate cannot shorten a grace, so a band's seconds are only how long it holds up the next.
    pub(crate) policy: Policy,
    /// For a NodePool's phases where there is no deadline.
    pub(crate) phase_timeout_seconds: i64,
    pub(crate) idle_seconds: i64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Written {
    shutdown_grace_period: GoDuration,
    shutdown_grace_period_critical_pods: GoDuration,
    shutdown_grace_period_by_pod_priority: Vec<WrittenBand>,
    phase_timeout: Option<GoDuration>,
    idle_timeout: Option<GoDuration>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct WrittenBand {
    priority: i32,
    shutdown_grace_period_seconds: i64,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            policy: Policy {
                phase_timeout_seconds: Some(PHASE_TIMEOUT_SECONDS),
                ..Policy::untimed()
            },
            phase_timeout_seconds: PHASE_TIMEOUT_SECONDS,
            idle_seconds: IDLE_TIMEOUT_SECONDS,
        }
    }
}

impl Config {
    pub fn read(path: &Path) -> Result<Self, InputError> {
        let (value, origin) = parse_value(&Arc::new(read_text(path)?))?;
        if value.is_null() {
            return Ok(Self::default());
        }
        let written = decode_value(&value)
            .map_err(|(pointer, cause)| InputError::at(&origin.at(&pointer), cause))?;
        Self::validated(written, &origin)
    }

    fn validated(written: Written, origin: &Origin) -> Result<Self, InputError> {
        let refuse =
            |field: &str, cause: String| InputError::at(&origin.at(&format!("/{field}")), cause);
        let timeout = |field, value: Option<GoDuration>| match value {
            Some(value) if value.seconds() < 1 => {
                Err(refuse(field, format!("{field} {value} must be >= 1 sec")))
            }
            value => Ok(value.map(|value| value.seconds().min(LONGEST_SECONDS))),
        };
        let (phase_timeout, idle) = (
            timeout("phaseTimeout", written.phase_timeout)?,
            timeout("idleTimeout", written.idle_timeout)?,
        );

        let listed = &written.shutdown_grace_period_by_pod_priority;
        for (at, band) in listed.iter().enumerate() {
            let entry = format!("{BY_PRIORITY_FIELD}/{at}");
            if band.shutdown_grace_period_seconds < 0 {
                return Err(refuse(
                    &entry,
                    "shutdownGracePeriodSeconds must be >= 0".to_owned(),
                ));
            }
            if listed[..at]
                .iter()
                .any(|earlier| earlier.priority == band.priority)
            {
                return Err(refuse(
                    &entry,
                    format!("priority {} is listed twice", band.priority),
                ));
            }
        }
        let period = |&WrittenBand {
                          priority,
                          shutdown_grace_period_seconds,
                      }| PriorityPeriod {
            priority,
            shutdown_grace_period_seconds,
        };
        let kubelet = KubeletConfig {
            shutdown_grace_period: written.shutdown_grace_period,
            shutdown_grace_period_critical_pods: written.shutdown_grace_period_critical_pods,
            shutdown_grace_period_by_pod_priority: listed.iter().map(period).collect(),
            ..KubeletConfig::default()
        };
        if let Some(fault) = kubelet.shutdown_faults().into_iter().next() {
            return Err(refuse(&fault.field, fault.message));
        }
        let phase_timeout_seconds = phase_timeout.unwrap_or(PHASE_TIMEOUT_SECONDS);
        let policy = match Bands::of_kubelet(&kubelet) {
            Some(bands) => Policy {
                phase_timeout_seconds: phase_timeout,
                ..Policy::timed(bands)
            },
            None => Policy {
                phase_timeout_seconds: Some(phase_timeout_seconds),
                ..Policy::untimed()
            },
        };
        Ok(Self {
            policy,
            phase_timeout_seconds,
            idle_seconds: idle.unwrap_or(IDLE_TIMEOUT_SECONDS),
        })
    }
}
