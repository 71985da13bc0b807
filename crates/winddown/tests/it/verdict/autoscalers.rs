//! More variants than `tests/recordings/drainers` has.

use super::*;

const ADDS: &str = "drains autoscaler-adds-room";
const NO_ROOM: &str = "blocked needs-room";

/// The pair runs on `n`, a node of 4 CPUs with these labels, and fits nowhere else.
fn on_pool_node(of_node: Value, of_pods: Value, more: &[Value]) -> String {
    let web = |name| pod(name, "n").with(of_pods.clone());
    let objects = vec![
        node("n", 4).with(of_node),
        web("web-0"),
        web("web-1"),
        at_least(1, "web"),
    ];
    cluster(0, &and(objects, more.to_vec())).outcome("n a")
}

fn under_karpenter(of_pool: Value, of_pods: Value) -> String {
    let pool = object("karpenter.sh/v1", "NodePool", "pool").with(of_pool);
    let own =
        json!({"karpenter.sh/nodepool": "pool", "topology.kubernetes.io/zone": "x", "team": "red"});
    on_pool_node(labels(own), of_pods, &[pool])
}

#[test]
fn karpenter_adds_a_node_only_to_a_pool_that_can_grow() {
    let limit = |limits: Value| json!({"spec": {"limits": limits}});
    for (of_pool, expected) in [
        (json!({}), ADDS),
        (limit(json!({"cpu": 8})), ADDS),
        (limit(json!({"cpu": 6})), "unknown autoscaler-adds-room"),
        (limit(json!({"cpu": 4})), NO_ROOM),
        (limit(json!({"nodes": 1})), NO_ROOM),
        (
            limit(json!({"cpu": 100})).with(json!({"status": {"resources": {"cpu": 100}}})),
            NO_ROOM,
        ),
        (json!({"spec": {"replicas": 1}}), NO_ROOM),
        (
            json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}}),
            NO_ROOM,
        ),
        (json!({"metadata": {"deletionTimestamp": NOW}}), NO_ROOM),
    ] {
        assert_eq!(
            under_karpenter(of_pool.clone(), json!({})),
            expected,
            "{of_pool}"
        );
    }
}

#[test]
fn karpenter_adds_a_node_only_for_a_pod_that_the_template_suits() {
    let template = |template: Value| json!({"spec": {"template": template}});
    let zones = |zone| {
        template(
            json!({"spec": {"requirements": [{"key": "topology.kubernetes.io/zone", "operator": "In", "values": [zone]}]}}),
        )
    };
    let selecting = |key: &str, value: &str| json!({"spec": {"nodeSelector": {key: value}}});
    let tainted = template(json!({"spec": {"taints": [{"key": "gpu", "effect": "NoSchedule"}]}}));
    for (of_pool, of_pods, expected) in [
        (
            zones("x"),
            selecting("topology.kubernetes.io/zone", "x"),
            ADDS,
        ),
        (
            zones("y"),
            selecting("topology.kubernetes.io/zone", "x"),
            NO_ROOM,
        ),
        (
            template(labels(json!({"team": "red"}))),
            selecting("team", "red"),
            ADDS,
        ),
        (json!({}), selecting("team", "red"), NO_ROOM),
        (json!({}), selecting("kubernetes.io/hostname", "n"), NO_ROOM),
        (tainted.clone(), json!({}), NO_ROOM),
        (
            tainted,
            json!({"spec": {"tolerations": [{"key": "gpu", "operator": "Exists"}]}}),
            ADDS,
        ),
        (
            json!({}),
            json!({"spec": {"resourceClaims": [{"name": "gpu"}]}}),
            NO_ROOM,
        ),
    ] {
        assert_eq!(
            under_karpenter(of_pool.clone(), of_pods.clone()),
            expected,
            "{of_pool} {of_pods}"
        );
    }
}

#[test]
fn an_autoscaler_that_cannot_be_seen_makes_a_lack_of_room_unknown() {
    let of_karpenter = labels(json!({"karpenter.sh/nodepool": "pool"}));
    let no_pools = record().with(json!({"collected": []}));
    let no_status = record().with(
        json!({"assumptions": ["Not seen, for lack of the right to `list` them: configmaps."]}),
    );
    assert_eq!(on_pool_node(of_karpenter.clone(), json!({}), &[]), NO_ROOM);
    assert_eq!(
        on_pool_node(of_karpenter, json!({}), &[no_pools]),
        "unknown autoscaler-adds-room"
    );
    assert_eq!(
        on_pool_node(json!({}), json!({}), &[no_status]),
        "unknown autoscaler-adds-room"
    );
}

fn with_status(status: &str, of_pods: Value) -> String {
    let map = object("v1", "ConfigMap", "cluster-autoscaler-status")
        .with(json!({"data": {"status": status}}));
    let only_here = json!({"spec": {"nodeSelector": {"agentpool": "blue"}}}).with(of_pods);
    on_pool_node(labels(json!({"agentpool": "blue"})), only_here, &[map])
}

