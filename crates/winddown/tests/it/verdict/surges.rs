//! `plan drain --outages`.

use super::*;

/// A Deployment, and its pods on these nodes.
pub fn deployed(app: &str, nodes: &[&str], of_deployment: Value, of_pods: Value) -> Vec<Value> {
    let own = owned_by("apps/v1", "ReplicaSet", &format!("{app}-hash"))
        .with(labels(json!({"pod-template-hash": "hash"})));
    let pods = nodes.iter().enumerate().map(|(at, node)| {
        pod(&format!("{app}-{at}"), node)
            .with(own.clone())
            .with(of_pods.clone())
    });
    let deployment = workload("Deployment", app, nodes.len() as u32)
        .with(json!({"spec": {"template": of_pods}}));
    pods.chain([deployment.with(of_deployment)]).collect()
}

fn web(nodes: &[&str]) -> Vec<Value> {
    deployed("web", nodes, json!({}), json!({}))
}

/// The verdict, how many extra pods there are, and why any outage remains.
fn avoiding(room: u32, objects: &[Value]) -> String {
    let plan = cluster(room, objects).plan("a --outages avoid");
    let outage = &plan["workloadOutages"][0];
    let reason = if outage.is_null() {
        ""
    } else {
        outage["reason"].as_str().unwrap()
    };
    format!(
        "{} {} {reason}",
        plan["verdict"].as_str().unwrap(),
        plan["surges"].as_array().unwrap().len()
    )
    .trim()
    .into()
}

#[test]
fn a_replacement_starts_first_only_where_that_is_needed() {
    assert_eq!(avoiding(8, &web(&["a"])), "drains 1");
    assert_eq!(avoiding(8, &web(&["a", "b"])), "drains 0");
    assert_eq!(avoiding(8, &web(&["a", "a"])), "drains 0");
    assert_eq!(
        avoiding(8, &and(web(&["a", "a", "b"]), [at_least(3, "web")])),
        "drains 2"
    );
    assert_eq!(
        avoiding(8, &[stateful("db-0", "a"), stateful("db-1", "a")]),
        "drains 0"
    );
    assert_eq!(
        cluster(8, &and(web(&["a"]), [at_least(2, "web")])).outcome("a --outages avoid"),
        "blocked never"
    );
}

#[test]
fn the_plan_counts_the_time_of_the_extra_pod() {
    let slow = deployed(
        "web",
        &["a"],
        json!({"spec": {"minReadySeconds": 5}}),
        json!({}),
    );
    let plan = cluster(8, &slow).plan("a --outages avoid");
    let surge = json!({"pod": "default/web-0", "workload": "Deployment/default/web", "node": "a", "replacementNode": "b", "startSeconds": 0, "seconds": 15});
    assert_eq!(
        json!([plan["surges"], plan["durationSeconds"]]),
        json!([[surge], 45])
    );
}

#[test]
fn each_obstacle_is_named_and_blocks_only_under_refuse() {
    let strategy =
        |it: Value| deployed("web", &["a"], json!({"spec": {"strategy": it}}), json!({}));
    let claiming = |modes: &str| {
        let mount = json!({"spec": {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}});
        let claim = json!({"spec": {"accessModes": Vec::from_iter(modes.split(' ')), "volumeName": "disk"}, "status": {"phase": "Bound"}});
        and(
            deployed("web", &["a"], json!({}), mount),
            [object("v1", "PersistentVolumeClaim", "data").with(claim)],
        )
    };
    let quota = |spec: Value| {
        and(
            web(&["a"]),
            [object("v1", "ResourceQuota", "team").with(json!({"spec": spec}))],
        )
    };
    let service = object("v1", "Service", "canary")
        .with(json!({"spec": {"selector": {"pod-template-hash": "hash"}}}));
    for (room, objects, reason) in [
        (
            8,
            strategy(json!({"type": "Recreate"})),
            "its strategy is Recreate",
        ),
        (
            8,
            strategy(json!({"rollingUpdate": {"maxSurge": "0%"}})),
            "maxSurge: 0",
        ),
        (
            8,
            claiming("ReadWriteOnce"),
            "its claim data is ReadWriteOnce",
        ),
        (
            8,
            claiming("ReadOnlyMany ReadWriteOnce"),
            "is ReadWriteOnce",
        ),
        (8, vec![stateful("db-0", "a")], "this is a StatefulSet"),
        (
            8,
            quota(json!({"hard": {"requests.cpu": "1500m"}})),
            "team has no headroom in requests.cpu",
        ),
        (
            8,
            quota(json!({"hard": {"pods": 1}, "scopes": ["NotBestEffort"]})),
            "no headroom in pods",
        ),
        (
            8,
            and(web(&["a"]), [service]),
            "the Service canary selects on pod-template-hash",
        ),
        (0, web(&["a"]), "no room for a second pod"),
    ] {
        let avoided = avoiding(room, &objects);
        assert!(
            avoided.starts_with("drains 0") && avoided.contains(reason),
            "{avoided}"
        );
        assert_eq!(
            cluster(room, &objects).outcome("a --outages refuse"),
            "blocked outage"
        );
    }
    for objects in [
        claiming("ReadWriteOnce ReadWriteMany"),
        claiming("ReadOnlyMany"),
        quota(json!({"hard": {"pods": 2}})),
        quota(json!({"hard": {"pods": 1}, "scopes": ["BestEffort"]})),
    ] {
        assert_eq!(avoiding(8, &objects), "drains 1");
    }
}

