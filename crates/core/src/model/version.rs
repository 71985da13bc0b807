//! Kubernetes versions, and the one table of how they differ.
//!
//! Each row links to the pull request that made the change, or to the code in the first minor
//! release that has it.

use std::{fmt, str::FromStr};

use serde::{Serialize, Serializer};

/// A release of Kubernetes 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Version {
    pub minor: u16,
    /// [`Version::LAST_PATCH`] when only the minor is known.
    pub patch: u16,
}

/// Declares each behaviour with the first release that has it, then the patch releases that got it
/// as a backport.
macro_rules! behaviours {
    ($($(#[$doc:meta])* $name:ident: $(($minor:literal, $patch:literal)),+;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Behaviour { $($(#[$doc])* $name),* }

        impl Behaviour {
            fn releases(self) -> &'static [Version] {
                match self { $(Self::$name => &[$(Version { minor: $minor, patch: $patch }),+]),* }
            }
        }
    };
}

behaviours! {
    /// With no `--config`, the kubelet has no default hard eviction thresholds.
    /// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.26.7/cmd/kubelet/app/server.go#L337-L360>
    NoEvictionDefaultsWithoutFile: (26, 0);
    /// Only a pod that the scheduler itself preempted keeps a nominated pod from preempting again.
    /// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.27.0/pkg/scheduler/framework/plugins/defaultpreemption/default_preemption.go#L267-L282>
    OnlyPreemptedPodsHoldNomination: (27, 0);
    /// The runtime's timeout is the grace less the time in preStop, and at least 2 s. Before,
    /// preStop could take the pod's whole own grace and the timeout came on top.
    /// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.28.0/pkg/kubelet/kuberuntime/kuberuntime_container.go#L705-L758>
    PreStopSpendsGrace: (28, 0);
    /// The kubelet reads `--config-dir`.
    /// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.28.0/cmd/kubelet/app/server.go#L312-L339>
    DropIns: (28, 0);
    /// A drop-in is a merge patch. Before, its defaults overwrote earlier values.
    /// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.29.0/cmd/kubelet/app/server.go#L314-L345>
    DropInsArePatches: (29, 0);
    /// Sidecars are stopped after the main containers, in reverse order.
    /// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.29.0/pkg/kubelet/kuberuntime/kuberuntime_termination_order.go#L40-L84>
    SidecarOrder: (29, 0);
    /// The `containerfs` signals exist.
    /// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.29.0/pkg/kubelet/eviction/api/types.go#L47>
    ContainerFs: (29, 0);
    /// `imagefs.inodesFree` has a default hard threshold.
    /// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.30.1/pkg/kubelet/eviction/defaults_linux.go#L28>
    ImageFsInodesDefault: (30, 0);
    /// A grace override of 0 means "at once". Before, it was read as unset and the pod got its own
    /// grace.
    /// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.31.0/pkg/kubelet/pod_workers.go#L978-L1009>
    ZeroGraceIsImmediate: (31, 0), (30, 7);
    /// Statistics count each pod's processes.
    /// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.31.0/pkg/kubelet/stats/cri_stats_provider.go#L586-L593>
    ProcessCounts: (31, 0);
    /// Images may lie on another disk than writable layers.
    /// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.31.0/pkg/features/kube_features.go#L1104>
    SplitImageDisk: (31, 0);
    /// A shutdown phase also waits for its pods' volumes to unmount.
    /// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.32.0/pkg/kubelet/nodeshutdown/nodeshutdown_manager.go#L192>
    ShutdownAwaitsUnmounts: (32, 0);
    /// `evictionMaxPodGracePeriod` never raises a pod's own grace.
    /// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.32.0/pkg/kubelet/eviction/eviction_manager.go#L420-L423>
    SoftGraceIsACap: (32, 0);
    /// Victims are sorted again after budgets have split them.
    /// Upstream: <https://github.com/kubernetes/kubernetes/pull/128307>
    VictimsSortedAgain: (32, 0), (31, 3), (30, 7), (29, 11);
    /// VolumeAttachments count towards a node's attach limit.
    /// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.32.0/pkg/scheduler/framework/plugins/nodevolumelimits/csi.go#L505-L535>
    AttachmentsCount: (32, 0);
    /// `mergeDefaultEvictionSettings` exists.
    /// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.33.1/cmd/kubelet/app/server.go#L434-L463>
    MergeEvictionDefaults: (33, 0);
    /// Requests in a container's status count after an in-place resize.
    /// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.33.1/pkg/features/kube_features.go#L1385-L1388>
    InPlaceResize: (33, 0);
    /// For cluster-autoscaler, a pod in kube-system without a budget keeps its node only for an hour.
    /// Upstream: <https://github.com/kubernetes/autoscaler/blob/cluster-autoscaler-1.33.0/cluster-autoscaler/simulator/drainability/rules/system/rule.go>
    SystemPodsBlockForAnHour: (33, 0);
    /// `spec.resources` replaces the containers' requests.
    /// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.34.1/pkg/features/kube_features.go#L1546-L1549>
    PodLevelResources: (34, 0);
    /// Eviction adds sidecars to a pod's request.
    /// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.34.1/pkg/api/v1/resource/helpers.go#L33-L61>
    EvictionCountsSidecars: (34, 0);
    /// Sidecars' host ports are taken into account.
    /// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.34.1/pkg/scheduler/util/utils.go#L175-L207>
    SidecarPorts: (34, 0);
    /// A request above a node's whole allocatable rules the node out for preemption.
    /// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.34.1/pkg/scheduler/framework/plugins/noderesources/fit.go#L564-L660>
    OversizedIsUnresolvable: (34, 0);
    /// The kubelet refuses a static pod that refers to API objects.
    /// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.34.1/pkg/kubelet/config/common.go#L116-L178>
    StaticPodsMayNotReferenceApi: (34, 0);
    /// nodeadm turns graceful shutdown on.
    /// Upstream: <https://github.com/awslabs/amazon-eks-ami/blob/81fec2e895854f599974fe4d3d72f61c0a9aaffa/nodeadm/internal/kubelet/config.go#L245-L253>
    EksShutsDownGracefully: (34, 0);
    /// k3s comes with containerd 2, in which NRI is on.
    /// Upstream: <https://docs.k3s.io/advanced#configuring-containerd>
    K3sHasNri: (32, 2);
    /// No feature gate turns [`Behaviour::SoftGraceIsACap`] off.
    /// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.35.0/pkg/features/kube_features.go#L1134-L1138>
    SoftGraceCapIsLocked: (35, 0);
    /// cluster-autoscaler knows `safe-to-evict: on-completion`.
    /// Upstream: <https://github.com/kubernetes/autoscaler/blob/cluster-autoscaler-1.36.1/cluster-autoscaler/simulator/drainability/rules/oncompletion/rule.go>
    SafeToEvictOnCompletion: (36, 0);
    /// A sidecar is evicted for its own storage limit.
    /// Upstream: <https://github.com/kubernetes/kubernetes/pull/138462>
    SidecarStorageLimits: (37, 0);
}

impl Version {
    pub const LAST_PATCH: u16 = u16::MAX;
    pub const OLDEST: Self = Self {
        minor: 24,
        patch: 0,
    };
    pub const NEWEST: Self = Self {
        minor: 37,
        patch: Self::LAST_PATCH,
    };

    pub fn has(self, behaviour: Behaviour) -> bool {
        let releases = behaviour.releases();
        self >= releases[0]
            || releases
                .iter()
                .any(|first| self.minor == first.minor && self.patch >= first.patch)
    }

    /// The nearest version whose behaviour is known.
    pub fn nearest_known(self) -> Self {
        self.clamp(Self::OLDEST, Self::NEWEST)
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0:?} is not a Kubernetes version, such as 1.34 or 1.34.3")]
pub struct BadVersion(String);

/// Reads `1.34`, `v1.34.3` and `v1.31.4-eks-2d5f260`.
impl FromStr for Version {
    type Err = BadVersion;

    fn from_str(text: &str) -> Result<Self, BadVersion> {
        let numbers = text
            .trim()
            .trim_start_matches('v')
            .split(['-', '+'])
            .next()
            .unwrap_or_default();
        match numbers
            .split('.')
            .map(str::parse)
            .collect::<Result<Vec<u16>, _>>()
            .as_deref()
        {
            Ok(&[1, minor]) => Ok(Self {
                minor,
                patch: Self::LAST_PATCH,
            }),
            Ok(&[1, minor, patch]) => Ok(Self { minor, patch }),
            _ => Err(BadVersion(text.to_owned())),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.patch {
            Self::LAST_PATCH => write!(formatter, "1.{}", self.minor),
            patch => write!(formatter, "1.{}.{patch}", self.minor),
        }
    }
}

impl Serialize for Version {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backport_counts_only_in_its_own_line() {
        let sorted = |text: &str| {
            text.parse::<Version>()
                .unwrap()
                .has(Behaviour::VictimsSortedAgain)
        };
        assert!(sorted("v1.30.10+k3s1") && sorted("1.31") && sorted("1.32.0"));
        assert!(!sorted("1.31.2-eks-7f9249a") && !sorted("1.28"));
    }
}
