//! Asks winddown about random clusters, and then the real scheduler.
//!
//! `PREEMPTION_CASES` sets how many clusters, and `PREEMPTION_SEED` the first one.

use std::{
    collections::BTreeMap,
    env, fs, thread,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use winddown_testbed::{Api, Bed, Options};

use super::{
    extender::Extender,
    generator::{self, INCOMING, TERMINATING},
};
use crate::support::*;

const CASES_PER_TESTBED: usize = 50;
const WRITERS: usize = 10;
/// Victims are deleted in the background, so a difference must last this long to count.
const PATIENCE: Duration = Duration::from_secs(20);

pub fn seeds(default: u64) -> Vec<u64> {
    let number =
        |name, default| env::var(name).map_or(default, |text| text.parse::<u64>().unwrap());
    let first = number("PREEMPTION_SEED", 0);
    (first..first + number("PREEMPTION_CASES", default)).collect()
}

fn compare_all(cases: u64, policy: Option<&str>) {
    for seeds in seeds(cases).chunks(CASES_PER_TESTBED) {
        winddown_testbed::run(Options::new(), |bed| compare(bed, seeds, policy));
    }
}

#[test]
fn the_real_scheduler_does_what_was_predicted() {
    compare_all(40, None);
}

#[test]
fn with_priority_first_it_takes_the_planned_victims() {
    compare_all(20, Some("priority-first"));
}

#[test]
fn with_keep_budgets_it_takes_the_planned_victims() {
    compare_all(20, Some("keep-budgets"));
}

fn compare(bed: &Bed, seeds: &[u64], policy: Option<&str>) {
    let flag = policy
        .map(|it| format!("--policy {it}"))
        .unwrap_or_default();
    bed.create_all(&generator::shared_objects());
    let api: &Api = bed;
    thread::scope(|scope| {
        for share in seeds.chunks(seeds.len().div_ceil(WRITERS)) {
            scope.spawn(|| {
                share
                    .iter()
                    .flat_map(|seed| generator::cluster(*seed))
                    .for_each(|it| create(api, &it))
            });
        }
    });
    let snapshot = bed.path("snapshot.json");
    fs::write(&snapshot, winddown("snapshot").stdout).unwrap();
    let ask = |seed: u64, input: &str| {
        let (pod, version) = (
            format!("{}/{INCOMING}", generator::namespace(seed)),
            bed.version(),
        );
        winddown(&format!(
            "plan preemption {pod} --kubernetes-version {version} -o json {flag} {input}"
        ))
        .json()
    };
    let plans: Vec<Value> = seeds
        .iter()
        .map(|seed| ask(*seed, &format!("-f {}", snapshot.display())))
        .collect();
    assert_eq!(
        ask(seeds[0], "")["ruledOut"],
        plans[0]["ruledOut"],
        "the live cluster and its snapshot differ"
    );

    // Started last, the scheduler sees everything at once. Nothing binds volumes here, so it must
    // not wait for that.
    let binding = json!({"name": "VolumeBinding", "args": {"bindTimeoutSeconds": 1}});
    let extender = policy.map(|it| Extender::start(bed, it));
    let extenders = Vec::from_iter(
        extender
            .iter()
            .map(|_| Extender::entry(seeds[0].is_multiple_of(100))),
    );
    bed.start_scheduler( &json!({"extenders": extenders, "podInitialBackoffSeconds": 600, "podMaxBackoffSeconds": 600,
        "profiles": [{"schedulerName": "default-scheduler", "pluginConfig": [binding]}]}),
    );
    let look = || {
        thread::sleep(Duration::from_secs(1));
        let pods = bed.list("/api/v1/pods");
        seeds
            .iter()
            .map(|seed| observe(&pods, *seed))
            .collect::<Option<Vec<Observed>>>()
    };
    bed.wait_for("the scheduler to try every pod", look);
    let began = Instant::now();
    loop {
        let observed = look().unwrap();
        let cases = seeds.iter().zip(&observed).zip(&plans);
        let differences: Vec<String> = (cases
            .filter(|((_, real), plan)| !real.is_foreseen_by(plan)))
        .map(|((seed, real), plan)| {
            format!(
                "PREEMPTION_SEED={seed}: {real:?}, but the plan is {}",
                brief(plan)
            )
        })
        .collect();
        if differences.is_empty() {
            break;
        }
        assert!(began.elapsed() < PATIENCE, "{}", differences.join("\n\n"));
    }
    let mut outcomes = BTreeMap::<_, usize>::new();
    plans.iter().for_each(|it| {
        *outcomes
            .entry(it["decidedBy"].as_str().or(it["outcome"].as_str()).unwrap())
            .or_default() += 1
    });
    println!("seeds from {} agree: {outcomes:?}", seeds[0]);
}

fn create(api: &Api, object: &Value) {
    api.create(object);
    let path = api.path_of(object);
    if object["status"].is_object() && object["kind"] != "Node" {
        api.patch(
            &format!("{path}/status"),
            &json!({"status": object["status"]}),
        );
    }
    if object["metadata"]["annotations"][TERMINATING].is_string()
        && object["status"]["phase"] == "Running"
    {
        api.delete(&path);
    }
}

#[derive(Debug)]
enum Observed {
    /// The node is not known if binding a volume timed out.
    Fits(Option<String>),
    Preempts {
        node: String,
        victims: Vec<String>,
    },
    Unschedulable(#[expect(dead_code, reason = "shown in a failure")] String),
}

/// `None` until the scheduler has tried the pod.
fn observe(pods: &[Value], seed: u64) -> Option<Observed> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let key = |pod: &Value| {
        format!(
            "{}/{}",
            text(&pod["metadata"]["namespace"]),
            text(&pod["metadata"]["name"])
        )
    };
    let condition = |pod: &Value, name: &str| {
        let found = pod["status"]["conditions"]
            .as_array()?
            .iter()
            .find(|it| it["type"] == name)?;
        Some(text(&found["message"]))
    };
    let case = generator::namespace(seed);
    let incoming = pods
        .iter()
        .find(|it| it["metadata"]["namespace"] == case && it["metadata"]["name"] == INCOMING)?;
    let own = pods
        .iter()
        .filter(|pod| text(&pod["spec"]["nodeName"]).starts_with(&format!("{case}-")));
    let victims: Vec<&Value> = own
        .filter(|pod| {
            condition(pod, "DisruptionTarget").is_some_and(|it| it.contains("preempting"))
        })
        .collect();
    // Victims come first: terminating pods do not count towards a spread, so the pod may be bound
    // by now.
    if let Some(first) = victims.first() {
        let node = text(&first["spec"]["nodeName"]);
        return Some(Observed::Preempts {
            node,
            victims: victims.into_iter().map(key).collect(),
        });
    }
    if let Some(node) = incoming["spec"]["nodeName"].as_str() {
        return Some(Observed::Fits(Some(node.to_owned())));
    }
    let message = condition(incoming, "PodScheduled")?;
    Some(if message.contains("PreBind") {
        Observed::Fits(None)
    } else {
        Observed::Unschedulable(message)
    })
}

impl Observed {
    fn is_foreseen_by(&self, plan: &Value) -> bool {
        let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
        match self {
            Self::Fits(None) => plan["outcome"] == "fits",
            Self::Fits(Some(node)) => list(&plan["fitsOn"]).contains(&json!(node)),
            Self::Unschedulable(_) => plan["outcome"] == "unschedulable",
            Self::Preempts { node, victims } => list(&plan["alternatives"])
                .iter()
                .chain([&plan["winner"]])
                .any(|it| {
                    let planned = list(&it["victims"]);
                    it["node"] == *node
                        && planned.len() == victims.len()
                        && victims
                            .iter()
                            .all(|victim| planned.contains(&json!(victim)))
                }),
        }
    }
}

/// Without the nodes of the other clusters.
fn brief(plan: &Value) -> Value {
    let mut plan = plan.clone();
    plan["ruledOut"]
        .as_array_mut()
        .unwrap()
        .retain(|group| group["nodes"].as_array().unwrap().len() <= 4);
    plan
}
