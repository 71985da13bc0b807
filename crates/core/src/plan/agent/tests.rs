use std::sync::Arc;

use serde_json::{Value, json};

use super::*;
use crate::model::{KubeletSettings, Meta, Timestamp, duration::GoDuration, stats::Summary};

fn config(fields: Value) -> AgentConfig {
    let config: AgentConfig = serde_json::from_value(fields).unwrap();
    config.validate().unwrap();
    config
}

fn three_bands() -> AgentConfig {
    let band = |priority| json!({"priority": priority, "shutdownGracePeriodSeconds": 20});
    config(json!({"shutdownGracePeriodByPodPriority": [band(0), band(1), band(2)]}))
}

fn pod(name: &str, priority: i32, owner: &str, mut spec: Value) -> Pod {
    spec["priority"] = priority.into();
    let owners = json!([{"kind": owner, "name": name, "controller": !owner.is_empty()}]);
    Pod {
        meta: serde_json::from_value(
            json!({"name": name, "namespace": "a", "ownerReferences": owners}),
        )
        .unwrap(),
        node: "n".into(),
        spec: Arc::new(serde_json::from_value(spec).unwrap()),
        ..Pod::default()
    }
}

fn with_volume() -> Value {
    json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]})
}

fn means_of(fence: FenceKind, pods: &[Pod]) -> Vec<StopMethod> {
    let pods: Vec<&Pod> = pods.iter().collect();
    stop_methods(
        &order(&pods, &Default::default(), &three_bands().policy().unwrap()),
        &pods,
        fence,
    )
}

#[test]
fn the_kubelet_stops_pods_until_the_first_that_needs_the_fence() {
    let replica = |priority| pod("web", priority, "ReplicaSet", json!({}));
    let job = pod("job", 1, "Job", json!({"restartPolicy": "Never"}));
    for needs_fence in [
        pod("bare", 1, "", json!({})),
        pod("logs", 1, "DaemonSet", json!({})),
        job,
    ] {
        let means = means_of(
            FenceKind::Pause,
            &[replica(0), replica(1), needs_fence, replica(2)],
        );
        assert_eq!(
            means,
            [
                StopMethod::Kubelet,
                StopMethod::Runtime,
                StopMethod::Runtime,
                StopMethod::Runtime
            ]
        );
    }
}

#[test]
fn a_volume_keeps_the_kubelet_at_work_in_the_phase_that_fences_it() {
    let means = means_of(
        FenceKind::Pause,
        &[
            pod("db", 0, "StatefulSet", with_volume()),
            pod("bare", 0, "", json!({})),
        ],
    );
    assert_eq!(means, [StopMethod::Kubelet, StopMethod::Runtime]);
}

#[test]
fn with_nri_the_kubelet_stops_every_pod_that_ends_for_good() {
    let means = means_of(
        FenceKind::Nri,
        &[
            pod("logs", 0, "DaemonSet", json!({})),
            pod("job", 1, "Job", json!({"restartPolicy": "Never"})),
            pod("db", 2, "StatefulSet", with_volume()),
        ],
    );
    assert_eq!(
        means,
        [
            StopMethod::Runtime,
            StopMethod::Kubelet,
            StopMethod::Kubelet
        ]
    );
}

#[test]
fn on_k3s_the_agent_stops_pods_if_the_runtime_has_nri() {
    for (runtime, has_nri) in [
        ("containerd://2.0.4-k3s2", true),
        ("containerd://1.7.23-k3s2", false),
        ("cri-o://1.30.1", true),
        ("docker://28.1.0", false),
    ] {
        let plan = plan_of(Node {
            kubelet_version: "v1.31.6+k3s1".into(),
            runtime_version: runtime.into(),
            ..Node::default()
        });
        let said = plan.assumptions.concat();
        assert!(
            said.contains("only records") != has_nri && !said.contains("not unmounted"),
            "{runtime}: {said}"
        );
    }
}

#[test]
fn the_periods_are_the_shortest_that_cut_no_grace_up_to_a_limit() {
    let periods = |pods: &[Pod]| {
        let periods = Periods::for_pods(&Vec::from_iter(pods), &Default::default());
        (periods.total_seconds, periods.critical_seconds)
    };
    let asking = |seconds: i64, priority| {
        pod(
            "app",
            priority,
            "ReplicaSet",
            json!({"terminationGracePeriodSeconds": seconds}),
        )
    };
    assert_eq!(periods(&[]), (80, 40));
    assert_eq!(
        periods(&[asking(120, 0), asking(45, 2_000_000_000)]),
        (180, 50)
    );
    assert_eq!(periods(&[asking(86_400, 0)]), (640, 40));
    assert_eq!(
        periods(&[pod("db", 0, "StatefulSet", with_volume())]),
        (90, 40)
    );
}

