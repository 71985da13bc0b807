//! What a pod asks for. Replicas share one value.

use serde::{Deserialize, Deserializer};

use super::{
    Affinity, Container, Labels, Node, ResourceNeeds, Resources, SpreadConstraint, Taint, Text,
    Toleration, Volume, VolumeSource, container::is_not_empty,
};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    /// Empty once loaded: it is moved to [`super::Pod::node`], so that replicas stay equal.
    pub node_name: Text,
    pub priority_class_name: Text,
    /// As the API shows it. The kubelet's view is [`super::Pod::kubelet_priority`].
    pub priority: Option<i32>,
    pub preemption_policy: Text,
    pub termination_grace_period_seconds: Option<i64>,
    pub active_deadline_seconds: Option<i64>,
    pub restart_policy: Text,
    pub scheduler_name: Text,
    pub service_account_name: Text,
    pub runtime_class_name: Text,
    pub host_network: bool,
    pub dns_policy: Text,
    pub containers: Vec<Container>,
    pub init_containers: Vec<Container>,
    pub resources: ResourceNeeds,
    pub overhead: Resources,
    #[serde(deserialize_with = "known_volumes")]
    pub volumes: Vec<Volume>,
    pub node_selector: Labels,
    pub affinity: Affinity,
    pub tolerations: Vec<Toleration>,
    pub topology_spread_constraints: Vec<SpreadConstraint>,
    #[serde(rename = "resourceClaims", deserialize_with = "is_not_empty")]
    pub has_resource_claims: bool,
    #[serde(rename = "schedulingGates", deserialize_with = "is_not_empty")]
    pub has_scheduling_gates: bool,
    /// It belongs to a PodGroup. The field had the other name in 1.35.
    #[serde(
        rename = "schedulingGroup",
        alias = "workloadRef",
        deserialize_with = "is_set"
    )]
    pub is_in_group: bool,
}

pub const DEFAULT_GRACE_SECONDS: i64 = 30;
/// Longer times are read as this, so that sums cannot overflow. It is about 32 years.
pub const LONGEST_SECONDS: i64 = 1_000_000_000;

impl PodSpec {
    /// `terminationGracePeriodSeconds`; Kubernetes reads a negative one as 1.
    ///
    /// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/apis/core/v1/conversion.go#L384-L386>
    pub fn grace_seconds(&self) -> i64 {
        match self
            .termination_grace_period_seconds
            .unwrap_or(DEFAULT_GRACE_SECONDS)
        {
            ..0 => 1,
            seconds => seconds.min(LONGEST_SECONDS),
        }
    }

    pub fn sidecars(&self) -> impl DoubleEndedIterator<Item = &Container> {
        self.init_containers
            .iter()
            .filter(|container| container.is_sidecar())
    }

    /// The containers that a stop has to end: the main ones, then the sidecars.
    pub fn running_containers(&self) -> impl Iterator<Item = &Container> {
        self.containers.iter().chain(self.sidecars())
    }

    pub fn host_paths(&self) -> impl Iterator<Item = &str> {
        self.volumes
            .iter()
            .filter_map(|volume| match &volume.source {
                VolumeSource::HostPath(path) => Some(path.as_str()),
                _ => None,
            })
    }

    /// Whether a volume is served from outside the node's own disk, so that its unmount can take
    /// time or hang.
    pub fn has_external_volumes(&self) -> bool {
        use VolumeSource::{Claim, Csi, Disk, Ephemeral, Nfs};
        self.volumes.iter().any(|volume| {
            matches!(
                volume.source,
                Claim(_) | Ephemeral(_) | Csi(_) | Disk(_) | Nfs
            )
        })
    }

    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.tolerations
            .iter()
            .any(|toleration| toleration.tolerates(taint))
    }

    /// Whether `nodeSelector` and the required node affinity hold.
    ///
    /// Upstream: <https://github.com/kubernetes/component-helpers/blob/v0.36.2/scheduling/corev1/nodeaffinity/nodeaffinity.go#L323-L333>
    pub fn selects_node(&self, node: &Node) -> bool {
        self.node_selector
            .iter()
            .all(|(key, value)| node.meta.labels.get(key) == Some(value))
            && self
                .affinity
                .node_affinity
                .required
                .as_ref()
                .is_none_or(|required| required.matches(node))
    }

    /// Whether a DaemonSet with this template runs a pod there. Its controller adds tolerations for
    /// the taints that Kubernetes sets itself.
    ///
    /// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/controller/daemon/util/daemonset_util.go#L48-L102>
    pub fn suits_daemon_node(&self, node: &Node) -> bool {
        let mut taints = node
            .taints
            .iter()
            .filter(|it| !it.key.starts_with("node.kubernetes.io/"));
        self.selects_node(node)
            && taints.all(|taint| !taint.keeps_pods_off() || self.tolerates(taint))
    }

    /// The API server's defaults that matter here: a limit stands in for a missing request, and on
    /// the host's network a container's port is a host port.
    ///
    /// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/apis/core/v1/defaults.go#L164-L210>
    pub fn apply_defaults(&mut self) {
        for container in self.containers.iter_mut().chain(&mut self.init_containers) {
            let ResourceNeeds { requests, limits } = &container.resources;
            container.resources.requests = limits
                .iter()
                .chain(requests.iter())
                .map(|(name, amount)| (name.clone(), *amount))
                .collect();
            for port in container
                .ports
                .iter_mut()
                .filter(|port| self.host_network && port.host_port == 0)
            {
                port.host_port = port.container_port;
            }
        }
        // A pod-level limit stands in only where no container asks for the resource.
        let all = || self.containers.iter().chain(&self.init_containers);
        let unasked = self
            .resources
            .limits
            .iter()
            .filter(|(name, _)| !all().any(|it| it.resources.requests.has(name)));
        self.resources.requests = unasked
            .chain(self.resources.requests.iter())
            .map(|(name, amount)| (name.clone(), *amount))
            .collect();
    }
}

fn known_volumes<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Volume>, D::Error> {
    let mut volumes = Vec::<Volume>::deserialize(deserializer)?;
    volumes.retain(|volume| volume.source != VolumeSource::Other);
    Ok(volumes)
}

fn is_set<'de, D: Deserializer<'de>>(deserializer: D) -> Result<bool, D::Error> {
    Ok(Option::<serde::de::IgnoredAny>::deserialize(deserializer)?.is_some())
}
