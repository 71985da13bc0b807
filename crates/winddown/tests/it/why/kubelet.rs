//! Each cause on a real kubelet: while the pod is there, once it has gone, and with the controller.

use std::{fs, thread, time::Duration};

use serde_json::{Value, json};
use winddown_testbed::{Bed, NODE, Options, Witness, run};

use super::causes;
use crate::{
    controller::stage::{CRITICAL, Replica, evict, install},
    support::*,
};

/// The newest stop's cause from the pods and events alone, as if no controller ran.
fn cause_in_dump(bed: &Bed, name: &str) -> Value {
    let dump = Folder::with([(
        "dump.json",
        bed.kubectl(&["get", "pods,events", "-o", "json"]),
    )]);
    dump.winddown(&format!("why {name} -f dump.json -o json"))
        .json()["stops"][0]["cause"]
        .take()
}

fn why(subject: &str) -> Value {
    let run = winddown(&format!("why {subject} -o json"));
    if run.code == 0 {
        run.json()
    } else {
        json!({"stops": []})
    }
}

/// Gives the newest stop.
#[track_caller]
fn wait_for(bed: &Bed, subject: &str, cause: &str, is_whole: impl Fn(&Value) -> bool) -> Value {
    bed.wait_for(&format!("{subject} to show {cause}"), || {
        thread::sleep(Duration::from_millis(300));
        let answer = why(subject);
        fs::write(bed.log_path("why"), answer.to_string()).unwrap();
        Some(answer["stops"][0].clone()).filter(|it| it["cause"] == cause && is_whole(it))
    })
}

fn observer(bed: &Bed) -> Replica {
    install(bed, json!({"observeOnly": true}));
    let replica = Replica::start(bed, 9443, &[]);
    bed.wait_until("the controller to lead", || replica.metric("leader") == 1.0);
    replica
}

/// Then only the controller's records are left.
fn forget_everything(bed: &Bed) {
    bed.kubectl(&["delete", "pods", "--all", "--force"]);
    thread::sleep(Duration::from_secs(3));
    bed.kubectl(&["delete", "events", "--all"]);
}

#[track_caller]
fn assert_remembered(cases: &[(&str, &str)]) {
    for (name, cause) in cases {
        let answer = why(&format!("default/{name}"));
        assert!(causes(&answer).contains(cause), "{name}: {answer:#}");
    }
}

