use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::json;

use super::*;
use crate::{
    model::{CRITICAL_PRIORITY, Pod, Snapshot, Storage, duration::GoDuration},
    providers::{
        NEEDS_ANNOTATION,
        tests::{annotated, mounting, pod},
    },
};

fn app(name: &str, priority: i32, grace: i64) -> Pod {
    pod(
        name,
        "ReplicaSet",
        json!({"priority": priority, "terminationGracePeriodSeconds": grace}),
    )
}

fn order_of(pods: &[Pod], policy: &Policy) -> Order {
    order(
        &pods.iter().collect::<Vec<_>>(),
        &Storage::default(),
        policy,
    )
}

/// "web:30 db:10 | dns:30".
fn sketch(pods: &[Pod], policy: &Policy) -> String {
    let order = order_of(pods, policy);
    let name = |&at: &usize| format!("{}:{}", pods[at].meta.name, order.members[at].grace.seconds);
    let phases = order
        .phases
        .iter()
        .map(|phase| phase.pods.iter().map(name).collect::<Vec<_>>().join(" "));
    phases.collect::<Vec<_>>().join(" | ")
}

fn deadline(total: i64, critical: i64) -> DrainOptions {
    DrainOptions {
        termination_grace_period: GoDuration::from_seconds(total),
        termination_grace_period_critical_pods: GoDuration::from_seconds(critical),
        ..DrainOptions::default()
    }
}

fn timed(bands: &str) -> Policy {
    Policy::timed(Bands::parse(bands, "bands").unwrap())
}

/// The requests of one step, as "evict 0:30", and what comes next.
fn requests(state: &mut State, now: i64) -> (String, Next) {
    let Step { actions, next } = step(state, now);
    let words = actions.iter().filter_map(|action| match action {
        Action::Evict { pod, grace } => Some(format!("evict {pod}:{}", grace.seconds)),
        Action::Delete { pod, grace } => Some(format!("delete {pod}:{}", grace.seconds)),
        _ => None,
    });
    (words.collect::<Vec<_>>().join(", "), next)
}

fn web_and_critical(policy: &Policy) -> State {
    State::new(order_of(
        &[app("web", 0, 10), app("critical", CRITICAL_PRIORITY, 30)],
        policy,
    ))
}

#[test]
fn a_provider_moves_just_far_enough_to_follow_its_last_user() {
    let pods = [
        app("low", 0, 5),
        mounting("cni", &["/etc/cni/net.d"]),
        app("mid", 100, 5),
        mounting("top", &[]),
    ];
    let pods = pods.map(|mut pod| {
        std::sync::Arc::make_mut(&mut pod.spec)
            .priority
            .get_or_insert(if pod.meta.name == "top" { 200 } else { 0 });
        pod
    });
    assert_eq!(
        sketch(&pods, &timed("0:99,100:99,200:99")),
        "low:5 | mid:5 | cni:30 | top:30"
    );
}

#[test]
fn a_control_plane_of_one_priority_ends_with_the_api_server_and_then_etcd() {
    let part = |name| {
        pod(
            name,
            "Node",
            json!({"hostNetwork": true, "priority": CRITICAL_PRIORITY}),
        )
    };
    let pods = [
        part("etcd"),
        part("kube-apiserver"),
        part("kube-scheduler"),
        part("nllb"),
        app("web", 0, 30),
    ];
    let expected = "web:30 | kube-scheduler:30 | nllb:30 | kube-apiserver:30 | etcd:30";
    assert_eq!(sketch(&pods, &Policy::untimed()), expected);
    let as_the_kubelet_ranks = Policy {
        static_pods_at_class_value: false,
        ..Policy::untimed()
    };
    assert!(
        order_of(&pods, &as_the_kubelet_ranks)
            .phases
            .iter()
            .all(|phase| phase.slot.band == 0)
    );
}

