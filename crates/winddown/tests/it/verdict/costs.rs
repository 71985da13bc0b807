use super::*;

#[test]
fn workloads_that_have_no_ready_pod_and_jobs_that_lose_work_are_named() {
    let job = pod("batch-0", "a").with(owned_by("batch/v1", "Job", "batch"));
    let objects = [
        pod("alone-0", "a"),
        stateful("db-0", "a"),
        pod("huge-0", "a").with(json!({"spec": {"nodeSelector": {"kubernetes.io/hostname": "a"}}})),
        pod("spread-0", "a"),
        pod("spread-1", "b"),
        job.with(json!({"spec": {"restartPolicy": "Never"}})),
    ];
    let plan = cluster(16, &and(pair(), objects)).plan("a");
    let outages = json!([
        {"workload": "ReplicaSet/default/alone", "recovers": true, "seconds": 10},
        {"workload": "ReplicaSet/default/huge", "recovers": false},
        {"workload": "StatefulSet/default/db", "recovers": true, "seconds": 40},
    ]);
    assert_eq!(plan["workloadOutages"], outages);
    assert_eq!(plan["lostJobs"], json!(["Job/default/batch"]));
}

#[test]
fn help_says_what_it_costs_and_what_else_it_needs() {
    let help = |room, objects: &[Value]| {
        cluster(room, objects).plan("a")["blockers"][0]["remedy"].to_string()
    };
    let alone = [pod("web-0", "a"), at_least(1, "web")];
    assert!(help(8, &alone).contains("with an outage") && !help(8, &alone).contains("room"));
    assert!(help(0, &alone).contains("2 replicas (no other node has the room"));
    let two = [pod("web-0", "a"), pod("web-1", "b"), at_least(2, "web")];
    assert_eq!(
        help(8, &two),
        "\"run at least 3 replicas, or write maxUnavailable: 1 instead\""
    );
}

#[test]
fn a_blocked_plans_reports_show_its_blockers() {
    let cluster = cluster(0, &pair());
    let sarif = cluster.winddown("plan drain a -f in.json -o sarif").json();
    let result = &sarif["runs"][0]["results"][0];
    assert_eq!(
        [&result["ruleId"], &result["level"]],
        ["needs-room", "error"]
    );
    assert_says(&result["message"], "default/web-1");
    let html = cluster.winddown("plan drain a -f in.json -o html").stdout;
    assert!(html.contains("<h2>Blockers (1)") && !html.contains("<h2>Findings"));
}
