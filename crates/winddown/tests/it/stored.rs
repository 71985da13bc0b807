//! Files of earlier releases still open. The shutdown record is read in `replay::records`.

use crate::support::*;

const STORED: &str = "crates/winddown/tests/stored";

#[test]
fn a_snapshot_of_format_1_opens_whole() {
    let plan = winddown(&format!(
        "plan shutdown -f {STORED}/snapshot-format-1.json -o json"
    ))
    .json();
    let first = "kube-system/etcd-edge-1=30 kube-system/kube-apiserver-edge-1=30 shop/postgres-0=40 shop/web-0=20 shop/web-1=20";
    assert_eq!(
        phases(&plan),
        [(0, first.into()), (40, "kube-system/coredns-0=10".into())]
    );
    assert_eq!(plan["findings"][0]["rule"], "static-pod-priority-ignored");
}

#[test]
fn the_first_configuration_files_open() {
    let check = winddown(&format!(
        "check --example single-node --config {STORED}/winddown-1.toml -o json"
    ))
    .json();
    assert_eq!(check["findings"].as_array().unwrap().len(), 1);
    let agent = winddown_agent::config::read(&repository().join(STORED).join("agent-1.yaml"));
    let controller = winddown_input::read_controller_config(Some(
        &repository().join(STORED).join("controller-1.yaml"),
    ));
    assert!(
        agent.is_ok() && controller.is_ok(),
        "{:?} {:?}",
        agent.err(),
        controller.err()
    );
}
