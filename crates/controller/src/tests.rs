//! A replica against the scripted API server, on a paused clock.

use serde_json::{Value, json};
use winddown_core::{
    drainer::{ControllerConfig, DrainOptions, Drainer, PHASES_ANNOTATION, RESERVE_ANNOTATION},
    model::{KARPENTER_TAINT, NODE_POOL_LABEL, Timestamp},
    plan::drain::{DrainRequest, plan},
};
use winddown_input::Converter;
use winddown_scripted::*;

use super::*;

/// Its tasks end when it is dropped.
struct Replica(
    Arc<Controller>,
    #[expect(dead_code, reason = "kept alive")] JoinSet<()>,
);

impl Replica {
    /// Returns when it leads.
    async fn start(api: &Api, clock: Clock) -> Self {
        Self::start_with(api, clock, ControllerConfig::default()).await
    }

    async fn start_with(api: &Api, clock: Clock, config: ControllerConfig) -> Self {
        let options = Options {
            config,
            listen: Box::default(),
            metrics_listen: None,
            webhook_url: None,
            namespace: None,
            certificate_secret: Some("kept-by-others".into()),
            certificate_lifetime: Duration::ZERO,
            is_mutating: false,
            observes_only: false,
        };
        let (controller, mut tasks) =
            Controller::start(options, api.cluster(), "winddown".into(), clock);
        let candidate = controller.clone();
        tasks.spawn(async move { candidate.stand_for_election().await });
        while !controller.election.leads() {
            sleep(Duration::from_millis(1)).await;
        }
        Self(controller, tasks)
    }

    async fn review(&self, pod: &str) -> Decision {
        let eviction = review::Eviction {
            namespace: "default".into(),
            name: pod.into(),
            uid: None,
            grace_seconds: None,
            is_dry_run: false,
            is_ordered: false,
            is_self_test: false,
        };
        self.0.decide(&eviction).await
    }
}

/// Karpenter begins to remove the node now, with a deadline of five minutes.
fn remove_node(api: &Api, annotation: (&str, &str)) -> Clock {
    let now = Timestamp::from_second(Timestamp::now().as_second()).unwrap();
    let spec = json!({"terminationGracePeriod": "5m"});
    let pool = json!({"spec": {"template": {"spec": spec}}});
    let pool = object("karpenter.sh/v1", "NodePool", "pool", false, pool);
    api.put(annotated(pool, annotation.0, annotation.1));
    let metadata = json!({"deletionTimestamp": now, "labels": {NODE_POOL_LABEL: "pool"}});
    let claim = json!({"metadata": metadata, "spec": spec, "status": {"nodeName": NODE}});
    api.put(object(
        "karpenter.sh/v1",
        "NodeClaim",
        "claim",
        false,
        claim,
    ));
    let taint = json!({"key": KARPENTER_TAINT, "effect": "NoSchedule"});
    api.merge("nodes", NODE, json!({"spec": {"taints": [taint]}}));
    Clock::Steady(now.as_millisecond(), tokio::time::Instant::now())
}

async fn assert_run_is_as_planned(objects: Vec<Value>, annotation: (&str, &str)) -> Vec<Stop> {
    let api = Api::with(objects);
    let clock = remove_node(&api, annotation);
    let mut snapshot = api.snapshot().await;
    snapshot.taken_at = Timestamp::from_millisecond(clock.now()).ok();
    let request = DrainRequest {
        drainer: Drainer::Karpenter,
        ..DrainRequest::new(DrainOptions::default())
    };
    let plan = plan(&snapshot, &[&snapshot.nodes[0]], &request);
    let mut planned: Vec<Stop> = (plan.nodes[0].pods())
        .map(|(_, it)| Stop::new(&it.pod, it.detail.start_seconds, it.grace_seconds))
        .collect();
    planned.sort();

    let _replica = Replica::start(&api, clock).await;
    api.at(plan.answer.duration_seconds as u64 + 3).await;
    // The leader looks five times a second, so each phase can begin a little late.
    let is_alike = |(run, plan): (&Stop, &Stop)| {
        (&run.pod, run.grace) == (&plan.pod, plan.grace) && run.second.abs_diff(plan.second) <= 1
    };
    let stops = api.stops();
    assert!(
        stops.len() == planned.len() && stops.iter().zip(&planned).all(is_alike),
        "{annotation:?}\n run {stops:?}\nplan {planned:?}"
    );
    stops
}

