//! Renewals, and replicas that die.

use std::{fs, process::Command};

use serde_json::json;
use winddown_testbed::{Bed, NODE_IP, Options, fake_node};

use super::{karpenter, stage::*};
use crate::support::{PROGRAM, Run};

#[test]
fn neither_a_renewal_nor_the_death_of_replicas_leaves_a_drain_stuck() {
    winddown_testbed::run(Options::new().fake_kubelets(), |bed| {
        create_class(bed, "high", 1000);
        karpenter::define_kinds(bed);
        karpenter::create_pool(
            bed,
            "phased",
            json!({"winddown/priority-phases": "0:200,1000:7"}),
            None,
        );
        for node in ["held", "phased"] {
            bed.create(&fake_node(node));
            bed.create(&fake_pod(&format!("{node}-early"), node, "", "never"));
        }
        bed.create_all(&[
            fake_pod("held-late", "held", CRITICAL, "0"),
            fake_pod("phased-late", "phased", "high", "0"),
        ]);
        karpenter::adopt(bed, "phased", "phased", None);
        bed.wait_ready_count("/api/v1/pods", 4);
        install(bed, json!({}));
        let leader = Replica::at_url(bed, 8443, &["--certificate-lifetime=30s"]);
        let follower = Replica::at_url(bed, 8444, &[]);
        wait_for_gate(bed);
        assert_eq!(
            (leader.metric("leader"), follower.metric("leader")),
            (1.0, 0.0)
        );

        let mut kubectl = kubectl_drain(bed, "held");
        karpenter::commit(bed, "phased");
        bed.wait_until("both drains to begin", || {
            is_stopping(bed, "held-early") && is_stopping(bed, "phased-early")
        });

        // One renewal by age and one by loss. After the second, the first certificate is no longer
        // trusted.
        let hold_until_serving = |certificates| {
            bed.wait_until("both replicas to serve the next certificate", || {
                assert_eq!(evict(bed, "held-late").status, 429);
                [&leader, &follower]
                    .iter()
                    .all(|it| it.logged(bed, "serving a new certificate") >= certificates)
            })
        };
        hold_until_serving(2);
        bed.delete(SECRET);
        hold_until_serving(3);

        // Nobody but a leader evicts on this node.
        drop(leader);
        bed.delete("/api/v1/namespaces/default/pods/phased-early?gracePeriodSeconds=0");
        bed.wait_gone("default", "phased-late");
        let stops = bed.fake_stops();
        let grace_of = |name| stops.iter().find(|stop| stop.name == name).unwrap().grace;
        assert_eq!(
            (grace_of("phased-early"), grace_of("phased-late")),
            (200, 7)
        );

        // The gate was open between the leaders. Now it holds again, until it hangs, and until it
        // dies.
        wait_for_gate(bed);
        for (pod, signal) in [("while-hung", "STOP"), ("while-dead", "KILL")] {
            bed.create(&fake_pod(pod, "held", CRITICAL, "0"));
            bed.wait_ready("default", pod);
            assert_eq!(evict(bed, pod).status, 429);
            follower.signal(signal);
            assert_eq!(evict(bed, pod).status, 201);
            if signal == "STOP" {
                follower.signal("CONT");
                wait_for_gate(bed);
            }
        }
        bed.wait_gone("default", "held-late");
        bed.delete("/api/v1/namespaces/default/pods/held-early?gracePeriodSeconds=0");
        assert!(kubectl.wait().unwrap().success());

        a_certificate_from_elsewhere_is_served(bed);
        let uninstall =
            Run::of(Command::new(PROGRAM).args(["controller", "--uninstall", "-n", NAMESPACE]));
        assert!(
            uninstall.code == 0 && bed.find(WEBHOOK).is_none(),
            "{uninstall:#?}"
        );
    });
}

/// As cert-manager makes one: signed by an issuer that is in `ca.crt`.
fn a_certificate_from_elsewhere_is_served(bed: &Bed) {
    let folder = bed.path("issued");
    fs::create_dir(&folder).unwrap();
    let request = "req -x509 -newkey rsa:2048 -nodes";
    let leaf = format!("-addext basicConstraints=CA:FALSE -addext subjectAltName=IP:{NODE_IP}");
    for line in [
        format!("{request} -subj /CN=issuer -keyout ca.key -out ca.crt"),
        format!(
            "{request} -subj /CN=leaf -keyout tls.key -out tls.crt -CA ca.crt -CAkey ca.key {leaf}"
        ),
    ] {
        assert_eq!(
            Run::of(
                Command::new("openssl")
                    .args(line.split(' '))
                    .current_dir(&folder)
            )
            .code,
            0
        );
    }
    bed.kubectl(&[
        "create",
        "secret",
        "generic",
        "issued",
        "-n",
        NAMESPACE,
        "--from-file",
        folder.to_str().unwrap(),
    ]);
    install(bed, json!({"certificateSecret": "issued"}));
    let replica = Replica::at_url(bed, 8445, &[]);
    wait_for_gate(bed);
    assert!(bed.find(SECRET).is_none());
    replica.stop();
    let lease = bed.get(&format!(
        "/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases/{NAME}"
    ));
    assert!(lease["spec"]["holderIdentity"].is_null(), "{lease}");
}
