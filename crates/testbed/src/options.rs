//! What a testbed runs beside etcd and the API server.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Value, json};

/// Keep in step with `scripts/install-testbed`.
const DEFAULT_VERSION: &str = "1.34.3";

/// What to start. etcd and the API server always run.
#[derive(Clone, Debug)]
pub struct Options {
    pub(crate) version: String,
    pub(crate) api_server_flags: Vec<String>,
    pub(crate) scheduler: Option<Value>,
    pub(crate) controllers: bool,
    pub(crate) more_controllers: String,
    pub(crate) kubelet: Option<Value>,
    pub(crate) kubelet_server: Option<String>,
    pub(crate) kubelet_name: Option<&'static str>,
    pub(crate) has_nri: bool,
    pub(crate) serves_pods: bool,
    pub(crate) static_pods: Vec<Value>,
    pub(crate) logind_drop_ins: Vec<(String, String)>,
    pub(crate) fake_kubelets: Option<Duration>,
    pub(crate) time_limit: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            version: env::var("TESTBED_KUBERNETES").unwrap_or_else(|_| DEFAULT_VERSION.to_owned()),
            api_server_flags: Vec::new(),
            scheduler: None,
            controllers: false,
            more_controllers: String::new(),
            kubelet: None,
            kubelet_server: None,
            kubelet_name: None,
            has_nri: false,
            serves_pods: false,
            static_pods: Vec::new(),
            logind_drop_ins: Vec::new(),
            fake_kubelets: None,
            time_limit: Duration::from_secs(600),
        }
    }
}

impl Options {
    /// Only etcd and the API server, of the version in `TESTBED_KUBERNETES`.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a flag to the API server.
    pub fn api_server_flag(mut self, flag: &str) -> Self {
        self.api_server_flags.push(flag.to_owned());
        self
    }

    /// Runs kube-scheduler.
    pub fn scheduler(self) -> Self {
        self.scheduler_with(json!({}))
    }

    /// Runs kube-scheduler with these KubeSchedulerConfiguration fields.
    pub fn scheduler_with(mut self, fields: Value) -> Self {
        self.scheduler = Some(fields);
        self
    }

    /// Runs the workload, disruption-budget and garbage-collection controllers.
    pub fn controllers(mut self) -> Self {
        self.controllers = true;
        self
    }

    /// Runs those, and this one of kube-controller-manager's too.
    pub fn controller(mut self, name: &str) -> Self {
        self.more_controllers += &format!(",{name}");
        self.controllers()
    }

    /// Runs containerd, the stand-in logind and a kubelet.
    pub fn node(mut self) -> Self {
        self.kubelet.get_or_insert(json!({}));
        self
    }

    /// Runs the node with these KubeletConfiguration fields, as a merge patch on the testbed's own.
    pub fn kubelet(mut self, fields: Value) -> Self {
        self.kubelet = Some(fields);
        self
    }

    /// Runs the node, and has its kubelet reach the API at this URL, such as a balancer's.
    pub fn kubelet_server(mut self, url: &str) -> Self {
        self.kubelet_server = Some(url.to_owned());
        self.node()
    }

    /// Runs the node, the scheduler and the controllers. Pods get service accounts and reach the API,
    /// and the API server reaches them through a Service.
    pub fn serving_pods(mut self) -> Self {
        self.serves_pods = true;
        let all = [
            "serviceaccount",
            "root-ca-cert-publisher",
            "endpoint",
            "endpointslice",
            "resourcequota",
        ];
        all.into_iter()
            .fold(self.node().scheduler(), Self::controller)
            .api_server_flag("--enable-aggregator-routing")
    }

    /// Runs the node, with a containerd that takes NRI plugins.
    pub fn nri(mut self) -> Self {
        self.has_nri = true;
        self.node()
    }

    /// Runs the node, with the kubelet's program under another name, as it is inside k3s.
    pub fn kubelet_named(mut self, name: &'static str) -> Self {
        self.kubelet_name = Some(name);
        self.node()
    }

    /// Runs the node, with this manifest in place before the kubelet starts.
    pub fn static_pod(mut self, pod: Value) -> Self {
        self.static_pods.push(pod);
        self.node()
    }

    /// Runs the node, with this file in the private `/etc/systemd/logind.conf.d` before logind
    /// starts.
    pub fn logind_drop_in(mut self, file_name: &str, text: &str) -> Self {
        self.logind_drop_ins
            .push((file_name.to_owned(), text.to_owned()));
        self.node()
    }

    /// Plays kubelet for every node but the real one. A deleted pod goes after half a second.
    pub fn fake_kubelets(self) -> Self {
        self.fake_kubelets_stopping_in(Duration::from_millis(500))
    }

    /// Plays kubelet for every node but the real one. A deleted pod goes after `delay`, or its
    /// grace if shorter.
    pub fn fake_kubelets_stopping_in(mut self, delay: Duration) -> Self {
        self.fake_kubelets = Some(delay);
        self
    }

    /// How long a test may take before it counts as hung. Ten minutes unless set.
    pub fn time_limit(mut self, limit: Duration) -> Self {
        self.time_limit = limit;
        self
    }

    /// Where kubectl and the other programs of this version are installed.
    pub fn programs_folder(&self) -> PathBuf {
        prefix().join(format!("k8s-{}/bin", self.version))
    }

    /// Where the containerd with NRI is installed, if it is wanted.
    pub(crate) fn nri_folder(&self) -> Option<PathBuf> {
        self.has_nri
            .then(|| prefix().join("containerd-nri/usr/bin"))
    }
}

fn prefix() -> PathBuf {
    env::var_os("TESTBED_PREFIX").map_or_else(|| PathBuf::from("/opt"), PathBuf::from)
}

/// Applies a JSON merge patch: maps merge by key, `null` removes, all else replaces.
pub(crate) fn merged(mut base: Value, patch: &Value) -> Value {
    let (Some(fields), Some(changes)) = (base.as_object_mut(), patch.as_object()) else {
        return patch.clone();
    };
    for (key, change) in changes {
        let old = fields.remove(key).unwrap_or_default();
        if !change.is_null() {
            fields.insert(key.clone(), merged(old, change));
        }
    }
    base
}
