//! `check` beside a real kubelet.

use std::fs;

use serde_json::json;
use winddown_testbed::{NODE, Options, Witness};

use super::verdict;
use crate::support::*;

#[test]
fn a_mended_control_plane_stops_last_and_a_lost_lock_is_found() {
    const RULES: &str =
        "--select static-pod-priority-ignored,logind-limit-too-low,shutdown-lock-not-held";
    const CONTROL_PLANE: [&str; 2] = ["etcd", "kube-apiserver"];
    let options = Options::new()
        .kubelet(json!({"shutdownGracePeriod": "40s", "shutdownGracePeriodCriticalPods": "10s"}));
    let class_only = |name| {
        Witness::new(name)
            .priority_class("system-node-critical")
            .pod()
    };
    winddown_testbed::run(
        CONTROL_PLANE
            .iter()
            .fold(options, |it, name| it.static_pod(class_only(name))),
        |bed| {
            let check = |flags| verdict(&winddown(&format!("check {flags} {RULES} -o json")));
            bed.create(&Witness::new("web").stops_in(2.0).pod());
            bed.wait_ready("default", "web");
            for name in CONTROL_PLANE {
                bed.wait_ready("default", &format!("{name}-{NODE}"));
            }
            bed.wait_started(&["web", "etcd", "kube-apiserver"]);
            bed.wait_for_lock("kubelet");
            assert_eq!(
                check("--fix"),
                "error static-pod-priority-ignored",
                "a live cluster is never edited"
            );
            assert_eq!(check("--host"), "error static-pod-priority-ignored");

            assert_eq!(check("--host --fix"), "");
            assert_eq!(
                fs::read_dir(bed.manifests()).unwrap().count(),
                CONTROL_PLANE.len()
            );
            bed.wait_until("the restarts", || {
                CONTROL_PLANE.iter().all(|name| bed.runs(name).len() == 2)
            });
            bed.wait_until("the kubelet to show the numbers", || check("").is_empty());
            bed.shut_down();
            let gone = bed.notes("web").exit.unwrap();
            for name in CONTROL_PLANE {
                assert!(
                    gone <= bed.runs(name)[1].sigterm.unwrap(),
                    "{name}: {:?}",
                    bed.runs(name)
                );
            }

            // The kubelet gave up its lock at the end of the shutdown.
            assert_eq!(check("--host"), "error shutdown-lock-not-held");
        },
    );
}
