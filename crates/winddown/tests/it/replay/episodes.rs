//! Where one shutdown ends and the next begins, and what a log says beside them.

use super::*;

fn line(time: &str, rest: &str) -> String {
    format!("I{time}     100 kubelet.go:1] {rest}\n")
}

fn kill(time: &str, pod: &str) -> String {
    line(
        time,
        &format!(
            r#""Shutdown manager killing pod with gracePeriod" pod="shop/{pod}" gracePeriod=5"#
        ),
    )
}

#[test]
fn several_shutdowns_and_an_eviction_in_one_log_stay_apart() {
    let cases = [SHUTDOWNS[1], CLASS_ONLY, SHUTDOWNS[2]];
    let log = cases.map(log).concat() + &log(EVICTION) + &log(CLASS_ONLY).replace("I1225", "I1226");
    let replay = replay(log);
    let causes: Vec<_> = list(&replay["nodes"])
        .iter()
        .map(|episode| &episode["cause"])
        .collect();
    assert_eq!(
        causes,
        ["shutdown", "shutdown", "shutdown", "eviction", "shutdown"]
    );
    for (position, case) in cases.into_iter().enumerate().chain([(4, CLASS_ONLY)]) {
        assert_is_recorded_shutdown(&replay["nodes"][position], case);
    }
}

#[test]
fn two_hosts_in_one_syslog_stay_apart() {
    let from_both = |line| {
        format!("Dec 25 17:04:18 a kubelet[1]: {line}\nDec 25 17:04:18 b kubelet[1]: {line}\n")
    };
    let replay = replay(log(CLASS_ONLY).lines().map(from_both).collect::<String>());
    assert_eq!(list(&replay["nodes"]).len(), 2);
    list(&replay["nodes"])
        .iter()
        .for_each(|episode| assert_is_recorded_shutdown(episode, CLASS_ONLY));
}

#[test]
fn a_shutdown_runs_on_through_midnight_and_new_year() {
    for (before, after) in [
        ("0131", "0201"),
        ("0228", "0301"),
        ("0228", "0229"),
        ("0229", "0301"),
        ("1231", "0101"),
    ] {
        let log = kill(&format!("{before} 23:59:58.000000"), "a")
            + &kill(&format!("{after} 00:00:03.000000"), "b");
        assert_eq!(
            replay(log)["nodes"][0]["phases"][1]["startSeconds"],
            5.0,
            "{before} to {after}"
        );
    }
}

#[test]
fn a_log_that_ends_early_says_so() {
    let log = log(CLASS_ONLY);
    let replay = replay(&log[..log.find("I1225 17:04:24").unwrap()]);
    assert_eq!(replay["nodes"][0]["outcome"], "unfinished");
    assert_eq!(
        column(&replay["nodes"][0], "ending")[0]["default/web"],
        "unknown"
    );
}

#[test]
fn a_deletion_beside_a_shutdown_is_left_out_and_named() {
    let deletion = r#""Killing container with a grace period" pod="shop/old" containerName="a" gracePeriod=30"#;
    let replay = replay(line("1225 17:00:00.000000", deletion) + &log(CLASS_ONLY));
    assert_is_recorded_shutdown(&replay["nodes"][0], CLASS_ONLY);
    assert!(assumes(&replay, "shop/old"));
}

#[test]
fn the_default_verbosity_shows_that_a_shutdown_began_and_how_to_see_more() {
    let replay = replay(grep(&log(CLASS_ONLY), "Node became not ready"));
    assert_eq!(
        (&replay["cause"], &replay["nodes"][0]["phases"]),
        (&json!("shutdown"), &json!([]))
    );
    assert!(assumes(&replay, "-v=1"));
}

#[test]
fn a_quiet_log_is_an_answer() {
    let run = run(grep(&log(CLASS_ONLY), "Clean up orphaned"), "");
    assert!(
        run.code == 0 && run.stdout.contains("no shutdown and no eviction"),
        "{run:?}"
    );
}

#[test]
fn a_manager_that_could_not_raise_the_limit_is_the_finding() {
    let failure = r#""Failed to start node shutdown manager" err="unable to update logind InhibitDelayMaxSec to 1m0s""#;
    assert_eq!(
        rules(&replay(line("0101 00:00:00.000000", failure))),
        ["logind-limit-too-low"]
    );
}

#[test]
fn a_status_that_did_not_reach_the_api_is_marked() {
    let failure = r#""Failed to update status for pod" pod="shop/a" err="Patch \"https://[::1]:7443/api\": EOF""#;
    let replay = replay(kill("0101 00:00:00.000000", "a") + &line("0101 00:00:02.000000", failure));
    assert_eq!(
        column(&replay["nodes"][0], "statusLost"),
        json!([{"shop/a": true}])
    );
}

#[test]
fn an_eviction_with_no_ranking_is_not_blamed_on_earlier_pressure() {
    let manager = |time, rest| line(time, &format!("\"Eviction manager: {rest}"));
    let log = [
        manager(
            "0528 10:00:00.000000",
            r#"attempting to reclaim" resourceName="memory""#,
        ),
        manager(
            "0528 10:00:00.000000",
            r#"pods ranked for eviction" pods=["shop/a","shop/b"]"#,
        ),
        manager(
            "0528 10:00:02.000000",
            r#"pod is evicted successfully" pod="shop/a""#,
        ),
        manager(
            "0528 10:03:00.000000",
            r#"pod is evicted successfully" pod="shop/b""#,
        ),
    ];
    let replay = replay(log.concat());
    assert_eq!(list(&replay["nodes"]).len(), 2);
    assert!(
        replay["nodes"][1]["notes"]
            .to_string()
            .contains("storage limit")
    );
}
