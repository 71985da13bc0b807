//! etcd, the API server, the scheduler and the controller manager.

use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::Command;
use std::{fs, io, thread};

use serde_json::{Value, json};

use crate::api::ADMIN_TOKEN;
use crate::daemons::{output_of, write};
use crate::options::merged;
use crate::sandbox::HOME;
use crate::{API_SERVER, Api, Bed, NODE_IP};

const ETCD: &str = "http://127.0.0.1:2379";
/// The API server makes this for itself: its certificate, followed by the issuer's.
pub(crate) const CERTIFICATES: &str = "certs/apiserver.crt";

impl Bed {
    pub(crate) fn start_control_plane(&self) {
        self.daemons.start(
            "etcd",
            &[
                format!("--data-dir={HOME}/etcd"),
                format!("--listen-client-urls={ETCD}"),
                format!("--advertise-client-urls={ETCD}"),
                "--listen-peer-urls=http://127.0.0.1:2380".into(),
                "--quota-backend-bytes=8000000000".into(),
                "--unsafe-no-fsync".into(),
            ],
        );
        write(
            &self.path("tokens.csv"),
            format!("{ADMIN_TOKEN},admin,admin,system:masters\n"),
        );
        let make_key = [
            "ecparam",
            "-genkey",
            "-noout",
            "-name",
            "prime256v1",
            "-out",
        ];
        output_of(
            Command::new("openssl")
                .args(make_key)
                .arg(self.path("accounts.key")),
        );
        self.write_kubeconfig("kubeconfig", API_SERVER, json!({"token": ADMIN_TOKEN}));
        self.start_api_server();
        if self.options.serves_pods {
            forward_service_address();
        }
        if self.options.controllers {
            self.start_controllers();
        }
        if let Some(fields) = &self.options.scheduler {
            self.start_scheduler(fields);
        }
    }

    /// Starts the API server after [`Self::stop_api_server`], and waits until it serves.
    pub fn start_api_server(&self) {
        let mut flags = vec![
            format!("--etcd-servers={ETCD}"),
            format!("--cert-dir={HOME}/certs"),
            format!("--advertise-address={NODE_IP}"),
            format!("--token-auth-file={HOME}/tokens.csv"),
            format!("--service-account-key-file={HOME}/accounts.key"),
            format!("--service-account-signing-key-file={HOME}/accounts.key"),
            "--service-account-issuer=https://testbed.invalid".into(),
            "--service-cluster-ip-range=10.96.0.0/16".into(),
            "--authorization-mode=RBAC".into(),
            "--allow-privileged".into(),
            "--kubelet-preferred-address-types=InternalIP".into(),
            // Both wait for controllers that do not run here: one for accounts, one to lift the
            // not-ready taint.
            format!(
                "--disable-admission-plugins=TaintNodesByCondition{}",
                if self.options.serves_pods {
                    ""
                } else {
                    ",ServiceAccount"
                }
            ),
        ];
        if self.minor_version() >= 27 {
            // Streaming lists need a newer etcd than Debian's.
            flags.push("--feature-gates=WatchList=false".into());
        }
        flags.extend_from_slice(&self.options.api_server_flags);
        self.daemons.start("kube-apiserver", &flags);

        // The key is written after the certificates, so those are complete by then.
        self.wait_until("the API server's certificate", || {
            self.path("certs/apiserver.key").exists()
        });
        self.api.get_or_init(|| {
            Api::new(&fs::read(self.path(CERTIFICATES)).expect("cannot read the certificate"))
        });
        for path in [
            "/readyz",
            "/api/v1/namespaces/default",
            "/api/v1/namespaces/kube-system",
        ] {
            let mut last_answer = String::new();
            self.wait_until(&format!("the API server to serve {path}"), || {
                let reply = self.send("GET", path, "application/json", &Value::Null);
                let answer = reply
                    .as_ref()
                    .map_or_else(ToString::to_string, |reply| reply.status.to_string());
                if answer != last_answer {
                    self.daemons.remark(&format!("GET {path}: {answer}"));
                    last_answer = answer;
                }
                reply.is_ok_and(|reply| reply.status == 200)
            });
        }
    }

    /// Kills the API server. etcd keeps its data.
    pub fn stop_api_server(&self) {
        self.daemons.kill("kube-apiserver");
    }

    pub fn restart_api_server(&self) {
        self.stop_api_server();
        self.start_api_server();
    }

    fn start_controllers(&self) {
        self.daemons.start(
            "kube-controller-manager",
            &[
                format!("--kubeconfig={HOME}/kubeconfig"),
                format!("--controllers=deployment,replicaset,statefulset,daemonset,job,disruption,garbagecollector{}", self.options.more_controllers),
                format!("--flex-volume-plugin-dir={HOME}/volume-plugins"),
                format!("--root-ca-file={HOME}/{CERTIFICATES}"),
                "--leader-elect=false".into(),
                "--secure-port=0".into(),
                "--kube-api-qps=500".into(),
                "--kube-api-burst=1000".into(),
            ],
        );
    }

    /// Starts the scheduler with these KubeSchedulerConfiguration fields, for a test that fills the
    /// cluster first.
    pub fn start_scheduler(&self, fields: &Value) {
        let version = if self.minor_version() >= 25 {
            "v1"
        } else {
            "v1beta3"
        };
        let base = json!({
            "apiVersion": format!("kubescheduler.config.k8s.io/{version}"),
            "kind": "KubeSchedulerConfiguration",
            "leaderElection": {"leaderElect": false},
            "clientConnection": {"kubeconfig": self.kubeconfig(), "qps": 500, "burst": 1000},
        });
        write(&self.path("scheduler.json"), merged(base, fields));
        let flags = [
            format!("--config={HOME}/scheduler.json"),
            "--secure-port=0".into(),
            "-v=3".into(),
        ];
        self.daemons.start("kube-scheduler", &flags);
    }
}

/// In place of kube-proxy, for the Service `kubernetes` alone.
fn forward_service_address() {
    const ADDRESS: &str = "10.96.0.1";
    output_of(Command::new("ip").args(["address", "add", ADDRESS, "dev", "lo"]));
    let listener = TcpListener::bind((ADDRESS, 443)).expect("cannot listen");
    let pipe = |from: &TcpStream, to: &TcpStream| {
        let (mut from, mut to) = (from.try_clone()?, to.try_clone()?);
        thread::spawn(move || {
            _ = io::copy(&mut from, &mut to);
            to.shutdown(Shutdown::Both)
        });
        io::Result::Ok(())
    };
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            _ = TcpStream::connect((NODE_IP, 6443))
                .and_then(|server| pipe(&client, &server).and(pipe(&server, &client)));
        }
    });
}
