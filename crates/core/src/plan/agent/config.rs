//! The node agent's configuration.

use std::{net::SocketAddr, path::PathBuf};

use serde::Deserialize;

use crate::{
    model::{
        Labels, Origin, Text,
        duration::GoDuration,
        kubelet::{BY_PRIORITY_FIELD, ConfigFault, KubeletConfig, PriorityPeriod, Threshold},
    },
    order::{Bands, KUBELET_MARGIN_SECONDS, Policy},
};

#[derive(Clone, Debug, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AgentConfig {
    pub shutdown_grace_period: GoDuration,
    pub shutdown_grace_period_critical_pods: GoDuration,
    pub shutdown_grace_period_by_pod_priority: Vec<PriorityPeriod>,
    pub eviction_soft: Labels,
    pub eviction_soft_grace_period: Labels,
    pub eviction_minimum_reclaim: Labels,
    /// Only a positive value caps a pod's own grace.
    pub eviction_max_pod_grace_period: i32,
    /// The default is the name that the kubelet is given, or else the host's.
    pub node_name: Option<Text>,
    pub kubeconfig: Option<PathBuf>,
    /// The default is the running kubelet's.
    pub static_pod_path: Option<PathBuf>,
    /// The default is the running kubelet's.
    pub container_runtime_endpoint: Option<Text>,
    pub fence: FenceChoice,
    pub nri_socket_path: PathBuf,
    /// For health and metrics. Empty turns them off.
    pub listen: Text,
    pub keep_records: u32,
    pub remove_dead_pods: bool,
    #[serde(skip)]
    pub origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FenceChoice {
    Auto,
    Nri,
    Pause,
}

impl Default for AgentConfig {
    fn default() -> Self {
        Self {
            shutdown_grace_period: GoDuration::ZERO,
            shutdown_grace_period_critical_pods: GoDuration::ZERO,
            shutdown_grace_period_by_pod_priority: Vec::new(),
            eviction_soft: Labels::default(),
            eviction_soft_grace_period: Labels::default(),
            eviction_minimum_reclaim: Labels::default(),
            eviction_max_pod_grace_period: -1,
            node_name: None,
            kubeconfig: None,
            static_pod_path: None,
            container_runtime_endpoint: None,
            fence: FenceChoice::Auto,
            nri_socket_path: "/var/run/nri/nri.sock".into(),
            listen: "127.0.0.1:10281".into(),
            keep_records: 20,
            remove_dead_pods: false,
            origin: Origin::default(),
        }
    }
}

impl AgentConfig {
    /// Every key that a file may have. The last two mean nothing.
    pub const KEYS: [&str; 18] = [
        "shutdownGracePeriod",
        "shutdownGracePeriodCriticalPods",
        "shutdownGracePeriodByPodPriority",
        "evictionSoft",
        "evictionSoftGracePeriod",
        "evictionMinimumReclaim",
        "evictionMaxPodGracePeriod",
        "nodeName",
        "kubeconfig",
        "staticPodPath",
        "containerRuntimeEndpoint",
        "fence",
        "nriSocketPath",
        "listen",
        "keepRecords",
        "removeDeadPods",
        "apiVersion",
        "kind",
    ];

    /// The fields that mean what they mean to a kubelet, and so share its validation.
    fn as_kubelet(&self) -> KubeletConfig {
        KubeletConfig {
            shutdown_grace_period: self.shutdown_grace_period,
            shutdown_grace_period_critical_pods: self.shutdown_grace_period_critical_pods,
            shutdown_grace_period_by_pod_priority: self
                .shutdown_grace_period_by_pod_priority
                .clone(),
            eviction_soft: self.eviction_soft.clone(),
            eviction_soft_grace_period: self.eviction_soft_grace_period.clone(),
            eviction_minimum_reclaim: self.eviction_minimum_reclaim.clone(),
            ..KubeletConfig::default()
        }
    }

    pub fn validate(&self) -> Result<(), ConfigFault> {
        let kubelet = self.as_kubelet();
        kubelet.validate_bands()?;
        kubelet.thresholds()?;
        let refuse = |field, message: &str| Err(ConfigFault::new(field, message));
        if self
            .policy()
            .is_some_and(|policy| policy.bands.total_seconds() == 0)
        {
            return refuse(
                BY_PRIORITY_FIELD,
                "no entry has any shutdownGracePeriodSeconds",
            );
        }
        if !self.listen.is_empty() && self.listen.parse::<SocketAddr>().is_err() {
            return refuse(
                "listen",
                "expected an address and a port, such as 127.0.0.1:10281, or \"\" for none",
            );
        }
        if self.keep_records == 0 {
            return refuse("keepRecords", "must be at least 1");
        }
        Ok(())
    }

    /// `None` if the agent is not to carry out shutdowns.
    pub fn policy(&self) -> Option<Policy> {
        let bands = Bands::of_kubelet(&self.as_kubelet())?;
        Some(Policy {
            margin_seconds: KUBELET_MARGIN_SECONDS,
            ..Policy::timed(bands)
        })
    }

    /// Those of a valid configuration.
    pub fn soft_thresholds(&self) -> Vec<Threshold> {
        self.as_kubelet().thresholds().unwrap_or_default()
    }
}
