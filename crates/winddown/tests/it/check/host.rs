//! `--host` on the disks of made-up nodes.

use std::fs;

use super::{manifests::*, verdict};
use crate::support::*;

const UNATTENDED: &str = "unattended-upgrades-logind-maxdelay.conf";

fn limit(value: &str) -> String {
    format!("[Login]\nInhibitDelayMaxSec={value}\n")
}

fn kubeadm() -> Folder {
    let unit = "[Service]\nEnvironment=\"CONFIG=--config=/var/lib/kubelet/config.yaml\"\n\
                EnvironmentFile=-/etc/default/kubelet\nExecStart=\nExecStart=/usr/bin/kubelet $CONFIG \\\n  $KUBELET_EXTRA_ARGS\n";
    Folder::with([
        ("r/etc/hostname", "Edge-1\n".to_owned()),
        (
            "r/usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf",
            unit.to_owned(),
        ),
        (
            "r/var/lib/kubelet/kubeadm-flags.env",
            "KUBELET_KUBEADM_ARGS=\"\"\n".to_owned(),
        ),
        (
            "r/var/lib/kubelet/config.yaml",
            kubelet(&format!("{SOUND}staticPodPath: /etc/kubernetes/manifests")),
        ),
        (
            "r/etc/kubernetes/manifests/etcd.yaml",
            static_pod("etcd", CLASS_AND_NUMBER),
        ),
        ("r/etc/systemd/logind.conf.d/99-kubelet.conf", limit("60")),
    ])
}

fn check(folder: &Folder) -> Run {
    folder.winddown("check --host r -o json")
}

#[cfg(unix)]
#[test]
fn the_logind_drop_in_that_sorts_last_wins_and_is_named() {
    let folder = kubeadm();
    folder.write("r/etc/systemd/logind.conf.d/10-early.conf", limit("5"));
    assert_eq!(verdict(&check(&folder)), "");

    folder.write(
        &format!("r/usr/lib/systemd/logind.conf.d/{UNATTENDED}"),
        limit("30"),
    );
    let run = check(&folder);
    assert_eq!(verdict(&run), "error logind-limit-too-low");
    assert!(
        run.json()["findings"][0]["message"]
            .as_str()
            .unwrap()
            .contains(UNATTENDED)
    );

    let mask = folder
        .path()
        .join("r/etc/systemd/logind.conf.d")
        .join(UNATTENDED);
    std::os::unix::fs::symlink("/dev/null", &mask).unwrap();
    assert_eq!(verdict(&check(&folder)), "");
    fs::remove_file(mask).unwrap();
    folder.write("r/run/systemd/logind.conf.d/zz.conf", limit("2min"));
    assert_eq!(verdict(&check(&folder)), "");
}

#[test]
fn flags_and_drop_ins_are_found_through_the_unit_and_the_winning_file_is_mended() {
    let folder = kubeadm();
    folder.write(
        "r/etc/default/kubelet",
        "KUBELET_EXTRA_ARGS=--config-dir /etc/k.d --eviction-hard=memory.available<1Gi\n",
    );
    folder.write(
        "r/etc/k.d/10.conf",
        kubelet("shutdownGracePeriodCriticalPods: 0s"),
    );
    folder.write(
        "r/etc/kubernetes/manifests/etcd.yaml",
        static_pod("etcd", CLASS_ONLY),
    );
    assert_eq!(
        check(&folder).json()["findings"][0]["objects"][0],
        "Pod/kube-system/etcd-edge-1"
    );

    let run = folder.winddown("check --host r --fix -o json");
    assert_eq!(verdict(&run), "warning eviction-defaults-dropped");
    assert!(
        run.stdout.contains("--eviction-hard=") && run.stdout.contains("nodefs.available<10%"),
        "{}",
        run.stdout
    );
    let drop_in = fs::read_to_string(folder.path().join("r/etc/k.d/10.conf")).unwrap();
    assert_eq!(drop_in, kubelet("shutdownGracePeriodCriticalPods: 20s"));
}

#[test]
fn generated_files_are_read_and_never_edited() {
    let rke2 = "r/var/lib/rancher/rke2/agent/etc/kubelet.conf.d/00-rke2-defaults.conf";
    for (file, text, form) in [
        (
            "r/run/k0s/kubelet/config.yaml",
            kubelet("shutdownGracePeriod: 0s"),
            "workerProfiles",
        ),
        (
            rke2,
            kubelet("shutdownGracePeriod: 0s"),
            "rke2/agent/etc/kubelet.conf.d/90-",
        ),
        (
            "r/var/lib/rancher/rke2/agent/pod-manifests/etcd.yaml",
            static_pod("etcd", CLASS_ONLY),
            "generates etcd",
        ),
        (
            "r/etc/rancher/k3s/config.yaml",
            "kubelet-arg: [max-pods=9]\n".to_owned(),
            "restart k3s",
        ),
    ] {
        let folder = Folder::with([(file, &text)]);
        let run = folder.winddown("check --host r --fix -o json");
        assert!(
            verdict(&run).contains("warning graceful-shutdown-off") && run.stdout.contains(form),
            "{run:#?}"
        );
        assert_eq!(fs::read_to_string(folder.path().join(file)).unwrap(), text);
    }
}

#[cfg(unix)]
#[test]
fn a_fix_does_not_follow_a_link_out_of_the_root() {
    let (folder, text) = (kubeadm(), static_pod("tool", CLASS_ONLY));
    folder.write("outside.yaml", &text);
    let link = folder.path().join("r/etc/kubernetes/manifests/tool.yaml");
    std::os::unix::fs::symlink(folder.path().join("outside.yaml"), link).unwrap();
    assert_eq!(
        verdict(&folder.winddown("check --host r --fix -o json")),
        "error static-pod-priority-ignored"
    );
    assert_eq!(
        fs::read_to_string(folder.path().join("outside.yaml")).unwrap(),
        text
    );
}

#[test]
fn a_disk_without_a_kubelet_is_refused() {
    Folder::with([("r/etc/hostname", "a")])
        .winddown("check --host r")
        .assert_refused(&["found no kubelet"]);
}
