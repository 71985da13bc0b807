//! `winddown snapshot`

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
