//! Runs the agent, and looks at the node. It takes a `Bed`, because an agent must never start
//! outside one.

use std::{
    fs::{self, File},
    io::{Read, Write},
    net::TcpStream,
    path::{Path, PathBuf},
    process::{Child, Command},
};

use serde_json::{Value, json};
use winddown_testbed::{Bed, NODE, Witness};

use crate::support::{PROGRAM, repository};

pub const RECORDS: &str = "/var/lib/winddown/shutdowns";

/// Twenty seconds each for ordinary pods, those of the class `high`, and critical ones.
pub const THREE_BANDS: &str = "
shutdownGracePeriodByPodPriority:
  - {priority: 0, shutdownGracePeriodSeconds: 20}
  - {priority: 1000, shutdownGracePeriodSeconds: 20}
  - {priority: 2000000000, shutdownGracePeriodSeconds: 40}
";

pub struct Agent<'a> {
    bed: &'a Bed,
    flags: Vec<String>,
    process: Child,
}

/// With no kubeconfig unless the flags name one.
pub fn command(bed: &Bed, flags: &[String]) -> Command {
    let mut command = Command::new(PROGRAM);
    command
        .args(["agent", "--config"])
        .arg(bed.path("agent.yaml"))
        .args(flags)
        .env_remove("KUBECONFIG");
    command
}

fn spawn(bed: &Bed, flags: &[String]) -> Child {
    let log = File::options()
        .append(true)
        .create(true)
        .open(bed.log_path("agent"))
        .unwrap();
    command(bed, flags).stderr(log).spawn().unwrap()
}

impl<'a> Agent<'a> {
    pub fn start(bed: &'a Bed, config: &str, flags: &[String]) -> Self {
        fs::write(bed.path("agent.yaml"), config).unwrap();
        Self {
            bed,
            flags: flags.to_vec(),
            process: spawn(bed, flags),
        }
    }

    /// With just the rights in these files of `deploy/agent`. Returns when it is watching the
    /// node's pods.
    pub fn with_rights(bed: &'a Bed, config: &str, files: &[&str]) -> Self {
        for file in files {
            bed.apply_yaml(
                &fs::read_to_string(repository().join("deploy/agent").join(file)).unwrap(),
            );
        }
        let agent = Self::start(
            bed,
            config,
            &kubeconfig(&bed.kubeconfig_for_account("kube-system", "winddown-agent")),
        );
        agent.wait_for_metric("api_connected 1");
        agent
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    pub fn start_again(&mut self) {
        self.process = spawn(self.bed, &self.flags);
    }

    pub fn kill(&mut self) {
        self.process
            .kill()
            .and_then(|()| self.process.wait())
            .unwrap();
    }

    pub fn terminate(&mut self) {
        signal("TERM", self.process.id());
        assert!(
            self.bed
                .wait_for("the agent to exit", || self.process.try_wait().unwrap())
                .success()
        );
    }

    /// As the unit's stop hook does.
    pub fn undo(&self) {
        assert!(
            command(self.bed, &self.flags)
                .arg("--undo")
                .status()
                .unwrap()
                .success()
        );
    }

    /// The whole response, or nothing.
    pub fn get(&self, path: &str) -> String {
        let mut response = String::new();
        if let Ok(mut stream) = TcpStream::connect("127.0.0.1:10281") {
            _ = write!(stream, "GET {path} HTTP/1.0\r\n\r\n")
                .and_then(|()| stream.read_to_string(&mut response));
        }
        response
    }

    #[track_caller]
    pub fn wait_for_metric(&self, line: &str) {
        self.bed.wait_until(line, || {
            self.get("/metrics")
                .contains(&format!("\nwinddown_agent_{line}\n"))
        });
    }

    #[track_caller]
    pub fn wait_armed(&self) {
        self.wait_for_metric("shutdown_armed 1");
    }

    #[track_caller]
    pub fn wait_to_say(&self, words: &str) {
        self.bed
            .wait_until(&format!("the agent to say {words:?}"), || {
                self.bed.log("agent").contains(words)
            });
    }
}

pub fn kubeconfig(file: &Path) -> Vec<String> {
    vec![format!("--kubeconfig={}", file.display())]
}

pub fn signal(name: &str, pid: u32) {
    assert!(
        Command::new("sh")
            .args(["-c", &format!("kill -{name} {pid}")])
            .status()
            .unwrap()
            .success()
    );
}

pub fn is_fenced(bed: &Bed) -> bool {
    fs::read_to_string(format!("/proc/{}/stat", bed.pid("kubelet")))
        .unwrap()
        .contains(") T ")
}

pub fn node_path() -> String {
    format!("/api/v1/nodes/{NODE}")
}

/// The keys of the node's taints, and `cordon`.
pub fn marks(bed: &Bed) -> Vec<String> {
    let spec = bed.get(&node_path())["spec"].take();
    let taints = spec["taints"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|taint| taint["key"].as_str().unwrap());
    taints
        .chain((spec["unschedulable"] == true).then_some("cordon"))
        .map(str::to_owned)
        .collect()
}

pub fn last_record_path() -> PathBuf {
    let files = fs::read_dir(RECORDS)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    files
        .filter(|file| file.extension().is_some_and(|it| it == "json"))
        .max()
        .unwrap()
}

pub fn last_record() -> Value {
    serde_json::from_slice(&fs::read(last_record_path()).unwrap()).unwrap()
}

#[track_caller]
pub fn recorded<'a>(record: &'a Value, name: &str) -> &'a Value {
    let is_named = |pod: &&Value| {
        pod["family"]
            .as_str()
            .unwrap()
            .ends_with(&format!("/{name}"))
    };
    record["pods"]
        .as_array()
        .unwrap()
        .iter()
        .find(is_named)
        .unwrap_or_else(|| panic!("no {name} in {record:#}"))
}

