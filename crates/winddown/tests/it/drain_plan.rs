//! `winddown plan drain`

use serde_json::{Value, json};

use crate::{support::*, yaml::*};

const CRITICAL: &str = "priorityClassName: system-cluster-critical";

fn plan(manifests: &[String], arguments: &str) -> Value {
    let run = Folder::with([("in.yaml", manifests.concat())])
        .winddown(&format!("plan drain {arguments} -f in.yaml -o json"));
    assert_eq!(run.code, i32::from(run.json()["verdict"] == "blocked"));
    run.json()
}

/// The verdict, then each blocker's class.
fn outcome(plan: &Value) -> String {
    let classes = plan["blockers"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["class"].as_str().unwrap());
    std::iter::once(plan["verdict"].as_str().unwrap())
        .chain(classes)
        .collect::<Vec<_>>()
        .join(" ")
}

fn two_nodes(room: u32) -> String {
    node("a", 8) + &node("b", room)
}

fn replicas(nodes: &[&str]) -> String {
    nodes
        .iter()
        .enumerate()
        .map(|(index, node)| replica("web", index as u32, node, ""))
        .collect()
}

#[test]
fn verdicts_match_what_kubectl_drain_did() {
    for (case, observed) in recordings("drain") {
        let plan = winddown(&format!(
            "plan drain a --force -f {case}/cluster.json -o json"
        ))
        .json();
        let left = format!(" {}", observed["class"].as_str().unwrap_or_default())
            .repeat(observed["podsLeft"].as_u64().unwrap() as usize);
        assert_eq!(
            outcome(&plan),
            format!("{}{left}", observed["verdict"].as_str().unwrap()),
            "{case}"
        );
    }
}

#[test]
fn a_budget_is_spent_in_sequence_and_recovers_only_where_there_is_room() {
    let input = |room| {
        [
            two_nodes(room),
            replicas(&["a", "a", "a"]),
            budget("web", "maxUnavailable: 1"),
        ]
    };
    let rolled = plan(&input(3), "a");
    let starts: Vec<_> = rolled["nodes"][0]["phases"][0]["pods"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| &it["startSeconds"])
        .collect();
    assert_eq!(
        json!([outcome(&rolled), starts, rolled["durationSeconds"]]),
        json!(["drains", [0, 10, 20], 50])
    );
    assert_eq!(plan(&input(2), "a")["pending"].as_array().unwrap().len(), 1);
    let stuck = plan(&input(1), "a");
    assert_eq!(outcome(&stuck), "blocked needs-room");
    assert!(
        stuck["blockers"][0]["message"]
            .as_str()
            .unwrap()
            .contains("insufficient cpu")
    );
}

#[test]
fn a_replacement_of_higher_priority_makes_its_own_room() {
    let web: String = (0..2)
        .map(|index| replica("web", index, "a", "priorityClassName: high"))
        .collect();
    let input = [
        two_nodes(1),
        class("high", 9, ""),
        web,
        replica("batch", 0, "b", ""),
        budget("web", "maxUnavailable: 1"),
    ];
    let plan = plan(&input, "a");
    assert_eq!(outcome(&plan), "drains");
    assert!(
        plan["assumptions"].to_string().contains("default/batch-0"),
        "{plan}"
    );
}

#[test]
fn a_starting_pod_is_waited_for_and_a_broken_one_blocks() {
    let other = |status| with(replica("web", 1, "b", ""), &format!("status: {status}"));
    let with_other = |status| {
        outcome(&plan(
            &[
                two_nodes(8),
                replicas(&["a"]),
                other(status),
                budget("web", "minAvailable: 1"),
            ],
            "a",
        ))
    };
    assert_eq!(with_other("{phase: Pending}"), "drains transient");
    assert_eq!(
        with_other(
            "{phase: Pending, containerStatuses: [{state: {waiting: {reason: ImagePullBackOff}}}]}"
        ),
        "blocked needs-repair"
    );
}

