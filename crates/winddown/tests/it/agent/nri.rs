//! The fence that pauses nothing, on a containerd with NRI.

use std::{thread, time::Duration};

use winddown_testbed::{Bed, NODE, Options, Witness, run};

use super::{control_plane::*, rig::*};

const REFUSAL: &str = "winddown: the node is shutting down";

fn like_k3s() -> Options {
    single_node().nri().kubelet_named("k3s")
}

fn wait_for_refusal(bed: &Bed) {
    bed.wait_until("the kubelet to be refused", || {
        bed.log("kubelet").contains(REFUSAL)
    });
    // Long enough for it to have tried every pod.
    thread::sleep(Duration::from_secs(2));
}

#[test]
fn a_kubelet_that_cannot_be_paused_keeps_running_and_starts_nothing() {
    let options = like_k3s()
        .api_server_flag("--authorization-mode=Node")
        .api_server_flag("--enable-admission-plugins=NodeRestriction");
    run(options, |bed| {
        fill(bed);
        let mut flags = kubeconfig(&bed.kubeconfig());
        flags.extend([
            format!("--as=system:node:{NODE}"),
            "--as-group=system:nodes".to_owned(),
        ]);
        let agent = Agent::start(bed, THREE_BANDS, &flags);
        agent.wait_for_metric("api_connected 1");
        agent.wait_for_metric("shutdown_fence_nri 1");
        agent.wait_armed();

        bed.shut_down();
        wait_for_refusal(bed);
        assert!(!is_fenced(bed) && !is_claim_mounted());
        assert_stopped_in_order(bed, &ORDER);
        assert_hooks_and_sidecars_kept_their_order(bed);
        assert_job_failed(bed);
        // The condition by which a podFailurePolicy leaves the Job its retries.
        let job = bed.list("/api/v1/pods?labelSelector=app=job");
        assert!(
            job.iter()
                .all(|it| it["status"].to_string().contains("DisruptionTarget")),
            "{job:?}"
        );
        assert_eq!(last_record()["outcome"], "completed");

        bed.logind().cancel_shutdown();
        wait_running_again(
            bed,
            &["web", "db", "metrics", "bare", "kube-apiserver", "etcd"],
        );
    });
}

#[test]
fn the_order_holds_with_the_api_down() {
    run(like_k3s(), |bed| {
        fill(bed);
        let agent = Agent::with_rights(bed, THREE_BANDS, &["rbac.yaml"]);
        agent.wait_armed();
        bed.stop_api_server();

        bed.shut_down();
        wait_for_refusal(bed);
        assert!(!is_fenced(bed));
        assert_stopped_in_order(bed, &ORDER);

        bed.start_api_server();
        bed.logind().cancel_shutdown();
        wait_running_again(bed, &["web", "bare", "etcd"]);
    });
}

#[test]
fn an_agent_that_hangs_or_dies_holds_no_container_up() {
    run(
        Options::new().nri().static_pod(class_only("etcd").pod()),
        |bed| {
            let mut agent = Agent::with_rights(bed, THREE_BANDS, &["rbac.yaml"]);
            agent.wait_for_metric("shutdown_fence_nri 1");
            signal("STOP", agent.pid());
            let before = bed.log("containerd").len();
            bed.create(&Witness::new("app").pod());
            bed.wait_ready("default", "app");
            assert!(
                !bed.log("containerd")[before..].contains("00-winddown"),
                "the runtime asked the plugin"
            );
            signal("CONT", agent.pid());

            bed.shut_down();
            bed.stop_containerd();
            bed.start_containerd();
            bed.wait_until("the plugin to come back", || {
                bed.log("agent").matches("through NRI").count() > 1
            });
            agent.kill();
            wait_running_again(bed, &["app", "etcd"]);
        },
    );
}

#[test]
fn with_neither_fence_the_agent_names_the_line_that_turns_nri_on() {
    run(Options::new().kubelet_named("k3s"), |bed| {
        let agent = Agent::start(bed, THREE_BANDS, &[]);
        agent.wait_to_say("there is no safe fence");
        let answer = agent.get("/readyz");
        assert!(
            answer.contains(" 503 ")
                && answer
                    .contains("`disable = false` under [plugins.\"io.containerd.nri.v1.nri\"]"),
            "{answer}"
        );
    });
}
