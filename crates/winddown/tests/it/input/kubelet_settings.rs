//! Each form of kubelet settings, merged as its owner merges it.

use crate::{support::*, yaml::*};

/// The bands of each node, such as `0:40 2000000000:20`, or the state if there are none.
fn bands(files: &[(&'static str, String)], flags: &str) -> Vec<String> {
    let plan = Folder::with(files.iter().cloned())
        .winddown(&format!("plan shutdown -f . -o json {flags}"))
        .json();
    let of_node = |node: &serde_json::Value| match node["bands"].as_array() {
        Some(bands) => bands
            .iter()
            .map(|it| format!("{}:{}", it["priority"], it["seconds"]))
            .collect::<Vec<_>>()
            .join(" "),
        None => node["gracefulShutdown"].as_str().unwrap().to_owned(),
    };
    plan["nodes"]
        .as_array()
        .unwrap()
        .iter()
        .map(of_node)
        .collect()
}

fn total(seconds: u32) -> String {
    kubelet(&format!("shutdownGracePeriod: {seconds}s"))
}

#[test]
fn drop_ins_are_merge_patches_in_lexical_order_and_only_conf_files_count() {
    let files = [
        (
            "config.yaml",
            kubelet("shutdownGracePeriod: 60s, shutdownGracePeriodCriticalPods: 20s"),
        ),
        ("kubelet.conf.d/10-first.conf", total(70)),
        (
            "kubelet.conf.d/9-last.conf",
            kubelet("shutdownGracePeriod: 80s, shutdownGracePeriodCriticalPods: null"),
        ),
        ("kubelet.conf.d/99-unread.yaml", total(90)),
    ];
    assert_eq!(bands(&files, ""), ["0:80 2000000000:0"]);
    assert_eq!(
        bands(&files, "--kubernetes-version 1.27"),
        ["0:40 2000000000:20"]
    );
}

#[test]
fn flags_beat_the_file_in_each_way_that_they_are_written() {
    let gate = "--feature-gates=GracefulNodeShutdown=false";
    let written = [
        format!("KUBELET_KUBEADM_ARGS=\"{gate} --v=2\"\n"),
        format!("[Service]\nEnvironment=\"KUBELET_EXTRA_ARGS={gate}\"\n"),
        format!(
            "/usr/bin/kubelet --config /etc/k.yaml \\\n  {}\n",
            gate.replacen('=', " ", 1)
        ),
        format!("kubelet-arg:\n- {}\n", &gate[2..]),
    ];
    for flags in written {
        let folder = Folder::with([("config.yaml", total(60)), ("flags", flags)]);
        folder
            .winddown("plan shutdown -f config.yaml -f flags")
            .assert_refused(&["requires feature gate GracefulNodeShutdown"]);
    }
}

#[test]
fn configz_beats_files_and_follows_the_node_in_its_path() {
    let configz =
        |seconds| format!("{{\"kubeletconfig\": {{\"shutdownGracePeriod\": \"{seconds}s\"}}}}");
    let files = [
        ("nodes.yaml", node("w1", 1) + &node("w10", 1)),
        ("z.yaml", total(9)),
        ("w1.json", configz(30)),
        ("w10.json", configz(40)),
    ];
    assert_eq!(
        bands(&files, ""),
        ["0:30 2000000000:0", "0:40 2000000000:0"]
    );
}

#[test]
fn kubeadms_config_map_is_read() {
    let map = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: kubelet-config}\ndata:\n  kubelet: |\n    shutdownGracePeriod: 1m\n";
    assert_eq!(
        bands(&[("map.yaml", map.into())], ""),
        ["0:60 2000000000:0"]
    );
}

#[test]
fn a_k0s_worker_takes_the_default_profile_unless_told_otherwise() {
    let config =
        "{apiVersion: k0s.k0sproject.io/v1beta1, kind: ClusterConfig, spec: {workerProfiles: [
        {name: default, values: {}}, {name: edge, values: {shutdownGracePeriod: 45s}}]}}";
    let files = [("k0s.yaml", config.to_owned())];
    assert_eq!(bands(&files, ""), ["off"]);
    assert_eq!(
        bands(&files, "--worker-profile edge"),
        ["0:45 2000000000:0"]
    );
}

#[test]
fn talos_fills_in_what_its_patches_leave_out() {
    let patch = |fields| format!("machine: {{kubelet: {{extraConfig: {{{fields}}}}}}}");
    assert_eq!(
        bands(&[("a.yaml", patch("maxPods: 9"))], ""),
        ["0:20 2000000000:10"]
    );
    assert_eq!(
        bands(
            &[
                ("a.yaml", patch("shutdownGracePeriod: 2m")),
                ("b.yaml", patch("maxPods: 9"))
            ],
            ""
        ),
        ["0:110 2000000000:10"]
    );
}
