//! `winddown extender` beside the real scheduler.

use std::{
    fs::{self, File},
    io::{Read, Write},
    net::TcpStream,
    process::{Child, Command},
    thread,
    time::Duration,
};

use serde_json::{Value, json};
use winddown_testbed::{Bed, IMAGE, Options, fake_node, run};

use crate::support::{PROGRAM, repository};

pub struct Extender(Child);

fn shipped(file: &str) -> String {
    fs::read_to_string(repository().join("deploy/extender").join(file)).unwrap()
}

/// The whole response, or nothing.
fn request(head: &str, body: &str) -> String {
    let mut response = String::new();
    if let Ok(mut stream) = TcpStream::connect("127.0.0.1:10282") {
        _ = write!(stream, "{head}\r\n\r\n{body}")
            .and_then(|()| stream.read_to_string(&mut response));
    }
    response
}

fn post(body: &str) -> String {
    request(
        &format!("POST /preempt HTTP/1.0\r\nContent-Length: {}", body.len()),
        body,
    )
}

impl Extender {
    /// With the scheduler's identity and the shipped rights. Returns when it is in step.
    pub fn start(bed: &Bed, policy: &str) -> Self {
        bed.apply_yaml(&shipped("rbac.yaml"));
        let log = File::options()
            .append(true)
            .create(true)
            .open(bed.log_path("extender"))
            .unwrap();
        let process = Command::new(PROGRAM)
            .args(["extender", "--as=system:kube-scheduler", "--policy", policy])
            .stderr(log)
            .spawn();
        let extender = Self(process.unwrap());
        bed.wait_until("the extender", || {
            request("GET /readyz HTTP/1.0", "").contains(" 200 ")
        });
        extender
    }

    /// Its entry in the shipped configuration of the scheduler.
    pub fn entry(is_cache_capable: bool) -> Value {
        let mut entry =
            serde_saphyr::from_str::<Value>(&shipped("scheduler.yaml")).unwrap()["extenders"][0]
                .take();
        entry["nodeCacheCapable"] = is_cache_capable.into();
        entry
    }
}

impl Drop for Extender {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

fn pod(name: &str, app: &str, node: Option<&str>) -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"app": app}}, "spec": {
        "nodeName": node, "priorityClassName": if node.is_some() { "" } else { "system-cluster-critical" },
        "containers": [{"name": "main", "image": IMAGE, "resources": {"requests": {"cpu": "32"}}}],
    }})
}

const BUDGET: &str = "/apis/policy/v1/namespaces/default/poddisruptionbudgets/db";

/// Twelve full nodes, whose pods' budget allows two disruptions.
fn fill(bed: &Bed) {
    let names = Vec::from_iter((0..12).map(|at| format!("node-{at}")));
    bed.create_all(&Vec::from_iter(names.iter().flat_map(|it| {
        [fake_node(it), pod(&format!("db-{it}"), "db", Some(it))]
    })));
    bed.apply_yaml("{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: db}, spec: {minAvailable: 10, selector: {matchLabels: {app: db}}}}");
    bed.wait_until("the budget", || {
        bed.get(BUDGET)["status"]["disruptionsAllowed"] == 2
    });
}

#[test]
fn ten_preemptors_at_once_break_no_budget_though_the_extender_is_killed() {
    run(Options::new().controllers().fake_kubelets(), |bed| {
        fill(bed);
        let mut extender = Extender::start(bed, "keep-budgets");
        bed.create_all(&Vec::from_iter(
            (0..10).map(|at| pod(&format!("urgent-{at}"), "urgent", None)),
        ));
        bed.start_scheduler(
            &json!({"extenders": [Extender::entry(true)], "podMaxBackoffSeconds": 1}),
        );
        bed.wait_until("the first victim", || !bed.fake_stops().is_empty());
        for round in 0..3 {
            drop(extender);
            extender = Extender::start(bed, "keep-budgets");
            bed.create_all(&[pod(&format!("more-{round}"), "urgent", None)]);
            thread::sleep(Duration::from_secs(1));
        }
        bed.wait_ready_count("/api/v1/pods?labelSelector=app=urgent", 2);
        let events = "/api/v1/events?fieldSelector=reason=PreemptionRefused";
        let event = bed.wait_for("a refusal", || bed.list(events).pop());
        assert!(
            event["message"]
                .as_str()
                .unwrap()
                .contains("the budget default/db"),
            "{event}"
        );
        assert_eq!(bed.fake_stops().len(), 2);
    });
}

#[test]
fn a_promise_holds_against_evictions_and_then_expires() {
    run(Options::new().controllers().fake_kubelets(), |bed| {
        fill(bed);
        let _extender = Extender::start(bed, "keep-budgets");
        let ask = |node: &str| {
            let uid = bed.pod("default", &format!("db-{node}")).unwrap()["metadata"]["uid"].take();
            let mut preemptor = pod(node, "urgent", None);
            (preemptor["metadata"]["uid"], preemptor["spec"]["priority"]) = (node.into(), 9.into());
            let answer = post(&json!({"Pod": preemptor, "NodeNameToMetaVictims": {node: {"Pods": [{"UID": uid}]}}}).to_string());
            answer.contains(uid.as_str().unwrap())
        };
        assert_eq!(
            ["node-0", "node-1", "node-2", "node-0"].map(ask),
            [true, true, false, true]
        );
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "db-node-5"}});
        assert_eq!(
            bed.request(
                "POST",
                "/api/v1/namespaces/default/pods/db-node-5/eviction",
                &eviction
            )
            .status,
            429
        );

        // As two minutes later.
        let long_ago = "2020-01-01T00:00:00Z";
        bed.patch(
            &format!("{BUDGET}/status"),
            &json!({"status": {"disruptedPods": {"db-node-0": long_ago, "db-node-1": long_ago}}}),
        );
        bed.wait_until("the allowance to come back", || ask("node-2"));

        assert!(post("{").contains(" 400 ") && post("{\"Pod\": null}").contains(" 400 "));
        assert!(
            request("POST /preempt HTTP/1.0\r\nContent-Length: 999999999", "").contains(" 413 ")
        );
        assert!(
            request("GET /metrics HTTP/1.0", "")
                .contains("winddown_extender_answers_total{outcome=\"refused\"}")
        );
    });
}

#[test]
fn out_of_step_each_policy_keeps_its_promise() {
    run(Options::new(), |bed| {
        let question = json!({"Pod": pod("urgent", "urgent", None), "NodeNameToMetaVictims": {"unseen": {"Pods": [{"UID": "u"}]}}});
        for (policy, passes) in [("priority-first", true), ("keep-budgets", false)] {
            let _extender = Extender::start(bed, policy);
            assert_eq!(post(&question.to_string()).contains("unseen"), passes);
            bed.stop_api_server();
            bed.wait_until("it to notice", || {
                request("GET /readyz HTTP/1.0", "").contains(" 503 ")
            });
            assert_eq!(post(&question.to_string()).contains("unseen"), passes);
            bed.start_api_server();
        }
    });
}