pub fn create_high_class(bed: &Bed) {
    let metadata = json!({"name": "high"});
    bed.create(
        &json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": metadata, "value": 1000}),
    );
}

/// A static pod as RKE2 writes them, which the kubelet ranks at 0.
pub fn class_only(name: &str) -> Witness {
    let witness = Witness::new(name)
        .namespace("kube-system")
        .priority_class("system-cluster-critical");
    witness.with(json!({"spec": {"hostNetwork": true}}))
}

/// A pod that has a controller, though none that runs.
pub fn owned(witness: Witness, owner: &str) -> Value {
    let owner = json!({"apiVersion": "example.com/v1", "kind": "Set", "name": owner, "uid": owner, "controller": true});
    witness
        .with(json!({"metadata": {"ownerReferences": [owner]}}))
        .pod()
}

pub fn wait_for_sigterm(bed: &Bed, witness: &str) {
    bed.wait_until(&format!("the SIGTERM of {witness}"), || {
        bed.notes(witness).sigterm.is_some()
    });
}

/// Each ran once and ended by itself, before any of the next group was asked to stop.
#[track_caller]
pub fn assert_stopped_in_order(bed: &Bed, groups: &[&[&str]]) {
    let mut earlier_ended = 0.0;
    for group in groups {
        let mut ended = earlier_ended;
        for name in *group {
            let runs = bed.runs(name);
            assert!(
                runs.len() == 1 && runs[0].exit.is_some(),
                "{name}: {runs:?}"
            );
            assert!(
                runs[0].asked_to_stop() >= earlier_ended,
                "{name} came before {earlier_ended}: {runs:?}"
            );
            ended = f64::max(ended, runs[0].exit.unwrap());
        }
        earlier_ended = ended;
    }
}

#[track_caller]
pub fn wait_running_again(bed: &Bed, witnesses: &[&str]) {
    for name in witnesses {
        bed.wait_until(&format!("{name} to run again"), || {
            bed.runs(name).len() > 1 && bed.notes(name).sigterm.is_none()
        });
    }
}
