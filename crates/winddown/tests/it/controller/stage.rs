//! The chart, replicas of the controller, and the requests that the tests share.

use std::{
    env,
    fs::{self, File},
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::Arc,
};

use serde_json::{Value, json};
use ureq::{Agent, tls::TlsConfig};
use winddown_testbed::{Bed, IMAGE, NODE_IP, Reply};

use crate::support::{PROGRAM, Run, repository};

pub const NAMESPACE: &str = "kube-system";
pub const NAME: &str = "winddown-controller";
pub const WEBHOOK: &str =
    "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/winddown-controller";
pub const SECRET: &str = "/api/v1/namespaces/kube-system/secrets/winddown-controller";
pub const CRITICAL: &str = "system-cluster-critical";

pub fn helm_program() -> PathBuf {
    PathBuf::from(env::var_os("TESTBED_PREFIX").unwrap_or("/opt".into())).join("helm/bin/helm")
}

#[track_caller]
pub fn helm(arguments: &[&str]) -> String {
    assert!(helm_program().exists(), "no Helm: run scripts/install-helm");
    let run = Run::of(
        Command::new(helm_program())
            .args(arguments)
            .args(["-n", NAMESPACE])
            .current_dir(repository()),
    );
    assert_eq!(run.code, 0, "{run:#?}");
    run.stdout
}

/// Installs or upgrades the release. No controller manager runs, so its Deployment makes no pods.
pub fn install(bed: &Bed, values: Value) {
    fs::write(bed.path("values.json"), values.to_string()).unwrap();
    helm(&[
        "upgrade",
        "--install",
        "winddown",
        "deploy/chart",
        "-f",
        bed.path("values.json").to_str().unwrap(),
    ]);
}

pub struct Replica {
    process: Child,
    port: u16,
    metrics_port: u16,
}

impl Replica {
    /// With the arguments and the configuration of the chart's Deployment, but on its own ports.
    pub fn start(bed: &Bed, port: u16, more: &[&str]) -> Self {
        let deployment = bed.get(&format!(
            "/apis/apps/v1/namespaces/{NAMESPACE}/deployments/{NAME}"
        ));
        let config = bed.get(&format!(
            "/api/v1/namespaces/{NAMESPACE}/configmaps/{NAME}-config"
        ));
        fs::write(
            bed.path("config.yaml"),
            config["data"]["config.yaml"].as_str().unwrap(),
        )
        .unwrap();
        let moved = |argument: &Value| {
            (argument.as_str().unwrap().replace(
                "/etc/winddown/config.yaml",
                bed.path("config.yaml").to_str().unwrap(),
            ))
            .replace("=:9443", &format!("=:{port}"))
            .replace("=:8080", &format!("=:{}", port + 1000))
        };
        let arguments = deployment["spec"]["template"]["spec"]["containers"][0]["args"]
            .as_array()
            .unwrap();
        let process = Command::new(PROGRAM)
            .args(arguments.iter().map(moved))
            .args(more)
            .env("KUBECONFIG", bed.kubeconfig_for_account(NAMESPACE, NAME))
            .stdout(Stdio::null())
            .stderr(File::create(bed.log_path(&format!("controller-{port}"))).unwrap())
            .spawn();
        Self {
            process: process.unwrap(),
            port,
            metrics_port: port + 1000,
        }
    }

    /// One that registers its own address, and is ready.
    pub fn at_url(bed: &Bed, port: u16, more: &[&str]) -> Self {
        let url = format!("--webhook-url=https://{NODE_IP}:{port}");
        let replica = Self::start(bed, port, &[&[url.as_str()], more].concat());
        bed.wait_until("a replica to be ready", || {
            replica.status("readyz").is_some()
        });
        replica
    }

    /// The body of a successful answer.
    pub fn status(&self, route: &str) -> Option<String> {
        let mut answer = client()
            .get(format!("http://127.0.0.1:{}/{route}", self.metrics_port))
            .call()
            .ok()?;
        answer
            .status()
            .is_success()
            .then(|| answer.body_mut().read_to_string().unwrap())
    }

    /// 0 if it is not there. The name comes without its prefix.
    pub fn metric(&self, name: &str) -> f64 {
        let (text, prefix) = (
            self.status("metrics").unwrap_or_default(),
            format!("winddown_controller_{name} "),
        );
        text.lines()
            .find_map(|line| line.strip_prefix(&prefix))
            .map_or(0.0, |value| value.parse().unwrap())
    }

