//! What a provider does for others, and the two kinds of evidence.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{NEEDS_ANNOTATION, PROVIDES_ANNOTATION};
use crate::model::Text;

/// From the top of the stack down. Except through a volume, a provider is never inferred to need an
/// earlier role.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// Named in another pod's annotation.
    Declared,
    Logs,
    Csi,
    Storage,
    Dns,
    NodeDns,
    Cni,
    ServiceProxy,
    ControlLoop,
    ApiPath,
    ApiServer,
    Etcd,
}

impl Role {
    pub const INFERRED: [Self; 11] = [
        Self::Logs,
        Self::Csi,
        Self::Storage,
        Self::Dns,
        Self::NodeDns,
        Self::Cni,
        Self::ServiceProxy,
        Self::ControlLoop,
        Self::ApiPath,
        Self::ApiServer,
        Self::Etcd,
    ];

    /// Name, title and harm.
    fn words(self) -> [&'static str; 3] {
        match self {
            Self::Declared => ["declared", "declared provider", "its users run without it"],
            Self::Logs => ["logs", "log shipper", "the last log lines are not shipped"],
            Self::Csi => [
                "csi",
                "CSI node plugin",
                "volumes cannot be unmounted, so replacements wait for them",
            ],
            Self::Storage => [
                "storage",
                "storage engine",
                "writes fail on mounted volumes, and data can be lost",
            ],
            Self::Dns => ["dns", "cluster DNS", "names do not resolve"],
            Self::NodeDns => ["node-dns", "node-local DNS cache", "names do not resolve"],
            Self::Cni => ["cni", "network plugin", "pod networks cannot be torn down"],
            Self::ServiceProxy => ["service-proxy", "service proxy", "service routes go stale"],
            Self::ControlLoop => [
                "control-loop",
                "control loop",
                "stopped pods are not replaced",
            ],
            Self::ApiPath => [
                "api-path",
                "path to the API",
                "the kubelet and the node's plugins lose the API",
            ],
            Self::ApiServer => [
                "api-server",
                "API server",
                "the end of each pod is not recorded",
            ],
            Self::Etcd => [
                "etcd",
                "etcd member",
                "the API server cannot finish its writes",
            ],
        }
    }

    /// As annotations and JSON spell it.
    pub fn name(self) -> &'static str {
        self.words()[0]
    }

    /// A noun for sentences.
    pub fn title(self) -> &'static str {
        self.words()[1]
    }

    /// What happens while users outlive it.
    pub fn harm(self) -> &'static str {
        self.words()[2]
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::INFERRED
            .into_iter()
            .find(|role| role.name().eq_ignore_ascii_case(name))
    }

    pub fn serves_volumes(self) -> bool {
        matches!(self, Self::Csi | Self::Storage)
    }
}

/// Why a pod is taken for a provider. It prints as a predicate: "mounts /etc/cni/net.d".
#[derive(Clone, Debug, PartialEq)]
pub enum Clue {
    Annotation,
    HostPath(Text),
    ApiPort(i32),
    Image(&'static str),
    Name(&'static str),
    Label(&'static str),
}

impl fmt::Display for Clue {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Annotation => write!(formatter, "is annotated {PROVIDES_ANNOTATION}"),
            Self::HostPath(path) => write!(formatter, "mounts {path}"),
            Self::ApiPort(port) => write!(
                formatter,
                "is a static pod that listens on the host's port {port}"
            ),
            Self::Image(image) => write!(formatter, "runs the image {image}"),
            Self::Name(name) => write!(formatter, "has the well-known name {name}"),
            Self::Label(label) => write!(formatter, "has the label {label}"),
        }
    }
}

/// Why a pod is taken for a user. It prints as a predicate too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reason {
    Annotation,
    Volume,
    VolumeOfUnknownDriver,
    AttachesItsVolumes,
    PodNetwork,
    DnsPolicy,
    WritesLogs,
    ReportedToApi,
    StoresState,
    SameNode,
}

impl fmt::Display for Reason {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Annotation => return write!(formatter, "is annotated {NEEDS_ANNOTATION}"),
            Self::Volume => "has a volume of that driver",
            Self::VolumeOfUnknownDriver => "has a claim whose driver is not in the input",
            Self::AttachesItsVolumes => "mounts that engine's volumes for other pods",
            Self::PodNetwork => "is on the pod network",
            Self::DnsPolicy => "resolves names through the cluster's DNS",
            Self::WritesLogs => "writes its logs on the node",
            Self::ReportedToApi => "has its status reported to the API",
            Self::StoresState => "keeps its state there",
            Self::SameNode => "runs on the same node",
        })
    }
}
