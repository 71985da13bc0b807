//! `winddown plan shutdown`

mod live;
mod properties;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::{support::*, yaml::*};

const MINUTE: &str = "shutdownGracePeriod: 60s, shutdownGracePeriodCriticalPods: 20s";

fn plan(manifests: &[String], flags: &str) -> Value {
    Folder::with([("input.yaml", manifests.concat())])
        .winddown(&format!("plan shutdown -f input.yaml -o json {flags}"))
        .json()
}

fn with_static_pod(fields: &str) -> Value {
    let folder = Folder::with([
        ("input.yaml", kubelet(MINUTE) + &node("a", 4)),
        ("manifests/etcd.yaml", pod("etcd", fields)),
    ]);
    folder
        .winddown("plan shutdown -f input.yaml --static-pods manifests -o json")
        .json()
}

#[test]
fn plans_match_what_real_kubelets_did() {
    let graces = |pods: &Value| -> BTreeMap<String, Value> {
        match pods {
            Value::Array(pods) => pods
                .iter()
                .map(|it| {
                    (
                        it["pod"].as_str().unwrap().into(),
                        it["graceSeconds"].clone(),
                    )
                })
                .collect(),
            _ => pods
                .as_object()
                .unwrap()
                .iter()
                .map(|(name, it)| (name.clone(), it["graceSeconds"].clone()))
                .collect(),
        }
    };
    let outline = |phases: &Value| -> Vec<_> {
        let phases = phases.as_array().unwrap().iter();
        phases
            .map(|it| {
                (
                    it["startSeconds"].as_f64().unwrap().round(),
                    graces(&it["pods"]),
                )
            })
            .collect()
    };
    for (case, observed) in recordings("shutdown") {
        let mut views = vec![format!("-f {case}/kubelet-pods.json")];
        views.extend(
            repository()
                .join(&case)
                .join("manifests")
                .exists()
                .then(|| format!("--static-pods {case}/manifests")),
        );
        views.extend(case.contains("control-plane").then(String::new));
        for view in views {
            let plan = winddown(&format!(
                "plan shutdown -f {case}/cluster.json -f {case}/kubelet-config.json {view} -o json"
            ));
            assert_eq!(
                outline(&plan.json()["nodes"][0]["phases"]),
                outline(&observed["phases"]),
                "{case} {view}"
            );
        }
    }
}

#[test]
fn graceful_shutdown_is_off_by_default_and_unknown_without_settings() {
    let off = plan(&[kubelet("maxPods: 10"), pod("web", "")], "");
    assert_eq!(
        (
            &off["nodes"][0]["gracefulShutdown"],
            &off["nodes"][0]["phases"]
        ),
        (&json!("off"), &json!([]))
    );
    let unknown = plan(&[pod("web", "")], "");
    assert_eq!(unknown["nodes"][0]["gracefulShutdown"], "unknown");
    assert!(
        unknown["assumptions"]
            .to_string()
            .contains("/proxy/configz")
    );
}

#[test]
fn a_band_of_zero_seconds_depends_on_the_version() {
    let input = [
        kubelet("shutdownGracePeriod: 60s"),
        pod("dns", "priorityClassName: system-cluster-critical"),
    ];
    for (version, grace) in [("1.27", 30), ("1.30.6", 30), ("1.30.7", 2), ("1.37", 2)] {
        assert_eq!(
            phases(&plan(&input, &format!("--kubernetes-version {version}"))),
            [(0, format!("default/dns={grace}"))]
        );
    }
}

#[test]
fn a_hook_spends_the_grace_and_sidecars_stop_last_in_reverse() {
    let fields = "terminationGracePeriodSeconds: 20,
        containers: [{name: main, lifecycle: {preStop: {sleep: {seconds: 3}}}}],
        initContainers: [{name: early, restartPolicy: Always}, {name: setup}, {name: late, restartPolicy: Always}]";
    let stops = |version: &str| -> Vec<String> {
        let plan = plan(
            &[kubelet(MINUTE), pod("web", fields)],
            &format!("--kubernetes-version {version}"),
        );
        let containers = plan["nodes"][0]["phases"][0]["pods"][0]["containers"]
            .as_array()
            .unwrap()
            .iter();
        containers
            .map(|it| {
                format!(
                    "{} {}+{}",
                    it["name"].as_str().unwrap(),
                    it["signalSeconds"],
                    it["graceSeconds"]
                )
            })
            .collect()
    };
    assert_eq!(stops("1.34"), ["main 3+17", "late 20+2", "early 20+2"]);
    assert_eq!(stops("1.27"), ["main 3+20", "late 0+20", "early 0+20"]);
}