#[test]
fn later_tiers_keep_their_grace_back_up_to_half_the_band() {
    let pods = |grace| {
        [
            annotated(app("web", 0, 300), NEEDS_ANNOTATION, "db"),
            app("db", 0, grace),
        ]
    };
    assert_eq!(sketch(&pods(10), &timed("0:60")), "web:50 | db:10");
    assert_eq!(sketch(&pods(100), &timed("0:60")), "web:30 | db:30");
}

#[test]
fn ordinary_pods_are_gone_when_the_reserve_begins() {
    let pods = [app("web", 0, 36), app("critical", CRITICAL_PRIORITY, 15)];
    assert_eq!(
        sketch(&pods, &deadline(40, 15).policy()),
        "web:23 | critical:15"
    );
    assert_eq!(
        sketch(&pods, &deadline(40, 0).policy()),
        "web:21 | critical:15"
    );
    assert_eq!(
        sketch(&pods, &timed("0:60,2000000000:20").compressed_to(20)),
        "web:15 | critical:5"
    );
}

#[test]
fn another_drainers_groups_come_before_bands_and_providers() {
    let named = json!({"priorityClassName": "system-node-critical", "priority": CRITICAL_PRIORITY});
    let pods = [
        pod("dns", "ReplicaSet", named),
        mounting("cni", &["/etc/cni/net.d"]),
        app("web", 100, 30),
    ];
    let policy = Policy {
        group_of: Some(karpenter_group),
        ..timed("0:99,100:99")
    };
    assert_eq!(sketch(&pods, &policy), "web:30 | cni:30 | dns:30");
}

#[test]
fn a_phase_ends_only_when_its_pods_have_exited_and_released_their_volumes() {
    let mut state = web_and_critical(&Policy::untimed());
    assert_eq!(requests(&mut state, 0).0, "evict 0:10");
    for stage in [
        Stage::Stopping,
        Stage::Releasing,
        Stage::Refused { retry_at: Some(0) },
    ] {
        state.observe(0, stage);
        assert_eq!(
            requests(&mut state, 99_000),
            (String::new(), Next::Wait(None))
        );
    }
    state.observe(0, Stage::Gone);
    assert_eq!(requests(&mut state, 99_000).0, "evict 1:30");
    state.observe(1, Stage::Gone);
    assert_eq!(step(&mut state, 99_000).next, Next::Done);
}

#[test]
fn the_reserve_begins_on_time_and_a_refused_pod_fails_the_deadline() {
    let mut state = web_and_critical(&deadline(40, 15).policy());
    step(&mut state, 0);
    state.observe(0, Stage::Refused { retry_at: None });
    assert_eq!(
        requests(&mut state, 10),
        (String::new(), Next::Wait(Some(25_000)))
    );
    assert_eq!(requests(&mut state, 25_001).0, "evict 1:15");
    state.observe(1, Stage::Gone);
    assert_eq!(step(&mut state, 26_000).next, Next::Wait(Some(40_000)));
    assert_eq!(
        step(&mut state, 40_000).next,
        Next::Failed(Failure::Deadline)
    );
}

#[test]
fn a_refused_pod_is_deleted_at_the_last_moment_that_its_grace_fits() {
    let mut state = web_and_critical(
        &DrainOptions {
            delete_at_deadline: true,
            ..deadline(40, 15)
        }
        .policy(),
    );
    step(&mut state, 0);
    state.observe(0, Stage::Refused { retry_at: None });
    assert_eq!(step(&mut state, 10).next, Next::Wait(Some(13_000)));
    assert_eq!(requests(&mut state, 13_001).0, "delete 0:10");
}

#[test]
fn a_pod_that_is_refused_for_good_keeps_later_phases_running() {
    let mut state = web_and_critical(&Policy::untimed());
    step(&mut state, 0);
    state.observe(0, Stage::Failed);
    assert_eq!(
        requests(&mut state, 10),
        (String::new(), Next::Failed(Failure::Refused))
    );
}

