//! Nodes that exist only in the API, and threads that do for their pods what a kubelet would.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use crate::api::text_at;
use crate::daemons::locked;
use crate::{Api, Bed, NODE, uptime};

/// On a pod of a fake node: the seconds it takes to stop, its grace permitting, or `never` to stay
/// terminating.
pub const STOP_ANNOTATION: &str = "testbed/stop-seconds";
/// On a pod of a fake node: `pending` to be left unstarted, or `unready` to run without becoming
/// Ready.
pub const STATE_ANNOTATION: &str = "testbed/state";
/// On a pod of a fake node: the seconds it takes to start.
pub const START_ANNOTATION: &str = "testbed/start-seconds";
const WORKERS: usize = 8;

/// A Ready node to create, with 32 cores, 128 GiB and room for 250 pods. Nothing here ever taints
/// it or marks it lost.
pub fn fake_node(name: &str) -> Value {
    let resources =
        json!({"cpu": "32", "memory": "128Gi", "ephemeral-storage": "1Ti", "pods": "250"});
    json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux"}},
        "status": {
            "capacity": resources, "allocatable": resources,
            "conditions": [{"type": "Ready", "status": "True", "reason": "KubeletReady"}],
        },
    })
}

/// The end of one pod on a fake node, in [`uptime`] seconds.
#[derive(Clone, Debug)]
pub struct FakeStop {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    /// The grace that its deletion first came with.
    pub grace: u64,
    /// When the deletion was seen.
    pub began: f64,
    /// When the object was seen to be gone.
    pub gone: Option<f64>,
}

enum Task {
    Start(Value),
    Remove(FakeStop),
}

#[derive(Default)]
struct Ledger {
    /// All by pod UID.
    stops: HashMap<String, FakeStop>,
    due: HashMap<String, f64>,
    /// When each slow pod starts, and its latest version.
    starts: HashMap<String, (f64, Value)>,
}

#[derive(Clone)]
pub(crate) struct FakeKubelets {
    api: Api,
    delay: Duration,
    ledger: Arc<Mutex<Ledger>>,
    tasks: mpsc::Sender<Task>,
}

impl FakeKubelets {
    /// The threads run until the process ends, and carry on after a restart of the API server.
    pub(crate) fn start(api: &Api, delay: Duration) -> Self {
        let (tasks, queue) = mpsc::channel();
        let queue = Arc::new(Mutex::new(queue));
        let kubelets = Self {
            api: api.clone(),
            delay,
            ledger: Arc::default(),
            tasks,
        };
        for _ in 0..WORKERS {
            let (worker, queue) = (kubelets.clone(), queue.clone());
            thread::spawn(move || {
                std::iter::from_fn(|| locked(&queue).recv().ok()).for_each(|task| worker.work(task))
            });
        }
        let (watcher, timer) = (kubelets.clone(), kubelets.clone());
        thread::spawn(move || watcher.follow_pods());
        thread::spawn(move || timer.act_when_due());
        kubelets
    }

    fn follow_pods(&self) {
        let path = format!("/api/v1/pods?fieldSelector=spec.nodeName!=,spec.nodeName!={NODE}");
        loop {
            for mut event in self
                .api
                .watch(&path)
                .into_iter()
                .flatten()
                .take_while(|event| event["type"] != "ERROR")
            {
                let (pod, gone) = (event["object"].take(), event["type"] == "DELETED");
                if gone || pod["metadata"]["deletionTimestamp"].is_string() {
                    self.note_deletion(&pod, gone);
                } else if pod["status"]["phase"] == "Pending"
                    && annotation(&pod, STATE_ANNOTATION) != Some("pending")
                {
                    self.note_start(pod);
                }
            }
            thread::sleep(Duration::from_millis(200));
        }
    }

    fn note_start(&self, pod: Value) {
        let Some(seconds) = annotation(&pod, START_ANNOTATION) else {
            return self.queue(Task::Start(pod));
        };
        let due = uptime()
            + seconds
                .parse::<f64>()
                .expect("testbed/start-seconds is a number");
        let (uid, mut ledger) = (
            text_at(&pod, "/metadata/uid").to_owned(),
            locked(&self.ledger),
        );
        ledger.starts.entry(uid).or_insert((due, Value::Null)).1 = pod;
    }

