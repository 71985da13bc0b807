//! The grace that the kubelet gives a pod that it evicts.

use crate::{
    model::{Behaviour, Pod, Version, kubelet::KubeletConfig},
    plan::stopping,
};

pub const MAX_GRACE_FIELD: &str = "evictionMaxPodGracePeriod";

/// What one kubelet does under one kind of threshold.
///
/// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/eviction/eviction_manager.go#L423-L430>
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GraceRule {
    version: Version,
    /// `evictionMaxPodGracePeriod`. `None` under a hard threshold, which ignores it.
    maximum: Option<i64>,
    only_lowers: bool,
}

impl GraceRule {
    /// For a hard threshold, or a pod's own storage limit.
    pub fn hard(version: Version) -> Self {
        Self {
            version,
            maximum: None,
            only_lowers: false,
        }
    }

    pub fn soft(config: &KubeletConfig, version: Version) -> Self {
        let restored = config.gate("AllowOverwriteTerminationGracePeriodSeconds") == Some(true)
            && !version.has(Behaviour::SoftGraceCapIsLocked);
        let only_lowers = version.has(Behaviour::SoftGraceIsACap) && !restored;
        Self {
            version,
            maximum: Some(config.eviction_max_pod_grace_period.into()),
            only_lowers,
        }
    }

    /// The pod's grace, which its preStop hooks and sidecars share.
    pub fn pod_seconds(self, pod: &Pod) -> i64 {
        let offered = self.maximum.unwrap_or(0);
        let offered = if self.only_lowers {
            offered.min(pod.grace_seconds())
        } else {
            offered
        };
        stopping::overridden_grace(pod, offered, self.version)
    }

    /// The timeout that reaches the runtime, for a container without a hook.
    pub fn runtime_seconds(self, pod: &Pod) -> i64 {
        stopping::runtime_seconds(self.pod_seconds(pod), self.version)
    }

    pub fn setting(self) -> &'static str {
        self.maximum.map_or("evictionHard", |_| MAX_GRACE_FIELD)
    }

    /// The rule in one sentence, without a full stop.
    pub fn describe(self) -> String {
        let (least, version) = (stopping::runtime_seconds(1, self.version), self.version);
        match self.maximum {
            None | Some(0) if !version.has(Behaviour::ZeroGraceIsImmediate) => {
                format!(
                    "each pod gets its own grace, because {version} reads a grace of 0 as unset"
                )
            }
            None => format!("a hard threshold gives every pod {least}s"),
            Some(0) => {
                format!("{MAX_GRACE_FIELD} is 0, the default, which gives every pod {least}s")
            }
            Some(maximum @ ..0) => format!(
                "{MAX_GRACE_FIELD} is {maximum}, which gives every pod {least}s and not, as the kubelet's help \
                 says, its own grace"
            ),
            Some(maximum) if self.only_lowers => {
                format!("{MAX_GRACE_FIELD} caps each pod's grace at {maximum}s")
            }
            Some(maximum) => format!(
                "{MAX_GRACE_FIELD} gives every pod {maximum}s, even one that asked for less"
            ),
        }
    }
}
