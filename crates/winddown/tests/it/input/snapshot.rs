//! `winddown snapshot`

use winddown_core::model::{ListFailure, Source};
use winddown_input::{Kind, Loader, Options};

use crate::{support::*, yaml::*};

#[test]
fn a_snapshot_holds_no_secret() {
    let container =
        "containers: [{name: main, image: app, env: [{name: KEY, value: hunter2}], args: [--password=hunter2],
        lifecycle: {preStop: {exec: {command: [sh, -c, 'logout hunter2; sleep 5']}}}},
        {name: side, lifecycle: {preStop: {httpGet: {path: /hunter2}}}}],
        volumes: [{name: v, csi: {driver: d, volumeAttributes: {key: hunter2}}}]";
    let annotated = pod("web", container).replace(
        "name: web",
        "name: web, annotations: {note: hunter2, winddown/needs: dns}",
    );
    let input = [
        annotated.clone(),
        workload("Deployment", "api", 1, container),
        kubelet("shutdownGracePeriod: 9s, staticPodURLHeader: {Authorization: [hunter2]}"),
        "---\n{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {key: hunter2}}\n"
            .into(),
        "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {key: hunter2}}\n"
            .into(),
    ];
    let folder = Folder::with([("in.yaml", input.concat()), ("static/web.yaml", annotated)]);
    let snapshot = folder.winddown("snapshot -f in.yaml --static-pods static");
    assert_eq!(snapshot.json()["kind"], "List");
    assert!(
        snapshot.stdout.contains("winddown/needs") && !snapshot.stdout.contains("hunter2"),
        "{}",
        snapshot.stdout
    );
}

#[test]
fn a_snapshot_of_a_later_format_is_refused() {
    let snapshot = winddown("snapshot --example single-node")
        .stdout
        .replace("\"formatVersion\":1", "\"formatVersion\":2");
    Folder::with([("new.json", snapshot)])
        .winddown("plan shutdown -f new.json")
        .assert_refused(&["newer winddown"]);
}

#[test]
fn a_snapshot_remembers_the_kinds_that_were_refused() {
    let mut live = Loader::for_snapshot_file();
    live.note_not_listed(
        &[Kind::PodDisruptionBudget, Kind::Service],
        ListFailure::Forbidden,
    );
    live.note_not_listed(
        &[Kind::NodePool],
        ListFailure::ServerError("no webhook (yet)".into()),
    );
    let mut file = Vec::new();
    live.write_snapshot(&Options::default(), &mut file).unwrap();
    // Earlier releases wrote the same sentences.
    assert_eq!(
        serde_json::from_slice::<serde_json::Value>(&file).unwrap()["items"][0]["assumptions"],
        serde_json::json!([
            "Not seen, for lack of the right to `list` them: poddisruptionbudgets, services.",
            "Not seen: nodepools (no webhook (yet))."
        ])
    );

    let mut stored = Loader::default();
    let source = Source {
        text: String::from_utf8(file).ok(),
        ..Source::default()
    };
    stored.read_source(source).unwrap();
    let [live, stored] = [live, stored].map(|it| it.into_snapshot(&Options::default()).unwrap());
    assert_eq!(live.assumptions, stored.assumptions);
    assert_eq!(
        ["PodDisruptionBudget", "Service", "NodePool", "Pod"].map(|kind| stored.was_refused(kind)),
        [true, true, true, false]
    );
}
