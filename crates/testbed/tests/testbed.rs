//! The testbed's own promises, on which the other tests rely.

use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};
use winddown_testbed::{IMAGE, NODE, Options, STOP_ANNOTATION, Witness, fake_node, run};

#[test]
fn witnesses_note_a_real_kubelets_shutdown() {
    let options = Options::new()
        .kubelet(json!({"shutdownGracePeriod": "40s", "shutdownGracePeriodCriticalPods": "10s"}))
        .static_pod(
            Witness::new("critical")
                .priority_class("system-node-critical")
                .priority(2_000_001_000)
                .pod(),
        );
    run(options, |bed| {
        bed.create(
            &Witness::new("web")
                .pre_stop(1.0)
                .stops_in(1.0)
                .sidecar(Witness::new("proxy"))
                .pod(),
        );
        bed.create(&Witness::new("stubborn").ignores_sigterm().grace(3).pod());
        bed.wait_started(&["critical", "web", "proxy", "stubborn"]);
        for pod in ["web", "stubborn", &format!("critical-{NODE}")] {
            bed.wait_ready("default", pod);
        }
        assert_eq!(bed.wait_for_lock("kubelet").pid, bed.pid("kubelet"));
        assert_eq!(
            bed.logind().delay_max(),
            Duration::from_secs(40),
            "the kubelet's drop-in was loaded"
        );

        let announced = bed.shut_down();

        let [web, proxy, stubborn, critical] =
            ["web", "proxy", "stubborn", "critical"].map(|name| bed.notes(name));
        assert!(announced <= web.asked_to_stop(), "{web:?}");
        assert!(web.pre_stop_end.unwrap() <= web.sigterm.unwrap(), "{web:?}");
        assert!(
            web.exit.unwrap() <= proxy.sigterm.unwrap(),
            "{web:?} {proxy:?}"
        );
        assert!(
            stubborn.exit.is_none() && stubborn.stopping_seconds() > 1.0,
            "{stubborn:?}"
        );
        assert!(
            stubborn.last_alive <= critical.sigterm.unwrap(),
            "{stubborn:?} {critical:?}"
        );

        // logind refuses locks during a shutdown, so this one shows that it was cancelled.
        bed.stop_kubelet();
        bed.logind().cancel_shutdown();
        bed.start_kubelet();
        assert_eq!(bed.wait_for_lock("kubelet").pid, bed.pid("kubelet"));
    });
}

fn pod_on_b(name: &str, stop_seconds: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": name, "annotations": {STOP_ANNOTATION: stop_seconds}},
        "spec": {"nodeName": "b", "containers": [{"name": "main", "image": IMAGE}]},
    })
}

#[test]
fn fake_nodes_can_be_drained_and_outlast_the_api_server() {
    run(
        Options::new().scheduler().controllers().fake_kubelets(),
        |bed| {
            bed.create(&fake_node("a"));
            bed.kubectl(&[
                "create",
                "deployment",
                "web",
                "--replicas=3",
                "--image",
                IMAGE,
            ]);
            bed.wait_ready_count("/api/v1/pods", 3);
            bed.apply(&fake_node("b"));
            bed.kubectl(&["drain", "a"]);
            bed.wait_ready_count("/api/v1/pods?fieldSelector=spec.nodeName=b", 3);
            bed.wait_until("three stops", || {
                bed.fake_stops()
                    .iter()
                    .filter(|stop| stop.gone.is_some())
                    .count()
                    == 3
            });
            assert!(
                bed.fake_stops()
                    .iter()
                    .all(|stop| stop.grace == 30 && stop.gone.unwrap() - stop.began > 0.45)
            );

            let reader = json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}]);
            let reader = bed.kubeconfig_with_rules("reader", reader);
            let may_list = |kind| {
                Command::new("kubectl")
                    .args(["get", kind])
                    .env("KUBECONFIG", &reader)
                    .output()
                    .unwrap()
                    .status
                    .success()
            };
            assert!(may_list("pods") && !may_list("nodes"));

            bed.restart_api_server();
            bed.create_all(&[pod_on_b("stuck", "never"), pod_on_b("slow", "1")]);
            for name in ["stuck", "slow"] {
                bed.delete(&bed.path_of(&bed.wait_ready("default", name)));
            }
            bed.wait_gone("default", "slow");
            assert!(bed.pod("default", "stuck").is_some());
        },
    );
}

#[test]
fn a_testbed_that_cannot_run_is_a_visible_skip_but_fails_in_ci() {
    let without_programs = |ci| {
        let mut test = Command::new(std::env::current_exe().unwrap());
        test.args(["--exact", "witnesses_note_a_real_kubelets_shutdown"])
            .env("TESTBED_KUBERNETES", "1.0.0");
        test.env("CI", ci)
            .env_remove("TESTBED_SKIP_LIST")
            .output()
            .unwrap()
    };
    let skipped = without_programs("false");
    assert!(
        skipped.status.success()
            && String::from_utf8_lossy(&skipped.stderr).contains("SKIPPED witnesses_note")
    );
    let failed = without_programs("true");
    assert!(
        !failed.status.success()
            && String::from_utf8_lossy(&failed.stdout).contains("CI may not skip")
    );
}
