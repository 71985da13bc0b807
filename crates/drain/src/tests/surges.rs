//! `drain --outages`.

use super::*;

fn avoiding() -> DrainOptions {
    DrainOptions {
        outages: OutagePolicy::Avoid,
        ..DrainOptions::default()
    }
}

/// All pods begin on the node that is drained.
async fn cluster(objects: impl IntoIterator<Item = Value>) -> Api {
    let api = Api::with(objects.into_iter().chain([node()]));
    api.run_controllers().await;
    api.put(named_node("other"));
    api
}

fn with_spec(object: Value, spec: Value) -> Value {
    merged(object, json!({"spec": spec}))
}

fn releases(api: &Api) -> usize {
    api.calls(|call| call.is("patch", "pods")).len()
}

#[tokio::test(start_paused = true)]
async fn on_random_workloads_the_run_starts_the_replacements_of_the_plan_and_keeps_them_available()
{
    for seed in 0..25 {
        let random = &mut Rng::with_seed(seed);
        let apps = ["a", "b", "c"].map(|app| (app, random.u32(1..4), random.bool()));
        let objects = apps.iter().flat_map(|&(app, replicas, is_tight)| {
            [deployment(app, replicas)]
                .into_iter()
                .chain(is_tight.then(|| at_least(replicas, app)))
        });
        let api = cluster(objects).await;
        let request = DrainRequest {
            ready_seconds: START_SECONDS as i64,
            ..DrainRequest::new(avoiding())
        };
        let snapshot = api.snapshot().await;
        let plan = plan(&snapshot, &[&snapshot.nodes[0]], &request).answer;
        let ran = run(&api, &avoiding()).await;
        ran.assert_drained(&[]);
        let run = (releases(&api), ran.node().elapsed_seconds.round() as i64);
        assert_eq!(run, (plan.surges.len(), plan.duration_seconds), "{apps:?}");
        for (app, replicas, is_tight) in apps {
            let least = if is_tight { replicas as usize } else { 1 };
            assert_eq!(
                api.fewest_ready(app, replicas as usize),
                least,
                "{app} of {apps:?}"
            );
        }
        assert_nothing_is_left(&api);
    }
}

#[tokio::test(start_paused = true)]
async fn the_old_pod_stays_until_its_replacement_is_past_min_ready_seconds() {
    let api = cluster([
        with_spec(deployment("web", 1), json!({"minReadySeconds": 20})),
        budget("web", 1),
    ])
    .await;
    let seconds = run(&api, &avoiding()).await.node().elapsed_seconds;
    assert!((25.0..28.0).contains(&seconds), "{seconds}");
}

#[tokio::test(start_paused = true)]
async fn all_is_put_back_when_the_replacement_fails_or_the_drain_ends_early() {
    let limits = [
        ("90s", "0s", 999, "not Ready within 90 s"),
        ("0s", "0s", 999, "not Ready within 600 s"),
        ("0s", "30s", 999, "--timeout"),
        ("0s", "0s", 10, "interrupted"),
    ];
    for (ready_timeout, timeout, interrupt, words) in limits {
        let api = cluster([deployment("web", 1)]).await;
        api.put(annotated(deployment("web", 1), CRASHES, ""));
        let options = DrainOptions {
            ready_timeout: duration(ready_timeout),
            timeout: duration(timeout),
            ..avoiding()
        };
        let ran = run_for(&api, &options, DryRun::None, interrupt).await;
        assert!(ran.node().reason.contains(words), "{:?}", ran.node());
        tokio::task::yield_now().await;
        assert_eq!((api.stops(), api.fewest_ready("web", 1)), (vec![], 1));
        assert_nothing_is_left(&api);
    }
}

#[tokio::test(start_paused = true)]
async fn after_a_kill_at_any_write_the_same_drain_finishes() {
    for moment in 0.. {
        let api = cluster([
            deployment("one", 1),
            deployment("two", 2),
            at_least(2, "two"),
        ])
        .await;
        if !kill_at(&api, moment, run(&api, &avoiding())).await {
            return assert!(moment > 12);
        }
        run(&api, &avoiding()).await.assert_drained(&[]);
        assert_eq!(
            (api.fewest_ready("one", 1), api.fewest_ready("two", 2)),
            (1, 2),
            "{moment}"
        );
        assert_nothing_is_left(&api);
    }
}

#[tokio::test(start_paused = true)]
async fn without_a_second_copy_the_last_pod_waits_for_a_sibling_or_goes_or_stays() {
    let recreating = |replicas| {
        with_spec(
            deployment("web", replicas),
            json!({"strategy": {"type": "Recreate"}}),
        )
    };
    for (replicas, outages, outcome, fewest) in [
        (3, OutagePolicy::Refuse, RunOutcome::Drained, 1),
        (1, OutagePolicy::Avoid, RunOutcome::Drained, 0),
        (1, OutagePolicy::Refuse, RunOutcome::Failed, 1),
    ] {
        let api = cluster([recreating(replicas)]).await;
        let ran = run(
            &api,
            &DrainOptions {
                outages,
                ..avoiding()
            },
        )
        .await;
        assert_eq!(
            (
                ran.node().outcome,
                api.fewest_ready("web", replicas as usize),
                releases(&api)
            ),
            (outcome, fewest, 0)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_scale_down_during_the_wait_ends_it() {
    let api = cluster([deployment("web", 1)]).await;
    api.put(annotated(deployment("web", 1), CRASHES, ""));
    let scale = async {
        api.at(30).await;
        api.put(deployment("web", 0));
    };
    tokio::join!(
        async { run(&api, &avoiding()).await.assert_drained(&[]) },
        scale
    );
    assert_eq!(api.stops()[0].second, 30);
}

#[tokio::test(start_paused = true)]
async fn no_pod_is_evicted_without_the_rights_that_a_replacement_needs() {
    for (verb, resource) in [("patch", "pods"), ("watch", "deployments")] {
        let api = cluster([deployment("web", 1)]).await;
        api.script(move |call| {
            call.is(verb, resource)
                .then_some(Fault::Refuse(403, "forbidden"))
        });
        let ran = run(&api, &avoiding()).await;
        assert!(ran.node().reason.ends_with("forbidden"), "{:?}", ran.node());
        assert_eq!(api.stops(), []);
        assert_nothing_is_left(&api);
    }
}
