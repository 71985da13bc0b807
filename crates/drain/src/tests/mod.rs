//! Drains against the scripted API server, on a paused clock.

mod roll;
mod surges;

use parking_lot::Mutex;
use serde_json::{Value, json};
use winddown_core::{
    drainer::DrainOptions,
    model::duration::GoDuration,
    order::Bands,
    plan::drain::{DrainRequest, plan},
    stop::PodOutcome,
    surge::OutagePolicy,
};
use winddown_scripted::*;

use super::*;

struct Ran {
    record: DrainRecord,
    warnings: String,
}

impl Ran {
    fn node(&self) -> &NodeRun {
        &self.record.nodes[0].detail
    }

    fn outcome_of(&self, name: &str) -> PodOutcome {
        let mut pods = self.record.nodes[0].pods();
        let found = pods.find(|(_, it)| it.pod == format!("default/{name}"));
        found.unwrap().1.detail.outcome
    }

    #[track_caller]
    fn assert_drained(&self, warnings: &[&str]) {
        assert_eq!(
            self.node().outcome,
            RunOutcome::Drained,
            "{:?}",
            self.node()
        );
        for words in warnings {
            assert!(self.warnings.contains(words), "{}", self.warnings);
        }
    }
}

/// It is interrupted after `seconds`.
async fn run_for(api: &Api, options: &DrainOptions, dry_run: DryRun, seconds: u64) -> Ran {
    let (snapshot, warnings) = (api.snapshot().await, Mutex::new(String::new()));
    let drain = Drain {
        cluster: &api.cluster(),
        clock: api.clock(),
        snapshot: &snapshot,
        options,
        dry_run,
        page_size: 500,
        stall_after: Duration::from_secs(20),
        report: &|_, event| {
            if let DrainEvent::Warning(text) = event {
                warnings.lock().push_str(&format!("{text}\n"));
            }
        },
    };
    let interrupt = tokio::time::sleep(Duration::from_secs(seconds));
    let record = drain.run(&[&snapshot.nodes[0]], interrupt).await;
    let warnings = warnings.lock().clone();
    Ran { record, warnings }
}

async fn run(api: &Api, options: &DrainOptions) -> Ran {
    run_for(api, options, DryRun::None, 10_000).await
}

/// Drains with no flags while the test changes the cluster.
async fn run_beside(api: &Api, changes: impl Future<Output = ()>) -> Ran {
    let options = DrainOptions::default();
    tokio::join!(run(api, &options), changes).0
}

fn duration(text: &str) -> GoDuration {
    text.parse().unwrap()
}

fn second_of(api: &Api, pod: &str) -> i64 {
    api.stop_of(pod).expect(pod).1.second
}

fn named_node(name: &str) -> Value {
    merged(
        node(),
        json!({"metadata": {"name": name, "uid": name}, "status": {"nodeInfo": {"bootID": "first"}}}),
    )
}

fn at_least(pods: u32, app: &str) -> Value {
    merged(
        budget(app, 0),
        json!({"spec": {"maxUnavailable": null, "minAvailable": pods}}),
    )
}

/// Ends `work` as a SIGKILL would, at its write of this number: before the write is carried out for an
/// even `moment`, and after it for an odd one. False if the work ends first.
async fn kill_at<T>(api: &Api, moment: usize, work: impl Future<Output = T>) -> bool {
    let (sender, mut killed) = tokio::sync::mpsc::unbounded_channel();
    let mut writes = 0;
    api.script(move |call| {
        writes += usize::from(!matches!(call.verb, "get" | "list" | "watch"));
        (writes > moment / 2).then(|| {
            let is_first = writes == moment / 2 + 1 && sender.send(()).is_ok();
            if is_first && moment % 2 == 1 {
                Fault::LoseAnswer
            } else {
                Fault::Silence
            }
        })
    });
    let was_killed = tokio::select! { _ = work => false, _ = killed.recv() => true };
    api.script(|_| None);
    was_killed
}

#[track_caller]
fn assert_nothing_is_left(api: &Api) {
    let kinds = ["nodes", "pods", "leases"].map(|it| api.all(it));
    let text = json!(kinds).to_string();
    assert!(
        !text.contains("winddown") && !text.contains("argocd"),
        "{text}"
    );
    for deployment in api.all("deployments") {
        let pods = api.pods_of(deployment["metadata"]["name"].as_str().unwrap());
        assert_eq!(
            json!(pods.len()),
            deployment["spec"]["replicas"],
            "{pods:?}"
        );
    }
}

