//! Tells the distribution from the files on a node.

use std::path::PathBuf;

use winddown_core::model::Distribution;

use super::{Root, arguments::MICROK8S_FLAGS};

/// Each with the files of which any one shows it, and those that are the kubelet's configuration
/// unless its flags say otherwise.
const LAYOUTS: [(Distribution, &[&str], &[&str]); 10] = [
    (
        Distribution::Rke2,
        &["/var/lib/rancher/rke2", "/etc/rancher/rke2"],
        &[],
    ),
    (
        Distribution::K3s,
        &[
            "/var/lib/rancher/k3s",
            "/etc/rancher/k3s",
            "/etc/systemd/system/k3s.service",
            "/etc/systemd/system/k3s-agent.service",
        ],
        &[],
    ),
    (
        Distribution::K0s,
        &["/var/lib/k0s", "/run/k0s", "/etc/k0s"],
        &[
            "/run/k0s/kubelet/config.yaml",
            "/var/lib/k0s/kubelet-config.yaml",
        ],
    ),
    (Distribution::MicroK8s, &[MICROK8S_FLAGS], &[]),
    (
        Distribution::OpenShift,
        &["/etc/machine-config-daemon", "/etc/openshift"],
        &["/etc/kubernetes/kubelet.conf"],
    ),
    (
        Distribution::Kubeadm,
        &["/var/lib/kubelet/kubeadm-flags.env"],
        &["/var/lib/kubelet/config.yaml"],
    ),
    (
        Distribution::Aks,
        &["/opt/azure/containers"],
        &["/etc/default/kubeletconfig.json"],
    ),
    (
        Distribution::Eks,
        &["/etc/kubernetes/kubelet/config.json"],
        &["/etc/kubernetes/kubelet/config.json"],
    ),
    (
        Distribution::Bottlerocket,
        &["/etc/kubernetes/kubelet/config"],
        &["/etc/kubernetes/kubelet/config"],
    ),
    (
        Distribution::Kops,
        &["/opt/kops", "/var/lib/kubelet/kubelet.conf"],
        &["/var/lib/kubelet/kubelet.conf"],
    ),
];

pub struct Layout {
    pub distribution: Distribution,
    pub usual_config: Option<PathBuf>,
}

impl Layout {
    pub fn of(root: &Root) -> Self {
        let exists = |path: &&&str| root.path(path).exists();
        let found = LAYOUTS
            .iter()
            .find(|it| it.1.iter().any(|mark| exists(&mark)));
        let (distribution, configs) = found.map_or(
            (Distribution::Unknown, &["/var/lib/kubelet/config.yaml"][..]),
            |it| (it.0, it.2),
        );
        Self {
            distribution,
            usual_config: configs.iter().find(exists).map(Into::into),
        }
    }
}
