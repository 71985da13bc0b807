use proptest::{prelude::*, test_runner::RngSeed};

use crate::{
    drainer::DrainOptions,
    model::{CRITICAL_PRIORITY, Pod, Snapshot, duration::GoDuration},
    order::{
        Bands, Policy,
        tests::{app, deadline, order_of, timed},
    },
    providers::{NEEDS_ANNOTATION, tests::annotated},
    stop::*,
};

struct Run {
    state: State,
    pods: Vec<Pod>,
}

impl Run {
    fn new(spec: Spec) -> Self {
        let pods = vec![app("web", 0, 10), app("critical", CRITICAL_PRIORITY, 30)];
        Self {
            state: State::new(spec),
            pods,
        }
    }

    fn with(options: &DrainOptions) -> Self {
        Self::new(Spec::of_drain(options, false, 0))
    }

    fn step(&mut self, now: i64) -> Step {
        let pods: Vec<&Pod> = self.pods.iter().collect();
        step(&mut self.state, &View::of(&pods, &Snapshot::default()), now)
    }

    /// The requests of one step, as "evict 0:30", and what comes next.
    fn requests(&mut self, now: i64) -> (String, Next) {
        let Step { actions, next, .. } = self.step(now);
        let words = actions.iter().map(|action| match action {
            Action::Evict(it) => format!("evict {}:{}", it.pod, it.grace.seconds),
            Action::Delete(it) => format!("delete {}:{}", it.pod, it.grace.seconds),
            other => format!("{other:?}"),
        });
        (words.collect::<Vec<_>>().join(", "), next)
    }

    fn refuse(&mut self, at: usize, kind: ErrorKind, now: i64) {
        let refusal = Refusal {
            kind,
            message: "no".into(),
            was_answered: true,
        };
        self.state.record(at, Reply::Refused(refusal), now);
    }

    fn remove(&mut self, name: &str) {
        self.pods.retain(|pod| pod.meta.name != name);
    }
}

fn idle(next: Next) -> (String, Next) {
    (String::new(), next)
}

#[test]
fn a_phase_ends_only_when_its_pods_have_gone() {
    let mut run = Run::with(&DrainOptions::default());
    assert_eq!(run.requests(0).0, "evict 0:10");
    assert_eq!(run.requests(99_000), idle(Next::Wait(None)));
    run.remove("web");
    assert_eq!(run.requests(99_000).0, "evict 1:30");
    run.remove("critical");
    assert_eq!(run.step(99_000).next, Next::Done);
}

#[test]
fn refusals_are_tried_again_ever_more_slowly() {
    let (mut run, mut now) = (Run::with(&DrainOptions::default()), 0);
    for pause in [250, 500, 1_000, 2_000, 4_000, 5_000, 5_000] {
        assert_eq!(run.requests(now).0, "evict 0:10");
        run.refuse(0, ErrorKind::Admission, now);
        assert_eq!(run.requests(now), idle(Next::Wait(Some(now + pause))));
        now += pause;
    }
}

#[test]
fn the_reserve_begins_on_time_and_a_refused_pod_fails_the_deadline() {
    let mut run = Run::with(&deadline(40, 15));
    run.step(0);
    run.state.retry_at(0, None);
    assert_eq!(run.requests(10), idle(Next::Wait(Some(25_000))));
    assert_eq!(run.requests(25_001).0, "evict 1:15");
    run.remove("critical");
    assert_eq!(run.step(26_000).next, Next::Wait(Some(40_000)));
    assert_eq!(run.step(40_000).next, Next::Failed(Failure::Deadline));
}

#[test]
fn a_refused_pod_is_deleted_at_the_last_moment_that_its_grace_fits() {
    let mut run = Run::with(&DrainOptions {
        delete_at_deadline: true,
        ..deadline(40, 15)
    });
    run.step(0);
    run.state.retry_at(0, None);
    assert_eq!(run.step(10).next, Next::Wait(Some(13_000)));
    assert_eq!(run.requests(13_001).0, "delete 0:10");
}

#[test]
fn a_pod_that_is_refused_for_good_keeps_later_phases_running() {
    let mut run = Run::with(&DrainOptions::default());
    run.step(0);
    run.refuse(0, ErrorKind::Permanent, 5);
    assert_eq!(run.requests(10), idle(Next::Failed(Failure::Refused)));
}

#[test]
fn a_phase_timeout_releases_the_next_phase_and_a_run_timeout_fails() {
    let options = DrainOptions {
        timeout: GoDuration::from_seconds(8),
        ..DrainOptions::default()
    };
    let mut spec = Spec::of_drain(&options, false, 0);
    spec.policy.phase_timeout_seconds = Some(5);
    let mut run = Run::new(spec);
    assert_eq!(
        run.requests(0),
        ("evict 0:10".into(), Next::Wait(Some(5_000)))
    );
    assert_eq!(
        run.requests(5_000),
        ("evict 1:30".into(), Next::Wait(Some(8_000)))
    );
    assert_eq!(run.step(8_000).next, Next::Failed(Failure::Timeout));
}

#[test]
fn a_late_arrival_of_a_past_phase_is_stopped_at_once_and_awaited() {
    let mut run = Run::with(&DrainOptions::default());
    run.remove("web");
    run.step(0);
    run.pods = vec![app("late", 0, 7)];
    assert_eq!(run.requests(10), ("evict 1:7".into(), Next::Wait(None)));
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
        let spec = Spec { policy: policies[form].clone(), ..Spec::of_drain(&capped, false, 0) };
        let (mut run, mut now, mut ends) = (Run::new(spec), 0, vec![i64::MAX; pods.len()]);
        loop {
            run.pods = pods.iter().zip(&ends).filter(|(_, end)| **end > now).map(|(pod, _)| pod.clone()).collect();
            let Step { actions, next, .. } = run.step(now);
            for action in actions {
                if let Action::Evict(Request { pod, grace, .. }) = action {
                    let member = &order.members[pod];
                    prop_assert_eq!((now, grace), (order.phases[member.phase].start_seconds * 1000, member.grace));
                    ends[pod] = now + grace.seconds * 1000;
                }
            }
            let Next::Wait(wake) = next else {
                prop_assert_eq!(next, Next::Done);
                break;
            };
            let running = (0..pods.len()).filter(|&pod| run.state.pods()[pod].stage != Stage::Gone);
            now = running.map(|pod| ends[pod]).chain(wake).min().unwrap();
        }
        prop_assert!(order.deadline_seconds().is_none_or(|seconds| now <= seconds * 1000));
    }
}
