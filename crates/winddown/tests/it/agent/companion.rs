//! A kubelet that carries out its own shutdown.

use serde_json::json;
use winddown_testbed::{Options, Witness, run};

use super::rig::*;
use crate::support::winddown;

#[test]
fn the_agent_records_the_kubelets_shutdown_and_removes_replaced_pods_afterwards() {
    let kubelet = json!({"shutdownGracePeriod": "20s", "shutdownGracePeriodCriticalPods": "10s"});
    run(
        Options::new()
            .kubelet(kubelet)
            .static_pod(class_only("etcd").pod()),
        |bed| {
            let web = |name| owned(Witness::new(name).label("app", "web").stops_in(3.0), "web");
            bed.create_all(&[
                web("web-1"),
                owned(Witness::new("lonely").label("app", "lonely"), "lonely"),
            ]);
            bed.wait_ready_count("/api/v1/pods", 3);
            bed.wait_for_lock("kubelet");
            let mut agent = Agent::with_rights(
                bed,
                &format!("{THREE_BANDS}removeDeadPods: true"),
                &["rbac.yaml"],
            );
            agent.wait_to_say("the kubelet holds a shutdown lock");
            bed.wait_for_lock("winddown");

            bed.shut_down();
            assert!(
                bed.notes("etcd").sigterm < bed.notes("web-1").exit,
                "the kubelet's order, with its fault"
            );
            assert!(!is_fenced(bed) && marks(bed).is_empty());
            let record = last_record();
            let web_1 = recorded(&record, "web");
            assert!(
                record["owner"] == "kubelet"
                    && web_1["graceSeconds"] == 10
                    && web_1["exitCode"] == 0,
                "{record:#}"
            );

            // As after a boot.
            bed.wait_until("the pods to end", || {
                bed.list("/api/v1/namespaces/default/pods?fieldSelector=status.phase=Running")
                    .is_empty()
            });
            agent.kill();
            bed.stop_kubelet();
            bed.logind().cancel_shutdown();
            bed.start_kubelet();
            bed.create(&web("web-2"));
            bed.wait_ready("default", "web-2");
            agent.start_again();
            bed.wait_gone("default", "web-1");
            assert!(bed.pod("default", "lonely").is_some());

            let replayed = winddown(&format!("replay {} -o json", last_record_path().display()));
            assert!(
                replayed.json()["nodes"]
                    .to_string()
                    .contains("default/web-1"),
                "{replayed:?}"
            );
        },
    );
}
