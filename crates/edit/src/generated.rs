//! Which files people write, and which their distribution writes for them.

use std::sync::Arc;

use winddown_core::{
    model::{Distribution, Source, kubelet::LayerKind},
    rules::{Edit, Subject},
};

/// Parts of the paths of files that are written anew at each start. `$` is the end of the path.
const GENERATED: [(&str, Distribution); 13] = [
    ("k0s/kubelet", Distribution::K0s),
    ("00-k3s-defaults.conf", Distribution::K3s),
    (
        "k3s/agent/etc/kubelet.conf.d/10-cli-config",
        Distribution::K3s,
    ),
    (
        "k3s/agent/etc/kubelet.conf.d/20-cli-config",
        Distribution::K3s,
    ),
    ("00-rke2-defaults.conf", Distribution::Rke2),
    (
        "rke2/agent/etc/kubelet.conf.d/10-cli-config",
        Distribution::Rke2,
    ),
    (
        "rke2/agent/etc/kubelet.conf.d/20-cli-config",
        Distribution::Rke2,
    ),
    ("rke2/agent/pod-manifests", Distribution::Rke2),
    ("etc/kubernetes/kubelet/config.json", Distribution::Eks),
    ("etc/kubernetes/kubelet/config$", Distribution::Bottlerocket),
    ("home/kubernetes/kubelet-config.yaml", Distribution::Gke),
    ("var/lib/kubelet/kubelet.conf$", Distribution::Kops),
    // An edit marks the node Degraded.
    // Upstream: <https://github.com/openshift/machine-config-operator/blob/7ff337a4ffac8e7562692181178ede61e4b2eec5/docs/MachineConfigDaemon.md#config-drift-detection>
    ("etc/kubernetes/kubelet.conf$", Distribution::OpenShift),
];

/// These own every file of the kubelet on their nodes.
const OWNERS: [Distribution; 6] = [
    Distribution::Aks,
    Distribution::Gke,
    Distribution::Talos,
    Distribution::Bottlerocket,
    Distribution::Kops,
    Distribution::OpenShift,
];
const NODE_FOLDERS: [&str; 4] = [
    "/etc/kubernetes/",
    "/etc/openshift/",
    "/etc/default/",
    "/var/lib/kubelet/",
];

pub fn generator(edit: &Edit) -> Option<Distribution> {
    let source = &edit.origin.source;
    let path = source
        .path
        .as_ref()
        .and_then(|path| std::path::absolute(path).ok());
    let path = format!(
        "{}$",
        path.as_ref()
            .and_then(|path| path.to_str())
            .unwrap_or(&source.name)
    );
    let (Subject::Kubelet { distribution, .. } | Subject::StaticPod { distribution, .. }) =
        edit.subject
    else {
        return None;
    };
    let is_owned = OWNERS.contains(&distribution) && NODE_FOLDERS.iter().any(|it| path.contains(it))
        // Its data folder can have any name.
        || distribution == Distribution::Rke2 && path.contains("/agent/pod-manifests/");
    let by_path = GENERATED
        .iter()
        .find(|(part, _)| path.contains(part))
        .map(|it| it.1);
    is_owned.then_some(distribution).or(by_path)
}

/// Whether people write this file: it is no dump, and nothing generates it.
pub fn is_editable(edit: &Edit, snapshot_files: &[Arc<Source>]) -> bool {
    // A snapshot holds raw manifests as they were given.
    let is_snapshot = snapshot_files
        .iter()
        .any(|file| Arc::ptr_eq(file, &edit.origin.source));
    generator(edit).is_none()
        && !is_snapshot
        && match edit.subject {
            Subject::Kubelet { form, .. } => matches!(
                form,
                LayerKind::File | LayerKind::Profile | LayerKind::DropIn
            ),
            Subject::StaticPod { from_manifest, .. } => from_manifest,
            Subject::Pods { admitted, .. } => !admitted,
        }
}
