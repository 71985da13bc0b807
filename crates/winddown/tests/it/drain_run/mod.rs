//! `winddown drain` and `winddown roll` against a real API server.

mod budgets;
mod changes;
mod faults;
mod kubelet;
mod roll;
mod surges;
pub mod webhook;

use std::{
    fs::{self, File},
    path::PathBuf,
    process::{Child, Command},
};

use serde_json::{Value, json};
use winddown_testbed::{Bed, FakeStop, IMAGE};

use crate::support::*;

const PODS: &str = "/api/v1/namespaces/default/pods";
const BUDGETS: &str = "/apis/policy/v1/namespaces/default/poddisruptionbudgets";

/// A drain in the background.
struct Running<'a> {
    bed: &'a Bed,
    child: Child,
    outputs: [PathBuf; 2],
}

impl<'a> Running<'a> {
    fn start(bed: &'a Bed, arguments: &str) -> Self {
        Self::start_with(bed, arguments, &[])
    }

    /// Each of `more` is one argument, spaces and all.
    fn start_with(bed: &'a Bed, arguments: &str, more: &[&str]) -> Self {
        let outputs = [bed.path("drain-out.log"), bed.path("drain-err.log")];
        let [stdout, stderr] = outputs.each_ref().map(|path| File::create(path).unwrap());
        let child = Command::new(PROGRAM)
            .args(arguments.split_whitespace())
            .args(more)
            .stdout(stdout)
            .stderr(stderr)
            .spawn();
        Self {
            bed,
            child: child.unwrap(),
            outputs,
        }
    }

    fn stderr(&self) -> String {
        fs::read_to_string(&self.outputs[1]).unwrap()
    }

    #[track_caller]
    fn wait_says(&mut self, phrase: &str) {
        self.bed
            .wait_until(&format!("the drain to say {phrase:?}"), || {
                let (ended, said) = (
                    self.child.try_wait().unwrap().is_some(),
                    self.stderr().contains(phrase),
                );
                assert!(
                    said || !ended,
                    "it ended without saying {phrase:?}: {}",
                    self.stderr()
                );
                said
            });
    }

    fn signal(&self, name: &str) {
        let script = format!("kill -{name} {}", self.child.id());
        assert!(
            Command::new("sh")
                .args(["-c", &script])
                .status()
                .unwrap()
                .success()
        );
    }

    #[track_caller]
    fn finish(mut self) -> Run {
        let status = self
            .bed
            .wait_for("the drain to end", || self.child.try_wait().unwrap());
        let stdout = fs::read_to_string(&self.outputs[0]).unwrap();
        Run {
            code: status.code().unwrap_or(-1),
            stdout,
            stderr: self.stderr(),
        }
    }
}

/// Unlike a plain run, it gives up on a drain that hangs.
#[track_caller]
fn finished(bed: &Bed, arguments: &str) -> Run {
    Running::start(bed, arguments).finish()
}

#[track_caller]
fn assert_ends(run: &Run, code: i32, phrases: &[&str]) {
    let says = |phrase: &&str| run.stderr.contains(phrase) || run.stdout.contains(phrase);
    assert!(
        run.code == code && phrases.iter().all(says),
        "{code} and {phrases:?} in {run:#?}"
    );
}

/// A bare pod, labelled with its name.
fn pod(name: &str, node: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"app": name}},
        "spec": {"nodeName": node, "containers": [{"name": "main", "image": IMAGE}]},
    })
}

/// Sets the value at a path whose parents need not exist.
fn with(mut object: Value, path: &[&str], value: Value) -> Value {
    *path
        .iter()
        .fold(&mut object, |parent, key| &mut parent[key]) = value;
    object
}

fn critical(pod: Value) -> Value {
    with(
        pod,
        &["spec", "priorityClassName"],
        json!("system-cluster-critical"),
    )
}

fn start_all(bed: &Bed, pods: &[Value]) {
    bed.create_all(pods);
    pods.iter()
        .for_each(|pod| drop(bed.wait_ready("default", pod["metadata"]["name"].as_str().unwrap())));
}

fn is_cordoned(bed: &Bed, node: &str) -> bool {
    bed.get(&format!("/api/v1/nodes/{node}"))["spec"]["unschedulable"] == true
}

fn is_untouched(bed: &Bed, name: &str) -> bool {
    bed.pod("default", name)
        .is_some_and(|pod| pod["metadata"]["deletionTimestamp"].is_null())
}

#[track_caller]
fn stop_of(bed: &Bed, name: &str) -> FakeStop {
    bed.wait_for(&format!("{name} to go"), || {
        bed.fake_stops()
            .into_iter()
            .find(|it| it.name == name && it.gone.is_some())
    })
}

#[track_caller]
fn recorded(record: &Value, name: &str) -> Value {
    let list = |value: &Value| value.as_array().unwrap().clone();
    let mut pods = list(&record["nodes"])
        .into_iter()
        .flat_map(|it| list(&it["phases"]))
        .flat_map(|it| list(&it["pods"]));
    pods.find(|pod| pod["pod"] == format!("default/{name}"))
        .unwrap_or_else(|| panic!("no {name} in {record:#}"))
}

#[test]
fn bad_flags_are_refused_before_the_cluster_is_read() {
    let cases = [
        ("", "NODE"),
        ("n -l pool=a", "cannot be used with"),
        ("--selector=", "selector is empty"),
        ("n --timeout 30", "not a duration"),
        ("n --concurrency 0", "--concurrency"),
        ("n --priority-phases 0:10,0:20", "listed twice"),
        (
            "n --termination-grace-period 10s --termination-grace-period-critical-pods 11s",
            "11s must be <=",
        ),
        ("n --termination-grace-period 500ms", ">= 1 sec"),
        ("n --delete-at-deadline", "needs a deadline"),
        // Each of these is accepted, so it is the missing kubeconfig that stops the command.
        (
            "n --force=false --force --grace-period -1 --timeout=0 --dry-run -n x --priority-phases -5:1",
            "kubeconfig",
        ),
    ];
    for (flags, phrase) in cases {
        winddown(&format!("drain --kubeconfig no-such-file {flags}")).assert_refused(&[phrase]);
    }
}
