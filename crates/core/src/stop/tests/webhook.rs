use std::sync::Arc;

use serde_json::json;

use crate::{
    drainer::{
        ControllerConfig, Drainer, PHASES_ANNOTATION, RESERVE_ANNOTATION, karpenter::Membership,
    },
    model::{duration::GoDuration, *},
    stop::*,
};

/// The instant that the tests call 0.
const EPOCH: i64 = 1_800_000_000;
const CRITICAL: i32 = 2_000_000_000;

fn instant(seconds: i64) -> Timestamp {
    Timestamp::from_second(EPOCH + seconds).unwrap()
}

fn labels(key: &str, value: &str) -> Labels {
    [(key, value.into())].into_iter().collect()
}

fn pod(name: &str, priority: i32, grace: i64) -> Pod {
    let spec = PodSpec {
        priority: Some(priority),
        priority_class_name: if priority == CRITICAL {
            "system-cluster-critical"
        } else {
            ""
        }
        .into(),
        termination_grace_period_seconds: Some(grace),
        ..PodSpec::default()
    };
    let meta = Meta {
        namespace: "ns".into(),
        name: name.into(),
        uid: name.into(),
        ..Meta::default()
    };
    Pod {
        meta,
        spec: spec.into(),
        ..Pod::default()
    }
}

fn daemon(mut pod: Pod) -> Pod {
    pod.meta.owner = Some(
        Owner {
            kind: "DaemonSet".into(),
            controller: true,
            ..Owner::default()
        }
        .into(),
    );
    pod
}

struct Scene {
    state: State,
    pods: Vec<Pod>,
}

impl Scene {
    /// Three bands, each of which times out after 200 s.
    fn webhook(drainer: Drainer, pods: impl Into<Vec<Pod>>) -> Self {
        let band = |priority| json!({"priority": priority, "shutdownGracePeriodSeconds": 200});
        let config = json!({"shutdownGracePeriodByPodPriority": ([0, 1000, CRITICAL].map(band))});
        let spec = Spec::of_webhook(drainer, &serde_json::from_value(config).unwrap());
        Self {
            state: State::new(spec),
            pods: pods.into(),
        }
    }

    /// A claim deleted at 0.
    fn pool(annotations: Labels, deadline: Option<i64>, pods: impl Into<Vec<Pod>>) -> Self {
        let (mut pool, mut claim) = (NodePool::default(), NodeClaim::default());
        pool.meta.annotations = annotations;
        claim.spec.termination_grace_period = deadline.map(GoDuration::from_seconds);
        let member = Membership {
            node: &Node::default(),
            claim: Some(&claim),
            pool: Some(&pool),
        };
        let spec = Spec::of_karpenter(&member, EPOCH * 1000, &ControllerConfig::default());
        Self {
            state: State::new(spec),
            pods: pods.into(),
        }
    }

    fn find(&mut self, name: &str) -> &mut Pod {
        self.pods
            .iter_mut()
            .find(|pod| pod.meta.name == name)
            .unwrap()
    }

    fn turn(&mut self, name: &str, seconds: i64) -> Turn {
        let (pod, now) = (self.find(name).clone(), instant(seconds).as_millisecond());
        let pods: Vec<&Pod> = self.pods.iter().collect();
        review(
            &mut self.state,
            &View::of(&pods, &Snapshot::default()),
            &pod,
            None,
            now,
        )
        .0
    }

    fn holds(&mut self, name: &str, seconds: i64) -> bool {
        matches!(self.turn(name, seconds), Turn::Held(_))
    }

    /// What the leader tries to evict, as `pod=grace`. A budget refuses it each time.
    fn due(&mut self, seconds: i64) -> String {
        let (pods, now) = (
            self.pods.iter().collect::<Vec<_>>(),
            instant(seconds).as_millisecond(),
        );
        let actions = step(&mut self.state, &View::of(&pods, &Snapshot::default()), now).actions;
        let refuse = |action| {
            let Action::Evict(Request { pod, grace, .. }) = action else {
                panic!("{action:?}")
            };
            let refusal = crate::stop::Refusal {
                kind: ErrorKind::Budget,
                message: "no".into(),
                was_answered: true,
            };
            self.state.record(pod, Reply::Refused(refusal), now);
            self.state.retry_at(pod, Some(now));
            format!("{}={}", self.state.pods()[pod].pod.meta.name, grace.seconds)
        };
        actions
            .into_iter()
            .map(refuse)
            .collect::<Vec<_>>()
            .join(" ")
    }

