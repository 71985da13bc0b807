//! `winddown replay`, on logs of real kubelets.

mod episodes;
mod forms;
mod records;

use std::{fs, path::PathBuf};

use serde_json::{Value, json};

use crate::support::*;

const SHUTDOWNS: [&str; 3] = ["class-only-1.34", "bands-1.24", "late-kills-1.34"];
const CLASS_ONLY: &str = SHUTDOWNS[0];
const EVICTION: &str = "disk-1.31";

fn file(name: &str) -> PathBuf {
    repository()
        .join("crates/winddown/tests/recordings/logs")
        .join(name)
}

fn log(case: &str) -> String {
    fs::read_to_string(file(&format!("{case}/kubelet.log"))).unwrap()
}

fn observed(case: &str) -> Value {
    serde_json::from_slice(&fs::read(file(&format!("{case}/observed.json"))).unwrap()).unwrap()
}

fn grep(log: &str, phrase: &str) -> String {
    log.lines()
        .filter(|line| line.contains(phrase))
        .flat_map(|line| [line, "\n"])
        .collect()
}

fn run(log: impl AsRef<[u8]>, flags: &str) -> Run {
    Folder::with([("log", log)]).winddown(&format!("replay log {flags}"))
}

fn replay(log: impl AsRef<[u8]>) -> Value {
    run(log, "-o json").json()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

/// For each phase, one field of each pod by its name.
fn column(episode: &Value, field: &str) -> Value {
    let pods = |phase: &Value| -> Value {
        list(&phase["pods"])
            .iter()
            .map(|pod| (pod["pod"].as_str().unwrap(), pod[field].clone()))
            .collect()
    };
    list(&episode["phases"]).iter().map(pods).collect()
}

fn rules(replay: &Value) -> Vec<&str> {
    list(&replay["findings"])
        .iter()
        .map(|finding| finding["rule"].as_str().unwrap())
        .collect()
}

fn assumes(replay: &Value, phrase: &str) -> bool {
    replay["assumptions"].to_string().contains(phrase)
}

#[track_caller]
fn assert_is_recorded_shutdown(episode: &Value, case: &str) {
    let observed = observed(case);
    let graces = list(&observed["phases"]).iter().map(|phase| -> Value {
        phase["pods"]
            .as_object()
            .unwrap()
            .iter()
            .map(|(name, pod)| (name, pod["graceSeconds"].clone()))
            .collect()
    });
    assert_eq!(
        column(episode, "graceSeconds"),
        Value::from_iter(graces),
        "{case}"
    );
    for (replayed, real) in list(&episode["phases"])
        .iter()
        .zip(list(&observed["phases"]))
    {
        let [replayed, real] =
            [replayed, real].map(|phase| phase["startSeconds"].as_f64().unwrap());
        assert!(
            (replayed - real).abs() < 0.1,
            "{case}: a phase starts at {replayed}, not {real}"
        );
    }
}

#[test]
fn a_whole_log_gives_the_recorded_shutdown() {
    for case in SHUTDOWNS {
        let replay = replay(log(case));
        let [episode] = list(&replay["nodes"]) else {
            panic!("{replay}")
        };
        assert_is_recorded_shutdown(episode, case);
        assert_eq!(
            [&episode["name"], &episode["outcome"], &replay["cause"]],
            ["lab-node", "completed", "shutdown"]
        );
        assert_eq!(episode["phases"][0]["pods"][0]["exitCode"], 137, "{case}");
    }
}

#[test]
fn either_kind_of_line_is_enough_and_the_inference_is_stated() {
    for case in SHUTDOWNS {
        for (phrase, inference) in [
            ("hutdown manager", "runtime is inferred"),
            ("Killing container", "Phases are inferred"),
        ] {
            let replay = replay(grep(&log(case), phrase));
            assert_is_recorded_shutdown(&replay["nodes"][0], case);
            assert!(assumes(&replay, inference), "{replay}");
        }
    }
}

#[test]
fn the_version_decides_what_a_grace_of_one_second_became() {
    let excerpt = grep(&log("bands-1.24"), "Shutdown manager killing");
    assert!(assumes(&replay(&excerpt), "--kubernetes-version"));
    assert_is_recorded_shutdown(
        &run(excerpt, "-o json --kubernetes-version 1.24").json()["nodes"][0],
        "bands-1.24",
    );
}

#[test]
fn evictions_come_with_their_ranking_signal_and_grace() {
    let (replay, observed) = (replay(log(EVICTION)), observed(EVICTION));
    let episode = &replay["nodes"][0];
    let evicted = list(&observed["firstEvicted"])
        .iter()
        .map(|it| json!({it["pod"].as_str().unwrap(): it["graceSeconds"]}));
    assert_eq!(column(episode, "graceSeconds"), Value::from_iter(evicted));
    assert_eq!(
        [&episode["ranking"], &episode["signal"]],
        [&observed["ranking"], &observed["signal"]]
    );
    assert_eq!(episode["spared"][0]["pod"], "kube-system/static-lab-node");
}

#[test]
fn evictions_show_at_the_default_verbosity_without_their_grace() {
    let replay = replay(grep(&log(EVICTION), "Eviction manager: "));
    assert_eq!(
        column(&replay["nodes"][0], "graceSeconds"),
        json!([{"default/app-4": null}, {"default/app-3": null}])
    );
    assert!(assumes(&replay, "-v=2"));
}

#[test]
fn a_json_log_gives_hooks_exit_codes_a_band_of_no_time_and_the_cancellation() {
    let replay = replay(fs::read(file("json-1.34.log")).unwrap());
    let [episode] = list(&replay["nodes"]) else {
        panic!("{replay}")
    };
    let graces = json!([
        {"default/quick": 8, "default/failing": 8},
        {"default/prompt": 8},
        {"default/hooked": 2, "default/stubborn": 3},
        {"default/last": 2},
    ]);
    assert_eq!(column(episode, "graceSeconds"), graces);
    assert_eq!(
        column(episode, "exitCode")[0],
        json!({"default/quick": 0, "default/failing": 3})
    );
    assert_eq!(
        column(episode, "ending")[2],
        json!({"default/hooked": "exited", "default/stubborn": "killed"})
    );
    assert_eq!(
        [&episode["outcome"], &episode["startTime"]],
        ["cancelled", "2026-12-25T20:52:15Z"]
    );
}

#[test]
fn phases_that_end_early_are_found_without_a_line_that_says_so() {
    let log = fs::read_to_string(file("json-1.34.log")).unwrap();
    let older = log.replace("Done waiting for all pods", "");
    assert_eq!(
        column(&replay(older)["nodes"][0], "graceSeconds"),
        column(&replay(log)["nodes"][0], "graceSeconds")
    );
}

#[test]
fn an_api_server_that_stopped_with_the_workloads_is_an_error_from_the_log_alone() {
    let replay = replay(log(CLASS_ONLY));
    assert_eq!(
        rules(&replay),
        [
            "provider-stops-first",
            "provider-stops-first",
            "grace-cut-short"
        ]
    );
    assert_eq!(
        replay["findings"][0]["objects"],
        json!(["Pod/kube-system/kube-apiserver-lab-node"])
    );
    assert_eq!(replay["findings"][0]["severity"], "error");
}

#[test]
fn a_control_plane_that_stopped_last_is_no_finding() {
    let kill = |second, pod| {
        format!(
            "I0101 00:00:0{second}.000000 1 a.go:1] \"Shutdown manager killing pod with gracePeriod\" pod=\"{pod}\" gracePeriod=5\n"
        )
    };
    let log = [
        kill(0, "shop/web"),
        kill(5, "kube-system/etcd-a"),
        kill(5, "kube-system/kube-apiserver-a"),
    ]
    .concat();
    assert_eq!(replay(log)["findings"], json!([]));
}

fn with_cluster(log: &str) -> Run {
    let case = repository()
        .join("crates/winddown/tests/recordings/shutdown/control-plane-class-only-v1.34.3");
    let [cluster, settings] =
        ["cluster.json", "kubelet-config.json"].map(|name| fs::read(case.join(name)).unwrap());
    Folder::with([
        ("log", log.into()),
        ("cluster/a.json", cluster),
        ("cluster/b.json", settings),
    ])
    .winddown("replay log -f cluster -o json")
}

#[test]
fn the_cluster_adds_the_prediction_and_the_cause() {
    let replay = with_cluster(&log(CLASS_ONLY)).json();
    assert_eq!(replay["nodes"][0]["differences"], json!([]));
    let predicted = column(&replay["nodes"][0], "predicted");
    assert_eq!(
        predicted[1],
        json!({"kube-system/coredns": {"startSeconds": 6, "graceSeconds": 3}})
    );
    assert_eq!(rules(&replay)[0], "static-pod-priority-ignored");
}

#[test]
fn what_went_otherwise_than_predicted_is_named() {
    let swapped = log(CLASS_ONLY)
        .replace("default/web", "@")
        .replace("kube-system/coredns", "default/web");
    let log = swapped
        .replace('@', "kube-system/coredns")
        .replace("default/worker", "default/stranger");
    let differences = json!([
        "default/web: got 3s, not the 6s predicted",
        "kube-system/coredns: got 6s, not the 3s predicted",
        "default/worker: in the plan, but not seen to stop",
        "default/web: stopped later in the order than predicted",
        "kube-system/coredns: stopped earlier in the order than predicted",
        "default/stranger: stopped, but not in the plan",
    ]);
    let mut expected = list(&differences).to_vec();
    let mut found = list(&with_cluster(&log).json()["nodes"][0]["differences"]).to_vec();
    [&mut expected, &mut found]
        .into_iter()
        .for_each(|it| it.sort_by_key(Value::to_string));
    assert_eq!(found, expected);
}

#[test]
fn the_text_fits_the_terminal_and_obeys_nothing_in_a_name() {
    let text = run(
        log(CLASS_ONLY).replace("default/web", "default/\u{1b}]0;x\u{7}\u{202e}web"),
        "",
    )
    .stdout;
    assert!(
        text.starts_with("Shutdown of lab-node at Dec 25 17:04:18: 9 pods in 12s, completed\n"),
        "{text}"
    );
    assert!(
        text.lines().all(|line| line.chars().count() <= 80),
        "{text}"
    );
    assert!(
        text.contains("\\u{1b}]0;x") && !text.contains(['\u{1b}', '\u{7}', '\u{202e}']),
        "{text}"
    );
}
