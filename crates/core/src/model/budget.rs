//! PodDisruptionBudgets, and the disruption controller's arithmetic.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Deserializer, de};

use super::{Condition, Labels, Meta, Origin, Pod, Selector, Snapshot, Text};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Budget {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    pub spec: BudgetSpec,
    /// As the disruption controller wrote it. For a raw manifest, what the controller would write.
    pub status: BudgetStatus,
    #[serde(skip)]
    pub origin: Origin,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BudgetSpec {
    pub selector: Option<Selector>,
    pub min_available: Option<Amount>,
    pub max_unavailable: Option<Amount>,
    pub unhealthy_pod_eviction_policy: Text,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BudgetStatus {
    pub observed_generation: i64,
    pub disruptions_allowed: i32,
    pub current_healthy: i32,
    pub desired_healthy: i32,
    pub expected_pods: i32,
    /// Pod names, each with the time of its eviction.
    pub disrupted_pods: Labels,
    pub conditions: Vec<Condition>,
}

/// A number of pods or a percentage of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Amount {
    Pods(i32),
    Percent(i32),
}

impl Amount {
    /// Percentages round up.
    ///
    /// Upstream: <https://github.com/kubernetes/apimachinery/blob/v0.36.2/pkg/util/intstr/intstr.go#L182-L198>
    pub fn of(self, total: i32) -> i32 {
        match self {
            Self::Pods(pods) => pods,
            Self::Percent(percent) => ((i64::from(total) * i64::from(percent) + 99) / 100) as i32,
        }
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Pods(pods) => write!(formatter, "{pods}"),
            Self::Percent(percent) => write!(formatter, "{percent}%"),
        }
    }
}

impl<'de> Deserialize<'de> for Amount {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = serde_json::Value::deserialize(deserializer)?;
        let text = value
            .as_str()
            .map_or_else(|| value.to_string(), |text| text.trim().to_owned());
        let amount = match text.strip_suffix('%') {
            Some(percent) => percent
                .parse()
                .ok()
                .filter(|it| (0..=100).contains(it))
                .map(Self::Percent),
            None => text.parse().ok().filter(|it| *it >= 0).map(Self::Pods),
        };
        amount.ok_or_else(|| {
            de::Error::custom(format!(
                "{value} is neither a number of pods nor a percentage up to 100%"
            ))
        })
    }
}

impl Budget {
    pub fn selects(&self, pod: &Pod) -> bool {
        let selector = self.spec.selector.as_ref();
        self.meta.namespace == pod.meta.namespace
            && selector.is_some_and(|it| it.matches(&pod.meta.labels))
    }

    /// The disruptions that it allows. None while its status is about an older spec.
    pub fn allowance(&self) -> i32 {
        let is_stale = (1..self.meta.generation).contains(&self.status.observed_generation);
        if is_stale {
            0
        } else {
            self.status.disruptions_allowed
        }
    }

    /// What it would allow after these pods are taken. `None` if it does not allow that.
    pub fn allowance_after(&self, pods: &[Text]) -> Option<i32> {
        let new = pods
            .iter()
            .filter(|it| !self.status.disrupted_pods.has(it))
            .count() as i32;
        (new <= self.allowance()).then_some(self.status.disruptions_allowed - new)
    }

    /// As findings name it.
    pub fn object_name(&self) -> String {
        format!("PodDisruptionBudget/{}", self.meta.key())
    }

    /// Whether the controller cannot size the pods' owner, which makes the budget refuse every
    /// eviction.
    ///
    /// Upstream, `failSafe`: <https://github.com/kubernetes/kubernetes/blob/003e86297d18a8538c9da3619871393f9703bf70/pkg/controller/disruption/disruption.go>
    pub fn sync_failed(&self) -> bool {
        self.status
            .conditions
            .iter()
            .any(|condition| condition.reason == "SyncFailed")
    }

    /// Whether it needs exactly the replicas that these pods' controllers run, so that it allows an
    /// eviction only while there is one pod more.
    pub fn needs_every_replica(&self, selected: &[&Pod], snapshot: &Snapshot) -> bool {
        let needed = |scale| match (self.spec.max_unavailable, self.spec.min_available) {
            (Some(unavailable), _) => Some(scale - unavailable.of(scale)),
            (None, available) => available.map(|it| it.of(scale)),
        };
        total_scale(selected, snapshot)
            .is_some_and(|scale| scale > 0 && needed(scale) == Some(scale))
    }

    /// The status that the disruption controller would write for these selected pods.
    ///
    /// Upstream, `trySync`: <https://github.com/kubernetes/kubernetes/blob/003e86297d18a8538c9da3619871393f9703bf70/pkg/controller/disruption/disruption.go>
    pub fn derive_status(&self, selected: &[&Pod], snapshot: &Snapshot) -> BudgetStatus {
        let mut status = BudgetStatus {
            observed_generation: self.meta.generation,
            ..BudgetStatus::default()
        };
        status.current_healthy = selected
            .iter()
            .filter(|pod| pod.status.ready && !pod.is_terminating())
            .count() as i32;
        (status.expected_pods, status.desired_healthy) =
            match (self.spec.max_unavailable, self.spec.min_available) {
                (None, None) => (0, 0),
                (None, Some(Amount::Pods(needed))) => (selected.len() as i32, needed),
                (unavailable, available) => {
                    let Some(scale) = total_scale(selected, snapshot) else {
                        let (name, reason) = ("DisruptionAllowed".into(), "SyncFailed".into());
                        status.conditions.push(Condition {
                            name,
                            status: "False".into(),
                            reason,
                            changed_at: None,
                        });
                        return status;
                    };
                    let needed = unavailable
                        .map(|it| scale - it.of(scale))
                        .or(available.map(|it| it.of(scale)));
                    (scale, needed.unwrap_or(0).max(0))
                }
            };
        if status.expected_pods > 0 {
            status.disruptions_allowed = (status.current_healthy - status.desired_healthy).max(0);
        }
        status
    }
}

/// The replicas of the pods' controllers, or `None` if one has no scale. A controller that is not
/// in the input counts as the pods that it has.
///
/// Upstream, `getExpectedScale`: <https://github.com/kubernetes/kubernetes/blob/003e86297d18a8538c9da3619871393f9703bf70/pkg/controller/disruption/disruption.go>
fn total_scale(selected: &[&Pod], snapshot: &Snapshot) -> Option<i32> {
    let mut scales = BTreeMap::new();
    for pod in selected {
        let Some(owner) = pod.meta.controller() else {
            continue;
        };
        if matches!(owner.kind.as_str(), "DaemonSet" | "Job" | "CronJob") {
            return None;
        }
        match snapshot.workload_of(pod) {
            Some(workload) => {
                *scales
                    .entry((&workload.kind, &workload.meta.name))
                    .or_default() = snapshot.replicas(workload)
            }
            None => *scales.entry((&owner.kind, &owner.name)).or_default() += 1,
        }
    }
    Some(scales.into_values().fold(0, i32::saturating_add))
}