    /// Sends a body straight to the webhook.
    pub fn post(&self, body: &str) -> (u16, String) {
        let request = client()
            .post(format!("https://127.0.0.1:{}/", self.port))
            .header("Expect", "100-continue");
        let mut answer = request.send(body).unwrap();
        (
            answer.status().as_u16(),
            answer.body_mut().read_to_string().unwrap(),
        )
    }

    /// How many lines of its log have this message. Each line has to be JSON.
    pub fn logged(&self, bed: &Bed, message: &str) -> usize {
        let log = bed.log(&format!("controller-{}", self.port));
        let lines = log
            .split_inclusive('\n')
            .filter(|line| line.ends_with('\n'));
        lines
            .filter(|line| serde_json::from_str::<Value>(line).unwrap()["message"] == message)
            .count()
    }

    pub fn signal(&self, name: &str) {
        let command = format!("kill -{name} {}", self.process.id());
        assert!(
            Command::new("sh")
                .args(["-c", &command])
                .status()
                .unwrap()
                .success()
        );
    }

    /// Sends SIGTERM, and expects a clean exit.
    pub fn stop(mut self) {
        self.signal("TERM");
        assert!(self.process.wait().unwrap().success());
    }
}

/// Kills it.
impl Drop for Replica {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

/// It trusts any certificate: whether the API server does is what the tests check.
fn client() -> Agent {
    #[allow(
        deprecated,
        reason = "post-quantum key exchange is of no use on loopback"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let tls = TlsConfig::builder()
        .disable_verification(true)
        .unversioned_rustls_crypto_provider(provider)
        .build();
    Agent::config_builder()
        .tls_config(tls)
        .http_status_as_error(false)
        .proxy(None)
        .build()
        .new_agent()
}

/// Waits until the API server asks some replica.
#[track_caller]
pub fn wait_for_gate(bed: &Bed) {
    let probe = json!({"metadata": {"annotations": {"winddown/self-test": "true"}}});
    bed.wait_until("the API server to ask the gate", || {
        evict_with(bed, "nobody", probe.clone()).status == 429
    });
}

pub fn evict(bed: &Bed, pod: &str) -> Reply {
    evict_with(bed, pod, json!({}))
}

pub fn evict_with(bed: &Bed, pod: &str, mut eviction: Value) -> Reply {
    (eviction["apiVersion"], eviction["kind"]) = (json!("policy/v1"), json!("Eviction"));
    eviction["metadata"]["name"] = pod.into();
    bed.request(
        "POST",
        &format!("/api/v1/namespaces/default/pods/{pod}/eviction"),
        &eviction,
    )
}

/// A pod in `default` for a fake node, which takes `stop` to end: seconds, or `never`.
pub fn fake_pod(name: &str, node: &str, class: &str, stop: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": name, "labels": {"app": name}, "annotations": {"testbed/stop-seconds": stop}},
        "spec": {
            "nodeName": node, "priorityClassName": class, "terminationGracePeriodSeconds": 300,
            "containers": [{"name": "main", "image": IMAGE}],
        },
    })
}

pub fn create_class(bed: &Bed, name: &str, value: i32) {
    let (version, metadata) = ("scheduling.k8s.io/v1", json!({"name": name}));
    bed.create(&json!({"apiVersion": version, "kind": "PriorityClass", "metadata": metadata, "value": value}));
}

pub fn cordon(bed: &Bed, node: &str) {
    bed.patch(
        &format!("/api/v1/nodes/{node}"),
        &json!({"spec": {"unschedulable": true}}),
    );
}

pub fn is_stopping(bed: &Bed, pod: &str) -> bool {
    bed.pod("default", pod)
        .is_none_or(|pod| pod["metadata"]["deletionTimestamp"].is_string())
}

/// Waits for an event, and gives its message.
#[track_caller]
pub fn event(bed: &Bed, object: &str, reason: &str) -> String {
    let path = format!("/api/v1/events?fieldSelector=involvedObject.name={object},reason={reason}");
    bed.wait_for(&format!("{reason} on {object}"), || {
        Some(bed.list(&path).first()?["message"].as_str()?.to_owned())
    })
}

/// `kubectl drain`, with its output in `kubectl-NODE.log`.
pub fn kubectl_drain(bed: &Bed, node: &str) -> Child {
    let log = File::create(bed.log_path(&format!("kubectl-{node}"))).unwrap();
    let mut command = Command::new("kubectl");
    command.args([
        "drain",
        node,
        "--force",
        "--ignore-daemonsets",
        "--timeout=110s",
    ]);
    command
        .stdout(log.try_clone().unwrap())
        .stderr(log)
        .spawn()
        .unwrap()
}
