//! Who sets a node up, and so owns its kubelet's files.

use serde::{Deserialize, Serialize};

use crate::model::Node;

/// The origin of the periods that kOps sets to zero, whatever its user writes.
pub const KOPS_VPC_SOURCE: &str = "kOps's rule for Amazon VPC networking";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Distribution {
    #[default]
    Unknown,
    Kubeadm,
    K0s,
    K3s,
    Rke2,
    Talos,
    /// Set up by nodeadm.
    Eks,
    Aks,
    Gke,
    Bottlerocket,
    Kops,
    MicroK8s,
    OpenShift,
}

impl Distribution {
    /// From the marks that a distribution leaves on its Node objects.
    pub fn of(node: &Node) -> Self {
        let (version, image, labels) = (&node.kubelet_version, &node.os_image, &node.meta.labels);
        let marks = [
            (version.contains("+k0s"), Self::K0s),
            (version.contains("+k3s"), Self::K3s),
            (version.contains("+rke2"), Self::Rke2),
            (image.starts_with("Talos"), Self::Talos),
            (image.starts_with("Bottlerocket"), Self::Bottlerocket),
            (
                image.starts_with("Amazon Linux 2023") && version.contains("-eks-"),
                Self::Eks,
            ),
            (labels.has("kubernetes.azure.com/cluster"), Self::Aks),
            (labels.has("cloud.google.com/gke-nodepool"), Self::Gke),
            (labels.has("kops.k8s.io/instancegroup"), Self::Kops),
            (labels.has("microk8s.io/cluster"), Self::MicroK8s),
            (labels.has("node.openshift.io/os_id"), Self::OpenShift),
        ];
        (marks
            .into_iter()
            .find_map(|(is_marked, it)| is_marked.then_some(it)))
        .or(node.kubelet.as_ref().map(|settings| settings.distribution))
        .unwrap_or_default()
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Unknown => "no known distribution",
            Self::Kubeadm => "kubeadm",
            Self::K0s => "k0s",
            Self::K3s => "k3s",
            Self::Rke2 => "rke2",
            Self::Talos => "Talos",
            Self::Eks => "EKS",
            Self::Aks => "AKS",
            Self::Gke => "GKE",
            Self::Bottlerocket => "Bottlerocket",
            Self::Kops => "kOps",
            Self::MicroK8s => "MicroK8s",
            Self::OpenShift => "OpenShift",
        }
    }

    /// Where its users write the kubelet's settings. It completes "set this ...".
    pub fn place_of_settings(self) -> &'static str {
        match self {
            Self::K0s => "in the values of the worker profile",
            Self::Talos => {
                "under machine.kubelet.extraConfig, or under config in a KubeletConfig document"
            }
            Self::K3s | Self::Rke2 => "in a drop-in in agent/etc/kubelet.conf.d",
            Self::Eks => "under spec.kubelet.config in the NodeConfig of the nodes' user data",
            Self::Bottlerocket => "under settings.kubernetes, with Bottlerocket's own key names",
            Self::Kops => "under spec.kubelet in the kOps cluster spec",
            Self::OpenShift => "under spec.kubeletConfig in a KubeletConfig",
            Self::Kubeadm | Self::Aks | Self::Gke | Self::MicroK8s | Self::Unknown => {
                "in the kubelet's configuration"
            }
        }
    }
}
