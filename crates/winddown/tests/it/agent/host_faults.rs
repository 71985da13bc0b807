//! A logind that restarts, and file systems that are full.

use std::{fs, process::Command};

use winddown_testbed::{Options, Witness, run};

use super::rig::*;

const PLACES: [&str; 2] = ["/run/winddown", "/var/lib/winddown"];

/// Gives the folder a small file system of its own, so that nothing but the agent runs short.
fn confine(place: &str) {
    fs::create_dir_all(place).unwrap();
    let mount = Command::new("mount")
        .args(["-t", "tmpfs", "-o", "size=16m", "tmpfs", place])
        .status();
    assert!(mount.unwrap().success());
}

fn fill_up(place: &str) {
    assert!(fs::write(format!("{place}/ballast"), vec![0; 17 << 20]).is_err());
}

#[test]
fn a_shutdown_that_logind_forgets_in_a_restart_is_undone() {
    run(Options::new().static_pod(class_only("etcd").pod()), |bed| {
        let agent = Agent::with_rights(bed, THREE_BANDS, &["rbac.yaml"]);
        bed.wait_started(&["etcd"]);
        agent.wait_armed();
        bed.shut_down();
        assert!(is_fenced(bed));

        bed.restart_logind();
        wait_running_again(bed, &["etcd"]);
        bed.wait_until("the mark to go", || marks(bed).is_empty());
        bed.wait_for_lock("winddown");
    });
}

#[test]
fn space_is_reserved_when_arming_and_a_lack_of_it_is_told_beforehand() {
    run(Options::new().static_pod(class_only("etcd").pod()), |bed| {
        PLACES.into_iter().for_each(confine);
        fill_up(PLACES[1]);
        let agent = Agent::with_rights(bed, THREE_BANDS, &["rbac.yaml"]);
        agent.wait_to_say("cannot reserve space in /var/lib/winddown");
        assert!(agent.get("/readyz").contains(" 503 "));
        agent.wait_for_metric("shutdown_armed 0");

        fs::remove_file(format!("{}/ballast", PLACES[1])).unwrap();
        agent.wait_armed();
        PLACES.into_iter().for_each(fill_up);
        bed.create(&Witness::new("late").stops_in(0.5).pod());
        bed.wait_ready("default", "late");
        bed.shut_down();
        assert_stopped_in_order(bed, &[&["late"], &["etcd"]]);
        assert_eq!(last_record()["outcome"], "completed");
    });
}
