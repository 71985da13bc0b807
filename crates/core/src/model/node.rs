//! Nodes, with what their kubelets have told.

use std::sync::Arc;

use super::{KubeletSettings, Meta, Origin, Resources, Taint, Text, Version, stats::Summary};

pub const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";
pub const ZONE_LABEL: &str = "topology.kubernetes.io/zone";
/// Kubernetes keeps it on a node for as long as that is cordoned.
pub const CORDON_TAINT: &str = "node.kubernetes.io/unschedulable";

#[derive(Clone, Debug)]
pub struct Node {
    pub meta: Meta,
    pub unschedulable: bool,
    pub taints: Vec<Taint>,
    pub provider_id: Text,
    pub ready: bool,
    /// Its kubelet has stopped reporting.
    pub unreachable: bool,
    /// Empty if the input does not say.
    pub allocatable: Resources,
    pub capacity: Resources,
    /// `status.nodeInfo.kubeletVersion` as written, such as `v1.34.3+k0s`.
    pub kubelet_version: Text,
    pub os_image: Text,
    /// Such as `containerd://2.1.4`.
    pub runtime_version: Text,
    pub boot_id: Text,
    /// The version to predict with: the flag's, else the kubelet's, else the newest; always one
    /// that is known.
    pub version: Version,
    pub kubelet: Option<Arc<KubeletSettings>>,
    pub stats: Option<Arc<Summary>>,
    /// Kubelet documents that were asked for and not given.
    pub unseen: Vec<Unseen>,
    /// The input has no Node object for it.
    pub assumed: bool,
    pub origin: Origin,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Unseen {
    pub document: KubeletDocument,
    /// With the missing right, if that was the cause.
    pub why: String,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
#[serde(rename_all = "camelCase")]
pub enum KubeletDocument {
    Configz,
    Pods,
    Stats,
}

impl KubeletDocument {
    /// Under `/api/v1/nodes/<node>/proxy/`.
    pub fn path(self) -> &'static str {
        match self {
            Self::Configz => "configz",
            Self::Pods => "pods",
            Self::Stats => "stats/summary",
        }
    }

    /// Where the API server offers a node's document.
    pub fn api_path(self, node: &str) -> String {
        format!("/api/v1/nodes/{node}/proxy/{}", self.path())
    }
}

impl Default for Node {
    fn default() -> Self {
        Self {
            meta: Meta::default(),
            unschedulable: false,
            taints: Vec::new(),
            provider_id: Text::default(),
            ready: true,
            unreachable: false,
            allocatable: Resources::default(),
            capacity: Resources::default(),
            kubelet_version: Text::default(),
            os_image: Text::default(),
            runtime_version: Text::default(),
            boot_id: Text::default(),
            version: Version::NEWEST,
            kubelet: None,
            stats: None,
            unseen: Vec::new(),
            assumed: false,
            origin: Origin::default(),
        }
    }
}

impl Node {
    pub fn name(&self) -> &str {
        &self.meta.name
    }

    pub fn is_control_plane(&self) -> bool {
        let has_role = |role| {
            self.meta
                .labels
                .has(&format!("node-role.kubernetes.io/{role}"))
        };
        ["control-plane", "master", "etcd"]
            .into_iter()
            .any(has_role)
    }

    pub fn has_taint(&self, key: &str) -> bool {
        self.taints.iter().any(|taint| taint.key == key)
    }

    /// Why a kubelet document is missing, or else how to supply it.
    pub fn why_missing(&self, document: KubeletDocument) -> String {
        match self
            .unseen
            .iter()
            .find(|unseen| unseen.document == document)
        {
            Some(unseen) => unseen.why.clone(),
            None => format!(
                "not in the input; save `kubectl get --raw /api/v1/nodes/NODE/proxy/{}` and add it with -f",
                document.path()
            ),
        }
    }
}
