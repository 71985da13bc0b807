//! With the real scheduler and controllers.

use winddown_testbed::{Options, STATE_ANNOTATION, fake_node};

use super::*;

pub fn cluster() -> Options {
    Options::new()
        .scheduler()
        .controllers()
        .fake_kubelets_stopping_in(std::time::Duration::from_millis(100))
}

pub fn workload(kind: &str, name: &str, replicas: usize) -> Value {
    let labels = json!({"app": name});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "main", "image": IMAGE}]}});
    json!({
        "apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name},
        "spec": {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template},
    })
}

pub fn start_workload(bed: &Bed, workload: &Value) {
    bed.create(workload);
    let (name, replicas) = (
        workload["metadata"]["name"].as_str().unwrap(),
        workload["spec"]["replicas"].as_u64(),
    );
    bed.wait_ready_count(
        &format!("{PODS}?labelSelector=app={name}"),
        replicas.unwrap() as usize,
    );
}

pub fn add_budget(bed: &Bed, name: &str, app: &str, limit: &str, pods: u32) {
    bed.create(&json!({
        "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": name},
        "spec": {limit: pods, "selector": {"matchLabels": {"app": app}}},
    }));
    bed.wait_until("the budget's status", || {
        bed.get(&format!("{BUDGETS}/{name}"))["status"]["currentHealthy"].as_u64() > Some(0)
    });
}

#[test]
fn a_pool_rolls_within_its_budget_and_each_pod_moves_once() {
    winddown_testbed::run(cluster(), |bed| {
        let in_pool = |name| {
            with(
                fake_node(name),
                &["metadata", "labels", "pool"],
                json!("old"),
            )
        };
        bed.create_all(&["a", "b", "c"].map(in_pool));
        start_workload(bed, &workload("Deployment", "web", 6));
        let pinned = with(
            workload("Deployment", "pinned", 1),
            &["spec", "template", "spec", "nodeName"],
            json!("a"),
        );
        start_workload(bed, &pinned);
        bed.create(&workload("DaemonSet", "agent", 0));
        bed.wait_ready_count(&format!("{PODS}?labelSelector=app=agent"), 3);
        add_budget(bed, "web", "web", "maxUnavailable", 1);
        bed.create(&fake_node("new"));

        assert_ends(
            &finished(bed, "drain -l pool=old"),
            1,
            &["--ignore-daemonsets"],
        );
        assert!(!is_cordoned(bed, "a"));

        let events = bed.watch(&format!("{PODS}?labelSelector=app=web")).unwrap();
        let run = finished(bed, "drain -l pool=old --ignore-daemonsets --concurrency 2");
        assert_ends(
            &run,
            0,
            &[
                "node/a cordoned",
                "node/c drained",
                "ignoring DaemonSet-managed Pods",
                "come back",
            ],
        );

        // Replays what the API server told a watcher of its own, up to the sixth removal.
        let (mut healthy, mut fewest, mut removed) = (std::collections::BTreeSet::new(), 6, 0);
        for event in events {
            let (pod, name) = (
                &event["object"],
                event["object"]["metadata"]["name"].to_string(),
            );
            if pod["metadata"]["deletionTimestamp"].is_string() {
                healthy.remove(&name);
                fewest = healthy.len().min(fewest);
            } else if pod["status"]["phase"] == "Running" {
                healthy.insert(name);
            }
            removed += usize::from(event["type"] == "DELETED");
            if removed == 6 {
                break;
            }
        }
        assert_eq!(fewest, 5);
        bed.wait_ready_count(
            &format!("{PODS}?labelSelector=app=web&fieldSelector=spec.nodeName=new"),
            6,
        );
        assert_eq!(bed.fake_stops().len(), 7);
    });
}

