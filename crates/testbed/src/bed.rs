//! A running testbed, seen from inside.

use std::ops::Deref;
use std::path::PathBuf;
use std::process::Command;
use std::sync::OnceLock;
use std::time::{Duration, Instant};
use std::{fs, thread};

use serde_json::Value;

use crate::api::is_ready;
use crate::daemons::{Daemons, log_path, output_of};
use crate::fake_nodes::FakeKubelets;
use crate::{Api, Logind, Options, sandbox};

/// Generous, because a loaded machine is slow and a wait that succeeds does not use it up.
const PATIENCE: Duration = Duration::from_secs(120);

/// A running testbed. It has all the methods of [`Api`] too.
///
/// Programs started from here inherit `KUBECONFIG`, the private system bus and a `PATH` with
/// `kubectl` on it.
pub struct Bed {
    pub(crate) options: Options,
    pub(crate) daemons: Daemons,
    pub(crate) api: OnceLock<Api>,
    pub(crate) logind: OnceLock<Logind>,
    pub(crate) fake_kubelets: Option<FakeKubelets>,
}

impl Deref for Bed {
    type Target = Api;

    fn deref(&self) -> &Api {
        self.api.get().expect("the API server starts first")
    }
}

impl Bed {
    pub(crate) fn start(options: Options) -> Self {
        let mut bed = Self {
            options,
            daemons: Daemons::default(),
            api: OnceLock::new(),
            logind: OnceLock::new(),
            fake_kubelets: None,
        };
        bed.start_control_plane();
        bed.fake_kubelets = bed
            .options
            .fake_kubelets
            .map(|delay| FakeKubelets::start(&bed, delay));
        if let Some(fields) = &bed.options.kubelet {
            bed.start_node(fields);
        }
        bed
    }

    /// The Kubernetes version, such as `1.34.3`.
    pub fn version(&self) -> &str {
        &self.options.version
    }

    /// The middle number of the version.
    pub fn minor_version(&self) -> u32 {
        let minor = self
            .version()
            .split('.')
            .nth(1)
            .and_then(|minor| minor.parse().ok());
        minor.expect("TESTBED_KUBERNETES should look like 1.34.3")
    }

    /// A path in the testbed's folder, which goes when the test ends. A failure shows the end of
    /// each `*.log` there.
    pub fn path(&self, file: &str) -> PathBuf {
        sandbox::home(file)
    }

    /// The log of a program such as `kubelet`, `containerd` or `kube-scheduler`, across its
    /// restarts.
    pub fn log_path(&self, program: &str) -> PathBuf {
        log_path(program)
    }

    /// What [`Self::log_path`] holds so far.
    pub fn log(&self, program: &str) -> String {
        let bytes = fs::read(log_path(program))
            .unwrap_or_else(|error| panic!("no log of {program}: {error}"));
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// The process id of a program such as `kubelet`.
    pub fn pid(&self, program: &str) -> u32 {
        self.daemons.pid(program)
    }

    /// Runs kubectl as the administrator and returns its output. Panics if it fails.
    #[track_caller]
    pub fn kubectl(&self, arguments: &[&str]) -> String {
        output_of(Command::new("kubectl").args(arguments))
    }

    /// Waits up to two minutes for `condition`. `what` completes "waiting for …".
    #[track_caller]
    pub fn wait_until(&self, what: &str, mut condition: impl FnMut() -> bool) {
        self.wait_for(what, || condition().then_some(()));
    }

    /// Waits up to two minutes for `probe` to give a value.
    #[track_caller]
    pub fn wait_for<T>(&self, what: &str, probe: impl FnMut() -> Option<T>) -> T {
        self.wait_within(PATIENCE, what, probe)
    }

    /// Waits up to `bound` for `probe` to give a value. Gives up early if a component has crashed.
    #[track_caller]
    pub fn wait_within<T>(
        &self,
        bound: Duration,
        what: &str,
        mut probe: impl FnMut() -> Option<T>,
    ) -> T {
        let start = Instant::now();
        loop {
            if let Some(found) = probe() {
                return found;
            }
            let ended = self.daemons.ended();
            assert!(
                ended.is_empty(),
                "{} ended while waiting for {what}",
                ended.join(" and ")
            );
            assert!(
                start.elapsed() < bound,
                "gave up after {bound:?} of waiting for {what}"
            );
            thread::sleep(Duration::from_millis(50));
        }
    }

    /// Waits until a pod is Ready, and returns it. A static pod's mirror is called
    /// `NAME-testbed-node`.
    #[track_caller]
    pub fn wait_ready(&self, namespace: &str, name: &str) -> Value {
        self.wait_for(&format!("pod {namespace}/{name} to be Ready"), || {
            self.pod(namespace, name).filter(is_ready)
        })
    }

    /// Waits until a collection, such as `/api/v1/pods?labelSelector=app=web`, has `count` Ready
    /// members.
    #[track_caller]
    pub fn wait_ready_count(&self, path: &str, count: usize) {
        self.wait_until(&format!("{count} Ready in {path}"), || {
            thread::sleep(Duration::from_millis(100));
            self.list(path)
                .iter()
                .filter(|member| is_ready(member))
                .count()
                == count
        });
    }

    /// Waits until there is no pod of this name.
    #[track_caller]
    pub fn wait_gone(&self, namespace: &str, name: &str) {
        self.wait_until(&format!("pod {namespace}/{name} to go"), || {
            self.pod(namespace, name).is_none()
        });
    }
}