fn random_options(random: &mut Rng) -> DrainOptions {
    let mut options = DrainOptions {
        grace_period: (random.u8(..4) == 0).then_some(20),
        disable_eviction: random.u8(..4) == 0,
        ..DrainOptions::default()
    };
    match random.u8(..3) {
        0 => return options,
        1 => options.priority_phases = Bands::parse("0:60,1000:40,2000000000:30", "").ok(),
        _ => {
            options.termination_grace_period = duration("3m");
            options.termination_grace_period_critical_pods = duration("1m");
        }
    }
    options.delete_at_deadline = random.bool();
    options
}

#[tokio::test(start_paused = true)]
async fn on_a_random_node_the_run_has_the_order_and_grace_of_the_plan() {
    for seed in 0..150 {
        let random = &mut Rng::with_seed(seed);
        let (api, options) = (Api::with(random_node(random)), random_options(random));
        let (snapshot, request) = (api.snapshot().await, DrainRequest::new(options.clone()));
        let plan = plan(&snapshot, &[&snapshot.nodes[0]], &request);
        let mut planned: Vec<Stop> = (plan.nodes[0].pods())
            .map(|(_, it)| Stop::new(&it.pod, it.detail.start_seconds, it.grace_seconds))
            .collect();
        planned.sort();
        let ran = run(&api, &options).await;
        assert_eq!(api.stops(), planned, "seed {seed}: {options:?}");
        assert_eq!(ran.node().reason, "", "seed {seed}: {options:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn slow_evictions_under_one_budget_do_not_delay_the_deletes_at_the_deadline() {
    let replica = |at| {
        let labels = json!({"metadata": {"labels": {"app": "web"}}});
        merged(pod(&format!("web-{at}"), 0, 10), labels)
    };
    let api = Api::with((0..5).map(replica).chain([node(), budget("web", 0)]));
    api.script(|call| (call.resource == "pods/eviction").then_some(Fault::Delay(29)));
    let options = DrainOptions {
        termination_grace_period: duration("1m"),
        delete_at_deadline: true,
        ..DrainOptions::default()
    };
    let ran = run(&api, &options).await;
    ran.assert_drained(&["at the deadline"]);
    assert!(ran.node().elapsed_seconds <= 60.0);
    assert!(api.stops().iter().all(|it| it.grace == 10));
}

#[tokio::test(start_paused = true)]
async fn a_dry_run_changes_nothing_and_waits_for_no_terminating_pod() {
    let deleted = json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}});
    for (dry_run, requests) in [(DryRun::Client, 0), (DryRun::Server, 1)] {
        let stuck = merged(pod("stuck", 0, 30), deleted.clone());
        let api = Api::with([node(), stuck, pod("dns", CRITICAL, 30)]);
        let before = api.get("nodes", NODE);
        let ran = run_for(&api, &DrainOptions::default(), dry_run, 5).await;
        ran.assert_drained(&[]);
        assert_eq!((api.stops(), api.get("nodes", NODE)), (vec![], before));
        let evictions = api.calls(|call| call.evicts("dns"));
        assert_eq!(evictions.len(), requests);
        assert!(
            evictions
                .iter()
                .all(|it| it.parameter("dryRun") == Some("All"))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_pod_goes_as_soon_as_its_budget_allows_and_is_tried_every_ten_seconds_meanwhile() {
    let api = Api::with([node(), pod("db", 0, 5), budget("db", 0)]);
    let ran = run_beside(&api, async {
        api.at(600).await;
        api.put(budget("db", 1));
    });
    ran.await
        .assert_drained(&["stalled for 20 s on default/db"]);
    assert_eq!(second_of(&api, "db"), 600);
    assert!((60..65).contains(&api.calls(|call| call.evicts("db")).len()));
}

#[tokio::test(start_paused = true)]
async fn a_phase_waits_for_its_volumes_to_detach() {
    let spec = json!({"spec": {"nodeName": NODE, "source": {"persistentVolumeName": "writer"}}});
    let attachment = object("storage.k8s.io/v1", "VolumeAttachment", "a", false, spec);
    let plugin = annotated(pod("plugin", 0, 5), "winddown/provides", "csi:disk");
    let writer = with_volume(pod("writer", 0, 5), "disk");
    let api = Api::with(writer.into_iter().chain([node(), plugin, attachment]));
    let ran = run_beside(&api, async {
        api.at(40).await;
        api.remove("volumeattachments", "a");
    });
    ran.await.assert_drained(&["writer is still attached"]);
    assert_eq!(second_of(&api, "plugin"), 40);
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_never_goes_is_given_up_only_when_asked() {
    let stuck = || Api::with([node(), held(pod("orphan", 0, 5))]);
    let skipping = DrainOptions {
        skip_wait_for_delete_timeout: 10,
        ..DrainOptions::default()
    };
    let ran = run(&stuck(), &skipping).await;
    ran.assert_drained(&[]);
    assert_eq!(ran.outcome_of("orphan"), PodOutcome::NotAwaited);

    let timed = DrainOptions {
        termination_grace_period: duration("30s"),
        ..DrainOptions::default()
    };
    let reason = run(&stuck(), &timed).await.node().reason.clone();
    assert_eq!(reason, "the deadline passed with default/orphan left");
}

#[tokio::test(start_paused = true)]
async fn an_interrupted_drain_is_resumed_in_order() {
    let api = Api::with([node(), pod("slow", 0, 100), pod("last", CRITICAL, 5)]);
    let ran = run_for(&api, &DrainOptions::default(), DryRun::None, 10).await;
    assert_eq!(ran.record.answer.outcome, RunOutcome::Interrupted);
    assert_eq!(ran.outcome_of("slow"), PodOutcome::StillStopping);
    assert_eq!(ran.outcome_of("last"), PodOutcome::NotAsked);

    let ran = run(&api, &DrainOptions::default()).await;
    ran.assert_drained(&[]);
    assert_eq!(ran.node().cordon, Cordon::AlreadyCordoned);
    assert_eq!(second_of(&api, "last"), 100);
}

#[tokio::test(start_paused = true)]
async fn a_webhooks_refusal_and_an_outage_of_the_api_are_ridden_out() {
    const DENIAL: &str = "admission webhook \"a\" denied the request: the broker is moving";
    let api = Api::with([node(), pod("kafka", 0, 5), pod("dns", CRITICAL, 5)]);
    api.script(|call| call.evicts("kafka").then_some(Fault::Refuse(403, DENIAL)));
    let ran = run_beside(&api, async {
        api.at(30).await;
        api.script(|_| Some(Fault::Refuse(503, "starting")));
        api.at(100).await;
        api.put(pod("unseen", 0, 60));
        api.script(|_| None);
    });
    let warnings = ["the broker is moving", "lost the watch on pods"];
    ran.await.assert_drained(&warnings);
    assert_eq!(second_of(&api, "dns"), second_of(&api, "unseen") + 60);
    let tries = api.calls(|call| call.evicts("kafka"));
    let names_uid = |it: &Call| it.body["deleteOptions"]["preconditions"]["uid"] == "uid-kafka";
    assert!(tries.len() > 1 && tries.iter().all(names_uid));
}

#[tokio::test(start_paused = true)]
async fn pods_are_listed_without_the_right_to_watch_and_a_forbidden_eviction_fails_the_drain() {
    let forbidding = |verb| {
        let api = Api::with([node(), pod("plain", 0, 30)]);
        api.script(move |call| (call.verb == verb).then_some(Fault::Refuse(403, "forbidden")));
        api
    };
    let ran = run_beside(&forbidding("watch"), async {}).await;
    ran.assert_drained(&["cannot watch pods"]);
    let ran = run_beside(&forbidding("create"), async {}).await;
    assert_eq!(ran.node().reason, "cannot stop default/plain: forbidden");
}

#[tokio::test(start_paused = true)]
async fn an_uncordon_that_no_watch_shows_still_fails_the_node() {
    let api = Api::with([node(), pod("app", 0, 30)]);
    api.script(|call| call.is("watch", "nodes").then_some(Fault::Silence));
    let ran = run_beside(&api, async {
        api.at(29).await;
        api.merge("nodes", NODE, json!({"spec": {"unschedulable": null}}));
    });
    assert!(ran.await.node().reason.starts_with("it was uncordoned"));
}

#[tokio::test(start_paused = true)]
async fn the_record_has_each_outage_and_whether_it_ended() {
    let api = Api::with([node(), pod("back", 0, 30), pod("gone", CRITICAL, 5)]);
    let ran = run_beside(&api, async {
        api.at(22).await;
        let elsewhere =
            json!({"metadata": {"name": "new", "uid": "new"}, "spec": {"nodeName": "other"}});
        api.put(merged(pod("back", 0, 30), elsewhere));
    });
    let outages = json!([
        {"workload": "ReplicaSet/default/back", "startSeconds": 0.0, "seconds": 22.0, "recovered": true},
        {"workload": "ReplicaSet/default/gone", "startSeconds": 30.0, "seconds": 5.0, "recovered": false},
    ]);
    assert_eq!(json!(ran.await.record.answer.outages), outages);
}
