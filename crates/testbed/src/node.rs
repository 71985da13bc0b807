//! The real node: containerd and a kubelet.

use std::fs;
use std::net::TcpStream;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use crate::api::{is_ready, text_at};
use crate::daemons::{output_of, write};
use crate::options::merged;
use crate::sandbox::HOME;
use crate::{Bed, IMAGE, NODE, NODE_IP, image};

pub(crate) const CNI_PLUGINS: &str = "/usr/lib/cni";
const CONTAINERD_SOCKET: &str = "/run/containerd/containerd.sock";

impl Bed {
    pub(crate) fn start_node(&self, fields: &Value) {
        self.set_up_containerd();
        self.start_logind();
        for folder in [self.manifests(), self.path("notes")] {
            fs::create_dir(folder).expect("cannot make the node's folders");
        }
        for pod in &self.options.static_pods {
            self.add_static_pod(pod);
        }
        self.configure_kubelet(fields);
        self.start_kubelet();
    }

    fn set_up_containerd(&self) {
        let addresses = json!({"type": "host-local", "subnet": "10.99.8.0/22", "routes": [{"dst": "10.99.0.0/16"}, {"dst": "10.96.0.0/16"}]});
        let network = json!({"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "ptp", "ipam": addresses}]});
        write(&self.path("cni/pods.conflist"), network);
        // Mounts are recorded under their real path, and containerd looks its own up by name.
        let root = fs::canonicalize(HOME)
            .expect("the testbed has a folder")
            .join("containerd");
        let config = format!(
            r#"version = 2
root = {root:?}
disabled_plugins = ["io.containerd.internal.v1.opt"]

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{IMAGE}"
disable_apparmor = true
# Lowering a score takes CAP_SYS_RESOURCE, which a CI container may lack.
restrict_oom_score_adj = true

[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "{CNI_PLUGINS}"
conf_dir = "{HOME}/cni"
"#
        );
        let nri = format!(
            "[plugins.\"io.containerd.nri.v1.nri\"]\ndisable = {}\n",
            !self.options.has_nri
        );
        write(&self.path("containerd.toml"), config + &nri);
        let archive = self.path("image.tar");
        image::write_archive(&archive).expect("cannot build the image");
        self.start_containerd();
        output_of(
            Command::new("ctr")
                .args(["--namespace=k8s.io", "images", "import"])
                .arg(archive),
        );
    }

    /// Starts containerd after [`Self::stop_containerd`].
    pub fn start_containerd(&self) {
        self.daemons
            .start("containerd", &[format!("--config={HOME}/containerd.toml")]);
        self.wait_until("containerd", || {
            UnixStream::connect(CONTAINERD_SOCKET).is_ok()
        });
    }

    /// Kills containerd. Its containers keep running.
    pub fn stop_containerd(&self) {
        self.daemons.kill("containerd");
    }

    /// The kubelet's folder of static pods.
    pub fn manifests(&self) -> PathBuf {
        self.path("manifests")
    }

    /// Writes or replaces `NAME.json` in [`Self::manifests`], and returns its path.
    pub fn add_static_pod(&self, pod: &Value) -> PathBuf {
        let file = format!("{}.json", text_at(pod, "/metadata/name"));
        // The kubelet ignores names with a leading dot, so it never sees half a file.
        let (draft, manifest) = (
            self.manifests().join(format!(".{file}")),
            self.manifests().join(file),
        );
        write(&draft, format!("{pod:#}\n"));
        fs::rename(draft, &manifest).expect("cannot place the manifest");
        manifest
    }

    /// The kubelet's configuration file.
    pub fn kubelet_config(&self) -> PathBuf {
        self.path("kubelet.json")
    }

    /// Rewrites [`Self::kubelet_config`] as the testbed's defaults plus `fields`. It counts from
    /// the next start.
    pub fn configure_kubelet(&self, fields: &Value) {
        let base = json!({
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "staticPodPath": self.manifests(),
            "volumePluginDir": self.path("volume-plugins"),
            "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}},
            "authorization": {"mode": "AlwaysAllow"},
            "cgroupDriver": "cgroupfs",
            "failSwapOn": false,
            "oomScoreAdj": 0,
            "makeIPTablesUtilChains": false,
            "resolvConf": "",
            "maxPods": 250,
            // A full disk on the machine must not evict pods or collect the only image.
            "evictionHard": {"memory.available": "1Mi"},
            "imageGCHighThresholdPercent": 100,
        });
        write(
            &self.kubelet_config(),
            format!("{:#}\n", merged(base, fields)),
        );
    }

    /// Starts the kubelet after [`Self::stop_kubelet`], and waits until it listens and its node is
    /// Ready.
    pub fn start_kubelet(&self) {
        let server = self.options.kubelet_server.as_deref();
        let kubeconfig =
            server.map_or_else(|| self.kubeconfig(), |server| self.kubeconfig_via(server));
        self.launch_kubelet(Some(format!("--kubeconfig={}", kubeconfig.display())));
        self.wait_for("the node to be Ready", || {
            self.probe(&format!("/api/v1/nodes/{NODE}"))
                .filter(is_ready)
        });
    }

    /// Starts the kubelet after [`Self::stop_kubelet`] with no kubeconfig, so that it runs only
    /// static pods.
    pub fn start_standalone_kubelet(&self) {
        self.launch_kubelet(None);
    }

    fn launch_kubelet(&self, kubeconfig_flag: Option<String>) {
        let mut flags = vec![
            format!("--config={}", self.kubelet_config().display()),
            format!("--container-runtime-endpoint=unix://{CONTAINERD_SOCKET}"),
            format!("--hostname-override={NODE}"),
            format!("--node-ip={NODE_IP}"),
            "-v=3".into(),
        ];
        flags.extend(kubeconfig_flag);
        let mut program = self.options.programs_folder().join("kubelet");
        if let Some(name) = self.options.kubelet_name {
            fs::copy(&program, self.path(name)).expect("cannot copy the kubelet");
            program = self.path(name);
        }
        self.daemons.start_from("kubelet", &program, &flags);
        self.wait_until("the kubelet to listen", || {
            TcpStream::connect((NODE_IP, 10250)).is_ok()
        });
    }

    /// Kills the kubelet. Its pods keep running.
    pub fn stop_kubelet(&self) {
        self.daemons.kill("kubelet");
    }

    pub fn restart_kubelet(&self) {
        self.stop_kubelet();
        self.start_kubelet();
    }
}
