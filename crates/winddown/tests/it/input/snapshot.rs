//! `winddown snapshot`

use serde_json::{Value, json};
use winddown_core::model::{ListFailure, Source};
use winddown_input::{Kind, Loader, Options, cut_to_allow_list};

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
        serde_json::from_slice::<Value>(&file).unwrap()["items"][0]["assumptions"],
        json!([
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

#[test]
fn a_cut_pod_keeps_the_agents_plan_and_no_command_probe_or_header() {
    let command = json!({"exec": {"command": ["login", "hunter2"]}});
    let request =
        json!({"httpGet": {"port": 80, "httpHeaders": [{"name": "Key", "value": "hunter2"}]}});
    let mut db = json!({
        "metadata": {
            "name": "db", "namespace": "shop", "uid": "1",
            "annotations": {"winddown/needs": "proxy", "note": "hunter2"},
            "ownerReferences": [{"kind": "StatefulSet", "name": "db", "controller": true}],
        },
        "spec": {
            "nodeName": "a", "priority": 7, "terminationGracePeriodSeconds": 25,
            "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
            "initContainers": [{
                "name": "sidecar", "restartPolicy": "Always", "startupProbe": command,
                "lifecycle": {"preStop": {"exec": {"command": ["sleep", "3"]}}},
            }],
            "containers": [
                {
                    "name": "main", "command": ["hunter2"], "args": ["--key=hunter2"],
                    "env": [{"name": "KEY", "value": "hunter2"}], "livenessProbe": command,
                    "lifecycle": {"preStop": command, "postStart": command},
                },
                {"name": "web", "readinessProbe": request, "lifecycle": {"preStop": request}},
            ],
            "ephemeralContainers": [{"name": "debug", "command": ["hunter2"]}],
        },
        "status": {"phase": "Running"},
    });
    let cut = cut_to_allow_list(Kind::Pod, &db.to_string())
        .unwrap()
        .to_string();
    assert!(
        !["hunter2", "livenessProbe", "readinessProbe", "httpHeaders"]
            .iter()
            .any(|it| cut.contains(it)),
        "{cut}"
    );

    (db["apiVersion"], db["kind"]) = ("v1".into(), "Pod".into());
    let folder = Folder::with([
        ("whole.json", db.to_string()),
        ("cut.json", cut),
        (
            "rest.yaml",
            node("a", 4)
                + &pod("proxy", "nodeName: a")
                    .replace("name: proxy", "name: proxy, namespace: shop"),
        ),
        ("agent.yaml", "shutdownGracePeriod: 90s".into()),
    ]);
    let [whole, cut] = ["whole.json", "cut.json"].map(|file| {
        let command = "plan shutdown --agent-config agent.yaml -f rest.yaml -o json";
        folder.winddown(&format!("{command} -f {file}")).json()
    });
    assert_eq!(whole, cut);
    assert_eq!(phases(&cut)[0], (0, "shop/db=25".into()));
    assert!(cut_to_allow_list(Kind::Pod, "[]").is_err());
}

#[test]
fn a_snapshot_holds_no_annotation_that_is_not_read() {
    let annotations =
        "annotations: {winddown/needs: dns, winddown/unread: x, winddown/priority-phase: unread,
        cluster-autoscaler.kubernetes.io/unread: x, strimzi.io/manual-rolling-update: unread,
        volume.kubernetes.io/storage-provisioner: unread, kubernetes.io/config.source: file}";
    let annotated =
        |manifest: String| manifest.replace("metadata: {", &format!("metadata: {{{annotations}, "));
    let kubelet_pods = format!(
        "{{apiVersion: v1, kind: PodList, items: [{{metadata: {{name: etcd-a, {annotations}}}, spec: {{nodeName: a}}}}]}}"
    );
    let objects = node("a", 1) + &pod("web", "") + &workload("Deployment", "api", 1, "");
    let snapshot = Folder::with([
        ("in.yaml", annotated(objects)),
        ("pods.yaml", kubelet_pods),
        ("static/web.yaml", annotated(pod("static", ""))),
    ])
    .winddown("snapshot -f in.yaml -f pods.yaml --static-pods static")
    .stdout;
    // The node, the pod, the workload and its template, the kubelet's pod and the manifest.
    assert_eq!(snapshot.matches("winddown/needs").count(), 6, "{snapshot}");
    assert!(
        snapshot.contains("KubeletPod")
            && !snapshot.contains("unread")
            && !snapshot.contains("priority-phase"),
        "{snapshot}"
    );
}

#[test]
fn a_snapshot_keeps_only_the_name_of_a_pools_mistyped_annotation() {
    let pool = "{apiVersion: karpenter.sh/v1, kind: NodePool,
        metadata: {name: general, annotations: {winddown/priority-phase: hunter2}}}";
    let folder = Folder::with([("in.yaml", pool)]);
    let snapshot = folder.winddown("snapshot -f in.yaml").stdout;
    assert!(!snapshot.contains("hunter2"), "{snapshot}");
    folder.write("snapshot.json", snapshot);
    for file in ["in.yaml", "snapshot.json"] {
        let report = folder.winddown(&format!("check -f {file} -o json")).stdout;
        assert!(
            report.contains("unknown annotation winddown/priority-phase;"),
            "{report}"
        );
    }
}
