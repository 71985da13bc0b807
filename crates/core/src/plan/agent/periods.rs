//! Shutdown periods that fit a node's pods.

use super::AgentConfig;
use crate::{
    model::{Pod, Storage, duration::GoDuration},
    order::order,
};

const STEP_SECONDS: i64 = 10;
/// For each band, so that a pod which comes later gets the default grace period.
const LEAST_SECONDS: i64 = 40;
/// One pod that asks for a day must not hold up every reboot for that long.
const MOST_SECONDS: i64 = 600;
/// The kubelet reports an unmounted volume within this time.
const VOLUME_SECONDS: i64 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Periods {
    pub total_seconds: i64,
    pub critical_seconds: i64,
}

impl Periods {
    /// The shortest with which no pod's grace is cut.
    pub fn for_pods(pods: &[&Pod], storage: &Storage) -> Self {
        let of_band = |band: usize| {
            let order_with = |seconds| {
                let policy = Self::of_bands([seconds; 2]).config().policy();
                order(pods, storage, &policy.expect("it has a period"))
            };
            let members = |seconds| {
                let order = order_with(seconds);
                let phases = order.phases.iter().filter(|it| it.slot.band == band);
                Vec::from_iter(
                    phases
                        .flat_map(|it| &it.pods)
                        .map(|&at| (pods[at], order.members[at].grace)),
                )
            };
            let fits = |seconds: &i64| {
                members(*seconds)
                    .iter()
                    .all(|(_, grace)| grace.limited_by.is_none())
            };
            let mut tried = (LEAST_SECONDS..MOST_SECONDS).step_by(STEP_SECONDS as usize);
            let seconds = tried.find(fits).unwrap_or(MOST_SECONDS);
            let has_volumes = members(seconds)
                .iter()
                .any(|(pod, _)| pod.spec.has_external_volumes());
            seconds + VOLUME_SECONDS * i64::from(has_volumes)
        };
        Self::of_bands([0, 1].map(of_band))
    }

    fn of_bands([ordinary, critical]: [i64; 2]) -> Self {
        Self {
            total_seconds: ordinary + critical,
            critical_seconds: critical,
        }
    }

    fn config(self) -> AgentConfig {
        AgentConfig {
            shutdown_grace_period: GoDuration::from_seconds(self.total_seconds),
            shutdown_grace_period_critical_pods: GoDuration::from_seconds(self.critical_seconds),
            ..AgentConfig::default()
        }
    }
}