#[test]
fn a_kubelet_that_would_not_start_has_no_plan() {
    let refusals = [
        (
            "shutdownGracePeriod: 10s, shutdownGracePeriodCriticalPods: 90s",
            "1m30s must be <= shutdownGracePeriod 10s",
        ),
        (
            "shutdownGracePeriod: 500ms",
            "must be either zero or otherwise >= 1 sec",
        ),
        ("shutdownGracePeriod: 60", "write a number and its unit"),
        (
            "shutdownGracePeriod: 9s, shutdownGracePeriodByPodPriority: [{priority: 0}]",
            "Cannot specify both",
        ),
        (
            "shutdownGracePeriod: 9s, featureGates: {GracefulNodeShutdown: false}",
            "requires feature gate",
        ),
    ];
    for (fields, message) in refusals {
        Folder::with([("k.yaml", kubelet(fields))])
            .winddown("plan shutdown -f k.yaml")
            .assert_refused(&["k.yaml:2", message]);
    }
}

#[test]
fn raw_manifests_pass_through_priority_admission() {
    let input = [
        kubelet(MINUTE),
        class("usual", 7, "globalDefault: true"),
        pod("plain", ""),
        pod("numbered", "priority: 5"),
        workload("Deployment", "typo", 2, "priorityClassName: usaul"),
    ];
    let node = &plan(&input, "")["nodes"][0];
    assert_eq!(node["phases"][0]["pods"].as_array().unwrap().len(), 1);
    assert_eq!(node["phases"][0]["pods"][0]["priority"], 7);
    let spared = node["spared"].to_string();
    assert!(
        spared.contains("no PriorityClass with name usaul was found")
            && spared.contains("computed 7"),
        "{spared}"
    );
}

#[test]
fn each_way_to_write_a_static_pods_priority_gets_its_finding() {
    let outcome = |fields| {
        let plan = with_static_pod(fields);
        let finding = &plan["findings"][0];
        json!([
            plan["nodes"][0]["phases"][0]["pods"][0]["priority"],
            finding["rule"],
            finding["lines"]
        ])
    };
    let (ignored, refused) = ("static-pod-priority-ignored", "static-pod-mirror-refused");
    assert_eq!(outcome(""), json!([0, null, null]));
    assert_eq!(
        outcome("priorityClassName: system-node-critical"),
        json!([0, ignored, ["priority: 2000001000"]])
    );
    assert_eq!(
        outcome("priority: 2000001000"),
        json!([
            2000001000,
            refused,
            ["priorityClassName: system-node-critical"]
        ])
    );
    assert_eq!(
        outcome("priorityClassName: system-node-critical, priority: 5"),
        json!([5, refused, ["priority: 2000001000"]])
    );
    assert_eq!(
        outcome("priorityClassName: system-node-critical, priority: 2000001000"),
        json!([2000001000, null, null])
    );
}

#[test]
fn a_mirror_without_managed_fields_has_an_unknown_priority() {
    let mirror = "---\n{apiVersion: v1, kind: Pod, spec: {nodeName: a, priority: 2000001000, priorityClassName: system-node-critical},
        metadata: {name: etcd-a, uid: u, annotations: {kubernetes.io/config.mirror: h}}}\n";
    let plan = plan(&[kubelet(MINUTE), mirror.into()], "");
    let etcd = &plan["nodes"][0]["phases"][0]["pods"][0];
    assert_eq!(
        json!([etcd["priority"], etcd["priorityKnown"], plan["findings"]]),
        json!([2000001000, false, []])
    );
    assert!(plan["assumptions"].to_string().contains("default/etcd-a"));
}

#[test]
fn the_balancer_goes_first_on_the_k0s_worker() {
    let plan = winddown("plan shutdown --example k0s-worker -o json").json();
    assert!(phases(&plan)[0].1.contains("kube-system/nllb-worker-1"));
    let links = plan["nodes"][0]["dependencies"].as_array().unwrap();
    let link = links
        .iter()
        .find(|it| it["provider"] == "kube-system/nllb" && it["user"] == "kube-system/kube-proxy");
    assert_eq!(
        json!([link.unwrap()["lapse"], link.unwrap()["seconds"]]),
        json!(["before", 40])
    );
}

#[test]
fn the_text_folds_like_nodes_and_fits_a_pipe_of_80_columns() {
    let long = "a-very-long-name-".repeat(6) + "end";
    let input = kubelet(MINUTE)
        + &node("a", 4)
        + &node("b", 4)
        + &workload("Deployment", &long, 4, "terminationGracePeriodSeconds: 300");
    let text = Folder::with([("input.yaml", input)])
        .winddown("plan shutdown -f input.yaml")
        .stdout;
    assert_eq!(text.matches("Shutdown of").count(), 1, "{text}");
    assert!(
        text.contains("a and b")
            && text.contains("×2")
            && text.contains("300s  40s")
            && text.contains("input.yaml:2"),
        "{text}"
    );
    assert!(
        text.lines()
            .all(|line| line.chars().count() <= 80 && !line.contains('\u{1b}')),
        "{text}"
    );
}

#[test]
fn an_unknown_node_is_refused_with_the_nearest_name() {
    winddown("plan shutdown egde-1 --example single-node").assert_refused(&["egde-1", "edge-1"]);
}
