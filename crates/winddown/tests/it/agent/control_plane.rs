//! Nodes whose path to the API is among their own pods.

use std::{fs, thread, time::Duration};

use serde_json::{Value, json};
use winddown_testbed::{Bed, NODE, Options, Witness, run};

use super::rig::*;
use crate::support::winddown;

pub const ORDER: [&[&str]; 5] = [
    &["web"],
    &["db", "job", "metrics", "bare", "proxy"],
    &["kube-scheduler"],
    &["kube-apiserver"],
    &["etcd"],
];

pub fn single_node() -> Options {
    let options = Options::new().scheduler().controllers();
    let options = options.logind_drop_in(
        "unattended-upgrades.conf",
        "[Login]\nInhibitDelayMaxSec=30\n",
    );
    let pods = [
        ("etcd", 0.0),
        ("kube-apiserver", 2.0),
        ("kube-scheduler", 0.5),
    ];
    pods.into_iter().fold(options, |options, (name, seconds)| {
        options.static_pod(class_only(name).stops_in(seconds).pod())
    })
}

fn workload(kind: &str, witness: Witness) -> Value {
    let mut pod = witness.with(json!({"spec": {"nodeName": null}})).pod();
    let name = pod["metadata"]["name"].take();
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": pod["spec"]});
    let (version, spec) = match kind {
        "Job" => (
            "batch/v1",
            json!({"template": template, "backoffLimit": 0, "podReplacementPolicy": "Failed"}),
        ),
        _ => (
            "apps/v1",
            json!({"template": template, "selector": {"matchLabels": {"app": name}}}),
        ),
    };
    json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// A bound claim on a folder, which the kubelet mounts as it does any other volume.
fn create_claim(bed: &Bed) {
    fs::create_dir(bed.path("disk")).unwrap();
    let (modes, size) = (json!(["ReadWriteOnce"]), json!({"storage": "1Mi"}));
    let claim = bed.create(&json!({
        "apiVersion": "v1", "kind": "PersistentVolumeClaim",
        "metadata": {"name": "data", "annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
        "spec": {"accessModes": modes, "resources": {"requests": size}, "volumeName": "data"},
    }));
    let here = json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [NODE]}]});
    bed.create(&json!({
        "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "data"},
        "spec": {
            "accessModes": modes, "capacity": size, "local": {"path": bed.path("disk")},
            "claimRef": {"namespace": "default", "name": "data", "uid": claim["metadata"]["uid"]},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [here]}},
        },
    }));
    bed.patch(
        &format!("{}/status", bed.path_of(&claim)),
        &json!({"status": {"phase": "Bound", "capacity": size}}),
    );
}

pub fn is_claim_mounted() -> bool {
    fs::read_to_string("/proc/self/mountinfo")
        .unwrap()
        .contains("local-volume/data ")
}

pub fn fill(bed: &Bed) {
    create_high_class(bed);
    create_claim(bed);
    let high = |name| {
        Witness::new(name)
            .priority_class("high")
            .stops_in(1.0)
            .grace(8)
    };
    let mut db = high("db").pod();
    let claim = json!({"name": "data", "persistentVolumeClaim": {"claimName": "data"}});
    db["spec"]["volumes"].as_array_mut().unwrap().push(claim);
    db["spec"]["containers"][0]["volumeMounts"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "data", "mountPath": "/d"}));
    let hook = json!({"preStop": {"httpGet": {"port": "admin", "path": "/drain"}}});
    let metrics = high("metrics").running("httpd -f -vv -p 8080 2>/notes/requests");
    bed.create_all(&[
        workload(
            "ReplicaSet",
            Witness::new("web").pre_stop(0.5).stops_in(1.0),
        ),
        workload("ReplicaSet", high("db").with(json!({"spec": db["spec"]}))),
        workload(
            "Job",
            high("job").with(json!({"spec": {"restartPolicy": "Never"}})),
        ),
        workload(
            "DaemonSet",
            metrics.with_container(
                json!({"lifecycle": hook, "ports": [{"name": "admin", "containerPort": 8080}]}),
            ),
        ),
        high("bare")
            .pre_stop(0.5)
            .sidecar(Witness::new("proxy"))
            .pod(),
    ]);
    bed.wait_ready_count("/api/v1/pods", 8);
    assert!(is_claim_mounted());
}

pub fn assert_hooks_and_sidecars_kept_their_order(bed: &Bed) {
    for name in ["web", "bare"] {
        assert!(
            bed.notes(name).pre_stop_end.unwrap() <= bed.notes(name).sigterm.unwrap(),
            "{name}"
        );
    }
    assert!(bed.notes("bare").exit.unwrap() <= bed.notes("proxy").sigterm.unwrap());
    assert!(
        fs::read_to_string(bed.path("notes/requests"))
            .unwrap()
            .contains("/drain")
    );
}

pub fn assert_job_failed(bed: &Bed) {
    let counted = |status: &Value| status["failed"].is_number() || status["succeeded"].is_number();
    let status = || {
        Some(bed.get("/apis/batch/v1/namespaces/default/jobs/job")["status"].take()).filter(counted)
    };
    let status = bed.wait_for("the Job's pod to be counted", status);
    assert!(
        status["failed"] == 1 && status["succeeded"].is_null(),
        "{status}"
    );
}

