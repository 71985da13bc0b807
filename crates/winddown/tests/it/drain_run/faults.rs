//! What needs a real API server: signals, RBAC, a webhook and a restart. The `drain` crate's own
//! tests have the other faults.

use winddown_testbed::{Options, STOP_ANNOTATION, fake_node};

use super::{webhook::Webhook, *};

fn never_stopping(pod: Value) -> Value {
    with(
        pod,
        &["metadata", "annotations", STOP_ANNOTATION],
        json!("never"),
    )
}

fn remove(bed: &Bed, name: &str) {
    bed.delete(&format!("{PODS}/{name}?gracePeriodSeconds=0"));
}

#[test]
fn a_drain_rides_out_faults_and_can_be_run_again() {
    winddown_testbed::run(Options::new().fake_kubelets(), |bed| {
        bed.create_all(&["dry", "broker", "stopped", "rights"].map(fake_node));
        dry_runs_and_filters_change_nothing(bed);
        a_stopped_or_killed_drain_is_resumed(bed);

        kubectls_rights_are_enough(bed);

        a_webhooks_refusal_and_a_restart_of_the_api_server_are_ridden_out(bed);
    });
}

fn dry_runs_and_filters_change_nothing(bed: &Bed) {
    start_all(
        bed,
        &[with(
            pod("scratch", "dry"),
            &["spec", "volumes"],
            json!([{"name": "data", "emptyDir": {}}]),
        )],
    );
    assert_ends(
        &finished(bed, "drain dry --force"),
        1,
        &["--delete-emptydir-data"],
    );
    assert_ends(
        &finished(bed, "drain dry --delete-emptydir-data"),
        1,
        &["--force"],
    );
    for (mode, suffix) in [("client", "(dry run)"), ("server", "(server dry run)")] {
        let run = finished(
            bed,
            &format!("drain node/dry --force --delete-emptydir-data --dry-run={mode}"),
        );
        assert_ends(
            &run,
            0,
            &[
                &format!("node/dry drained {suffix}"),
                "evicting pod default/scratch",
            ],
        );
    }
    assert!(!is_cordoned(bed, "dry"));
    assert_ends(
        &finished(bed, "drain dry --ignore-blockers"),
        1,
        &["cannot delete Pods with local storage"],
    );
    assert!(is_untouched(bed, "scratch"));
    finished(bed, "drain dyr").assert_refused(&["dyr", "dry"]);
}

fn a_stopped_or_killed_drain_is_resumed(bed: &Bed) {
    start_all(
        bed,
        &[
            never_stopping(pod("slow", "stopped")),
            critical(pod("last", "stopped")),
        ],
    );
    let mut drain = Running::start(bed, "drain stopped --force -o json");
    drain.wait_says("evicting pod default/slow");
    drain.signal("INT");
    let run = drain.finish();
    assert_ends(
        &run,
        1,
        &["run the same command again", "kubectl uncordon stopped"],
    );
    assert_eq!(run.json()["outcome"], "interrupted");
    assert_eq!(
        ["slow", "last"].map(|name| recorded(&run.json(), name)["outcome"].clone()),
        ["still-stopping", "not-asked"]
    );

    let mut drain = Running::start(bed, "drain stopped --force");
    drain.wait_says("phase 1 of 2");
    drain.signal("KILL");
    drain.finish();

    let mut drain = Running::start(bed, "drain stopped --force");
    drain.wait_says("phase 1 of 2");
    assert!(is_untouched(bed, "last"));
    remove(bed, "slow");
    assert_ends(
        &drain.finish(),
        0,
        &["node/stopped already cordoned", "node/stopped drained"],
    );
}

fn kubectls_rights_are_enough(bed: &Bed) {
    start_all(bed, &[pod("plain", "rights")]);
    let rule = |resource, verbs: &[&str]| json!({"apiGroups": [""], "resources": [resource], "verbs": verbs});
    let reading = [
        rule("nodes", &["get", "list", "patch"]),
        rule("pods", &["get", "list"]),
    ];
    let drain = |name, rules: &[Value]| {
        finished(
            bed,
            &format!(
                "drain rights --force --kubeconfig {}",
                bed.kubeconfig_with_rules(name, json!(rules)).display()
            ),
        )
    };
    assert_ends(
        &drain("reader", &reading),
        1,
        &["cannot stop default/plain", "forbidden"],
    );
    let run = drain(
        "drainer",
        &[&reading[..], &[rule("pods/eviction", &["create"])]].concat(),
    );
    assert_ends(&run, 0, &["cannot watch pods"]);
}

fn a_webhooks_refusal_and_a_restart_of_the_api_server_are_ridden_out(bed: &Bed) {
    start_all(
        bed,
        &[
            pod("kafka", "broker"),
            never_stopping(pod("leaving", "broker")),
            critical(pod("dns", "broker")),
        ],
    );
    let uid = bed.pod("default", "kafka").unwrap()["metadata"]["uid"].clone();
    let webhook = Webhook::register(bed);
    webhook.refused.lock().unwrap().push("kafka");
    let mut drain = Running::start(bed, "drain broker --force");
    drain.wait_says("the broker is moving");
    drain.wait_says("evicting pod default/leaving");
    bed.stop_api_server();
    drain.wait_says("lost the watch on pods");
    // Held still, so that it has to learn afterwards what it missed.
    drain.signal("STOP");
    bed.start_api_server();
    remove(bed, "leaving");
    start_all(bed, &[pod("unseen", "broker")]);
    drain.signal("CONT");
    drain.wait_says("default/unseen has gone");
    assert!(is_untouched(bed, "dns"));
    webhook.refused.lock().unwrap().clear();
    assert_ends(&drain.finish(), 0, &["node/broker drained"]);

    let seen = webhook.seen.lock().unwrap();
    let asked: Vec<_> = seen
        .iter()
        .filter(|eviction| eviction["metadata"]["name"] == "kafka")
        .collect();
    assert!(
        asked.len() > 1
            && asked
                .iter()
                .all(|it| it["deleteOptions"]["preconditions"]["uid"] == uid),
        "{asked:?}"
    );
}
