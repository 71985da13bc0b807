//! A shutdown against the scripted API server and a fake runtime, on a paused clock. The agent's
//! files are in a temporary folder, and there is neither a kubelet process nor logind.

mod runtime;

use std::{fs, os::unix::net::UnixListener, sync::Arc, time::Duration};

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{task::JoinSet, time::sleep};
use winddown_cluster::Connection;
use winddown_core::{
    plan::{self, agent::AgentConfig, observed::ShutdownOwner},
    stop::FenceKind,
};
use winddown_scripted::*;

use crate::{api, arming::Role, fence::Fencing, host::Host, kubelet, shutdown::Shutdown, store};

struct Rig {
    api: Api,
    host: Arc<Host>,
    _alive: (TempDir, JoinSet<()>),
}

impl Rig {
    /// Returns when the agent's cache is filled.
    async fn start(objects: Vec<Value>, config: Value, script: fn(&Call) -> Option<Fault>) -> Self {
        let pods = objects.iter().filter(|it| it["kind"] == "Pod");
        let pods = pods.map(|it| it["metadata"]["name"].as_str().unwrap().into());
        let (pods, api) = (pods.collect(), Api::with(objects));
        api.script(script);
        let root = tempfile::tempdir().unwrap();
        let config: AgentConfig =
            serde_json::from_value(merged(config, json!({"nodeName": NODE}))).unwrap();
        let connection = Connection {
            kubeconfig: Some(root.path().join("missing")),
            ..Connection::default()
        };
        let mut host = Host::new(config, connection);
        host.root = root.path().into();
        host.runtime = Some(
            runtime::FakeRuntime {
                api: api.clone(),
                pods,
            }
            .connect(),
        );
        host.api.send_replace(Some(api.cluster()));
        let socket = host.path(kubelet::SOCKET);
        fs::create_dir_all(socket.parent().unwrap()).unwrap();
        // Nobody listens, as when the kubelet has exited.
        drop(UnixListener::bind(socket).unwrap());
        for folder in [store::CACHE, store::CLASSES, store::RECORDS] {
            fs::create_dir_all(host.path(folder)).unwrap();
        }
        let (host, mut tasks) = (Arc::new(host), JoinSet::new());
        tasks.spawn(api::cache::follow(host.clone()));
        sleep(Duration::from_millis(1)).await;
        Self {
            api,
            host,
            _alive: (root, tasks),
        }
    }

    async fn shut_down(&self) {
        let role = Role {
            owner: ShutdownOwner::Agent,
            why: String::new(),
            has_kubelet: true,
            fencing: Some(Fencing {
                kind: FenceKind::Pause,
                may_pause: true,
            }),
        };
        let mut shutdown = Shutdown::begin(self.host.clone(), role, 3600).unwrap();
        shutdown.carry_out(None).await;
    }

    async fn planned(&self) -> Vec<Stop> {
        let snapshot = self.api.snapshot().await;
        let plan = plan::agent::plan(&snapshot, &[&snapshot.nodes[0]], &self.host.config);
        let mut stops: Vec<Stop> = (plan.nodes[0].pods())
            .map(|(phase, it)| Stop::new(&it.pod, phase.start_seconds, it.grace_seconds))
            .collect();
        stops.sort();
        stops
    }
}

fn periods() -> Value {
    json!({"shutdownGracePeriod": "40s", "shutdownGracePeriodCriticalPods": "15s"})
}

/// Each pod with its grace, and how many pods were told to stop before it. A plan gives a phase
/// its margin, which a run does not wait out.
fn order_and_grace(stops: &[Stop]) -> Vec<(&str, usize, i64)> {
    let earlier = |stop: &Stop| stops.iter().filter(|it| it.second < stop.second).count();
    let stops = stops.iter();
    stops.map(|it| (&*it.pod, earlier(it), it.grace)).collect()
}

#[tokio::test(start_paused = true)]
async fn on_a_random_node_the_run_has_the_order_and_grace_of_the_plan() {
    for seed in 0..20 {
        let rig = Rig::start(random_node(&mut Rng::with_seed(seed)), periods(), |_| None).await;
        let planned = rig.planned().await;
        if seed % 2 == 1 {
            rig.api.script(|_| Some(Fault::Refuse(503, "down")));
        }
        rig.shut_down().await;
        let stops = rig.api.stops();
        assert_eq!(
            order_and_grace(&stops),
            order_and_grace(&planned),
            "seed {seed}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_api_that_hangs_costs_no_pod_its_grace() {
    let objects = vec![node(), pod("app", 0, 20), pod("dns", CRITICAL, 10)];
    let rig = Rig::start(objects, periods(), |_| None).await;
    let planned = rig.planned().await;
    rig.api.script(|_| Some(Fault::Silence));
    rig.shut_down().await;
    assert_eq!(order_and_grace(&rig.api.stops()), order_and_grace(&planned));
}

#[tokio::test(start_paused = true)]
async fn lists_slow_down_while_the_watch_keeps_failing() {
    let script = |call: &Call| (call.verb == "watch").then_some(Fault::Refuse(500, "broken"));
    let rig = Rig::start(vec![node(), pod("app", 0, 30)], periods(), script).await;
    rig.api.at(60).await;
    let lists = rig.api.calls(|call| call.is("list", "pods")).len();
    assert!((2..20).contains(&lists), "{lists}");
}

#[tokio::test(start_paused = true)]
async fn the_cache_holds_no_command_or_header_of_a_hook_or_probe() {
    let container = json!({
        "name": "main", "args": ["hunter2"],
        "lifecycle": {"preStop": {"exec": {"command": ["logout", "hunter2"]}}},
        "readinessProbe": {"httpGet": {"port": 80, "httpHeaders": [{"name": "key", "value": "hunter2"}]}},
    });
    let pod = merged(
        pod("app", 0, 30),
        json!({"spec": {"containers": [container]}}),
    );
    let rig = Rig::start(vec![node(), pod], periods(), |_| None).await;
    let cached = fs::read_to_string(rig.host.path(store::CACHE).join("pod-uid-app.json")).unwrap();
    assert!(
        cached.contains("preStop") && !cached.contains("hunter2"),
        "{cached}"
    );
}