#[test]
fn a_budget_that_does_not_give_way_is_passed_only_when_asked() {
    winddown_testbed::run(cluster(), |bed| {
        bed.create(&fake_node("first"));
        start_workload(bed, &workload("StatefulSet", "db", 1));
        add_budget(bed, "db", "db", "minAvailable", 1);
        bed.create_all(&["second", "held", "twice", "operated"].map(fake_node));

        // Refused before the cordon.
        assert_ends(
            &finished(bed, "drain first"),
            1,
            &["default/db-0", "--ignore-blockers"],
        );
        assert_eq!(
            finished(bed, "drain first -o json").json()["blockers"][0]["class"],
            "never"
        );
        assert!(!is_cordoned(bed, "first"));

        // The pod is recreated elsewhere under its name while the drain is still being refused.
        let mut drain = Running::start(bed, "drain first --ignore-blockers -o json");
        drain.wait_says("needs 1 healthy pods");
        drain.signal("STOP");
        let old = bed.delete(&format!("{PODS}/db-0"))["metadata"]["uid"].clone();
        bed.delete(&format!("{BUDGETS}/db"));
        bed.wait_until("the successor", || {
            bed.pod("default", "db-0")
                .is_some_and(|it| it["metadata"]["uid"] != old)
        });
        drain.signal("CONT");
        let run = drain.finish();
        assert_ends(&run, 0, &[]);
        assert_eq!(recorded(&run.json(), "db-0")["outcome"], "already-stopped");
        assert!(is_untouched(bed, "db-0"));
        bed.delete("/apis/apps/v1/namespaces/default/statefulsets/db");
        bed.wait_gone("default", "db-0");

        let short = with(
            pod("held", "held"),
            &["spec", "terminationGracePeriodSeconds"],
            json!(1),
        );
        let others = [
            critical(pod("held-dns", "held")),
            pod("twice", "twice"),
            critical(pod("twice-dns", "twice")),
        ];
        start_all(
            bed,
            &[&others[..], &[short, pod("primary", "operated")]].concat(),
        );
        for (name, app) in [
            ("held", "held"),
            ("one", "twice"),
            ("two", "twice"),
            ("primary", "primary"),
        ] {
            add_budget(bed, name, app, "minAvailable", 1);
        }

        let run = finished(bed, "drain held --force --ignore-blockers --timeout 2s");
        assert_ends(
            &run,
            1,
            &[
                "--timeout 2s reached",
                "node/held not drained",
                "kubectl uncordon held",
            ],
        );
        assert!(is_untouched(bed, "held") && is_untouched(bed, "held-dns"));

        let deadline = "--termination-grace-period 8s --termination-grace-period-critical-pods 2s";
        let run = finished(
            bed,
            &format!("drain held --force {deadline} --delete-at-deadline -o json"),
        );
        assert_ends(&run, 0, &["deleted default/held at the deadline"]);
        let held = recorded(&run.json(), "held");
        assert!(
            held["outcome"] == "deleted-at-deadline" && held["stopSeconds"].as_f64() >= Some(3.0),
            "{held}"
        );

        assert_ends(
            &finished(bed, "drain twice --force --ignore-blockers"),
            1,
            &["more than one PodDisruptionBudget"],
        );
        assert!(is_untouched(bed, "twice-dns"));
        assert_ends(
            &finished(
                bed,
                "drain twice --force --disable-eviction --grace-period 7",
            ),
            0,
            &["deleted"],
        );
        assert_eq!(stop_of(bed, "twice").grace, 7);

        // The test plays an operator that is slow to react to the cordon.
        let owner =
            json!({"apiVersion": "example.org/v1", "kind": "Database", "name": "shop", "uid": "1"});
        bed.patch(
            &format!("{BUDGETS}/primary"),
            &json!({"metadata": {"ownerReferences": [owner]}}),
        );
        let mut drain = Running::start(
            bed,
            "drain operated --force --ignore-blockers --stall-warning-after 1s",
        );
        drain.wait_says("Database shop has not reacted to the cordon");
        let unready = with(
            pod("unready", "operated"),
            &["metadata", "annotations", STATE_ANNOTATION],
            json!("unready"),
        );
        bed.create(&unready);
        stop_of(bed, "unready");
        bed.patch(
            &format!("{PODS}/primary"),
            &json!({"metadata": {"labels": {"app": "replica"}}}),
        );
        assert_ends(
            &drain.finish(),
            0,
            &["default/unready arrived during the drain"],
        );
    });
}
