//! Tells the distribution from the files on a node.

use std::{fs, path::PathBuf};

use winddown_core::model::Distribution;

use super::{Root, arguments::MICROK8S_FLAGS, units::Unit};

/// Each with the files of which any one shows it, and those that are the kubelet's configuration
/// unless its flags say otherwise.
const LAYOUTS: [(Distribution, &[&str], &[&str]); 11] = [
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
        Distribution::Gke,
        &["/home/kubernetes/kubelet-config.yaml"],
        &["/home/kubernetes/kubelet-config.yaml"],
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

/// The units of those that start the kubelet themselves.
pub fn units_of(distribution: Distribution) -> &'static [&'static str] {
    match distribution {
        Distribution::K3s => &["k3s", "k3s-server", "k3s-agent"],
        Distribution::Rke2 => &["rke2", "rke2-server", "rke2-agent"],
        Distribution::K0s => &["k0sworker", "k0scontroller"],
        _ => &[],
    }
}

impl Layout {
    pub fn of(root: &Root) -> Self {
        let exists = |path: &&&str| root.path(path).exists();
        let has_unit = |name: &&str| Unit::read(root, name).is_ok_and(|it| it.command.is_some());
        let is_left_over =
            |own: &[&str]| !own.is_empty() && !own.iter().any(has_unit) && has_unit(&"kubelet");
        let found = LAYOUTS
            .iter()
            .find(|it| it.1.iter().any(|mark| exists(&mark)) && !is_left_over(units_of(it.0)));
        let release = fs::read_to_string(root.path("/etc/os-release")).unwrap_or_default();
        let (distribution, configs) = match found {
            _ if release.lines().any(|it| it == "ID=talos") => {
                (Distribution::Talos, &["/etc/kubernetes/kubelet.yaml"][..])
            }
            Some(found) => (found.0, found.2),
            None => (Distribution::Unknown, &["/var/lib/kubelet/config.yaml"][..]),
        };
        Self {
            distribution,
            usual_config: configs.iter().find(exists).map(Into::into),
        }
    }
}