#[test]
fn a_running_pod_counts_as_starting_for_two_minutes() {
    let status = "status: {phase: Running, startTime: '2026-01-05T09:00:00Z', conditions: [{type: Ready, status: 'False'}]}";
    let input = [
        two_nodes(8),
        replicas(&["a"]),
        with(replica("web", 1, "b", ""), status),
        budget("web", "minAvailable: 1"),
    ];
    let read_at = |time| {
        let record = format!(
            "---\n{{apiVersion: winddown/v1, kind: SnapshotRecord, takenAt: '2026-01-05T{time}Z'}}\n"
        );
        outcome(&plan(&[input.concat(), record], "a"))
    };
    assert_eq!(
        [read_at("09:01:59"), read_at("09:02:00")],
        ["drains transient", "blocked needs-repair"]
    );
}

#[test]
fn kubectls_filters_ask_for_their_flags_and_hide_no_other_blocker() {
    let input = [
        two_nodes(8),
        pod("bare", "nodeName: a"),
        workload("DaemonSet", "agent", 1, ""),
        replicas(&["a"]),
        budget("web", "minAvailable: 1"),
    ];
    assert_eq!(
        outcome(&plan(&input, "a")),
        "blocked never needs-flag needs-flag"
    );
    assert_eq!(
        outcome(&plan(
            &input,
            "a --force --ignore-daemonsets --disable-eviction"
        )),
        "drains"
    );
}

#[test]
fn an_operator_releases_its_primary_only_if_another_instance_can_take_over() {
    let instance = |index, node, role: &str| {
        replica("db", index, node, "").replace(
            "app: db",
            &format!("cnpg.io/cluster: db, cnpg.io/instanceRole: {role}"),
        )
    };
    let primary = budget("db", "minAvailable: 1").replace(
        "app: db",
        "cnpg.io/cluster: db, cnpg.io/instanceRole: primary",
    );
    let beside = |other: String| {
        outcome(&plan(
            &[
                two_nodes(8),
                instance(0, "a", "primary"),
                primary.clone(),
                other,
            ],
            "a",
        ))
    };
    assert_eq!(
        beside(instance(1, "b", "replica")),
        "drains operator-releases"
    );
    assert_eq!(beside(String::new()), "blocked never");
}

#[test]
fn a_pool_that_cannot_be_emptied_at_once_can_still_roll() {
    let input = [
        two_nodes(8),
        replicas(&["a", "b"]),
        budget("web", "maxUnavailable: 1"),
    ];
    assert_eq!(
        outcome(&plan(&input, "-l kubernetes.io/hostname")),
        "blocked needs-room"
    );
    let rolled = plan(&input, "-l kubernetes.io/hostname --rolling");
    assert_eq!(
        json!([
            outcome(&rolled),
            rolled["nodes"][1]["startSeconds"],
            rolled["pending"]
        ]),
        json!(["drains", 30, []])
    );
}

#[test]
fn the_deadline_keeps_its_reserve_and_deletes_past_a_budget_only_when_told() {
    let input = [
        two_nodes(8),
        replica("web", 0, "a", "terminationGracePeriodSeconds: 300"),
        replica("dns", 0, "a", CRITICAL),
    ];
    let flags = "a --termination-grace-period 60s --termination-grace-period-critical-pods 20s";
    assert_eq!(
        phases(&plan(&input, flags)),
        [
            (0, "default/web-0=38".into()),
            (38, "default/dns-0=22".into())
        ]
    );
    let held = [input.concat(), budget("web", "minAvailable: 1")];
    assert_eq!(outcome(&plan(&held, flags)), "blocked never");
    let forced = plan(&held, &format!("{flags} --delete-at-deadline"));
    assert_eq!(
        json!([
            outcome(&forced),
            forced["nodes"][0]["phases"][0]["pods"][0]["deleted"]
        ]),
        json!(["drains", true])
    );
}

#[test]
fn services_that_go_dark_and_eviction_webhooks_are_listed() {
    let service = "---\n{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}}}\n";
    let hooks = "---\n{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: h}, webhooks: [
        {name: evictions, rules: [{apiGroups: [''], operations: [CREATE], resources: [pods/eviction]}]},
        {name: pods, rules: [{apiGroups: [''], operations: [CREATE], resources: [pods]}]}]}\n";
    let on = |nodes| {
        plan(
            &[two_nodes(8), replicas(nodes), service.into(), hooks.into()],
            "a",
        )
    };
    assert_eq!(
        on(&["a", "a"])["outages"],
        json!([{"service": "default/web", "recovers": true}])
    );
    assert_eq!(
        json!([on(&["a", "b"])["outages"], on(&["a"])["webhooks"]]),
        json!([[], ["evictions"]])
    );
}

