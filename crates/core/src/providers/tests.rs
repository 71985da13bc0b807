use std::sync::Arc;

use serde_json::{Value, json};

use super::*;
use crate::{
    model::{Claim, Evidence, Meta, NODE_CRITICAL_PRIORITY, Node, Owner, StaticPod},
    order::Bands,
    plan::{NodePlan, Phase, PlannedPod},
};

/// `kind` is the controller's, or `Node` for a static pod.
pub(crate) fn pod(name: &str, kind: &str, spec: Value) -> Pod {
    let owner = Owner {
        kind: kind.into(),
        name: name.into(),
        controller: true,
        ..Owner::default()
    };
    let static_pod = (kind == "Node").then(|| {
        let (uid, class) = Default::default();
        let evidence = Evidence::Manifest;
        Box::new(StaticPod {
            uid,
            number: None,
            class,
            evidence,
            mirror_refusal: None,
            from_url: false,
        })
    });
    let meta = Meta {
        name: name.into(),
        namespace: "ns".into(),
        owner: Some(Arc::new(owner)),
        ..Meta::default()
    };
    Pod {
        meta,
        spec: serde_json::from_value(spec).unwrap(),
        static_pod,
        ..Pod::default()
    }
}

pub(crate) fn annotated(mut pod: Pod, key: &str, value: &str) -> Pod {
    pod.meta.annotations = [(key, Text::from(value))].into_iter().collect();
    pod
}

pub(crate) fn mounting(name: &str, paths: &[&str]) -> Pod {
    let volumes: Vec<_> = paths
        .iter()
        .map(|path| json!({"hostPath": {"path": path}}))
        .collect();
    pod(
        name,
        "DaemonSet",
        json!({"hostNetwork": true, "volumes": volumes}),
    )
}

fn plugin(name: &str, driver: &str) -> Pod {
    mounting(
        name,
        &[
            "/var/lib/kubelet/plugins_registry/",
            &format!("/var/lib/kubelet/plugins/{driver}/"),
        ],
    )
}

fn claiming(name: &str) -> Pod {
    pod(
        name,
        "StatefulSet",
        json!({"volumes": [{"persistentVolumeClaim": {"claimName": name}}]}),
    )
}

fn firm_needs(pods: &[Pod], storage: &Storage) -> Vec<String> {
    let needs = Dependencies::among(&pods.iter().collect::<Vec<_>>(), storage).needs;
    let firm = needs.iter().filter(|need| need.firm);
    firm.map(|need| {
        format!(
            "{}>{}",
            pods[need.user].meta.name, pods[need.provider].meta.name
        )
    })
    .collect()
}

#[test]
fn an_unknown_network_plugin_is_found_by_its_mounts_and_serves_only_the_pod_network() {
    let pods = [
        pod("web", "ReplicaSet", json!({})),
        mounting("novel", &["/etc/cni/net.d"]),
        mounting("host", &[]),
    ];
    assert_eq!(firm_needs(&pods, &Storage::default()), ["web>novel"]);
    let pods: Vec<_> = pods.iter().collect();
    let found = Dependencies::among(&pods, &Storage::default());
    assert_eq!(
        found.evidence(&found.needs[0], &pods),
        "novel mounts /etc/cni/net.d; web is on the pod network"
    );
}

#[test]
fn an_applications_own_etcd_proxy_and_log_sidecar_provide_nothing() {
    let running = |images: &[&str]| json!({"containers": images.iter().map(|it| json!({"image": it})).collect::<Value>()});
    let pods = [
        pod("etcd", "StatefulSet", running(&["quay.example/etcd:3"])),
        pod(
            "haproxy",
            "DaemonSet",
            running(&["haproxy:2", "fluent-bit:3"]),
        ),
        pod("site", "Node", running(&["nginx"])),
        mounting("problem-detector", &["/var/log"]),
        mounting(
            "gpu-driver",
            &["/var/lib/kubelet/plugins_registry", "/var/run/cdi"],
        ),
    ];
    assert_eq!(
        Dependencies::among(&pods.iter().collect::<Vec<_>>(), &Storage::default()).providers,
        []
    );
}

#[test]
fn a_volume_ties_a_pod_to_its_own_driver_and_engine_alone() {
    let claim = |name: &str| -> Claim {
        let written = json!({"metadata": {"namespace": "ns", "name": name}, "spec": {"storageClassName": name}});
        serde_json::from_value(written).unwrap()
    };
    let class = |name, driver| {
        serde_json::from_value(json!({"metadata": {"name": name}, "provisioner": driver}))
    };
    let storage = Storage {
        claims: vec![claim("db"), claim("local")],
        classes: vec![
            class("db", "driver.longhorn.io").unwrap(),
            class("local", "example.org/path").unwrap(),
        ],
        ..Storage::default()
    };
    let pods = [
        claiming("db"),
        claiming("local"),
        claiming("unknown"),
        plugin("ebs", "ebs.csi.aws.com"),
        plugin("horn", "driver.longhorn.io"),
        mounting("longhorn-manager", &[]),
    ];
    assert_eq!(
        firm_needs(&pods, &storage),
        ["db>horn", "db>longhorn-manager"]
    );
    assert_eq!(firm_needs(&pods[2..4], &storage), ["unknown>ebs"]);
}

