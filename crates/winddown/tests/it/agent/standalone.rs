//! A node with no API at all, and the faults that a host can have.

use std::{fs, os::unix::net::UnixListener, thread, time::Duration};

use winddown_testbed::{Options, Witness, run};

use super::rig::*;
use crate::support::Run;

const KUBELET_SOCKET: &str = "/var/lib/kubelet/device-plugins/kubelet.sock";
const CONFIG: &str = "shutdownGracePeriod: 120s\nshutdownGracePeriodCriticalPods: 60s\n";

#[test]
fn a_kubelet_with_no_kubeconfig_is_shut_down_within_a_limit_that_stays_low() {
    run(
        Options::new().logind_drop_in("zzzzz.conf", "[Login]\nInhibitDelayMaxSec=24\n"),
        |bed| {
            bed.stop_kubelet();
            bed.stop_api_server();
            bed.add_static_pod(&class_only("etcd").stops_in(0.5).pod());
            bed.add_static_pod(&Witness::new("stubborn").ignores_sigterm().grace(60).pod());
            fs::write(bed.manifests().join("broken.yaml"), "kind: [").unwrap();
            bed.start_standalone_kubelet();
            bed.wait_started(&["etcd", "stubborn"]);

            fs::write(bed.path("agent.yaml"), "shutdownGracePeriods: 1s").unwrap();
            Run::of(&mut command(bed, &[]))
                .assert_refused(&["agent.yaml:1", "shutdownGracePeriods"]);
            let agent = Agent::start(bed, CONFIG, &[]);
            agent.wait_to_say("plan of 120s is compressed");
            Run::of(&mut command(bed, &[])).assert_refused(&["another agent is running"]);

            bed.restart_bus();
            agent.wait_to_say("cannot reach logind");
            bed.stop_containerd();
            bed.logind().announce_shutdown();
            agent.wait_to_say("cannot reach the container runtime");
            bed.start_containerd();
            bed.wait_for_release();

            let [stubborn, etcd] = ["stubborn", "etcd"].map(|name| bed.notes(name));
            assert!(
                stubborn.exit.is_none() && stubborn.stopping_seconds() > 5.0,
                "{stubborn:?}"
            );
            assert!(
                stubborn.last_alive <= etcd.sigterm.unwrap() && etcd.exit.is_some(),
                "{stubborn:?} {etcd:?}"
            );
            let stubborn = recorded(&last_record(), "stubborn").clone();
            assert!(
                stubborn["exitCode"] == 137 && stubborn["graceSeconds"] == 10,
                "{stubborn}"
            );
        },
    );
}

#[test]
fn the_agent_only_records_without_a_safe_fence_and_lets_go_at_the_deadline_without_a_runtime() {
    run(
        Options::new().static_pod(Witness::new("app").pod()),
        |bed| {
            bed.wait_started(&["app"]);
            // As in k3s, some other program is the kubelet: here, this test.
            let aside = format!("{KUBELET_SOCKET}.aside");
            fs::rename(KUBELET_SOCKET, &aside).unwrap();
            let listener = UnixListener::bind(KUBELET_SOCKET).unwrap();
            let agent = Agent::start(bed, "shutdownGracePeriod: 3s", &[]);
            agent.wait_to_say("there is no safe fence");
            assert!(
                agent.get("/readyz").contains(" 503 ") && agent.get("/healthz").contains(" 200 ")
            );
            bed.shut_down();
            thread::sleep(Duration::from_secs(1));
            assert!(
                last_record()["owner"] == "nobody"
                    && bed.notes("app").sigterm.is_none()
                    && !is_fenced(bed)
            );

            drop(listener);
            fs::rename(aside, KUBELET_SOCKET).unwrap();
            bed.logind().cancel_shutdown();
            agent.wait_armed();
            signal("STOP", bed.pid("containerd"));
            bed.shut_down();
            assert_eq!(last_record()["outcome"], "deadline");
        },
    );
}
