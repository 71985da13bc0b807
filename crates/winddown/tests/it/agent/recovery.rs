//! Whatever ends a shutdown or the agent, the node works afterwards.

use serde_json::json;
use winddown_testbed::{Bed, Options, Witness, run};

use super::rig::*;

/// Not fenced, marked only by the administrator, and able to start a pod.
#[track_caller]
fn wait_whole(bed: &Bed, probe: &str) {
    bed.wait_until("the fence and the mark to go", || {
        !is_fenced(bed) && marks(bed) == ["cordon"]
    });
    bed.create(&Witness::new(probe).pod());
    bed.wait_ready("default", probe);
}

fn cordoned(bed: &Bed) {
    bed.patch(&node_path(), &json!({"spec": {"unschedulable": true}}));
}

#[test]
fn an_agent_killed_in_each_phase_resumes_and_keeps_the_order() {
    let slow = |name| class_only(name).stops_in(2.0).pod();
    run(
        Options::new()
            .static_pod(slow("kube-apiserver"))
            .static_pod(slow("etcd")),
        |bed| {
            cordoned(bed);
            create_high_class(bed);
            let bare = Witness::new("bare")
                .priority_class("high")
                .stops_in(2.0)
                .sidecar(Witness::new("proxy"));
            bed.create_all(&[owned(Witness::new("web").stops_in(2.0), "web"), bare.pod()]);
            bed.wait_ready_count("/api/v1/pods", 4);
            let mut agent = Agent::with_rights(bed, THREE_BANDS, &["rbac.yaml"]);
            agent.wait_armed();

            bed.logind().announce_shutdown();
            for witness in ["web", "bare", "kube-apiserver", "etcd"] {
                wait_for_sigterm(bed, witness);
                agent.kill();
                agent.start_again();
            }
            agent.wait_to_say("released the lock");
            assert_stopped_in_order(
                bed,
                &[
                    &["web"],
                    &["bare"],
                    &["proxy"],
                    &["kube-apiserver"],
                    &["etcd"],
                ],
            );
            assert_eq!(std::fs::read_dir(RECORDS).unwrap().count(), 1);
            assert_eq!(last_record()["outcome"], "completed");

            // The cancellation comes while no agent runs.
            agent.kill();
            bed.logind().cancel_shutdown();
            assert!(is_fenced(bed));
            agent.start_again();
            wait_whole(bed, "probe");
            wait_running_again(bed, &["bare", "kube-apiserver", "etcd"]);
            assert_eq!(last_record()["outcome"], "cancelled");
        },
    );
}

#[test]
fn cancellation_sigterm_and_the_stop_hook_each_undo_a_shutdown_under_way() {
    run(Options::new().static_pod(class_only("etcd").pod()), |bed| {
        cordoned(bed);
        let mut agent = Agent::with_rights(bed, THREE_BANDS, &["rbac.yaml"]);
        let begin = |agent: &Agent, witness| {
            bed.create(&Witness::new(witness).stops_in(10.0).pod());
            bed.wait_ready("default", witness);
            agent.wait_armed();
            bed.wait_for_lock("winddown");
            bed.logind().announce_shutdown();
            wait_for_sigterm(bed, witness);
            bed.wait_until("the mark", || marks(bed).len() == 2);
            assert!(is_fenced(bed));
        };

        begin(&agent, "cancelled");
        bed.logind().cancel_shutdown();
        wait_whole(bed, "probe-1");

        begin(&agent, "terminated");
        agent.terminate();
        wait_whole(bed, "probe-2");
        bed.logind().cancel_shutdown();
        agent.start_again();

        begin(&agent, "killed");
        agent.kill();
        std::fs::write(bed.path("agent.yaml"), "shutdownGracePeriod: soon").unwrap();
        agent.undo();
        wait_whole(bed, "probe-3");
        assert_eq!(bed.notes("etcd").sigterm, None);
    });
}

#[test]
fn a_kubeconfig_that_is_written_after_the_start_is_taken_up() {
    run(Options::new().static_pod(class_only("etcd").pod()), |bed| {
        bed.patch(
            &node_path(),
            &json!({"spec": {"taints": [{"key": "winddown/shutdown", "effect": "NoSchedule"}]}}),
        );
        let agent = Agent::start(bed, THREE_BANDS, &kubeconfig(&bed.path("late.conf")));
        agent.wait_armed();
        agent.wait_to_say("late.conf exists");
        std::fs::copy(std::env::var("KUBECONFIG").unwrap(), bed.path("late.conf")).unwrap();
        agent.wait_for_metric("api_connected 1");
        bed.wait_until("the last boot's mark to go", || marks(bed).is_empty());
    });
}

#[test]
fn an_api_that_hangs_midway_and_a_new_kubelet_cost_no_order_and_no_grace() {
    run(Options::new().static_pod(class_only("etcd").pod()), |bed| {
        create_high_class(bed);
        let db = Witness::new("db")
            .priority_class("high")
            .stops_in(5.0)
            .grace(6);
        bed.create_all(&[
            owned(Witness::new("web").stops_in(1.0), "web"),
            owned(db, "db"),
        ]);
        bed.wait_ready_count("/api/v1/pods", 3);
        let agent = Agent::with_rights(bed, THREE_BANDS, &["rbac.yaml"]);
        agent.wait_armed();

        bed.logind().announce_shutdown();
        wait_for_sigterm(bed, "web");
        signal("STOP", bed.pid("kube-apiserver"));
        bed.wait_for_release();
        assert_eq!(recorded(&last_record(), "db")["stoppedBy"], "runtime");

        bed.stop_kubelet();
        bed.start_standalone_kubelet();
        bed.wait_until("the new kubelet's fence", || is_fenced(bed));
        assert_stopped_in_order(bed, &[&["web"], &["db"], &["etcd"]]);
    });
}
