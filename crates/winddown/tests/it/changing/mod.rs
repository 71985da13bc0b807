//! Asks `plan drain` about random clusters that are changing, and then has kubectl drain them.
//!
//! `DRAIN_CASES` sets how many clusters, and `DRAIN_SEED` the first one.

mod scenario;

use std::{
    collections::BTreeMap,
    env, fs,
    process::{Command, Stdio},
    sync::Mutex,
    thread,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use scenario::{Scenario, set_ready};
use serde_json::Value;
use winddown_testbed::{Bed, Options};

use crate::support::*;

const CASES_PER_TESTBED: usize = 25;
/// kubectl has tried twice more in a cluster in which nothing changed.
const HANG: Duration = Duration::from_secs(13);

struct Outcome {
    verdict: String,
    has_ended: bool,
    account: String,
}

#[test]
fn kubectl_ends_no_drain_that_is_blocked_and_every_one_that_drains() {
    let number =
        |name, default| env::var(name).map_or(default, |text| text.parse::<u64>().unwrap());
    let first = number("DRAIN_SEED", 0);
    let seeds: Vec<u64> = (first..first + number("DRAIN_CASES", 10)).collect();
    let options = || Options::new().scheduler().controllers().fake_kubelets();
    for seeds in seeds.chunks(CASES_PER_TESTBED) {
        winddown_testbed::run(options(), |bed| compare(bed, seeds));
    }
}

fn compare(bed: &Bed, seeds: &[u64]) {
    let scenarios: Vec<_> = seeds
        .iter()
        .map(|seed| Scenario::create(bed, *seed))
        .collect();
    bed.wait_until("every workload to be up", || {
        scenarios.iter().all(Scenario::is_up)
    });
    let turn = &Mutex::new(());
    let outcomes: Vec<Outcome> = thread::scope(|scope| {
        let runs: Vec<_> = scenarios
            .into_iter()
            .map(|it| scope.spawn(move || run(bed, it, turn)))
            .collect();
        runs.into_iter().map(|it| it.join().unwrap()).collect()
    });
    let mut table = BTreeMap::<_, usize>::new();
    outcomes
        .iter()
        .for_each(|it| *table.entry((&it.verdict, it.has_ended)).or_default() += 1);
    for ((verdict, has_ended), count) in table {
        println!(
            "{verdict}, and kubectl {}: {count}",
            if has_ended { "ended" } else { "hung" }
        );
    }
    let unknown = outcomes.iter().filter(|it| it.verdict == "unknown");
    unknown.for_each(|it| println!("{}", it.account));
    let wrong = outcomes
        .iter()
        .filter(|it| it.verdict == if it.has_ended { "blocked" } else { "drains" });
    let wrong: Vec<_> = wrong.map(|it| &*it.account).collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}

fn run(bed: &Bed, mut scenario: Scenario, turn: &Mutex<()>) -> Outcome {
    let node = format!("{}-a", scenario.name);
    // One at a time, so that kubectl meets nearly the cluster that was planned.
    let turn = turn.lock().unwrap();
    scenario.stir();
    let began = Instant::now();
    thread::sleep(Duration::from_millis(300));
    let flags = [&node, "--force", "--ignore-daemonsets"];
    let plan = winddown(&format!("plan drain {} -o json", flags.join(" "))).json();

    let log = fs::File::create(bed.path(&format!("{node}.txt"))).unwrap();
    let kubectl = Command::new("kubectl")
        .arg("drain")
        .args(flags)
        .stdout(Stdio::null())
        .stderr(log)
        .spawn();
    let (mut kubectl, before) = (kubectl.unwrap(), placements(&scenario));
    thread::sleep(Duration::from_millis(300));
    drop(turn);

    let (mut seen, mut changed_at) = (String::new(), began + Duration::from_secs(scenario.seconds));
    let has_ended = loop {
        let is_over = |blip: &mut (String, u64)| began.elapsed().as_secs() >= blip.1;
        for (pod, _) in Vec::from_iter(scenario.blips.extract_if(.., is_over)) {
            // A StatefulSet's successor has the same name, and may have no node.
            if bed.request("GET", &pod, &Value::Null).body["spec"]["nodeName"].is_string() {
                set_ready(bed, &pod, true, Timestamp::now());
            }
        }
        let now = placements(&scenario);
        if now != seen || scenario.awaits_budget_timeout() {
            (seen, changed_at) = (now, changed_at.max(Instant::now()));
        }
        if let Some(status) = kubectl.try_wait().unwrap() {
            assert!(
                status.success(),
                "{}",
                fs::read_to_string(bed.path(&format!("{node}.txt"))).unwrap()
            );
            break true;
        } else if changed_at.elapsed() > HANG {
            kubectl.kill().and_then(|()| kubectl.wait()).unwrap();
            break false;
        }
        thread::sleep(Duration::from_millis(700));
    };
    let (verdict, story) = (
        plan["verdict"].as_str().unwrap().to_owned(),
        scenario.story.join("; "),
    );
    let account = format!(
        "{node} {verdict}, ended: {has_ended}: {story}\n  before: {before}\n  after: {seen}\n  {} {}",
        plan["blockers"], plan["unknowns"]
    );
    Outcome {
        verdict,
        has_ended,
        account,
    }
}

fn placements(scenario: &Scenario) -> String {
    let describe = |pod: &Value| {
        let state = match pod["metadata"]["deletionTimestamp"].is_string() {
            true => " terminating",
            false if scenario::is_ready(pod) => "",
            false => " unready",
        };
        let (name, node) = (
            &pod["metadata"],
            pod["spec"]["nodeName"].as_str().unwrap_or("-none"),
        );
        let uid = &name["uid"].as_str().unwrap()[..2];
        format!(
            "{}#{uid}@{}{state}",
            name["name"].as_str().unwrap(),
            node.rsplit('-').next().unwrap()
        )
    };
    scenario
        .pods()
        .iter()
        .map(describe)
        .collect::<Vec<_>>()
        .join(", ")
}