#[test]
fn cluster_dns_is_a_firm_need_only_on_the_only_node() {
    let (web, dns) = (
        pod("web", "ReplicaSet", json!({})),
        pod("coredns", "ReplicaSet", json!({})),
    );
    let is_firm = |nodes| {
        let snapshot = Snapshot {
            nodes: vec![Node::default(); nodes],
            ..Snapshot::default()
        };
        Dependencies::in_cluster(&[&web, &dns], &snapshot).needs[0].firm
    };
    assert_eq!((is_firm(1), is_firm(2)), (true, false));
}

#[test]
fn annotations_add_and_remove_needs_and_roles() {
    let app = |name| pod(name, "ReplicaSet", json!({}));
    let pods = [
        annotated(app("web"), NEEDS_ANNOTATION, "cache, other/cache"),
        annotated(app("cache"), DOES_NOT_NEED_ANNOTATION, "logs"),
        annotated(mounting("tail", &[]), PROVIDES_ANNOTATION, "logs"),
        annotated(
            mounting("installer", &["/opt/cni/bin"]),
            PROVIDES_ANNOTATION,
            "none",
        ),
    ];
    assert_eq!(
        firm_needs(&pods, &Storage::default()),
        ["web>tail", "web>cache", "installer>tail"]
    );
    let misspelt = annotated(app("web"), PROVIDES_ANNOTATION, "cin");
    assert_eq!(
        Dependencies::among(&[&misspelt], &Storage::default()).bad_annotations,
        [0]
    );
}

#[test]
fn a_cycle_is_reported_and_its_lowest_priority_stops_first() {
    let needing = |name, priority: i32, other| {
        annotated(
            pod(name, "ReplicaSet", json!({"priority": priority})),
            NEEDS_ANNOTATION,
            other,
        )
    };
    let pods = [
        needing("a", 5, "b"),
        needing("b", 1, "c"),
        needing("c", 9, "a"),
    ];
    assert_eq!(firm_needs(&pods, &Storage::default()), ["b>c", "c>a"]);
    let pods: Vec<_> = pods.iter().collect();
    let cycles = Dependencies::among(&pods, &Storage::default()).cycles;
    assert!(
        cycles[0]
            .describe(&pods)
            .contains("ns/a needs ns/b needs ns/c needs ns/a; ns/b stops first")
    );
}

#[test]
fn a_violation_says_how_and_for_how_long_a_user_outlives_its_provider() {
    let (db, csi) = (claiming("db"), plugin("csi", "example.org"));
    let violations = |db_start, csi_start, duration_seconds| {
        let phase = |pod: &Pod, start_seconds| {
            let pods = vec![PlannedPod::new(pod, 30, None, ())];
            Phase {
                start_seconds,
                duration_seconds,
                title: String::new(),
                pods,
            }
        };
        let phases = vec![phase(&db, db_start), phase(&csi, csi_start)];
        let plan = NodePlan {
            name: Text::default(),
            detail: (),
            phases,
            spared: Vec::new(),
        };
        let found =
            Dependencies::among(&[&db, &csi], &Storage::default()).violations(&[&db, &csi], &plan);
        found
            .iter()
            .map(|violation| (violation.kind, violation.seconds))
            .collect::<Vec<_>>()
    };
    assert_eq!(violations(30, 0, 30), [(ViolationKind::Before, 60)]);
    assert_eq!(violations(0, 0, 30), [(ViolationKind::Together, 30)]);
    assert_eq!(violations(0, 28, 28), [(ViolationKind::NoSlack, 2)]);
    assert_eq!(violations(0, 30, 30), []);
}

#[test]
fn a_shutdown_leaves_no_slack_only_where_a_grace_fills_its_band() {
    let mut csi = plugin("csi", "example.org");
    Arc::make_mut(&mut csi.spec).priority = Some(NODE_CRITICAL_PRIORITY);
    let (db, node) = (claiming("db"), Node::default());
    let kinds = |bands| {
        let mut plan = crate::plan::shutdown::plan_node(&node, []);
        plan.detail.bands = Bands::parse(bands, "").ok();
        plan.phases = ([(&db, 0), (&csi, 30)].into_iter())
            .map(|(pod, start_seconds)| {
                let detail = crate::plan::shutdown::PodShutdown {
                    end_seconds: start_seconds + 30,
                    ..Default::default()
                };
                let pods = vec![PlannedPod::new(pod, 30, None, detail)];
                Phase {
                    start_seconds,
                    duration_seconds: 30,
                    title: String::new(),
                    pods,
                }
            })
            .collect();
        let found = Dependencies::among(&[&db, &csi], &Storage::default())
            .violations_in_shutdown(&[&db, &csi], &plan);
        found
            .iter()
            .map(|violation| violation.kind)
            .collect::<Vec<_>>()
    };
    assert_eq!(kinds("0:30,2000000000:30"), [ViolationKind::NoSlack]);
    assert_eq!(kinds("0:40,2000000000:30"), []);
}
