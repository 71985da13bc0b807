//! Pods that write down what happens to them, so that a test need not take the kubelet's word.

use std::fs;

use serde_json::{Value, json};

use crate::options::merged;
use crate::sandbox::home;
use crate::{Bed, IMAGE, NODE};

/// Seconds since boot, in hundredths. Every time in this crate is on this clock, which pods share
/// with the test.
pub fn uptime() -> f64 {
    let text = fs::read_to_string("/proc/uptime").expect("cannot read /proc/uptime");
    text.split(' ')
        .next()
        .and_then(|seconds| seconds.parse().ok())
        .expect("/proc/uptime starts with a number")
}

/// Builds a pod, or one container of a pod, that keeps [`Notes`] under its name. Names must differ
/// within a test.
#[derive(Clone, Debug)]
pub struct Witness {
    name: String,
    stop_seconds: f64,
    pre_stop_seconds: Option<f64>,
    background: Option<String>,
    sidecars: Vec<Witness>,
    companions: Vec<Witness>,
    container_patches: Vec<Value>,
    pod_patches: Vec<Value>,
}

impl Witness {
    /// A pod in `default`, bound to the real node, that exits as soon as it gets SIGTERM.
    pub fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            stop_seconds: 0.0,
            pre_stop_seconds: None,
            background: None,
            sidecars: Vec::new(),
            companions: Vec::new(),
            container_patches: Vec::new(),
            pod_patches: Vec::new(),
        }
    }

    /// Exits this many seconds after SIGTERM.
    pub fn stops_in(mut self, seconds: f64) -> Self {
        self.stop_seconds = seconds;
        self
    }

    /// Notes SIGTERM and carries on until it is killed.
    pub fn ignores_sigterm(self) -> Self {
        self.stops_in(1e6)
    }

    /// Has a preStop hook that takes this many seconds.
    pub fn pre_stop(mut self, seconds: f64) -> Self {
        self.pre_stop_seconds = Some(seconds);
        self
    }

    /// Also runs this shell script, to fill memory or forward a port, say.
    pub fn running(mut self, script: &str) -> Self {
        self.background = Some(script.to_owned());
        self
    }

    /// Adds the container of another witness as a sidecar: an init container that keeps running
    /// (1.29 and later).
    pub fn sidecar(mut self, sidecar: Witness) -> Self {
        self.sidecars
            .push(sidecar.with_container(json!({"restartPolicy": "Always"})));
        self
    }

    /// Adds the container of another witness as an ordinary one.
    pub fn beside(mut self, companion: Witness) -> Self {
        self.companions.push(companion);
        self
    }

    pub fn namespace(self, namespace: &str) -> Self {
        self.with(json!({"metadata": {"namespace": namespace}}))
    }

    pub fn label(self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"labels": {key: value}}}))
    }

    /// Sets `terminationGracePeriodSeconds`.
    pub fn grace(self, seconds: u32) -> Self {
        self.with(json!({"spec": {"terminationGracePeriodSeconds": seconds}}))
    }

    pub fn priority_class(self, name: &str) -> Self {
        self.with(json!({"spec": {"priorityClassName": name}}))
    }

    /// Sets `priority`, which only a static pod may do on its own.
    pub fn priority(self, priority: i32) -> Self {
        self.with(json!({"spec": {"priority": priority}}))
    }

    /// Uses a PersistentVolumeClaim, at `/data`: as a folder, or as a raw block device.
    pub fn claim(self, name: &str, is_block: bool) -> Self {
        let notes = json!({"name": "notes", "mountPath": "/notes"});
        let container = match is_block {
            true => json!({"volumeDevices": [{"name": "data", "devicePath": "/data"}]}),
            false => json!({"volumeMounts": [notes, {"name": "data", "mountPath": "/data"}]}),
        };
        self.with_volume(json!({"name": "data", "persistentVolumeClaim": {"claimName": name}}))
            .with_container(container)
    }

    pub(crate) fn with_volume(self, volume: Value) -> Self {
        let notes = json!({"name": "notes", "hostPath": {"path": home("notes")}});
        self.with(json!({"spec": {"volumes": [notes, volume]}}))
    }

    /// Applies a JSON merge patch to the pod.
    pub fn with(mut self, patch: Value) -> Self {
        self.pod_patches.push(patch);
        self
    }

    /// Applies a JSON merge patch to the container.
    pub fn with_container(mut self, patch: Value) -> Self {
        self.container_patches.push(patch);
        self
    }

    /// The manifest, for the API or as a static pod.
    pub fn pod(&self) -> Value {
        let containers: Vec<_> = [self]
            .into_iter()
            .chain(&self.companions)
            .map(Self::container)
            .collect();
        let mut pod = json!({
            "apiVersion": "v1", "kind": "Pod",
            "metadata": {"name": self.name, "namespace": "default"},
            "spec": {
                "nodeName": NODE,
                "containers": containers,
                "volumes": [{"name": "notes", "hostPath": {"path": home("notes")}}],
            },
        });
        if !self.sidecars.is_empty() {
            pod["spec"]["initContainers"] = self.sidecars.iter().map(Self::container).collect();
        }
        self.pod_patches.iter().fold(pod, merged)
    }

    fn container(&self) -> Value {
        let note = format!(
            r#"note() {{ read -r now _ </proc/uptime; echo "$1 $now" >>/notes/{}; }}"#,
            self.name
        );
        let background = self
            .background
            .as_ref()
            .map(|script| format!("( {script}\n) &"))
            .unwrap_or_default();
        // A shell runs a trap at once only while it is in `wait`, hence the sleep in the
        // background.
        let script = format!(
            r#"{note}
trap 'note sigterm; stopping=yes' TERM
note start
{background}
until [ "$stopping" ]; do note alive; sleep 1 & wait $!; done
while :; do note alive; sleep 0.1; done &
sleep {}
note exit"#,
            self.stop_seconds
        );
        let mut container = json!({
            "name": self.name, "image": IMAGE, "imagePullPolicy": "Never",
            "command": ["sh", "-c", script],
            "volumeMounts": [{"name": "notes", "mountPath": "/notes"}],
        });
        if let Some(seconds) = self.pre_stop_seconds {
            let hook = format!("{note}\nnote pre-stop; sleep {seconds}; note pre-stop-end");
            container["lifecycle"] = json!({"preStop": {"exec": {"command": ["sh", "-c", hook]}}});
        }
        self.container_patches.iter().fold(container, merged)
    }
}