#[test]
fn a_phase_timeout_releases_the_next_phase_and_a_run_timeout_fails() {
    let policy = Policy {
        phase_timeout_seconds: Some(5),
        timeout_millis: Some(8_000),
        ..Policy::untimed()
    };
    let mut state = web_and_critical(&policy);
    assert_eq!(
        requests(&mut state, 0),
        ("evict 0:10".into(), Next::Wait(Some(5_000)))
    );
    assert_eq!(
        requests(&mut state, 5_000),
        ("evict 1:30".into(), Next::Wait(Some(8_000)))
    );
    assert_eq!(step(&mut state, 8_000).next, Next::Failed(Failure::Timeout));
}

#[test]
fn a_late_arrival_of_a_past_phase_is_stopped_at_once_and_awaited() {
    let pods = [app("critical", CRITICAL_PRIORITY, 30), app("late", 0, 7)];
    let mut state = State::new(order_of(&pods[..1], &Policy::untimed()));
    step(&mut state, 0);
    state.extend(order_of(&pods, &Policy::untimed()));
    state.observe(0, Stage::Gone);
    assert_eq!(
        requests(&mut state, 10),
        ("evict 1:7".into(), Next::Wait(None))
    );
}

#[test]
fn options_are_validated_as_the_kubelet_validates_its_own() {
    assert!(matches!(
        deadline(10, 11).validate(),
        Err(BadOptions::ReserveTooLong { .. })
    ));
    assert!(matches!(
        deadline(-1, 0).validate(),
        Err(BadOptions::TooShort(DEADLINE_FLAG, _))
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

fn any_pods() -> impl Strategy<Value = Vec<Pod>> {
    let one = (
        prop::sample::select(vec![-1, 0, 100, CRITICAL_PRIORITY]),
        0..90i64,
        0..12usize,
    );
    prop::collection::vec(one, 1..9).prop_map(|rows| {
        let build = |(at, (priority, grace, needs))| {
            annotated(
                app(&format!("p{at}"), priority, grace),
                NEEDS_ANNOTATION,
                &format!("p{needs}"),
            )
        };
        rows.into_iter().enumerate().map(build).collect()
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_run_in_which_every_pod_uses_all_its_grace_is_the_plan(pods in any_pods(), form in 0..4usize) {
        let capped = DrainOptions { priority_phases: Bands::parse("0:40,100:20", "").ok(), ..deadline(0, 0) };
        let policies = [Policy::untimed(), timed("0:60,100:40,2000000000:40"), deadline(120, 50).policy(), capped.policy()];
        let order = order_of(&pods, &policies[form]);
        for need in &order.dependencies.needs {
            prop_assert!(order.members[need.user].phase < order.members[need.provider].phase);
        }
        let (mut state, mut now, mut ends) = (State::new(order.clone()), 0, vec![None; pods.len()]);
        loop {
            (0..pods.len()).filter(|&pod| ends[pod].is_some_and(|end| end <= now)).for_each(|pod| state.observe(pod, Stage::Gone));
            let Step { actions, next } = step(&mut state, now);
            for action in actions {
                if let Action::Evict { pod, grace } = action {
                    let member = &order.members[pod];
                    prop_assert_eq!((now, grace), (order.phases[member.phase].start_seconds * 1000, member.grace));
                    ends[pod] = Some(now + grace.seconds * 1000);
                }
            }
            let Next::Wait(wake) = next else {
                prop_assert_eq!(next, Next::Done);
                break;
            };
            let running = (0..pods.len()).filter(|&pod| state.stage(pod) != Stage::Gone);
            now = running.filter_map(|pod| ends[pod]).chain(wake).min().unwrap();
        }
        prop_assert!(order.deadline_seconds().is_none_or(|seconds| now <= seconds * 1000));
    }
}

#[test]
fn a_resumed_run_takes_the_time_spent_from_the_earliest_bands() {
    let policy = Policy::timed(Bands::parse("0:40,2000000000:20", "").unwrap());
    let left = |spent| {
        policy
            .clone()
            .after(spent)
            .bands
            .iter()
            .map(|band| band.seconds)
            .collect::<Vec<_>>()
    };
    assert_eq!(
        [0, 30, 45, 99].map(left),
        [[40, 20], [10, 20], [0, 15], [0, 0]]
    );
}