    fn note_deletion(&self, pod: &Value, gone: bool) {
        let uid = text_at(pod, "/metadata/uid");
        let grace = pod["metadata"]["deletionGracePeriodSeconds"]
            .as_u64()
            .unwrap_or(0);
        let (now, mut ledger) = (uptime(), locked(&self.ledger));
        let stop = ledger
            .stops
            .entry(uid.to_owned())
            .or_insert_with(|| FakeStop {
                namespace: text_at(pod, "/metadata/namespace").to_owned(),
                name: text_at(pod, "/metadata/name").to_owned(),
                uid: uid.to_owned(),
                grace,
                began: now,
                gone: None,
            });
        stop.gone = gone.then_some(now);
        // With no grace left only a finalizer holds the pod, and that is not a kubelet's business.
        if gone || grace == 0 {
            return;
        }
        let needs = match annotation(pod, STOP_ANNOTATION) {
            Some("never") => return,
            Some(seconds) => seconds
                .parse()
                .expect("testbed/stop-seconds is a number or `never`"),
            None => self.delay.as_secs_f64(),
        };
        let due = stop.began + f64::min(needs, grace as f64);
        ledger.due.insert(uid.to_owned(), due);
    }

    fn act_when_due(&self) {
        loop {
            thread::sleep(Duration::from_millis(10));
            let (now, mut ledger) = (uptime(), locked(&self.ledger));
            let Ledger { stops, due, starts } = &mut *ledger;
            for (_, (_, pod)) in starts.extract_if(|_, start| start.0 <= now) {
                self.queue(Task::Start(pod));
            }
            for (uid, _) in due.extract_if(|_, due| *due <= now) {
                self.queue(Task::Remove(stops[&uid].clone()));
            }
        }
    }

    fn queue(&self, task: Task) {
        self.tasks.send(task).expect("the workers never stop");
    }

    /// A failure needs no retry: whether the pod changed or the server went away, the watch reports
    /// the pod again.
    fn work(&self, task: Task) {
        let _ = match task {
            Task::Start(pod) => {
                let (namespace, name) = (
                    text_at(&pod, "/metadata/namespace"),
                    text_at(&pod, "/metadata/name"),
                );
                let path = format!("/api/v1/namespaces/{namespace}/pods/{name}/status");
                self.api.send(
                    "PATCH",
                    &path,
                    "application/strategic-merge-patch+json",
                    &running(&pod),
                )
            }
            Task::Remove(FakeStop {
                namespace,
                name,
                uid,
                ..
            }) => {
                let path = format!("/api/v1/namespaces/{namespace}/pods/{name}");
                let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": uid}});
                self.api.send("DELETE", &path, "application/json", &options)
            }
        };
    }
}

fn annotation<'a>(pod: &'a Value, key: &str) -> Option<&'a str> {
    pod["metadata"]["annotations"][key].as_str()
}

/// The patch that reports a pod as started, unless it has changed since it was seen.
fn running(pod: &Value) -> Value {
    let now = jiff::Timestamp::now().strftime("%FT%TZ").to_string();
    let ready = annotation(pod, STATE_ANNOTATION) != Some("unready");
    let condition = |kind, holds| json!({"type": kind, "status": if holds { "True" } else { "False" }, "lastTransitionTime": now});
    let containers = pod["spec"]["containers"].as_array().into_iter().flatten().map(|container| {
        json!({
            "name": container["name"], "image": container["image"], "imageID": "", "restartCount": 0,
            "started": true, "ready": ready, "state": {"running": {"startedAt": now}},
        })
    });
    // An EndpointSlice lists only pods that have an address.
    let octet =
        |at: usize| u8::from_str_radix(&text_at(pod, "/metadata/uid")[at..at + 2], 16).unwrap_or(1);
    let address = format!("10.200.{}.{}", octet(0), octet(2));
    json!({
        "metadata": {"resourceVersion": pod["metadata"]["resourceVersion"]},
        "status": {
            "phase": "Running", "podIP": address, "podIPs": [{"ip": address}],
            "startTime": pod["status"]["startTime"].as_str().unwrap_or(&now),
            "conditions": [condition("Initialized", true), condition("ContainersReady", ready), condition("Ready", ready)],
            "containerStatuses": containers.collect::<Value>(),
        },
    })
}

impl Bed {
    /// The pods of fake nodes that have been deleted so far, earliest first.
    #[track_caller]
    pub fn fake_stops(&self) -> Vec<FakeStop> {
        let kubelets = self
            .fake_kubelets
            .as_ref()
            .expect("this needs `Options::fake_kubelets`");
        let mut stops: Vec<_> = locked(&kubelets.ledger).stops.values().cloned().collect();
        stops.sort_by(|one, other| one.began.total_cmp(&other.began));
        stops
    }
}
