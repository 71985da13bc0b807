//! Files as people save them, and files that are wrong.

mod faults;
mod kubelet_settings;
mod live;
mod snapshot;

use serde_json::{Value, json};

use crate::{support::*, yaml::*};

const WEB: &str = "apiVersion: v1
kind: Pod
metadata:
  name: web
spec:
  nodeName: a
  terminationGracePeriodSeconds: 7
  containers:
  - name: main
";

fn web() -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"},
           "spec": {"nodeName": "a", "terminationGracePeriodSeconds": 7, "containers": [{"name": "main"}]}})
}

fn planned(folder: &Folder, flags: &str) -> Vec<(i64, String)> {
    folder.write("kubelet.yaml", kubelet("shutdownGracePeriod: 60s"));
    phases(
        &folder
            .winddown(&format!("plan shutdown -f kubelet.yaml {flags} -o json"))
            .json(),
    )
}

#[test]
fn every_way_to_save_a_pod_gives_the_same_plan() {
    let utf16 = |order: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{WEB}")
            .encode_utf16()
            .flat_map(order)
            .collect::<Vec<u8>>()
    };
    let mut bare = web();
    bare.as_object_mut()
        .unwrap()
        .retain(|key, _| key != "kind" && key != "apiVersion");
    let other = json!({"apiVersion": "longhorn.io/v1beta2", "kind": "Node", "metadata": {"name": "0"}, "items": 3});
    let item = format!("- {}", WEB.trim_end().replace('\n', "\n  "));
    let filler = format!(
        "- {{kind: ConfigMap, data: {{text: {}}}}}\n",
        "x".repeat(2000)
    )
    .repeat(600);
    let texts = [
        format!("\u{feff}{WEB}"),
        WEB.replace('\n', "\r\n"),
        format!("# old\n---\n{WEB}---\n").replace('\n', "\r"),
        format!("---\n# Source: empty.yaml\n---\n\n--- # here\n{WEB}...\n---\nnull\n"),
        WEB.replace(": 7", ": \"7\"\n  tolerations:\n  nodeSelector: {port: 80}"),
        format!(
            "x-common: &common {{terminationGracePeriodSeconds: 7}}\n{}",
            WEB.replace("terminationGracePeriodSeconds: 7", "<<: *common")
        ),
        format!("{WEB}---\n{WEB}"),
        format!("apiVersion: v1\nitems:\n{item}\nkind: List\n"),
        format!("apiVersion: v1\nitems:\n{filler}{item}\nkind: List\nmetadata: {{}}\n"),
        format!("{other}\n{}\n", web()),
        format!("{other:#}{:#}", web()),
        format!("{}\n---\n{other}", web()),
        json!([web()]).to_string(),
        json!({"items": [bare], "kind": "PodList", "apiVersion": "v1"}).to_string(),
        json!({"kind": "List", "items": [{"kind": "List", "items": [web()]}]}).to_string(),
    ];
    for bytes in texts
        .map(String::into_bytes)
        .into_iter()
        .chain([utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)])
    {
        let folder = Folder::with([("saved.txt", &bytes)]);
        assert_eq!(
            planned(&folder, "-f saved.txt"),
            [(0, "default/web=7".into())],
            "{:.300}",
            String::from_utf8_lossy(&bytes)
        );
    }
}

#[test]
fn a_folder_is_read_whole_and_other_files_in_it_are_passed_over() {
    let files: [(_, &[u8]); 6] = [
        ("bundle/pods/default.json", &web().to_string().into_bytes()),
        ("bundle/README.md", b"apiVersion: [\n"),
        ("bundle/logo.png", b"\x89PNG\xff"),
        ("bundle/.git/old.yaml", b"{"),
        ("bundle/chart/Chart.yaml", b"apiVersion: v2\nname: chart\n"),
        (
            "bundle/chart/templates/pod.yaml",
            b"apiVersion: v1\n{{ if .Values.x }}\n",
        ),
    ];
    assert_eq!(
        planned(&Folder::with(files), "-f bundle"),
        [(0, "default/web=7".into())]
    );
}

#[test]
fn workloads_stand_for_the_pods_that_they_would_make() {
    let template = "template: {spec: {containers: [{name: main}]}}";
    let input = [
        workload("Deployment", "web", 2, ""),
        workload("StatefulSet", "web", 1, ""),
        workload("DaemonSet", "agent", 0, "").replace("replicas: 0,", ""),
        workload("Deployment", "scaled-to-zero", 0, ""),
        format!(
            "---\n{{apiVersion: batch/v1, kind: Job, metadata: {{name: job}}, spec: {{parallelism: 5, completions: 2, {template}}}}}\n"
        ),
        format!(
            "---\n{{apiVersion: batch/v1, kind: CronJob, metadata: {{name: cron}}, spec: {{jobTemplate: {{spec: {{{template}}}}}}}}}\n"
        ),
    ];
    let pods = planned(&Folder::with([("all.yaml", input.concat())]), "-f all.yaml")[0]
        .1
        .replace("default/", "")
        .replace("=30", "");
    assert_eq!(
        pods,
        "agent-node cron-0 job-0 job-1 web-0 web-deployment-0 web-deployment-1"
    );
}

#[test]
fn standard_input_is_read_and_a_closed_pipe_ends_quietly() {
    let folder = Folder::with([(
        "many.yaml",
        kubelet("shutdownGracePeriod: 9s") + &workload("Deployment", "web", 2000, ""),
    )]);
    let script = format!(
        "set -o pipefail; cat many.yaml | {PROGRAM} plan shutdown -f - -o json | head -n 3"
    );
    let run = Run::of(
        std::process::Command::new("bash")
            .args(["-c", &script])
            .current_dir(folder.path()),
    );
    assert!(
        run.code == 0 && run.stdout.contains("shutdown") && run.stderr.is_empty(),
        "{run:?}"
    );
}
