//! The gate, reached through the chart's Service.

use std::process::Command;

use serde_json::{Value, json};
use winddown_testbed::{Bed, NODE, NODE_IP, Options, Witness, fake_node};

use super::stage::*;
use crate::support::{PROGRAM, Run};

#[test]
fn an_unchanged_kubectl_drain_ends_three_phases_in_order() {
    // Services do not route here, so the API server has to go to their endpoints.
    let options = Options::new()
        .node()
        .fake_kubelets()
        .api_server_flag("--enable-aggregator-routing");
    winddown_testbed::run(options, |bed| {
        create_class(bed, "high", 1000);
        bed.create(&Witness::new("a-critical").priority_class(CRITICAL).pod());
        bed.create(
            &Witness::new("b-high")
                .priority_class("high")
                .stops_in(1.0)
                .pod(),
        );
        bed.create(&Witness::new("c-ordinary").stops_in(2.0).pod());
        let bands = [0, 1000, 2_000_000_000]
            .map(|it| json!({"priority": it, "shutdownGracePeriodSeconds": 90}));
        install(
            bed,
            json!({"config": {"shutdownGracePeriodByPodPriority": bands, "idleTimeout": "10s"}}),
        );
        let replica = Replica::start(bed, 8443, &[]);

        // The Service has no endpoint yet, which only the self-test shows.
        assert!(event(bed, NAME, "GateSkipped").contains("the API server skips"));
        assert_eq!(replica.metric("gate_reached"), 0.0);
        route_service(bed, 8443);
        bed.wait_until("the self-test to pass", || {
            replica.metric("gate_reached") == 1.0
        });

        bed.wait_ready_count("/api/v1/pods", 3);
        let mut kubectl = kubectl_drain(bed, NODE);
        the_first_eviction_after_each_mark_is_held(bed);
        what_is_not_a_drain_passes(bed);
        bad_requests_get_a_clear_answer(&replica);
        assert!(kubectl.wait().unwrap().success());

        let [ordinary, high, critical] =
            ["c-ordinary", "b-high", "a-critical"].map(|name| bed.notes(name));
        assert!(
            ordinary.exit.unwrap() < high.asked_to_stop(),
            "{ordinary:?} {high:?}"
        );
        assert!(
            high.exit.unwrap() < critical.asked_to_stop(),
            "{high:?} {critical:?}"
        );
        let wait = "default/b-high (priority 1000 to 1999999999) waits for default/c-ordinary (priority below 1000)";
        assert!(bed.log(&format!("kubectl-{NODE}")).contains(wait));
        assert!(event(bed, "b-high", "EvictionHeld").contains(wait));
        assert!(event(bed, NODE, "DrainPhase").contains("began"));

        bed.wait_until("a lone eviction to pass", || {
            evict(bed, "cordoned-late").status == 201
        });
        assert!(!is_stopping(bed, "cordoned-early"));

        helm(&["uninstall", "winddown"]);
        replica.stop();
        assert!(bed.find(WEBHOOK).is_none() && bed.find(SECRET).is_none());
    });
}

/// Older API servers read Endpoints, and newer ones EndpointSlices.
fn route_service(bed: &Bed, port: u16) {
    let metadata = json!({"namespace": NAMESPACE, "name": NAME, "labels": {"kubernetes.io/service-name": NAME}});
    let ports = json!([{"name": "webhook", "port": port}]);
    let subsets = json!([{"addresses": [{"ip": NODE_IP}], "ports": ports}]);
    bed.create(
        &json!({"apiVersion": "v1", "kind": "Endpoints", "metadata": metadata, "subsets": subsets}),
    );
    bed.create(&json!({
        "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "metadata": metadata, "addressType": "IPv4",
        "ports": ports, "endpoints": [{"addresses": [NODE_IP], "conditions": {"ready": true}}],
    }));
}

/// A fake node with an ordinary pod, NODE-early, and one of a later phase, NODE-late.
fn create_pair(bed: &Bed, node: &str) {
    bed.create(&fake_node(node));
    for (pod, class) in [
        (format!("{node}-early"), ""),
        (format!("{node}-late"), "high"),
    ] {
        bed.create(&fake_pod(&pod, node, class, "0"));
        bed.wait_ready("default", &pod);
    }
}

fn the_first_eviction_after_each_mark_is_held(bed: &Bed) {
    let taint = |key| json!({"taints": [{"key": key, "effect": "NoSchedule"}]});
    for (node, mark) in [
        ("cordoned", json!({"unschedulable": true})),
        ("karpenter", taint("karpenter.sh/disrupted")),
        ("autoscaler", taint("ToBeDeletedByClusterAutoscaler")),
    ] {
        create_pair(bed, node);
        bed.patch(&format!("/api/v1/nodes/{node}"), &json!({"spec": mark}));
        let reply = evict(bed, &format!("{node}-late"));
        assert_eq!(reply.status, 429, "{node}: {reply:?}");
        assert!(reply.body["details"]["retryAfterSeconds"].is_null());
    }
}

fn what_is_not_a_drain_passes(bed: &Bed) {
    create_pair(bed, "plain");
    assert_eq!(evict(bed, "plain-late").status, 201);
    assert_eq!(evict(bed, "no-such-pod").status, 404);

    create_pair(bed, "exempt");
    cordon(bed, "exempt");
    assert_eq!(
        evict_with(
            bed,
            "exempt-late",
            json!({"deleteOptions": {"dryRun": ["All"]}})
        )
        .status,
        201
    );
    assert!(
        bed.list("/api/v1/events?fieldSelector=involvedObject.name=exempt")
            .is_empty()
    );

    let mut own = fake_pod("own", "exempt", CRITICAL, "0");
    own["metadata"]["namespace"] = NAMESPACE.into();
    own["metadata"]["labels"] =
        json!({"app.kubernetes.io/name": "winddown", "app.kubernetes.io/component": "controller"});
    let path = format!("{}/eviction", bed.path_of(&bed.create(&own)));
    bed.post(
        &path,
        &json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "own"}}),
    );

    let drain = Run::of(Command::new(PROGRAM).args([
        "drain",
        "exempt",
        "--force",
        "--pod-selector=app=exempt-late",
    ]));
    assert!(
        drain.code == 0 && !drain.stderr.contains("drained in phases"),
        "{drain:#?}"
    );
    assert!(is_stopping(bed, "exempt-late") && !is_stopping(bed, "exempt-early"));
}

fn bad_requests_get_a_clear_answer(replica: &Replica) {
    let (status, text) = replica.post("{\"request\":");
    assert!(
        status == 400 && text.contains("not an AdmissionReview"),
        "{status} {text}"
    );
    assert_eq!(replica.post(&" ".repeat(2 << 20)).0, 413);
    for request in [
        json!({"uid": "7"}),
        json!({"uid": "7", "namespace": "default", "name": "Not a/name"}),
    ] {
        let answer: Value =
            serde_json::from_str(&replica.post(&json!({"request": request}).to_string()).1)
                .unwrap();
        let response = &answer["response"];
        assert!(
            response["uid"] == "7"
                && response["allowed"] == true
                && response["warnings"][0].is_string(),
            "{answer}"
        );
    }
    assert_eq!(
        replica.metric(r#"reviews_total{decision="malformed"}"#),
        2.0
    );
}