fn plan_of(node: Node) -> ShutdownPlan {
    let node = Node {
        meta: Meta {
            name: "n".into(),
            ..Meta::default()
        },
        ..node
    };
    let pods = vec![
        pod("bare", 0, "", json!({})),
        pod("db", 1, "StatefulSet", with_volume()),
    ];
    let mut snapshot = Snapshot {
        pods,
        ..Snapshot::default()
    };
    snapshot.index_pods();
    plan(&snapshot, &[&node], &three_bands())
}

#[test]
fn the_plan_keeps_a_margin_and_names_the_volumes_that_stay_mounted() {
    let plan = plan_of(Node::default());
    let pods: Vec<_> = plan.nodes[0]
        .pods()
        .map(|(_, pod)| (pod.pod.as_str(), pod.grace_seconds))
        .collect();
    assert_eq!(pods, [("a/bare", 18), ("a/db", 18)]);
    assert!(
        plan.assumptions
            .iter()
            .any(|it| it.contains("a/db are flushed but not unmounted"))
    );
}

#[test]
fn a_kubelet_with_its_own_shutdown_keeps_it() {
    let mut kubelet = KubeletSettings::default();
    kubelet.config.shutdown_grace_period = GoDuration::from_seconds(7);
    let plan = plan_of(Node {
        kubelet: Some(Arc::new(kubelet)),
        ..Node::default()
    });
    assert_eq!(plan.nodes[0].end_seconds(), 7);
    assert!(plan.assumptions[0].contains("only records"));
}

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn pressure() -> Pressure {
    let fields = json!({
        "evictionSoft": {"memory.available": "100"},
        "evictionSoftGracePeriod": {"memory.available": "20s"},
        "evictionMinimumReclaim": {"memory.available": "50"},
    });
    Pressure::new(config(fields).soft_thresholds())
}

fn calls(pressure: &mut Pressure, available: u64, taken: i64, now: i64) -> bool {
    let memory = json!({"time": at(taken), "availableBytes": available, "workingSetBytes": 1000});
    let summary: Summary = serde_json::from_value(json!({"node": {"memory": memory}})).unwrap();
    pressure.read(&summary, at(now)).is_some()
}

#[test]
fn a_threshold_calls_once_it_is_met_for_its_whole_period_and_until_the_minimum_is_reclaimed() {
    let mut pressure = pressure();
    let readings = [
        (99, 0),
        (100, 10),
        (99, 20),
        (99, 30),
        (99, 40),
        (149, 50),
        (150, 60),
        (149, 70),
    ];
    let called = readings.map(|(available, time)| calls(&mut pressure, available, time, time));
    assert_eq!(
        called,
        [false, false, false, false, true, true, false, false]
    );
}

#[test]
fn stale_statistics_never_call_for_an_eviction() {
    let mut standing = pressure();
    assert!((0..200).all(|now| !calls(&mut standing, 1, 0, now)));
    let mut late = pressure();
    assert!((0..200).all(|taken| !calls(&mut late, 1, taken, taken + 91)));
    let mut broken = pressure();
    assert!(!calls(&mut broken, 1, 0, 0) && !calls(&mut broken, 1, 500, 500));
}

#[test]
fn after_an_eviction_only_a_newer_reading_counts() {
    let mut pressure = pressure();
    assert!(!calls(&mut pressure, 1, 0, 0) && calls(&mut pressure, 1, 20, 20));
    pressure.relieved(at(35));
    assert!(!calls(&mut pressure, 1, 30, 36) && calls(&mut pressure, 1, 40, 41));
}

#[test]
fn only_a_positive_maximum_caps_an_evicted_pods_grace() {
    let pod = pod("web", 0, "", json!({}));
    let grace =
        |cap| config(json!({"evictionMaxPodGracePeriod": cap})).eviction_grace_seconds(&pod);
    assert_eq!([-1, 0, 5, 60].map(grace), [30, 30, 5, 30]);
}
