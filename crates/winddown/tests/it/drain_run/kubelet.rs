//! On a real kubelet, judged by what the pods themselves note.

use winddown_testbed::{NODE, Options, Witness};

use super::*;

#[test]
fn phases_follow_each_other_and_critical_pods_keep_their_reserve() {
    winddown_testbed::run(Options::new().node(), |bed| {
        bed.apply_yaml("{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: mid}, value: 1000}");
        let witness = |name, part| Witness::new(name).label("part", part);
        let needs_cache = json!({"metadata": {"annotations": {"winddown/needs": "cache"}}});
        let pods = [
            witness("web", "order").stops_in(1.5).with(needs_cache),
            witness("cache", "order").stops_in(0.5),
            witness("mid", "order").stops_in(0.5).priority_class("mid"),
            witness("top", "order").priority_class("system-node-critical"),
            witness("stubborn", "reserve").ignores_sigterm().grace(300),
            witness("vital", "reserve")
                .stops_in(3.0)
                .priority_class("system-cluster-critical"),
        ];
        start_all(bed, &pods.map(|witness| witness.pod()));
        bed.wait_started(&["web", "cache", "mid", "top", "stubborn", "vital"]);

        let phases = "--priority-phases 0:60,1000:20,2000000000:30";
        let run = finished(
            bed,
            &format!("drain {NODE} --force --pod-selector part=order {phases} -o json"),
        );
        assert_ends(&run, 0, &["phase 4 of 4"]);
        for pair in ["web", "cache", "mid", "top"].windows(2) {
            let (earlier, later) = (bed.notes(pair[0]), bed.notes(pair[1]));
            assert!(
                earlier.exit.unwrap() <= later.sigterm.unwrap(),
                "{pair:?}: {earlier:?} {later:?}"
            );
        }
        assert!(
            recorded(&run.json(), "web")["usedSeconds"]
                .as_f64()
                .unwrap()
                >= 1.0
        );
        assert_eq!(recorded(&run.json(), "mid")["graceSeconds"], 20);
        assert_eq!(bed.notes("stubborn").sigterm, None);

        let deadline =
            "--termination-grace-period 20s --termination-grace-period-critical-pods 12s";
        let run = finished(bed, &format!("drain {NODE} --force {deadline} -o json"));
        assert_ends(&run, 0, &[]);
        let (stubborn, vital) = (bed.notes("stubborn"), bed.notes("vital"));
        assert!(
            stubborn.exit.is_none() && stubborn.last_alive <= vital.sigterm.unwrap(),
            "{stubborn:?} {vital:?}"
        );
        assert!(vital.exit.is_some(), "{vital:?}");
        let given = |name| {
            recorded(&run.json(), name)["graceSeconds"]
                .as_i64()
                .unwrap()
        };
        assert!(given("stubborn") <= 6 && given("vital") >= 11, "{run:#?}");
    });
}