#[test]
fn extra_pods_take_turns_under_a_quota() {
    let quota = object("v1", "ResourceQuota", "team").with(json!({"spec": {"hard": {"pods": 3}}}));
    let objects = [
        web(&["a"]),
        deployed("api", &["a"], json!({}), json!({})),
        vec![quota],
    ]
    .concat();
    let surges = &cluster(8, &objects).plan("a --outages refuse")["surges"];
    assert_eq!(
        json!([surges[0]["startSeconds"], surges[1]["startSeconds"]]),
        json!([0, 40])
    );
}

#[test]
fn the_old_pod_still_fills_its_zone() {
    let averse = |key: &str| {
        let term = json!({"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": key});
        let rule = json!({"spec": {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}});
        let nodes = ["c", "d"].map(|it| node(it, 8).with(labels(json!({"zone": "x"}))));
        cluster(0, &and(deployed("web", &["c"], json!({}), rule), nodes))
            .outcome("a c --outages refuse")
    };
    assert_eq!(averse("kubernetes.io/hostname"), "drains");
    assert_eq!(averse("zone"), "blocked outage");
}

#[test]
fn the_flag_is_advised_only_where_it_would_work() {
    let is_advised = |room, objects| {
        cluster(room, &and(objects, [at_least(1, "web")])).plan("a")["blockers"]
            .to_string()
            .contains("--outages")
    };
    let recreating = deployed(
        "web",
        &["a"],
        json!({"spec": {"strategy": {"type": "Recreate"}}}),
        json!({}),
    );
    assert!(
        is_advised(8, web(&["a"]))
            && !is_advised(0, web(&["a"]))
            && !is_advised(8, recreating.clone())
    );
    let plan = cluster(8, &and(recreating, [at_least(1, "web")])).plan("a --outages refuse");
    assert_says(
        &plan["blockers"],
        "no extra pod can be started: its strategy is Recreate",
    );
}

#[test]
fn a_pod_that_a_killed_run_has_released_needs_no_flag_and_is_reported() {
    let marks = json!({"metadata": {"annotations": {"winddown/released": "{}"}}});
    let released = pod("web-old", "a")
        .with(owned_by("apps/v1", "Deployment", "web"))
        .with(marks);
    let objects = and(web(&["b"]), [released, at_least(1, "web")]);
    assert_eq!(avoiding(8, &objects), "drains 0");
    let findings = &cluster(8, &objects)
        .winddown("check -f in.json -o json")
        .json()["findings"];
    assert_says(findings, "`winddown roll a --abort`");
}

#[test]
fn refusing_outages_covers_a_pod_that_the_replacement_preempts() {
    let high = deployed(
        "web",
        &["a"],
        json!({}),
        json!({"spec": {"priority": 1000}}),
    );
    let objects = and(high, deployed("low", &["b"], json!({}), json!({})));
    assert_eq!(
        cluster(1, &objects).outcome("a --outages refuse"),
        "blocked outage"
    );
}

#[test]
fn a_deployment_that_is_not_in_the_input_proves_nothing() {
    let pods = &web(&["a"])[..1];
    for (objects, flags) in [
        (pods.to_vec(), "a --outages refuse"),
        (
            and(pods.to_vec(), [at_least(1, "web")]),
            "a --outages avoid",
        ),
    ] {
        assert_eq!(
            cluster(8, &objects).plan(flags)["verdict"],
            "unknown",
            "{flags}"
        );
    }
}