/// What one run of a witness's container saw, in [`uptime`] seconds.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Notes {
    pub start: f64,
    pub pre_stop: Option<f64>,
    pub pre_stop_end: Option<f64>,
    /// The first SIGTERM.
    pub sigterm: Option<f64>,
    /// Set only if it ended by itself.
    pub exit: Option<f64>,
    /// Its last sign of life. It gives one every second, and ten a second after SIGTERM.
    pub last_alive: f64,
}

impl Notes {
    /// When it was first told to stop, by its hook or by SIGTERM. Panics if it never was.
    #[track_caller]
    pub fn asked_to_stop(&self) -> f64 {
        self.pre_stop
            .or(self.sigterm)
            .expect("the witness was never asked to stop")
    }

    /// How long it lived after [`Self::asked_to_stop`].
    #[track_caller]
    pub fn stopping_seconds(&self) -> f64 {
        self.last_alive - self.asked_to_stop()
    }
}

fn parse_runs(text: &str) -> Vec<Notes> {
    let mut runs = Vec::new();
    let whole_lines = text
        .split_inclusive('\n')
        .filter_map(|line| line.strip_suffix('\n')?.split_once(' '));
    for (event, time) in whole_lines {
        let time: f64 = time.parse().expect("a note ends with its time");
        if event == "start" {
            runs.push(Notes {
                start: time,
                ..Notes::default()
            });
        }
        let Some(run) = runs.last_mut() else { continue };
        run.last_alive = run.last_alive.max(time);
        let moment = match event {
            "pre-stop" => &mut run.pre_stop,
            "pre-stop-end" => &mut run.pre_stop_end,
            "sigterm" => &mut run.sigterm,
            "exit" => &mut run.exit,
            _ => continue,
        };
        moment.get_or_insert(time);
    }
    runs
}

impl Bed {
    /// Each run of a witness, oldest first; none before it starts.
    pub fn runs(&self, witness: &str) -> Vec<Notes> {
        parse_runs(&fs::read_to_string(self.path("notes").join(witness)).unwrap_or_default())
    }

    /// The latest run of a witness. Panics if it never started.
    #[track_caller]
    pub fn notes(&self, witness: &str) -> Notes {
        match self.runs(witness).pop() {
            Some(notes) => notes,
            None => panic!("the witness {witness} never started"),
        }
    }

    /// Waits until each of these witnesses has started. It needs no API server.
    #[track_caller]
    pub fn wait_started(&self, witnesses: &[&str]) {
        for witness in witnesses {
            self.wait_until(&format!("{witness} to start"), || {
                !self.runs(witness).is_empty()
            });
        }
    }
}
