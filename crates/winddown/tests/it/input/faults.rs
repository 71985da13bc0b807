//! Bad input is refused with its place and cause, within a cap on memory and time.

use std::{fs::File, os::unix::fs::symlink, process::Command};

use super::WEB;
use crate::{support::*, yaml::*};

/// With 1 GB of data and 20 s of processor time at most.
fn capped(folder: &Folder, arguments: &str) -> Run {
    let script = format!("ulimit -d 1000000 -t 20; exec {PROGRAM} {arguments}");
    Run::of(
        Command::new("bash")
            .args(["-c", &script])
            .current_dir(folder.path())
            .env("RAYON_NUM_THREADS", "2"),
    )
}

#[track_caller]
fn assert_refused(content: impl AsRef<[u8]>, phrases: &[&str]) {
    capped(
        &Folder::with([("bad.yaml", content)]),
        "plan shutdown -f bad.yaml",
    )
    .assert_refused(phrases);
}

#[test]
fn a_fault_is_shown_with_file_line_and_excerpt() {
    let soon = WEB.replace(": 7", ": soon");
    assert_refused(
        format!("{WEB}---\n{soon}"),
        &[
            "bad.yaml:17",
            "terminationGracePeriodSeconds: soon",
            "a whole number",
        ],
    );
    assert_refused(
        WEB.replace("  nodeName", "\tnodeName"),
        &["bad.yaml:6", "invalid YAML"],
    );
    assert_refused(
        WEB.replace("name: main", "resources: {requests: {memory: 1GB}}"),
        &["bad.yaml:9", "\"1GB\" is not a quantity"],
    );
    assert_refused(
        WEB.replace("kind: Pod", "kind: pod"),
        &["bad.yaml:2", "write Pod"],
    );
    assert_refused(
        WEB.replace("kind: Pod\n", ""),
        &["bad.yaml:1", "has no kind"],
    );
    assert_refused(
        WEB.replace("  name: web", "  namespace: web"),
        &["bad.yaml:3", "has no metadata.name"],
    );
    assert_refused(
        "{\"kind\": \"List\",\n\"items\": [{\"kind\": ",
        &["bad.yaml:2", "cut off"],
    );
    assert_refused(
        "{\"kind\": \"PodList\", \"items\": [\n{\"spec\":\n{\"priority\": 1e99}}]}",
        &["bad.yaml:3", "spec.priority"],
    );
    assert_refused(b"kind: Pod\n# caf\xe9\n", &["bad.yaml:2", "not UTF-8"]);
    assert_refused(
        "NAME   READY   STATUS\nweb    1/1     Running\n",
        &["bad.yaml", "kubectl get -o yaml"],
    );
    assert_refused(
        WEB.replace("kind: ", "kind:\u{a0}"),
        &["bad.yaml:", "no-break spaces"],
    );
    assert_refused("", &["no Kubernetes object"]);
}

#[test]
fn input_past_a_limit_is_refused_quickly() {
    let laughs = (1..30)
        .map(|at| format!("a{at}: &a{at} [{}]\n", format!("*a{},", at - 1).repeat(9)))
        .collect::<String>();
    assert_refused(format!("a0: &a0 [ha]\n{laughs}"), &["bad.yaml:", "limit"]);
    assert_refused(
        format!("a: {}", "[".repeat(100_000)),
        &["bad.yaml:1", "limit"],
    );
    assert_refused(
        "[".repeat(100_000) + &"]".repeat(100_000),
        &["bad.yaml:1", "limit"],
    );
    assert_refused(
        workload("Deployment", "web", 2_000_000_000, ""),
        &["bad.yaml:3", "limit of 500000 pods"],
    );
    assert_refused(
        format!("[{}0]", "0,".repeat(2_000_000)),
        &["limit of 2000000 objects"],
    );

    let folder = Folder::with([("loop/pod.yaml", WEB)]);
    symlink("..", folder.path().join("loop/up")).unwrap();
    assert_eq!(capped(&folder, "plan shutdown -f loop").code, 0);
    File::create(folder.path().join("huge.json"))
        .unwrap()
        .set_len(3 << 30)
        .unwrap();
    capped(&folder, "plan shutdown -f huge.json").assert_refused(&["limit of 2 GiB"]);
    capped(&folder, "plan shutdown -f /dev/zero").assert_refused(&["is a device"]);
    capped(&folder, "plan shutdown -f missing.yaml")
        .assert_refused(&["missing.yaml", "No such file"]);
}

#[test]
fn extreme_numbers_overflow_nothing() {
    let most = i64::MAX;
    let bands = format!(
        "[{{priority: 0, shutdownGracePeriodSeconds: {most}}}, {{priority: 1, shutdownGracePeriodSeconds: {most}}}]"
    );
    let containers = format!(
        "containers: [{{name: a, lifecycle: {{preStop: {{sleep: {{seconds: {most}}}}}}}, resources: {{requests: {{cpu: 9e99}}}}}}]"
    );
    let input = [
        kubelet(&format!("shutdownGracePeriodByPodPriority: {bands}")),
        node("a", 1),
        node("b", 1),
        workload(
            "Deployment",
            "web",
            4,
            &format!("terminationGracePeriodSeconds: {most}, {containers}"),
        ),
        budget("web", "maxUnavailable: 2147483647"),
    ];
    let folder = Folder::with([("in.yaml", input.concat())]);
    for command in [
        "plan shutdown",
        "plan eviction",
        "plan drain a",
        "plan drain a b --termination-grace-period 2000000h",
    ] {
        let run = capped(&folder, &format!("{command} -f in.yaml"));
        assert_eq!(run.code, 0, "{run:?}");
    }
}

#[test]
fn control_characters_in_the_input_never_reach_the_terminal() {
    let named = kubelet("shutdownGracePeriod: 9s") + &pod("\"web\\e[2J\\a\"", "");
    let folder = Folder::with([
        ("ok.yaml", named),
        ("bad.yaml", WEB.replace(": 7", ": \"\\e[2J\\a\" # \u{7}")),
    ]);
    for file in ["ok.yaml", "bad.yaml"] {
        let run = Run::of(
            Command::new(PROGRAM)
                .args(["plan", "shutdown", "-f", file])
                .current_dir(folder.path())
                .env("CLICOLOR_FORCE", "1"),
        );
        let shown = run.stdout + &run.stderr;
        assert!(
            shown.contains("[2J") && !shown.contains("\u{1b}[2J") && !shown.contains('\u{7}'),
            "{shown:?}"
        );
    }
}