#[test]
fn stops_through_the_api_are_told_apart_only_while_there_is_evidence() {
    let options = Options::new()
        .node()
        .scheduler()
        .controller("taint-eviction-controller");
    run(options, |bed| {
        let tolerant = json!({"spec": {"tolerations": [{"operator": "Exists"}]}});
        let slow = |name| {
            Witness::new(name)
                .ignores_sigterm()
                .grace(4)
                .with(tolerant.clone())
        };
        let whole = json!({"resources": {"requests": {"example.com/seat": 1}, "limits": {"example.com/seat": 1}}});
        let seats = json!({"example.com/seat": "1"});
        bed.patch(
            &format!("/api/v1/nodes/{NODE}/status"),
            &json!({"status": {"capacity": seats, "allocatable": seats}}),
        );
        bed.create(&slow("healthy").pod());
        let stop_all = |round: &'static str| {
            let name = |what| &*format!("{what}-{round}").leak();
            let template = slow(name("scaled")).label("app", name("scaled")).pod();
            let spec = json!({"selector": {"matchLabels": template["metadata"]["labels"]}, "template": {"metadata": {"labels": template["metadata"]["labels"]}, "spec": template["spec"]}});
            let set = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name("scaled")}, "spec": spec});
            let victim = slow(name("preempted"))
                .with_container(whole.clone())
                .with(json!({"spec": {"nodeName": null}}));
            bed.create_all(&[
                slow(name("evicted")).pod(),
                slow(name("deleted")).pod(),
                Witness::new(name("taint")).ignores_sigterm().grace(4).pod(),
                victim.pod(),
                set,
            ]);
            bed.wait_ready_count("/api/v1/namespaces/default/pods", 6);

            evict(bed, name("evicted"));
            let evicted = wait_for(
                bed,
                &format!("default/{}", name("evicted")),
                "evicted",
                |_| true,
            );
            assert!(
                evicted["graceSeconds"] == 4 && evicted["node"] == NODE,
                "{evicted}"
            );
            bed.delete(&format!(
                "/api/v1/namespaces/default/pods/{}?gracePeriodSeconds=3",
                name("deleted")
            ));
            wait_for(bed, name("deleted"), "deleted", |it| {
                it["graceSeconds"] == 3 && it["requestedGraceSeconds"] == 4
            });
            bed.kubectl(&["scale", "deploy", name("scaled"), "--replicas=0"]);
            let urgent = Witness::new(name("urgent"))
                .priority_class(CRITICAL)
                .with_container(whole.clone());
            bed.create(&urgent.with(json!({"spec": {"nodeName": null}})).pod());
            wait_for(bed, name("preempted"), "preempted", |it| {
                it["by"] == format!("the scheduler, for default/{}", name("urgent"))
            });
            bed.kubectl(&["taint", "node", NODE, "broken:NoExecute"]);
            bed.kubectl(&["delete", "pod", name("urgent"), "--ignore-not-found"]);
            bed.wait_until("the pods to go", || {
                bed.list("/api/v1/namespaces/default/pods").len() == 1
            });
            bed.kubectl(&["taint", "node", NODE, "broken-"]);
            wait_for(
                bed,
                &format!("deploy/{}", name("scaled")),
                "scaled-down",
                |_| true,
            );
            wait_for(bed, name("taint"), "taint", |_| true);
            wait_for(bed, name("preempted"), "preempted", |_| true);
        };

        stop_all("alone");
        for name in ["evicted-alone", "deleted-alone"] {
            wait_for(bed, name, "unknown", |it| {
                it["help"].as_str().unwrap().contains("DisruptionTarget")
            });
        }
        assert!(causes(&winddown("why default/healthy -o json").json()).is_empty());
        winddown("why default/helthy").assert_refused(&["\"default/healthy\""]);

        let _replica = observer(bed);
        stop_all("seen");
        wait_for(bed, "evicted-seen", "evicted", |it| {
            it["killed"] == true && it["graceSeconds"] == 4
        });
        forget_everything(bed);
        assert_remembered(&[
            ("evicted-seen", "evicted"),
            ("deleted-seen", "deleted"),
            ("preempted-seen", "preempted"),
            ("taint-seen", "taint"),
        ]);
        assert_eq!(causes(&why("deploy/scaled-seen")), ["scaled-down"]);

        let snapshot = Folder::with([("snapshot.json", winddown("snapshot").stdout)]);
        assert_eq!(
            snapshot
                .winddown("why default/evicted-seen -f snapshot.json -o json")
                .json()["stops"],
            why("evicted-seen")["stops"]
        );
    });
}

