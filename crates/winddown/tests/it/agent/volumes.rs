//! Volumes of a CSI driver, with the real attach-detach controller.

use std::time::Duration;

use serde_json::json;
use winddown_testbed::{Bed, CSI_DRIVER, Csi, NODE, Options, Witness, fake_node, run};

use super::rig::*;
use crate::support::winddown;

const VOLUMES: [(&str, bool); 2] = [("folder", false), ("raw", true)];

fn options() -> Options {
    Options::new().node().controller("attachdetach")
}

/// Starts a pod for each volume, with the volume's name.
fn fill(bed: &Bed) -> Csi {
    let csi = bed.start_csi_driver();
    for (name, is_block) in VOLUMES {
        bed.create_csi_claim(name, is_block);
        bed.create(&owned(
            Witness::new(name).claim(name, is_block).stops_in(0.5),
            name,
        ));
    }
    bed.wait_ready_count("/api/v1/pods", 3);
    csi
}

fn assert_volumes_move_after_a_shutdown(bed: &Bed, pauses: bool) {
    let csi = fill(bed);
    let agent = Agent::with_rights(bed, "shutdownGracePeriod: 120s", &["rbac.yaml"]);
    agent.wait_armed();
    bed.shut_down();
    assert_eq!(is_fenced(bed), pauses);
    assert!(bed.get(&node_path())["status"]["volumesInUse"].is_null());
    // As the machine would now.
    bed.stop_kubelet();

    let mut other = fake_node("other");
    other["metadata"]["annotations"] =
        json!({"volumes.kubernetes.io/controller-managed-attach-detach": "true"});
    bed.create(&other);
    for (name, is_block) in VOLUMES {
        let unstaged = csi
            .time_of(&format!("NodeUnstageVolume {name}"))
            .expect(name);
        assert!(
            bed.notes(name).exit.unwrap() <= unstaged
                && unstaged <= bed.notes(CSI_DRIVER).sigterm.unwrap()
        );
        let replacement = Witness::new(&format!("next-{name}")).claim(name, is_block);
        bed.create(
            &replacement
                .with(json!({"spec": {"nodeName": "other"}}))
                .pod(),
        );
        bed.wait_within(Duration::from_secs(60), "the replacement's volume", || {
            csi.time_of(&format!("attach {name} other"))
        });
    }
}

#[test]
fn volumes_are_released_before_the_kubelet_is_paused() {
    run(options(), |bed| {
        assert_volumes_move_after_a_shutdown(bed, true)
    });
}

#[test]
fn volumes_are_released_before_their_driver_stops_behind_the_nri_fence() {
    run(options().nri(), |bed| {
        assert_volumes_move_after_a_shutdown(bed, false)
    });
}

#[test]
fn a_drain_stops_the_driver_only_after_the_detach() {
    run(options(), |bed| {
        let csi = fill(bed);
        let drained = winddown(&format!("drain {NODE} --force"));
        assert_eq!(drained.code, 0, "{drained:#?}");
        for (name, _) in VOLUMES {
            let detached = csi.time_of(&format!("detach {name} {NODE}")).expect(name);
            assert!(detached <= bed.notes(CSI_DRIVER).sigterm.unwrap());
        }
    });
}