#[test]
fn kubectl_evicts_everything_at_once() {
    let input = [
        two_nodes(8),
        replicas(&["a"]),
        replica("dns", 0, "a", CRITICAL),
    ];
    assert_eq!(
        phases(&plan(&input, "a --drainer kubectl")),
        [(0, "default/dns-0=30 default/web-0=30".into())]
    );
}

#[test]
fn karpenters_deadline_stops_the_critical_pod_first_and_leaves_tolerating_pods_to_the_shutdown() {
    let plan = winddown("plan drain spot-1 --drainer karpenter --example karpenter -o json").json();
    let (critical, ordinary) = (
        &plan["nodes"][0]["phases"][0],
        &plan["nodes"][0]["phases"][1],
    );
    assert_eq!(
        json!([
            critical["pods"][0]["family"],
            critical["pods"][0]["deleted"]
        ]),
        json!(["storage/csi-controller", true])
    );
    assert_eq!(ordinary["title"], "ordinary pods");
    assert_eq!(
        plan["nodes"][0]["thenShutdown"]["phases"][0]["pods"][0]["family"],
        "kube-system/kube-proxy"
    );
}

#[test]
fn do_not_disrupt_holds_karpenter_until_its_deadline() {
    let held = replica("web", 0, "a", "").replace(
        "labels:",
        "annotations: {karpenter.sh/do-not-disrupt: 'true'}, labels:",
    );
    let pool = |spec| {
        format!(
            "---\n{{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {{name: p}}, spec: {{template: {{spec: {{{spec}}}}}}}}}\n"
        )
    };
    let under = |spec| {
        plan(
            &[two_nodes(8), held.clone(), pool(spec)],
            "a --drainer karpenter",
        )
    };
    assert_eq!(outcome(&under("")), "blocked never");
    assert_eq!(
        phases(&under("terminationGracePeriod: 2m")),
        [(90, "default/web-0=30".into())]
    );
}

#[test]
fn a_termination_timestamp_on_the_node_claim_is_karpenters_deadline() {
    let claim = "---\n{apiVersion: karpenter.sh/v1, kind: NodeClaim, status: {nodeName: a},
        spec: {terminationGracePeriod: 1h}, metadata: {name: c, deletionTimestamp: '2026-01-01T00:00:00Z',
        annotations: {karpenter.sh/nodeclaim-termination-timestamp: '2026-01-01T00:00:20Z'}}}\n";
    let input = [two_nodes(8), replicas(&["a"]), claim.into()];
    let plan = plan(&input, "a --drainer karpenter");
    assert_eq!(phases(&plan), [(0, "default/web-0=20".into())]);
}

#[test]
fn under_the_controller_a_phase_that_a_budget_holds_ends_at_its_timeout() {
    let pool = "---\n{apiVersion: karpenter.sh/v1, kind: NodePool,
        metadata: {name: p, annotations: {winddown/priority-phases: '0:60,1000:30'}}}\n";
    let input = [
        two_nodes(8),
        replicas(&["a"]),
        budget("web", "maxUnavailable: 0"),
        class("high", 1000, ""),
        replica("dns", 0, "a", "priorityClassName: high"),
        pool.into(),
    ];
    let phases = phases(&plan(&input, "a --drainer karpenter"));
    assert_eq!(phases, [(300, "default/dns-0=30".into())]);
}

#[test]
fn the_autoscaler_follows_its_own_flags() {
    let container = "containers: [{name: cluster-autoscaler, args: [--drain-priority-config, '0:5,2000000000:20']}]";
    let input = [
        replica("autoscaler", 0, "b", container),
        replicas(&["a"]),
        replica("dns", 0, "a", CRITICAL),
    ]
    .concat();
    let with_room = |room| {
        plan(
            &[two_nodes(room), input.clone()],
            "a --drainer cluster-autoscaler",
        )
    };
    assert_eq!(
        phases(&with_room(8)),
        [
            (0, "default/web-0=5".into()),
            (5, "default/dns-0=20".into())
        ]
    );
    assert_eq!(outcome(&with_room(1)), "blocked needs-room");
}

#[test]
fn the_blocked_example_names_each_cause() {
    let plan =
        winddown("plan drain worker-1 --ignore-daemonsets --example blocked-drain -o json").json();
    assert_eq!(outcome(&plan), "blocked never needs-room operator-releases");
}
