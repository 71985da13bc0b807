use std::fs;

use super::{manifests::*, verdict};
use crate::support::*;

fn read(folder: &Folder, name: &str) -> String {
    fs::read_to_string(folder.path().join(name)).unwrap()
}

#[test]
fn the_missing_priority_is_one_added_line_and_a_second_run_changes_nothing() {
    let windows = |lines| static_pod("etcd", lines).replace('\n', "\r\n");
    let folder = Folder::with([
        ("k.yaml", kubelet(SOUND)),
        ("m/etcd.yaml", windows(CLASS_ONLY)),
    ]);
    let shown = folder.winddown("check -f k.yaml --static-pods m --diff");
    assert!(
        shown.code == 1 && shown.stdout.contains("\n+  priority: 2000001000\r\n"),
        "{shown:#?}"
    );
    assert!(
        shown.stdout.contains("etcd restarts") && shown.stdout.contains("Preemption:"),
        "{shown:#?}"
    );
    assert_eq!(read(&folder, "m/etcd.yaml"), windows(CLASS_ONLY));

    for fixes in [1, 0] {
        let run = folder.winddown("check -f k.yaml --static-pods m --fix -o json");
        assert_eq!(
            (verdict(&run), run.json()["fixes"].as_array().unwrap().len()),
            (String::new(), fixes)
        );
        assert_eq!(read(&folder, "m/etcd.yaml"), windows(CLASS_AND_NUMBER));
    }
    assert_eq!(fs::read_dir(folder.path().join("m")).unwrap().count(), 1);
}

#[test]
fn a_folder_that_holds_the_static_pods_reads_them_once_or_says_how_to() {
    let folder = Folder::with([
        ("n/k.yaml", kubelet(SOUND)),
        ("n/manifests/etcd.yaml", static_pod("etcd", CLASS_ONLY)),
    ]);
    assert!(
        folder
            .winddown("check -f n -o json")
            .stdout
            .contains("add --static-pods n/manifests")
    );
    let fixed = folder.winddown("check -f n --static-pods ./n/manifests/ --fix -o json");
    assert!(
        fixed.stdout.contains("gives etcd 20 s in place of 30 s")
            && !fixed.stdout.contains("ordinary pods. If")
    );
    let plan = folder
        .winddown("plan shutdown -f n --static-pods ./n/manifests/ -o json")
        .json();
    assert_eq!(
        plan["nodes"][0]["phases"][0]["pods"]
            .as_array()
            .unwrap()
            .len(),
        1,
        "{plan}"
    );
}

#[test]
fn a_budget_with_a_misspelt_key_is_not_blamed_on_its_pods() {
    let rest = "spec: {minAvailble: 1, selector: {matchLabels: {app: web}}}";
    let input = web("2", "") + &object("policy/v1", "PodDisruptionBudget", "name: web", rest);
    let folder = Folder::with([("in.yaml", input)]);
    for command in ["check", "plan drain node-1"] {
        let run = folder.winddown(&format!("{command} -f in.yaml -o json"));
        assert!(
            run.code == 1 && run.stdout.contains("misspelt key"),
            "{run:#?}"
        );
    }
}

#[test]
fn fixes_build_on_each_other_across_the_documents_of_one_file() {
    let soft =
        "evictionSoft: {memory.available: 1Gi}\nevictionSoftGracePeriod: {memory.available: 1m}\n";
    let config = format!(
        "shutdownGracePeriod: 120s\nshutdownGracePeriodCriticalPod: 30s # spot\nevictionHard:\n  memory.available: 1Gi\n{soft}"
    );
    let input =
        kubelet(&config) + &daemon("multus", CNI) + &web("2", &pre_stop("{sleep: {seconds: 45}}"));
    let folder = Folder::with([("in.yaml", input)]);
    let run = folder.winddown("check -f in.yaml --fix -o json");
    assert_eq!(verdict(&run), "", "{}", run.stdout);
    let text = read(&folder, "in.yaml");
    for part in [
        "shutdownGracePeriod: 120s\nshutdownGracePeriodCriticalPods: 30s # spot\n",
        "evictionMaxPodGracePeriod: 75\n",
        "  nodefs.available: 10%\n",
        "priorityClassName: system-node-critical, ",
    ] {
        assert!(text.contains(part), "{part} in {text}");
    }
    assert!(
        run.stdout.contains("multus can now preempt web")
            && run.stdout.contains("no longer evicts multus")
    );
}