    fn stop(&mut self, name: &str, grace_ends: i64) {
        self.find(name).meta.deletion_timestamp = Some(instant(grace_ends));
    }

    fn remove(&mut self, name: &str) {
        self.pods.retain(|pod| pod.meta.name != name);
    }

    /// Another replica takes over with only what was shared.
    fn restart(&mut self) {
        let shared = serde_json::to_string(self.state.checkpoint()).unwrap();
        self.state = State::new(self.state.spec().clone());
        self.state.merge(serde_json::from_str(&shared).unwrap());
    }
}

fn three() -> [Pod; 3] {
    [
        pod("web", 0, 30),
        pod("db", 1000, 30),
        pod("core", CRITICAL, 30),
    ]
}

#[test]
fn a_pod_waits_until_earlier_phases_have_gone() {
    let mut scene = Scene::webhook(Drainer::Kubectl, three());
    assert!(scene.holds("core", 0));
    assert!(scene.holds("db", 0) && !scene.holds("web", 0));
    scene.stop("web", 30);
    assert!(scene.holds("db", 25));
    scene.remove("web");
    assert!(scene.holds("core", 30) && !scene.holds("db", 30));
}

#[test]
fn a_lone_eviction_is_held_only_until_the_drain_proves_idle() {
    let mut scene = Scene::webhook(Drainer::Kubectl, three());
    assert!(scene.holds("core", 0) && scene.holds("core", 19));
    scene.restart();
    assert!(!scene.holds("core", 20));
}

#[test]
fn a_real_drain_long_after_a_lone_eviction_keeps_its_order() {
    let mut scene = Scene::webhook(Drainer::Kubectl, three());
    assert!(scene.holds("core", 0));
    assert!(scene.holds("db", 3600) && scene.holds("core", 3601));
}

#[test]
fn pods_that_a_selector_leaves_out_do_not_cost_the_others_their_order() {
    let mut scene = Scene::webhook(Drainer::Kubectl, three());
    assert!(scene.holds("core", 0) && scene.holds("db", 0));
    assert!(scene.holds("core", 20) && !scene.holds("db", 20));
}

#[test]
fn a_phase_that_a_budget_holds_times_out_even_across_a_restart() {
    let mut scene = Scene::webhook(Drainer::Kubectl, three());
    assert!(!scene.holds("web", 0) && scene.holds("db", 0) && scene.holds("core", 0));
    scene.restart();
    assert!((0..200).step_by(5).all(|second| scene.holds("db", second)) && !scene.holds("db", 200));
    scene.restart();
    assert!(
        !scene.holds("web", 201)
            && (205..400)
                .step_by(5)
                .all(|second| scene.holds("core", second))
    );
    assert!(!scene.holds("core", 400));
}

#[test]
fn a_drain_that_is_run_again_later_keeps_its_order() {
    let mut scene = Scene::webhook(Drainer::Kubectl, three());
    assert!(!scene.holds("web", 0) && scene.holds("db", 0) && scene.holds("core", 0));
    scene.restart();
    assert!(scene.holds("db", 600) && scene.holds("core", 600) && !scene.holds("web", 600));
}

#[test]
fn cluster_autoscaler_is_let_through_before_it_would_give_up() {
    let mut scene = Scene::webhook(Drainer::ClusterAutoscaler, three());
    assert!(!scene.holds("web", 0) && scene.holds("core", 0));
    assert!(scene.holds("core", 80) && !scene.holds("core", 90));
}

#[test]
fn nobody_waits_for_a_daemon_set_pod_that_was_not_asked_for_or_for_a_stuck_pod() {
    let mut scene = Scene::webhook(
        Drainer::Kubectl,
        [
            daemon(pod("agent", 0, 30)),
            pod("stuck", 0, 30),
            pod("db", 1000, 30),
        ],
    );
    scene.stop("stuck", -61);
    assert!(!scene.holds("db", 0));
    assert!(!scene.holds("agent", 1) && scene.holds("db", 1));
}

#[test]
fn karpenters_own_groups_come_first_and_pods_that_tolerate_its_taint_are_skipped() {
    let mut tolerant = pod("tolerant", 0, 30);
    Arc::make_mut(&mut tolerant.spec)
        .tolerations
        .push(Toleration {
            operator: "Exists".into(),
            ..Toleration::default()
        });
    let mut scene = Scene::webhook(
        Drainer::Karpenter,
        [daemon(pod("agent", 0, 30)), tolerant, pod("db", 1000, 30)],
    );
    assert!(!scene.holds("db", 0));
}

