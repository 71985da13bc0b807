use serde_json::json;

use super::*;
use crate::{
    drainer::{DrainOptions, karpenter},
    model::{CRITICAL_PRIORITY, Pod, Storage, duration::GoDuration},
    providers::{
        NEEDS_ANNOTATION,
        tests::{annotated, mounting, pod},
    },
};

pub(crate) fn app(name: &str, priority: i32, grace: i64) -> Pod {
    pod(
        name,
        "ReplicaSet",
        json!({"priority": priority, "terminationGracePeriodSeconds": grace}),
    )
}

pub(crate) fn order_of(pods: &[Pod], policy: &Policy) -> Order {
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

pub(crate) fn deadline(total: i64, critical: i64) -> DrainOptions {
    DrainOptions {
        termination_grace_period: GoDuration::from_seconds(total),
        termination_grace_period_critical_pods: GoDuration::from_seconds(critical),
        ..DrainOptions::default()
    }
}

pub(crate) fn timed(bands: &str) -> Policy {
    Policy::timed(Bands::parse(bands, "bands").unwrap())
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
        group_of: Some(karpenter::group),
        ..timed("0:99,100:99")
    };
    assert_eq!(sketch(&pods, &policy), "web:30 | cni:30 | dns:30");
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
