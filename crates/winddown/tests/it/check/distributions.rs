//! Where each distribution keeps the kubelet's settings, and who may edit them.

use std::fs;

use super::{manifests::*, verdict};
use crate::support::*;

const UNIT: &str = "r/etc/systemd/system/kubelet.service";
const OFF: &str = "warning graceful-shutdown-off";

fn unit(command: &str) -> String {
    format!("[Service]\nExecStart={command}\n")
}

fn check_host<const N: usize>(files: [(&'static str, String); N]) -> Run {
    Folder::with(files).winddown("check --host r -o json")
}

#[test]
fn a_kubelet_with_flags_and_no_file_has_no_graceful_shutdown() {
    let microk8s = "r/var/snap/microk8s/current/args/kubelet";
    for file in [
        (UNIT, unit("/usr/bin/kubelet --v=2")),
        (microk8s, "--kubeconfig=${SNAP_DATA}/k\n--v=2\n".into()),
    ] {
        assert!(verdict(&check_host([file])).starts_with(OFF));
    }
}

#[test]
fn flags_are_found_behind_a_wrapper() {
    for command in [
        "/usr/local/bin/kubenswrapper /usr/bin/kubelet --config=/k.yaml",
        "/bin/sh -c 'exec kubelet --config /k.yaml'",
    ] {
        let run = check_host([
            (UNIT, unit(command)),
            ("r/k.yaml", kubelet("shutdownGracePeriod: 0s")),
        ]);
        assert!(
            verdict(&run) == OFF && run.stdout.contains("k.yaml"),
            "{run:#?}"
        );
    }
}

#[test]
fn a_kubelet_behind_a_script_is_not_called_sound() {
    let run = check_host([
        (UNIT, unit("/opt/start.sh")),
        ("r/var/lib/kubelet/config.yaml", kubelet(SOUND)),
    ]);
    assert!(
        verdict(&run).contains("warning kubelet-not-understood"),
        "{run:#?}"
    );
}

#[test]
fn the_file_that_the_unit_of_k3s_names_wins_over_its_old_copy() {
    let run = check_host([
        (
            "r/etc/systemd/system/k3s.service",
            unit("/usr/local/bin/k3s server \\\n '--kubelet-arg' 'config=/k.yaml'"),
        ),
        ("r/k.yaml", kubelet("shutdownGracePeriod: 0s")),
        (
            "r/var/lib/rancher/k3s/agent/etc/kubelet.conf.d/10-cli-config.conf",
            kubelet(SOUND),
        ),
    ]);
    assert!(verdict(&run).starts_with(OFF));
}

#[test]
fn a_file_that_would_stop_the_kubelet_is_an_error() {
    let run = check_host([
        (UNIT, unit("kubelet --config=/k.yaml")),
        ("r/k.yaml", "maxPods: 9\n".into()),
    ]);
    assert!(
        verdict(&run).contains("error kubelet-config-invalid"),
        "{run:#?}"
    );
}

#[test]
fn a_file_that_the_distribution_owns_gets_its_patch_and_no_edit() {
    for (file, patch) in [
        (
            "r/etc/kubernetes/kubelet.conf",
            "machineconfiguration.openshift.io",
        ),
        ("r/etc/kubernetes/kubelet/config", "settings.kubernetes"),
        ("r/var/lib/kubelet/kubelet.conf", "kops"),
        ("r/home/kubernetes/kubelet-config.yaml", "GKE writes"),
    ] {
        let text = kubelet("shutdownGracePeriod: 0s");
        let folder = Folder::with([
            (UNIT, unit(&format!("kubelet --config={}", &file[1..]))),
            (file, text.clone()),
        ]);
        let run = folder.winddown("check --host r --fix -o json");
        assert!(
            verdict(&run) == OFF && run.stdout.contains(patch),
            "{run:#?}"
        );
        assert_eq!(fs::read_to_string(folder.path().join(file)).unwrap(), text);
    }
}

#[test]
fn settings_inside_the_description_of_a_pool_are_judged() {
    let fault = "{shutdownGracePeriod: 10s, shutdownGracePeriodCriticalPods: 20s}";
    let node_config = format!(
        "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec: {{kubelet: {{config: {fault}}}}}\n"
    );
    for document in [
        format!("{{apiVersion: v1alpha1, kind: KubeletConfig, config: {fault}}}"),
        format!(
            "{{apiVersion: machineconfiguration.openshift.io/v1, kind: KubeletConfig, spec: {{kubeletConfig: {fault}}}}}"
        ),
        format!("{{apiVersion: kops.k8s.io/v1alpha2, kind: Cluster, spec: {{kubelet: {fault}}}}}"),
        format!(
            "{{apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, spec: {{amiFamily: AL2023, userData: {node_config:?}}}}}"
        ),
        node_config,
    ] {
        let run = Folder::with([("pool.yaml", &document)]).winddown("check -f pool.yaml -o json");
        assert!(
            verdict(&run).contains("error kubelet-config-invalid"),
            "{document} {run:#?}"
        );
    }
}

#[test]
fn a_flag_is_found_wherever_the_service_keeps_it() {
    const FLAG: &str = "--eviction-soft=memory.available<1Gi";
    let openrc = format!(
        "command=/usr/local/bin/k3s\ncommand_args=\"server \\\n '--kubelet-arg={FLAG}' >>/log\"\n"
    );
    for (file, text, mark) in [
        (
            "r/etc/systemd/system/k0sworker.service",
            unit(&format!("k0s worker --kubelet-extra-args='--v=2 {FLAG}'")),
            "r/etc/k0s/x",
        ),
        ("r/etc/init.d/k3s", openrc, "r/etc/rancher/k3s/x"),
        (
            UNIT,
            unit(&format!(
                "/usr/bin/env bash -e -c 'exec kubelet --config=%E/k.yaml {FLAG}'"
            )),
            "r/x",
        ),
        (
            UNIT,
            unit("kubelet --config=k.yaml $A") + "WorkingDirectory=/etc\nEnvironmentFile=/env\n",
            "r/etc/rancher/k3s/left-over",
        ),
    ] {
        let run = check_host([
            (file, text.clone()),
            (mark, String::new()),
            ("r/etc/k.yaml", kubelet(SOUND)),
            ("r/env", format!("A=\"--v=2\n  {FLAG}\"\n")),
        ]);
        assert!(
            verdict(&run).contains("error kubelet-config-invalid"),
            "{text} {run:#?}"
        );
    }
}

#[test]
fn a_script_that_can_add_flags_leaves_the_kubelet_not_understood() {
    for (file, command) in [
        (
            UNIT,
            "sh -c '. /env && exec kubelet --config=/var/lib/kubelet/config.yaml $$MORE'",
        ),
        (UNIT, "/opt/kubelet-wrapper.sh --v=2"),
        ("r/etc/systemd/system/k3s.service", "/opt/start-k3s.sh"),
    ] {
        let run = check_host([
            (file, unit(command)),
            ("r/var/lib/kubelet/config.yaml", kubelet(SOUND)),
        ]);
        assert!(
            verdict(&run).contains("warning kubelet-not-understood"),
            "{command} {run:#?}"
        );
    }
}

#[test]
fn a_kops_group_goes_over_its_cluster() {
    let object = |kind, fields| {
        format!(
            "---\n{{apiVersion: kops.k8s.io/v1alpha2, kind: {kind}, spec: {{kubelet: {{{fields}}}}}}}\n"
        )
    };
    let group = object("InstanceGroup", "evictionSoft: memory.available<1Gi");
    let is_invalid = |fields| {
        let folder = Folder::with([("kops.yaml", object("Cluster", fields) + &group)]);
        verdict(&folder.winddown("check -f kops.yaml -o json")).contains("kubelet-config-invalid")
    };
    assert!(is_invalid("") && !is_invalid("evictionSoftGracePeriod: memory.available=30s"));
}