#[test]
fn the_kubelets_own_stops_are_explained_with_and_without_the_controller() {
    const SIGNAL: &str = "allocatableMemory.available";
    let memory = fs::read_to_string("/proc/meminfo").unwrap_or_default();
    let total = memory
        .split_whitespace()
        .nth(1)
        .map_or(1 << 30, |it| it.parse::<u64>().unwrap() << 10);
    let kubelet = json!({
        "evictionHard": {SIGNAL: (total - (400 << 20)).to_string()}, "volumeStatsAggPeriod": "2s", "evictionPressureTransitionPeriod": "1s",
        "shutdownGracePeriod": "6s", "shutdownGracePeriodCriticalPods": "4s",
    });
    run(Options::new().kubelet(kubelet), |bed| {
        let _replica = observer(bed);
        let hog = |mebibytes| format!("dd if=/dev/zero bs={mebibytes}M count=1 | sleep 9999");
        let limit = json!({"command": ["sh", "-c", "sleep 1; exec dd if=/dev/zero of=/dev/null bs=64M"], "resources": {"limits": {"memory": "32Mi"}}});
        let probe = json!({"livenessProbe": {"exec": {"command": ["false"]}, "periodSeconds": 1, "failureThreshold": 1, "terminationGracePeriodSeconds": 2}});
        let mut full = Witness::new("full")
            .running("dd if=/dev/zero of=/scratch/file bs=1M count=4")
            .pod();
        full["spec"]["volumes"]
            .as_array_mut()
            .unwrap()
            .push(json!({"name": "scratch", "emptyDir": {"sizeLimit": "1Mi"}}));
        full["spec"]["containers"][0]["volumeMounts"]
            .as_array_mut()
            .unwrap()
            .push(json!({"name": "scratch", "mountPath": "/scratch"}));
        bed.create_all(&[
            Witness::new("hungry").with_container(limit).pod(),
            Witness::new("stuck")
                .ignores_sigterm()
                .with_container(probe)
                .pod(),
            // Critical, so that memory pressure spares it.
            Witness::new("last")
                .priority_class(CRITICAL)
                .ignores_sigterm()
                .pod(),
            full,
        ]);
        wait_for(bed, "hungry", "out-of-memory", |it| it["killed"] == true);
        wait_for(bed, "stuck", "probe", |it| {
            it["killed"] == true && it["graceSeconds"] == 2
        });
        wait_for(bed, "full", "storage-limit", |_| true);
        assert_eq!(
            ["hungry", "stuck", "full"].map(|it| cause_in_dump(bed, it)),
            ["out-of-memory", "probe", "storage-limit"]
        );
        bed.kubectl(&["delete", "pods", "hungry", "stuck", "--force"]);
        bed.create(
            &Witness::new("greedy")
                .ignores_sigterm()
                .running(&hog(500))
                .pod(),
        );
        wait_for(bed, "greedy", "node-pressure", |it| {
            it["killed"] == true && it["graceSeconds"] == 2
        });
        bed.shut_down();
        wait_for(bed, "last", "shutdown", |it| {
            it["graceSeconds"] == 4 && it["requestedGraceSeconds"] == 30
        });

        assert_eq!(
            ["greedy", "last"].map(|it| cause_in_dump(bed, it)),
            ["node-pressure", "shutdown"]
        );
        let cases = [
            ("hungry", "out-of-memory"),
            ("stuck", "probe"),
            ("full", "storage-limit"),
            ("greedy", "node-pressure"),
            ("last", "shutdown"),
        ];
        forget_everything(bed);
        assert_remembered(&cases);
    });
}

#[test]
fn a_drain_by_another_tool_is_explained() {
    run(Options::new().node().controllers(), |bed| {
        bed.create_all(&[
            Witness::new("db").label("app", "db").pod(),
            Witness::new("slow").ignores_sigterm().grace(300).pod(),
        ]);
        bed.apply_yaml("{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: db}, spec: {minAvailable: 1, selector: {matchLabels: {app: db}}}}");
        bed.wait_ready_count("/api/v1/pods", 2);
        assert_eq!(why(&format!("node/{NODE}"))["verdict"], Value::Null);
        bed.kubectl(&["cordon", NODE]);
        evict(bed, "slow");
        let answer = why(&format!("node/{NODE}"));
        let advice = Vec::from_iter(
            answer["remaining"]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| format!("{} {}", it["advice"], it["pod"]).replace('"', "")),
        );
        assert_eq!(
            advice,
            ["act default/db", "wait default/slow"],
            "{answer:#}"
        );
        assert_eq!(
            answer["blockers"],
            winddown(&format!("plan drain {NODE} --force -o json")).json()["blockers"]
        );
    });
}
