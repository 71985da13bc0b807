//! Starting the replacement first, under the real controllers and the real scheduler.

use winddown_testbed::{Options, Readiness, START_ANNOTATION, STATE_ANNOTATION, fake_node};

use super::*;
use crate::controller::stage::{Replica, install};

pub const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";

pub fn options() -> Options {
    Options::new().scheduler().controllers().fake_kubelets()
}

/// Its pods take a second to start.
pub fn deployment(app: &str, replicas: usize) -> Value {
    let metadata = json!({"labels": {"app": app}, "annotations": {START_ANNOTATION: "1"}});
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": app},
        "spec": {"replicas": replicas, "selector": {"matchLabels": {"app": app}},
            "template": {"metadata": metadata, "spec": {"containers": [{"name": "main", "image": IMAGE}]}}},
    })
}

pub fn budget(app: &str, field: &str, amount: Value) -> Value {
    let spec = json!({field: amount, "selector": {"matchLabels": {"app": app}}});
    json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": app}, "spec": spec})
}

fn replicas(bed: &Bed) -> usize {
    bed.list(DEPLOYMENTS)
        .iter()
        .map(|it| it["spec"]["replicas"].as_u64().unwrap() as usize)
        .sum()
}

pub fn settle(bed: &Bed, objects: &[Value]) -> Readiness {
    bed.create_all(objects);
    bed.wait_ready_count(PODS, replicas(bed));
    Readiness::watch(bed)
}

/// With all pods on `a`, and room on `b`.
fn settle_on_a(bed: &Bed, objects: &[Value]) -> Readiness {
    bed.create(&fake_node("a"));
    let readiness = settle(bed, objects);
    bed.create(&fake_node("b"));
    readiness
}

pub fn fewest(readiness: &Readiness) -> Value {
    readiness
        .by_app()
        .into_iter()
        .map(|(app, it)| (app, it.fewest))
        .collect()
}

#[track_caller]
pub fn assert_nothing_is_left(bed: &Bed) {
    bed.wait_until("the extra pods to go", || {
        bed.list(PODS).len() == replicas(bed)
    });
    let paths = [
        PODS,
        "/api/v1/nodes",
        "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases",
    ];
    for mut object in paths.into_iter().flat_map(|it| bed.list(it)) {
        object["metadata"]["managedFields"].take();
        assert!(
            ["winddown/", "winddown-roll", "argocd"]
                .iter()
                .all(|it| !object.to_string().contains(it)),
            "{object:#}"
        );
    }
}

#[test]
fn every_form_of_budget_is_kept_under_an_autoscaler_and_no_workload_is_edited() {
    winddown_testbed::run(options().controller("horizontalpodautoscaling"), |bed| {
        let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "scaled"});
        let autoscaler = json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "scaled"}, "spec": {"scaleTargetRef": target, "maxReplicas": 1}});
        let readiness = settle_on_a(
            bed,
            &[
                deployment("scaled", 1),
                autoscaler,
                deployment("count", 1),
                budget("count", "minAvailable", json!(1)),
                deployment("share", 1),
                budget("share", "minAvailable", json!("50%")),
                deployment("none", 2),
                budget("none", "maxUnavailable", json!(0)),
                deployment("lax", 1),
                budget("lax", "maxUnavailable", json!(1)),
            ],
        );
        assert_ends(&finished(bed, "drain a"), 1, &["add --outages avoid"]);
        let run = finished(bed, "drain a --outages refuse -o json");
        assert_ends(&run, 0, &["starting a replacement for default/none-"]);
        assert_eq!(run.json()["outages"], json!([]));
        assert_eq!(
            fewest(&readiness),
            json!({"scaled": 1, "count": 1, "share": 1, "none": 2, "lax": 1})
        );
        assert!(
            bed.list(DEPLOYMENTS)
                .iter()
                .all(|it| it["metadata"]["generation"] == 1)
        );
        assert_nothing_is_left(bed);
    });
}

