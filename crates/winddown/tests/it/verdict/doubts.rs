use super::*;

fn refusing(plurals: &str) -> Value {
    let sentence = format!("Not seen, for lack of the right to `list` them: {plurals}.");
    record().with(json!({"collected": [], "assumptions": [sentence]}))
}

#[test]
fn budgets_that_may_not_be_listed_make_the_verdict_unknown() {
    let blind = cluster(8, &[refusing("poddisruptionbudgets"), pod("web-0", "a")]);
    assert_eq!(blind.outcome("a"), "unknown");
    assert_says(&blind.plan("a")["unknowns"], "`list` poddisruptionbudgets");
    assert_eq!(blind.outcome("a --disable-eviction"), "drains");
    assert_eq!(blind.outcome("b"), "drains");
}

#[test]
fn strict_doubts_each_assumption_that_could_change_the_verdict_and_no_other() {
    assert_eq!(cluster(8, &pair()).outcome("a --strict"), "drains");
    let rule = json!({"apiGroups": [""], "operations": ["CREATE"], "resources": ["pods/eviction"]});
    let hooks = object(
        "admissionregistration.k8s.io/v1",
        "ValidatingWebhookConfiguration",
        "h",
    );
    for doubtful in [
        hooks.with(json!({"webhooks": [{"name": "guard", "rules": [rule]}]})),
        refusing("services"),
        pod("gpu-0", "a").with(json!({"spec": {"resourceClaims": [{"name": "gpu"}]}})),
        pod("batch-0", "a").with(json!({"spec": {"schedulerName": "other"}})),
        pod("held-0", "a").with(json!({"metadata": {"finalizers": ["example.org/hold"]}})),
    ] {
        let cluster = cluster(8, &and(pair(), [doubtful]));
        assert_eq!(
            [cluster.outcome("a"), cluster.outcome("a --strict")],
            ["drains", "unknown"]
        );
    }
    let blip = [
        pod("web-0", "a"),
        pod("web-1", "b").with(unready_for(1)),
        at_least(1, "web"),
    ];
    assert_eq!(cluster(8, &blip).outcome("a --strict"), "unknown transient");
}

#[test]
fn a_budget_that_waits_for_a_pod_with_a_resource_claim_is_unknown() {
    let claiming =
        |name| pod(name, "a").with(json!({"spec": {"resourceClaims": [{"name": "gpu"}]}}));
    let cluster = cluster(
        8,
        &[claiming("web-0"), claiming("web-1"), at_least(1, "web")],
    );
    assert_eq!(cluster.outcome("a"), "unknown transient");
    assert_says(&cluster.plan("a")["unknowns"], "resource claim");
}

#[test]
fn an_unreachable_node_blocks_until_a_flag_or_a_taint_gets_past_it() {
    let lost = |taints: Value| {
        let status = json!({"conditions": [{"type": "Ready", "status": "Unknown"}]});
        let node = node("lost", 8).with(json!({"status": status, "spec": {"taints": taints}}));
        cluster(8, &[node, pod("web-0", "lost")])
    };
    assert_eq!(lost(json!([])).outcome("lost"), "blocked node-unreachable");
    assert_eq!(
        lost(json!([])).outcome("lost --skip-wait-for-delete-timeout 60"),
        "drains"
    );
    assert_eq!(
        lost(json!([])).outcome("lost --drainer karpenter"),
        "drains"
    );
    let out_of_service =
        json!([{"key": "node.kubernetes.io/out-of-service", "effect": "NoExecute"}]);
    assert_eq!(lost(out_of_service).outcome("lost"), "drains");
}

#[test]
fn a_finalizer_blocks_once_the_pod_is_past_its_grace() {
    let held = |finalizer: &str, seconds| {
        let pod = pod("web-0", "a").with(terminating(seconds));
        cluster(
            8,
            &[pod.with(json!({"metadata": {"finalizers": [finalizer]}}))],
        )
    };
    assert_eq!(
        held("example.org/hold", -1).outcome("a"),
        "blocked held-by-finalizer"
    );
    assert_eq!(
        held("example.org/hold", -1).outcome("a --skip-wait-for-delete-timeout 5"),
        "drains"
    );
    assert_eq!(held("example.org/hold", 10).outcome("a"), "drains");
    assert_eq!(
        held("batch.kubernetes.io/job-tracking", -1).outcome("a"),
        "drains"
    );
    assert_eq!(
        outcome(8, &[pod("web-0", "a").with(terminating(-600))]),
        "unknown transient"
    );
}
