//! Karpenter and cluster-autoscaler themselves, with their kwok providers.
//!
//! The tests that run them are ignored, since they need those programs: see `docs/testing.md`. They
//! write `tests/recordings/drainers`, against which every run holds `plan drain`.

mod autoscaler;
mod karpenter;
mod recorder;

use std::collections::BTreeMap;

use serde_json::Value;

use crate::support::*;

/// What the drainer's polling and the stand-in kubelet add to a time.
const SLACK_SECONDS: i64 = 2;

/// For each family, when its pods were told to stop and with which grace.
fn stops_by_family<'a>(
    stops: impl Iterator<Item = &'a Value>,
) -> BTreeMap<&'a str, Vec<(i64, i64)>> {
    let mut families = BTreeMap::<_, Vec<_>>::new();
    for stop in stops {
        let numbers = (
            stop["startSeconds"].as_i64().unwrap(),
            stop["graceSeconds"].as_i64().unwrap(),
        );
        families
            .entry(stop["family"].as_str().unwrap())
            .or_default()
            .push(numbers);
    }
    families.values_mut().for_each(|it| it.sort_unstable());
    families
}

fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

#[test]
fn plans_match_what_the_real_autoscalers_did() {
    for (case, observed) in recordings("drainers") {
        let arguments = observed["arguments"].as_str().unwrap();
        let plan = winddown(&format!(
            "plan drain {arguments} -f {case}/cluster.json -o json"
        ))
        .json();
        assert_eq!(
            plan["verdict"], observed["verdict"],
            "{case}: {}",
            plan["blockers"]
        );
        if observed["verdict"] != "drains" || observed["gated"] == true {
            continue;
        }
        let planned = each(&plan["nodes"][0]["phases"]).flat_map(|it| each(&it["pods"]));
        let (planned, seen) = (
            stops_by_family(planned),
            stops_by_family(each(&observed["stops"])),
        );
        let both = format!("{case}: planned {planned:?}, seen {seen:?}");
        assert!(planned.keys().eq(seen.keys()), "{both}");
        let pairs: Vec<_> = planned
            .values()
            .flatten()
            .zip(seen.values().flatten())
            .collect();
        for (plan, run) in &pairs {
            let later = pairs.iter().filter(|it| it.0.0 > plan.0 + SLACK_SECONDS);
            assert!(
                later.into_iter().all(|it| it.1.0 > run.0),
                "order of {both}"
            );
            assert!((plan.1 - run.1).abs() <= SLACK_SECONDS, "grace of {both}");
        }
    }
}

#[test]
fn the_webhook_gave_the_real_autoscalers_its_order() {
    let gated = recordings("drainers")
        .into_iter()
        .filter(|it| it.1["gated"] == true);
    let count = gated
        .inspect(|(case, observed)| recorder::assert_gated(case, observed))
        .count();
    assert_eq!(count, 3);
}
