use super::*;

fn beside(other: Value) -> String {
    outcome(
        8,
        &[
            pod("web-0", "a"),
            pod("web-1", "b").with(other),
            at_least(1, "web"),
        ],
    )
}

fn waiting(reason: &str) -> Value {
    json!({"status": {"containerStatuses": [{"restartCount": 9, "state": {"waiting": {"reason": reason}}}]}})
}

#[test]
fn an_unready_pod_is_judged_by_how_long_it_has_been_so() {
    assert_eq!(beside(unready_for(5).with(waiting(""))), "drains transient");
    assert_eq!(
        beside(unready_for(5).with(waiting("CrashLoopBackOff"))),
        "unknown transient"
    );
    assert_eq!(beside(unready_for(120)), "blocked needs-repair");
    let pending = |seconds| unready_for(seconds).with(json!({"status": {"phase": "Pending"}}));
    assert_eq!(beside(pending(300)), "drains transient");
    assert_eq!(beside(pending(3600)), "blocked needs-repair");
}

#[test]
fn a_terminating_pod_frees_its_room_unless_it_is_stuck() {
    let with_leaving = |seconds| {
        outcome(
            1,
            &and(pair(), [pod("old-0", "b").with(terminating(seconds))]),
        )
    };
    assert_eq!(with_leaving(20), "drains transient");
    assert_eq!(with_leaving(-600), "blocked needs-room");
    let returning = stateful("db-0", "b").with(terminating(20));
    assert_ne!(outcome(1, &and(pair(), [returning])), "drains transient");
}

#[test]
fn a_replacement_comes_from_the_template_as_it_is_now() {
    let with_template = |room, cpu| {
        let spec =
            json!({"spec": {"template": asking(cpu), "updateStrategy": {"type": "OnDelete"}}});
        let set = workload("StatefulSet", "db", 2).with(spec);
        outcome(
            room,
            &[
                set,
                stateful("db-0", "a"),
                stateful("db-1", "a"),
                at_least(1, "db"),
            ],
        )
    };
    assert_eq!(with_template(4, 1), "drains");
    assert_eq!(with_template(4, 5), "blocked needs-room");
    assert_eq!(with_template(0, 1), "blocked needs-room");
    assert_eq!(with_template(0, 0), "drains");
}

/// One old pod on `a` under a budget that allows nothing, and a rollout whose new pod is on `b`.
fn rollout(new_pod: Value, of_deployment: Value) -> String {
    let revision = |number: &str| json!({"metadata": {"annotations": {"deployment.kubernetes.io/revision": number}}});
    let set = |name, number| {
        workload("ReplicaSet", name, 1)
            .with(revision(number))
            .with(owned_by("apps/v1", "Deployment", "web"))
    };
    let objects = [
        workload("Deployment", "web", 1)
            .with(revision("2"))
            .with(of_deployment),
        set("old", "1"),
        set("new", "2"),
        pod("web-0", "a").with(owned_by("apps/v1", "ReplicaSet", "old")),
        pod("web-1", "b")
            .with(owned_by("apps/v1", "ReplicaSet", "new"))
            .with(new_pod),
        at_least(2, "web"),
    ];
    outcome(8, &objects)
}

#[test]
fn a_rollout_takes_the_old_pod_away_unless_it_is_paused_or_broken() {
    assert_eq!(rollout(unready_for(3), json!({})), "drains transient");
    assert_eq!(rollout(unready_for(3600), json!({})), "blocked never");
    assert_eq!(
        rollout(json!({}), json!({"spec": {"paused": true}})),
        "blocked never"
    );
}

#[test]
fn a_stateful_set_that_scales_up_frees_its_budget_if_the_new_pods_fit() {
    let growing = [
        workload("StatefulSet", "db", 4),
        stateful("db-0", "a"),
        stateful("db-1", "b").with(unready_for(2)),
        budget_over("db", json!({"app": "db"}), json!({"maxUnavailable": 1})),
    ];
    assert_eq!(outcome(8, &growing), "drains transient");
    assert_eq!(outcome(2, &growing), "blocked needs-room");
}

