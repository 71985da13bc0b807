//! The chart's values for clusters that need more than its defaults.

use serde_json::json;
use winddown_testbed::{Options, fake_node};

use super::stage::*;
use crate::drain_run::webhook::Webhook;

#[test]
fn the_chart_sets_ports_and_a_mutating_webhook_keeps_a_held_eviction_from_operators() {
    winddown_testbed::run(Options::new().fake_kubelets(), |bed| {
        install(
            bed,
            json!({"hostNetwork": true, "webhookPort": 10260, "metricsPort": 10261}),
        );
        let deployment = bed.get(&format!(
            "/apis/apps/v1/namespaces/{NAMESPACE}/deployments/{NAME}"
        ));
        let spec = &deployment["spec"]["template"]["spec"];
        assert_eq!(spec["hostNetwork"], true);
        assert_eq!(spec["containers"][0]["ports"][0]["containerPort"], 10260);
        assert!(
            spec["containers"][0]["args"]
                .to_string()
                .contains("--listen=:10260")
        );

        install(bed, json!({"mutatingWebhook": true}));
        let replica = Replica::at_url(bed, 9443, &[]);
        bed.wait_until("the webhook to be reached", || {
            replica.metric("gate_reached") == 1.0
        });
        assert!(bed.find(WEBHOOK).is_none());
        let registered = bed.get(&WEBHOOK.replace("validating", "mutating"));
        assert_eq!(
            registered["metadata"]["annotations"]["admissions.enforcer/disabled"],
            "true"
        );

        bed.create(&fake_node("node"));
        for (name, class) in [("app", ""), ("broker", CRITICAL)] {
            let container = json!({"name": "main", "image": "app"});
            let spec =
                json!({"nodeName": "node", "priorityClassName": class, "containers": [container]});
            bed.create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}));
        }
        bed.wait_until("the pods to be cached", || {
            replica.metric("cached_pods") == 2.0
        });
        let operator = Webhook::register(bed);
        bed.kubectl(&["cordon", "node"]);
        let eviction =
            json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "broker"}});
        let reply = bed.request(
            "POST",
            "/api/v1/namespaces/default/pods/broker/eviction",
            &eviction,
        );
        assert_eq!(reply.status, 429);
        assert!(
            operator
                .seen
                .lock()
                .unwrap()
                .iter()
                .all(|it| it["metadata"]["name"] != "broker")
        );
    });
}