#[test]
fn a_fix_that_would_not_clear_its_finding_or_would_add_an_error_is_withheld() {
    let one_phase = kubelet(
        "shutdownGracePeriodByPodPriority: [{priority: 0, shutdownGracePeriodSeconds: 60}]",
    );
    let users = daemon("multus", CNI) + &web("2", "");
    let critical_user = daemon("multus", CNI) + &web("2", CRITICAL);
    for (input, why) in [
        (one_phase + &users, "not clear"),
        (kubelet("maxPods: 9") + &critical_user, "add an error"),
    ] {
        let folder = Folder::with([("in.yaml", &input)]);
        let report = folder.winddown("check -f in.yaml --fix -o json").json();
        assert!(
            report["fixes"][0]["withheld"]
                .as_str()
                .unwrap()
                .contains(why),
            "{report:#}"
        );
        assert_eq!(read(&folder, "in.yaml"), input);
    }
}

#[test]
fn dumps_and_snapshots_get_a_patch_in_their_distributions_form_and_stay_as_they_are() {
    let configz =
        "---\n{\"kubeletconfig\": {\"shutdownGracePeriod\": \"60s\", \"evictionHard\": null}}\n";
    let dumped =
        daemon("multus", CNI).replace("{name: multus}", "{name: multus, uid: u}") + &web("2", "");
    for (info, form) in [
        ("kubeletVersion: v1.34.1+k0s", "workerProfiles:"),
        (
            "kubeletVersion: v1.34.1+k3s1",
            "/var/lib/rancher/k3s/agent/etc/kubelet.conf.d/",
        ),
        ("osImage: Talos (v1.11.0)", "extraConfig:"),
    ] {
        let input = node("a", "", &format!("nodeInfo: {{{info}}}")) + &dumped + configz;
        let folder = Folder::with([("dump.yaml", &input)]);
        let run = folder.winddown("check -f dump.yaml --fix");
        assert!(
            run.code == 1
                && run.stdout.contains(form)
                && run.stdout.contains("patch daemonset/multus"),
            "{run:#?}"
        );
        assert_eq!(read(&folder, "dump.yaml"), input);
    }

    let folder = Folder::with([
        ("k.yaml", kubelet(SOUND)),
        ("m/etcd.yaml", static_pod("etcd", CLASS_ONLY)),
        ("d.yaml", daemon("multus", CNI) + &web("2", "")),
    ]);
    let snapshot = folder
        .winddown("snapshot -f k.yaml -f d.yaml --static-pods m")
        .stdout;
    folder.write("snapshot.json", &snapshot);
    let report = folder
        .winddown("check -f snapshot.json --fix -o json")
        .json();
    assert!(
        report["fixes"].as_array().unwrap().len() == 2 && report["files"] == serde_json::json!([]),
        "{report:#}"
    );
    assert_eq!(read(&folder, "snapshot.json"), snapshot);
}

#[test]
fn a_k0s_profile_and_a_talos_patch_are_edited_in_place() {
    let k0s = object(
        "k0s.k0sproject.io/v1beta1",
        "ClusterConfig",
        "name: k0s",
        "spec:\n  workerProfiles:\n  - name: default\n    values:\n      maxPods: 9",
    );
    let talos =
        "machine:\n  kubelet:\n    extraConfig:\n      shutdownGracePeriodCriticalPods: 0s\n";
    let folder = Folder::with([("k0s.yaml", &*k0s), ("talos.yaml", talos)]);
    for name in ["k0s.yaml", "talos.yaml"] {
        assert_eq!(
            verdict(&folder.winddown(&format!("check -f {name} --fix -o json"))),
            ""
        );
    }
    assert_eq!(
        read(&folder, "k0s.yaml"),
        k0s + "      shutdownGracePeriod: 30s\n      shutdownGracePeriodCriticalPods: 10s\n"
    );
    assert_eq!(read(&folder, "talos.yaml"), talos.replace("0s", "10s"));
}

#[test]
fn a_file_that_only_mentions_a_snapshots_record_is_edited() {
    let manifest = |lines| format!("# No SnapshotRecord here.\n{}", static_pod("etcd", lines));
    let folder = Folder::with([
        ("k.yaml", kubelet(SOUND)),
        ("m/etcd.yaml", manifest(CLASS_ONLY)),
    ]);
    folder.winddown("check -f k.yaml --static-pods m --fix");
    assert_eq!(read(&folder, "m/etcd.yaml"), manifest(CLASS_AND_NUMBER));
}
