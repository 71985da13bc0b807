use serde_json::json;

use super::*;
use crate::{
    model::Snapshot,
    order::{Bands, tests::deadline},
    providers::tests::pod,
};

#[test]
fn options_are_validated_as_the_kubelet_validates_its_own() {
    assert!(matches!(
        deadline(10, 11).validate(),
        Err(BadOptions::Periods(it)) if it.contains("must be <=")
    ));
    assert!(matches!(
        deadline(-1, 0).validate(),
        Err(BadOptions::Periods(it)) if it.contains(DEADLINE_FLAG)
    ));
    let both = DrainOptions {
        priority_phases: Bands::parse("0:1", "").ok(),
        ..deadline(10, 0)
    };
    assert_eq!(both.validate(), Err(BadOptions::BothForms));
    assert_eq!(
        DrainOptions {
            delete_at_deadline: true,
            ..deadline(0, 0)
        }
        .validate(),
        Err(BadOptions::NoDeadline)
    );
}

#[test]
fn filters_run_in_kubectls_order() {
    let scratch = pod("agent", "DaemonSet", json!({"volumes": [{"emptyDir": {}}]}));
    let mut snapshot = Snapshot::default();
    let ignoring = DrainOptions {
        ignore_daemonsets: true,
        ..DrainOptions::default()
    };
    assert_eq!(
        DrainOptions::default().select(&scratch, &snapshot, None),
        Selection::Refuse(Objection::DaemonSet)
    );
    assert_eq!(
        ignoring.select(&scratch, &snapshot, None),
        Selection::Skip(Skip::DaemonSet)
    );
    snapshot.collected.insert("DaemonSet".into());
    assert_eq!(
        ignoring.select(&scratch, &snapshot, None),
        Selection::Refuse(Objection::MissingDaemonSet)
    );
    let forced = DrainOptions {
        force: true,
        ..ignoring
    };
    assert_eq!(
        forced.select(&scratch, &snapshot, None),
        Selection::Refuse(Objection::LocalStorage)
    );
}