#[test]
fn a_released_pod_keeps_its_budget_sized_and_is_put_back_after_a_kill_or_a_crash() {
    winddown_testbed::run(options(), |bed| {
        let state = [
            "spec",
            "template",
            "metadata",
            "annotations",
            STATE_ANNOTATION,
        ];
        let web = with(deployment("web", 1), &state, json!("unready"));
        bed.create_all(&[
            fake_node("a"),
            web,
            budget("web", "maxUnavailable", json!(0)),
        ]);
        // Only this first pod is ever Ready.
        let old = bed.wait_for("a pod", || {
            bed.list(PODS)
                .pop()
                .filter(|it| it["status"]["phase"] == "Running")
        });
        let ready = json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}});
        bed.patch(
            &format!(
                "{PODS}/{}/status",
                old["metadata"]["name"].as_str().unwrap()
            ),
            &ready,
        );
        let readiness = settle(bed, &[fake_node("b")]);

        let drain = Running::start(bed, "drain a --outages avoid");
        bed.wait_until("a second pod", || bed.list(PODS).len() == 2);
        drain.signal("KILL");
        drain.finish();
        let released = bed
            .pod("default", old["metadata"]["name"].as_str().unwrap())
            .unwrap();
        assert_eq!(
            released["metadata"]["annotations"]["argocd.argoproj.io/sync-options"],
            "Prune=false"
        );
        let status = &bed.get(&format!("{BUDGETS}/web"))["status"];
        assert_eq!(
            json!([status["expectedPods"], status["disruptionsAllowed"]]),
            json!([1, 0])
        );
        assert_ends(
            &finished(bed, "check"),
            1,
            &["run-left-unfinished", "winddown roll a --abort"],
        );
        assert_ends(
            &finished(bed, "roll a --abort"),
            0,
            &["is back in its ReplicaSet"],
        );
        assert_nothing_is_left(bed);

        assert_ends(
            &finished(bed, "drain a --outages avoid --ready-timeout 3s"),
            1,
            &["not Ready within 3 s"],
        );
        assert_nothing_is_left(bed);
        let pod = bed.list(PODS).remove(0);
        let identity = |pod: &Value| {
            json!([
                pod["metadata"]["uid"],
                pod["metadata"]["labels"],
                pod["metadata"]["ownerReferences"][0]["uid"]
            ])
        };
        assert_eq!(
            (identity(&pod), fewest(&readiness)),
            (identity(&old), json!({"web": 1}))
        );
    });
}

#[test]
fn extra_pods_keep_within_a_real_quota() {
    winddown_testbed::run(options().controller("resourcequota"), |bed| {
        let quota = json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "team"}, "spec": {"hard": {"pods": 2}}});
        let readiness = settle_on_a(bed, &[deployment("api", 1), deployment("web", 1)]);
        bed.create(&quota);
        assert_ends(
            &finished(bed, "drain a --outages refuse"),
            1,
            &["has no headroom in pods"],
        );
        bed.patch(
            &bed.path_of(&quota),
            &json!({"spec": {"hard": {"pods": 3}}}),
        );
        bed.wait_until("the quota's status", || {
            bed.get(&bed.path_of(&quota))["status"]["hard"]["pods"] == "3"
        });
        assert_ends(&finished(bed, "drain a --outages refuse"), 0, &[]);
        assert_eq!(fewest(&readiness), json!({"api": 1, "web": 1}));
    });
}

#[test]
fn the_controller_does_the_same_for_kubectl_with_rights_that_the_chart_grants_only_then() {
    winddown_testbed::run(options(), |bed| {
        let readiness = settle_on_a(
            bed,
            &[
                deployment("one", 1),
                budget("one", "minAvailable", json!(1)),
                deployment("two", 2),
            ],
        );
        let may_patch_pods = || {
            let role =
                bed.get("/apis/rbac.authorization.k8s.io/v1/clusterroles/winddown-controller");
            role["rules"]
                .as_array()
                .unwrap()
                .iter()
                .any(|it| it["resources"] == json!(["pods"]))
        };
        install(bed, json!({"replicas": 0}));
        assert!(!may_patch_pods());
        install(bed, json!({"replicas": 0, "config": {"outages": "avoid"}}));
        assert!(may_patch_pods());
        let _replica = Replica::at_url(bed, 9443, &[]);
        bed.kubectl(&["drain", "a", "--timeout=60s"]);
        assert_eq!(fewest(&readiness), json!({"one": 1, "two": 1}));
        assert_nothing_is_left(bed);
    });
}