#[test]
fn a_provider_follows_its_user_and_still_goes_before_the_next_band() {
    let [web, mut db, core] = three();
    db.meta.annotations = labels("winddown/needs", "web");
    let mut scene = Scene::webhook(Drainer::Kubectl, [web, db, core]);
    assert!(scene.holds("web", 0) && !scene.holds("db", 0));
    scene.remove("db");
    assert!(scene.holds("core", 5) && !scene.holds("web", 5));
}

#[test]
fn the_reserve_begins_on_time_whatever_is_left_and_whoever_leads() {
    let pods = [pod("web", 0, 36), pod("core", CRITICAL, 10)];
    let mut scene = Scene::pool(labels(RESERVE_ANNOTATION, "15s"), Some(40), pods);
    assert_eq!(scene.due(0), "web=23");
    assert_eq!(scene.due(10), "web=13");
    scene.stop("web", 36);
    scene.restart();
    assert_eq!(scene.due(24), "");
    assert_eq!(scene.due(25), "core=10");
    assert_eq!(scene.due(35), "core=5");
    assert!(!scene.holds("core", 500));
}

#[test]
fn a_pools_phases_cap_grace_and_time_out_where_there_is_no_deadline() {
    let mut scene = Scene::pool(
        labels(PHASES_ANNOTATION, "0:20,1000:10"),
        None,
        [pod("web", 0, 30), pod("db", 1000, 30)],
    );
    assert_eq!(scene.due(0), "web=20");
    assert_eq!(scene.due(299), "web=20");
    assert_eq!(scene.due(300), "web=20 db=10");
    assert_eq!(scene.due(301), "web=20 db=10");
}

#[test]
fn with_no_deadline_a_protected_pod_keeps_its_critical_pods() {
    let mut job = pod("job", 0, 30);
    job.meta.annotations = labels("karpenter.sh/do-not-disrupt", "true");
    let mut scene = Scene::pool(
        labels(PHASES_ANNOTATION, "0:20"),
        None,
        [job, pod("core", CRITICAL, 10)],
    );
    assert_eq!([0, 300, 900].map(|second| scene.due(second)), ["", "", ""]);
    scene.remove("job");
    assert_eq!(scene.due(901), "core=10");
}

#[test]
fn a_leader_that_does_not_evict_holds_up_karpenter_only_for_a_moment() {
    let scene = || Scene::pool(labels(PHASES_ANNOTATION, "0:20"), None, [pod("web", 0, 30)]);
    let mut silent = scene();
    assert!(matches!(silent.turn("web", 0), Turn::TakenOver(grace) if grace.seconds == 20));
    assert_eq!(silent.turn("web", 15), Turn::InTurn);

    let mut refused = scene();
    for second in (0..100).step_by(5) {
        assert_eq!(refused.due(second), "web=20");
        assert!(matches!(
            refused.turn("web", second + 4),
            Turn::TakenOver(_)
        ));
    }
}

#[test]
fn a_pod_is_let_through_before_karpenter_would_delete_it_past_its_budget() {
    let mut scene = Scene::pool(
        Labels::default(),
        Some(100),
        [pod("web", 0, 30), pod("core", CRITICAL, 30)],
    );
    assert!(!scene.holds("web", 0) && scene.holds("core", 0) && scene.holds("core", 54));
    assert!(!scene.holds("core", 55));
}

#[test]
fn a_pod_that_the_cache_shows_late_is_still_waited_for() {
    let mut scene = Scene::webhook(Drainer::Kubectl, three());
    assert!(!scene.holds("web", 0));
    let web = scene.pods.remove(0);
    assert!(scene.holds("core", 1));
    scene.pods.push(web);
    assert!(scene.holds("db", 2));
}

#[test]
fn the_first_releases_checkpoint_is_read_and_written_unchanged() {
    let stored = json!({
        "asked": ["a"], "askedAt": 1, "heardAt": 2, "phase": ["b"], "phaseBeganAt": 3, "overdue": ["c"],
    });
    assert_eq!(
        json!(serde_json::from_value::<Checkpoint>(stored.clone()).unwrap()),
        stored
    );
}