#[tokio::test(start_paused = true)]
async fn on_a_random_node_the_run_has_the_order_and_grace_of_the_plan() {
    let annotations = [
        (PHASES_ANNOTATION, "0:60,1000:40,2000000000:30"),
        (RESERVE_ANNOTATION, "1m"),
    ];
    for seed in 0..30 {
        let mut objects = random_node(&mut Rng::with_seed(seed));
        // Karpenter itself deletes a pod whose grace reaches its deadline, and it is not run here.
        objects.retain(|it| it["spec"]["terminationGracePeriodSeconds"] != 300);
        println!("seed {seed}");
        assert_run_is_as_planned(objects, annotations[seed as usize % 2]).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_pod_gives_no_grace_away_to_the_driver_of_other_volumes() {
    let driver = annotated(pod("driver", 0, 30), "winddown/provides", "csi:other");
    let mut objects = vec![node(), driver];
    objects.extend(with_volume(pod("app", 0, 55), "own"));
    let stops = assert_run_is_as_planned(objects, (PHASES_ANNOTATION, "0:60")).await;
    assert_eq!(stops[0], Stop::new("app", 0, 55));
}

#[tokio::test(start_paused = true)]
async fn a_leader_whose_evictions_hang_does_not_keep_karpenter_from_evicting() {
    let api = Api::with([node(), pod("app", 0, 200)]);
    api.script(|call| call.evicts("app").then_some(Fault::Silence));
    let replica = Replica::start(&api, remove_node(&api, (PHASES_ANNOTATION, "0:60"))).await;
    assert!(matches!(
        replica.review("app").await,
        Decision::TakenOver(_)
    ));
    api.at(20).await;
    assert_eq!(replica.review("app").await, Decision::InTurn);
}

#[tokio::test(start_paused = true)]
async fn a_cordon_that_the_cache_lacks_still_holds_a_pod_and_a_slow_read_holds_none() {
    let api = Api::with([node(), pod("app", 0, 30), pod("dns", CRITICAL, 30)]);
    api.script(|call| (call.verb == "watch").then_some(Fault::Silence));
    let replica = Replica::start(&api, Clock::steady()).await;
    api.cordon(NODE);
    assert!(matches!(replica.review("dns").await, Decision::Held(_)));

    api.script(|_| Some(Fault::Silence));
    let unsure = Decision::Unsure("the API server is slow to answer".into());
    assert_eq!(replica.review("dns").await, unsure);
    // A pod of the first phase needs no read.
    assert_eq!(replica.review("app").await, Decision::NotDrained);
}

#[tokio::test(start_paused = true)]
async fn checkpoints_are_shared_without_polling() {
    let api = Api::with([node(), pod("app", 0, 30), pod("dns", CRITICAL, 30)]);
    api.cordon(NODE);
    let replica = Replica::start(&api, Clock::steady()).await;
    assert!(matches!(replica.review("dns").await, Decision::Held(_)));
    api.at(50).await;
    assert!(api.get("configmaps", NAME).unwrap()["data"][NODE].is_string());
    assert!(api.calls(|call| call.resource == "configmaps").len() <= 5);
}

/// The pods of these objects are on the cordoned node, and there is room on another.
async fn avoiding_outages(objects: Vec<Value>) -> (Api, Replica) {
    let api = Api::with(objects.into_iter().chain([node()]));
    api.run_controllers().await;
    api.put(merged(node(), json!({"metadata": {"name": "other"}})));
    api.cordon(NODE);
    let config = serde_json::from_value(json!({"outages": "avoid", "readyTimeout": "1m"})).unwrap();
    let replica = Replica::start_with(&api, api.clock(), config).await;
    (api, replica)
}

/// As kubectl: asks for all pods at once, and again every 5 s. Whether the node is empty in the end.
async fn drain_for(api: &Api, replica: &Replica, rounds: usize) -> bool {
    let left = || {
        Vec::from_iter(
            api.all("pods")
                .into_iter()
                .filter(|it| it["spec"]["nodeName"] == NODE),
        )
    };
    for _ in 0..rounds {
        let mut allowed = Vec::new();
        for pod in left() {
            if replica
                .review(pod["metadata"]["name"].as_str().unwrap())
                .await
                == Decision::InTurn
            {
                allowed.push(Converter::default().pod(&pod.to_string()).unwrap());
            }
        }
        for pod in allowed {
            _ = api.cluster().evict(&pod, Default::default()).await;
        }
        sleep(Duration::from_secs(5)).await;
    }
    left().is_empty()
}

#[tokio::test(start_paused = true)]
async fn another_tools_drain_leaves_each_workload_a_ready_pod() {
    let tight = merged(budget("tight", 0), json!({"spec": {"maxUnavailable": 0}}));
    let recreating = merged(
        deployment("recreating", 2),
        json!({"spec": {"strategy": {"type": "Recreate"}}}),
    );
    let objects = vec![
        deployment("one", 1),
        deployment("pair", 2),
        deployment("tight", 2),
        tight,
        recreating,
    ];
    let (api, replica) = avoiding_outages(objects).await;
    assert!(drain_for(&api, &replica, 6).await);
    let fewest = [("one", 1), ("pair", 2), ("tight", 2), ("recreating", 2)]
        .map(|(app, full)| api.fewest_ready(app, full));
    assert_eq!(fewest, [1, 1, 2, 1]);
}

#[tokio::test(start_paused = true)]
async fn a_pod_is_put_back_if_its_replacement_fails_or_its_drain_ends() {
    for (rounds, uncordons) in [(15, false), (1, false), (1, true)] {
        let (api, replica) = avoiding_outages(vec![deployment("web", 1)]).await;
        api.put(annotated(deployment("web", 1), CRASHES, ""));
        assert!(!drain_for(&api, &replica, rounds).await);
        if uncordons {
            api.merge("nodes", NODE, json!({"spec": {"unschedulable": null}}));
        }
        sleep(Duration::from_secs(if uncordons || rounds > 1 {
            3
        } else {
            80
        }))
        .await;
        let pods = api.pods_of("web");
        assert!(
            pods.len() == 1 && !pods[0].to_string().contains("winddown"),
            "{rounds}: {pods:?}"
        );
        assert_eq!(
            (
                api.fewest_ready("web", 1),
                api.calls(|it| it.is("patch", "pods")).len()
            ),
            (1, 2)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_pod_whose_replacement_finds_no_node_is_let_go() {
    let (api, replica) = avoiding_outages(vec![deployment("web", 1)]).await;
    api.cordon("other");
    assert!(!drain_for(&api, &replica, 2).await && drain_for(&api, &replica, 2).await);
}

#[tokio::test(start_paused = true)]
async fn a_pod_is_held_while_its_release_may_yet_succeed() {
    let faults: [(fn() -> Fault, bool); 3] = [
        (|| Fault::Refuse(500, "etcd"), true),
        (|| Fault::Silence, true),
        (|| Fault::Refuse(403, "no right"), false),
    ];
    for (fault, is_held) in faults {
        let (api, replica) = avoiding_outages(vec![deployment("web", 1)]).await;
        api.script(move |call| call.is("patch", "pods").then(fault));
        assert_eq!(drain_for(&api, &replica, 3).await, !is_held);
        api.script(|_| None);
        assert!(drain_for(&api, &replica, 3).await);
        let is_told = !api
            .calls(|it| it.body["reason"] == "OutageNotAvoided")
            .is_empty();
        assert_eq!(
            (api.fewest_ready("web", 1) == 1, is_told),
            (is_held, !is_held)
        );
    }
}