#[test]
fn ordered_ready_makes_no_replacement_behind_an_unready_ordinal() {
    let under = |policy: &str| {
        let set =
            workload("StatefulSet", "db", 3).with(json!({"spec": {"podManagementPolicy": policy}}));
        let first = stateful("db-0", "b").with(unready_for(3600));
        cluster(
            8,
            &[
                set,
                first,
                stateful("db-1", "a"),
                stateful("db-2", "a"),
                at_least(1, "db"),
            ],
        )
    };
    assert_eq!(under("Parallel").outcome("a"), "drains");
    assert_eq!(under("OrderedReady").outcome("a"), "blocked needs-repair");
    assert_says(
        &under("OrderedReady").plan("a")["blockers"],
        "only once default/db-0 is Ready",
    );
}

#[test]
fn a_jobs_deadline_ends_the_pod_that_its_budget_holds() {
    let with_deadline = |seconds: Option<i64>| {
        let times =
            json!({"spec": {"activeDeadlineSeconds": seconds}, "status": {"startTime": ago(100)}});
        let worker = pod("batch-0", "a").with(owned_by("batch/v1", "Job", "batch"));
        cluster(
            8,
            &[
                object("batch/v1", "Job", "batch").with(times),
                worker,
                at_least(1, "batch"),
            ],
        )
    };
    assert_eq!(with_deadline(None).outcome("a"), "blocked never");
    assert_says(
        &with_deadline(None).plan("a")["blockers"],
        "wait until the Job has finished",
    );
    assert_eq!(with_deadline(Some(400)).outcome("a"), "drains transient");
    assert_eq!(with_deadline(Some(400)).plan("a")["durationSeconds"], 330);
}

#[test]
fn a_race_for_the_last_room_is_unknown() {
    for rival in ["aaa-0", "zzz-0"] {
        let objects = and(pair(), [pod(rival, "a")]);
        assert_eq!(cluster(1, &objects).plan("a")["verdict"], "unknown");
        assert_eq!(outcome(2, &objects), "drains");
    }
}

#[test]
fn a_pod_of_a_later_phase_goes_early_if_a_replacement_needs_it() {
    let term = json!({"labelSelector": {"matchLabels": {"app": "cache"}}, "topologyKey": "kubernetes.io/hostname"});
    let affinity = json!({"spec": {"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}});
    let critical = |name| pod(name, "a").with(json!({"spec": {"priority": 2_000_000_000}}));
    let web = |name| pod(name, "a").with(affinity.clone());
    let objects = [
        web("web-0"),
        web("web-1"),
        at_least(1, "web"),
        critical("cache-0"),
        critical("dns-0"),
    ];
    let plan = cluster(8, &objects).plan("a");
    assert_eq!(
        json!([plan["verdict"], plan["outOfTurn"]]),
        json!(["drains", ["default/cache"]])
    );
    assert_eq!(phases(&plan).last().unwrap().1, "default/dns-0=30");
}

#[test]
fn a_node_that_was_cordoned_takes_pods_again_after_its_turn_in_a_roll() {
    let taint = json!({"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"});
    let cordoned = node("c", 8).with(json!({"spec": {"unschedulable": true, "taints": [taint]}}));
    assert_eq!(
        cluster(0, &and(pair(), [cordoned])).outcome("c a --rolling"),
        "drains"
    );
}

#[test]
fn a_pod_may_start_for_as_long_as_its_startup_probe_allows() {
    let probe = json!({"periodSeconds": 10, "failureThreshold": 180});
    let probed =
        json!({"spec": {"containers": [{"name": "main", "image": "app", "startupProbe": probe}]}});
    let started = |age, unready| {
        unready_for(unready)
            .with(probed.clone())
            .with(json!({"status": {"startTime": ago(age)}}))
    };
    assert_eq!(beside(started(900, 900)), "drains transient");
    assert_eq!(beside(started(2000, 2000)), "blocked needs-repair");
    assert_eq!(beside(started(9000, 900)), "blocked needs-repair");
}

#[test]
fn in_an_undated_file_a_pending_pod_is_at_least_as_old_as_newer_pods_show() {
    let pending_for = |seconds| {
        let pending = unready_for(seconds).with(json!({"status": {"phase": "Pending"}}));
        let newest = pod("other-0", "b").with(json!({"status": {"startTime": ago(0)}}));
        let undated = record().with(json!({"takenAt": null}));
        outcome(
            8,
            &[
                undated,
                newest,
                pod("web-0", "a"),
                pod("web-1", "b").with(pending),
                at_least(1, "web"),
            ],
        )
    };
    assert_eq!(pending_for(30), "drains transient");
    assert_eq!(pending_for(9000), "blocked needs-repair");
}