#[test]
fn cluster_autoscaler_adds_a_node_only_to_a_group_that_can_grow() {
    let group = |name: &str, most: u32, scale_up: &str| {
        format!(
            "- name: {name}\n  health: {{status: Healthy, cloudProviderTarget: 1, maxSize: {most}}}\n  scaleUp: {{status: {scale_up}}}\n"
        )
    };
    let yaml = |groups: &[String]| {
        format!(
            "time: 2026-01-05 08:59:55.5 +0000 UTC\nnodeGroups:\n{}",
            groups.concat()
        )
    };
    let (open, full) = (
        group("aks-blue-1-vmss", 3, "NoActivity"),
        group("aks-blue-1-vmss", 1, "NoActivity"),
    );
    let sentences = |most| {
        format!(
            "Cluster-autoscaler status at 2026-01-05 08:59:55 +0000 UTC:\nNodeGroups:\n  Name:        blue\n  Health:      Healthy (ready=1 cloudProviderTarget=1 (minSize=1, maxSize={most}))\n  ScaleUp:     NoActivity (ready=1)\n"
        )
    };
    for (status, expected) in [
        (yaml(std::slice::from_ref(&open)), ADDS),
        (
            yaml(&[full, group("aks-red-1-vmss", 9, "NoActivity")]),
            NO_ROOM,
        ),
        (yaml(&[group("blue", 3, "Backoff")]), NO_ROOM),
        (
            yaml(&[group("one", 1, "NoActivity"), group("two", 9, "NoActivity")]),
            "unknown autoscaler-adds-room",
        ),
        (
            yaml(std::slice::from_ref(&open)).replace("08:59", "07:59"),
            NO_ROOM,
        ),
        (sentences(2), ADDS),
        (sentences(1), NO_ROOM),
    ] {
        assert_eq!(with_status(&status, json!({})), expected, "{status}");
    }
    assert_eq!(
        with_status(&yaml(&[open]), json!({"spec": {"priority": -11}})),
        NO_ROOM
    );
}

#[test]
fn cluster_autoscalers_rules_depend_on_its_version_and_the_pods_age() {
    let as_drainer = |pod: &Value, version| {
        cluster(8, std::slice::from_ref(pod)).outcome(&format!(
            "a --drainer cluster-autoscaler --kubernetes-version {version}"
        ))
    };
    let system = pod("dns-0", "a").with(json!({"metadata": {"namespace": "kube-system"}}));
    let young = system
        .clone()
        .with(json!({"metadata": {"creationTimestamp": ago(60)}}));
    assert_eq!(as_drainer(&system, "1.32"), "blocked needs-flag");
    assert_eq!(as_drainer(&system, "1.33"), "drains");
    assert_eq!(as_drainer(&young, "1.33"), "drains transient");
    let marked = json!({"metadata": {"annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "on-completion"}}});
    let job = pod("batch-0", "a")
        .with(marked)
        .with(json!({"spec": {"restartPolicy": "Never"}}));
    assert_eq!(as_drainer(&job, "1.35"), "drains");
    assert_eq!(as_drainer(&job, "1.36"), "drains transient");
}

#[test]
fn a_node_that_is_on_its_way_is_room() {
    let status = |scale_up| {
        format!(
            "nodeGroups:\n- {{name: blue, health: {{cloudProviderTarget: 2, maxSize: 2}}, scaleUp: {{status: {scale_up}}}}}"
        )
    };
    assert_eq!(with_status(&status("InProgress"), json!({})), ADDS);
    assert_eq!(with_status(&status("NoActivity"), json!({})), NO_ROOM);
    let taint = json!({"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"});
    let aged = |age| {
        node("c", 8)
            .with(json!({"metadata": {"creationTimestamp": ago(age)}, "spec": {"taints": [taint]}}))
    };
    assert_eq!(outcome(0, &and(pair(), [aged(10)])), "drains transient");
    assert_eq!(outcome(0, &and(pair(), [aged(3600)])), NO_ROOM);
}

#[test]
fn no_new_node_has_a_label_of_one_node_or_of_a_managed_group() {
    let selecting = |key: &str, value: &str| {
        let terms =
            json!([{"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}]);
        let required =
            json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}});
        json!({"spec": {"affinity": {"nodeAffinity": required}}})
    };
    let in_zone_x = json!({"spec": {"template": {"spec": {"requirements": [{"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["x"]}]}}}});
    for (key, value, expected) in [
        ("topology.topolvm.io/node", "n", NO_ROOM),
        ("eks.amazonaws.com/nodegroup", "blue", NO_ROOM),
        ("topology.ebs.csi.aws.com/zone", "y", NO_ROOM),
        ("topology.ebs.csi.aws.com/zone", "x", ADDS),
    ] {
        assert_eq!(
            under_karpenter(in_zone_x.clone(), selecting(key, value)),
            expected,
            "{key}"
        );
    }
}

#[test]
fn karpenter_adds_no_node_if_each_zone_of_the_pool_has_a_pod_that_the_new_one_avoids() {
    const ZONE: &str = "topology.kubernetes.io/zone";
    let term = json!({"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": ZONE});
    let averse = json!({"spec": {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}});
    let allowing = |zones: Value| {
        let spec =
            json!({"spec": {"requirements": [{"key": ZONE, "operator": "In", "values": zones}]}});
        let pool =
            object("karpenter.sh/v1", "NodePool", "pool").with(json!({"spec": {"template": spec}}));
        let zones = ["x", "y"].map(|it| {
            [
                node(it, 1).with(labels(json!({ZONE: it}))),
                pod(&format!("web-{it}"), it).with(averse.clone()),
            ]
        });
        cluster(0, &and(zones.concat(), [pool, at_least(1, "web")])).outcome("x y a b")
    };
    assert_eq!(allowing(json!(["y"])), NO_ROOM);
    assert_eq!(allowing(json!(["x", "y"])), ADDS);
    assert_eq!(allowing(json!(["y", "z"])), "unknown autoscaler-adds-room");
}