fn running_pods(bed: &Bed) -> Vec<String> {
    let running = bed.list("/api/v1/pods?fieldSelector=status.phase=Running");
    running
        .iter()
        .map(|pod| pod["metadata"]["name"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn a_class_only_control_plane_stops_after_the_workloads_as_planned() {
    run(single_node(), |bed| {
        fill(bed);
        bed.patch(
            &node_path(),
            &json!({"spec": {"taints": [{"key": "mine", "effect": "PreferNoSchedule"}]}}),
        );
        let agent = Agent::with_rights(bed, THREE_BANDS, &["rbac.yaml"]);
        agent.wait_armed();
        assert_eq!(
            bed.logind().delay_max(),
            Duration::from_secs(80),
            "the agent's drop-in beats its rival"
        );
        let plan = winddown(&format!(
            "plan shutdown -o json --agent-config {}",
            bed.path("agent.yaml").display()
        ))
        .json();

        bed.logind().announce_shutdown();
        wait_for_sigterm(bed, "kube-apiserver");
        assert_eq!(
            running_pods(bed),
            [format!("etcd-{NODE}"), format!("kube-apiserver-{NODE}")]
        );
        assert_eq!(marks(bed), ["mine", "winddown/shutdown"]);
        bed.wait_for_release();
        assert_job_failed(bed);
        // Long enough for a kubelet to have restarted something.
        thread::sleep(Duration::from_secs(2));
        assert_stopped_in_order(bed, &ORDER);
        assert_hooks_and_sidecars_kept_their_order(bed);
        assert!(!is_claim_mounted());

        let record = last_record();
        assert_eq!(record["outcome"], "completed");
        let ways =
            ["web", "db", "job", "etcd"].map(|name| recorded(&record, name)["stoppedBy"].clone());
        assert_eq!(ways, ["api", "api", "runtime", "runtime"], "{record:#}");
        for (phase, planned) in plan["nodes"][0]["phases"]
            .as_array()
            .unwrap()
            .iter()
            .enumerate()
        {
            for planned in planned["pods"].as_array().unwrap() {
                let pod = recorded(
                    &record,
                    planned["family"]
                        .as_str()
                        .unwrap()
                        .split_once('/')
                        .unwrap()
                        .1,
                );
                assert!(
                    pod["phase"] == phase && pod["graceSeconds"] == planned["graceSeconds"],
                    "{pod} {planned}"
                );
                assert!(
                    pod["sigtermTime"].is_string() && pod["exitTime"].is_string(),
                    "{pod}"
                );
            }
        }
        assert_eq!(recorded(&record, "etcd")["exitCode"], 0);

        bed.logind().cancel_shutdown();
        wait_running_again(
            bed,
            &["web", "db", "metrics", "bare", "kube-apiserver", "etcd"],
        );
        bed.wait_ready("default", "bare");
        assert_eq!(marks(bed), ["mine"]);
        let events = "/api/v1/namespaces/default/events?fieldSelector=reason=ShutdownSummary";
        let event = bed.wait_for("the summary", || bed.list(events).pop());
        assert!(
            event["message"]
                .as_str()
                .unwrap()
                .contains("8 of 8 pods ended"),
            "{event}"
        );
        bed.wait_for_lock("winddown");
    });
}

#[test]
fn the_order_is_the_same_with_the_api_down() {
    run(single_node(), |bed| {
        fill(bed);
        let mut agent = Agent::with_rights(bed, THREE_BANDS, &["rbac.yaml"]);
        bed.stop_api_server();
        agent.kill();
        agent.start_again();
        agent.wait_armed();

        bed.shut_down();
        assert_stopped_in_order(bed, &ORDER);
        assert_hooks_and_sidecars_kept_their_order(bed);

        bed.start_api_server();
        bed.logind().cancel_shutdown();
        wait_running_again(bed, &["web", "bare", "etcd"]);
        agent.wait_for_metric("api_connected 1");
        let phase = || bed.list("/api/v1/pods?labelSelector=app=job")[0]["status"]["phase"].take();
        assert_eq!(
            bed.wait_for("the end of the Job's pod", || Some(phase())
                .filter(|it| it != "Running")),
            "Failed"
        );
    });
}

#[test]
fn a_balancer_with_no_priority_stops_last_and_after_the_statuses() {
    let balancer = Witness::new("nllb").with(json!({"spec": {"hostNetwork": true}}));
    let options = Options::new()
        .static_pod(
            balancer
                .running("nc -ll -p 7443 -e nc 127.0.0.1 6443")
                .pod(),
        )
        .kubelet_server("https://localhost:7443")
        .api_server_flag("--authorization-mode=Node")
        .api_server_flag("--enable-admission-plugins=NodeRestriction");
    run(options, |bed| {
        bed.create_all(&[
            owned(Witness::new("web").stops_in(1.0), "web"),
            Witness::new("plugin")
                .priority_class("system-node-critical")
                .stops_in(1.0)
                .pod(),
        ]);
        bed.wait_ready_count("/api/v1/pods", 3);
        // The kubelet's own identity, which may not taint its node.
        let mut flags = kubeconfig(&bed.kubeconfig_via("https://localhost:7443"));
        flags.extend([
            format!("--as=system:node:{NODE}"),
            "--as-group=system:nodes".to_owned(),
        ]);
        let agent = Agent::start(
            bed,
            "shutdownGracePeriod: 40s\nshutdownGracePeriodCriticalPods: 20s",
            &flags,
        );
        agent.wait_for_metric("api_connected 1");
        agent.wait_armed();

        bed.shut_down();
        assert_stopped_in_order(bed, &[&["web"], &["plugin"], &["nllb"]]);
        assert_eq!(running_pods(bed), [format!("nllb-{NODE}")]);
        assert_eq!(marks(bed), ["cordon"]);

        bed.logind().cancel_shutdown();
        bed.wait_ready("default", "plugin");
        bed.wait_until("the cordon to go", || marks(bed).is_empty());
    });
}
