//! How fast `winddown controller` answers reviews, and in how much memory, with a large cluster
//! cached.
//!
//! `cargo bench --bench gate [-- PODS [SECONDS]]`. Reviews for random pods arrive over TLS at a
//! steady rate. Each is timed from the moment at which it was due, so a stall counts against all
//! that it delays. The floor is `/healthz`, asked in the same way between the reviews.

mod cluster;

use std::{
    env, fs,
    net::TcpListener,
    process::{Child, Command, Stdio},
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use serde_json::json;
use ureq::{Agent, tls::TlsConfig};

const PER_SECOND: u32 = 200;
const CONNECTIONS: u32 = 8;

struct Controller(Child);

impl Drop for Controller {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

fn main() {
    let mut numbers = env::args().filter_map(|argument| argument.parse::<u32>().ok());
    let nodes = (numbers.next().unwrap_or(150_000) as usize).div_ceil(cluster::PODS_PER_NODE);
    let (pods, seconds) = (nodes * cluster::PODS_PER_NODE, numbers.next().unwrap_or(30));

    let (folder, api) = (
        tempfile::tempdir().unwrap(),
        TcpListener::bind("127.0.0.1:0").unwrap(),
    );
    let kubeconfig = json!({
        "current-context": "bench",
        "clusters": [{"name": "bench", "cluster": {"server": format!("http://{}", api.local_addr().unwrap())}}],
        "contexts": [{"name": "bench", "context": {"cluster": "bench"}}],
    });
    fs::write(folder.path().join("kubeconfig"), kubeconfig.to_string()).unwrap();
    thread::spawn(move || cluster::serve(api, nodes));

    let address = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let (url, began) = (format!("https://{address}"), Instant::now());
    let mut command = Command::new(env!("CARGO_BIN_EXE_winddown"));
    command.args([
        "controller",
        "--kubeconfig=kubeconfig",
        "--listen",
        &address.to_string(),
        "--webhook-url",
        &url,
    ]);
    let mut controller = Controller(
        command
            .current_dir(&folder)
            .stderr(Stdio::null())
            .spawn()
            .unwrap(),
    );
    while client().get(format!("{url}/readyz")).call().is_err() {
        assert!(
            controller.0.try_wait().unwrap().is_none(),
            "the controller has ended"
        );
        thread::sleep(Duration::from_millis(200));
    }
    println!(
        "{pods} pods on {nodes} nodes, a tenth of them cordoned; ready after {:.1?}",
        began.elapsed()
    );

    let (mut reviews, mut floors) = (Vec::new(), Vec::new());
    let (start, url) = (Instant::now() + Duration::from_millis(500), &url);
    thread::scope(|scope| {
        let lanes: Vec<_> = (0..CONNECTIONS)
            .map(|lane| scope.spawn(move || load(url, lane, pods, start, seconds)))
            .collect();
        lanes
            .into_iter()
            .flat_map(|lane| lane.join().unwrap())
            .for_each(|(review, floor)| {
                reviews.push(review);
                floors.push(floor);
            });
    });
    println!("{} reviews at {PER_SECOND} a second", reviews.len());
    let (review, floor) = (summarise("review", reviews), summarise("floor", floors));
    println!(
        "p99 of a review is {:.1} times the floor's",
        review.div_duration_f64(floor)
    );

    let metrics = client()
        .get(format!("{url}/metrics"))
        .call()
        .unwrap()
        .body_mut()
        .read_to_string()
        .unwrap();
    assert!(
        metrics.contains(&format!("cached_pods {pods}\n")) && !metrics.contains("unsure"),
        "{metrics}"
    );
    metrics
        .lines()
        .filter(|line| line.contains("reviews_total{"))
        .for_each(|line| println!("{line}"));
    let status = fs::read_to_string(format!("/proc/{}/status", controller.0.id())).unwrap();
    for (field, title) in [("VmRSS:", "memory now"), ("VmHWM:", "memory at its peak")] {
        let kibibytes = status
            .lines()
            .find_map(|line| line.strip_prefix(field)?.trim().strip_suffix(" kB"))
            .unwrap();
        println!(
            "{title}: {:.0} MB",
            kibibytes.parse::<f64>().unwrap() * 1024.0 / 1e6
        );
    }
}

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
        .proxy(None)
        .build()
        .new_agent()
}

/// One connection's share: the time of each review, and of the floor's request after it.
fn load(
    url: &str,
    lane: u32,
    pods: usize,
    start: Instant,
    seconds: u32,
) -> Vec<(Duration, Duration)> {
    let (client, mut random) = (client(), fastrand::Rng::with_seed(lane.into()));
    let health = || {
        drop(
            client
                .get(format!("{url}/healthz"))
                .call()
                .unwrap()
                .body_mut()
                .read_to_string(),
        )
    };
    health();
    let gap = Duration::from_secs(1) / PER_SECOND;
    let timed = |due: Instant, request: &dyn Fn()| {
        thread::sleep(due.saturating_duration_since(Instant::now()));
        request();
        due.elapsed()
    };
    let turn = |number: u32| {
        let (namespace, name) = cluster::pod_name(random.usize(..pods));
        let object = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"namespace": namespace, "name": name}});
        let request = json!({"uid": number.to_string(), "namespace": namespace, "name": name, "object": object});
        let body =
            json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}).to_string();
        let review = || {
            drop(
                client
                    .post(url)
                    .send(&body)
                    .unwrap()
                    .body_mut()
                    .read_to_string(),
            )
        };
        let due = start + gap * number;
        (
            timed(due, &review),
            timed(due + gap * (CONNECTIONS - 1) / 2, &health),
        )
    };
    (lane..seconds * PER_SECOND)
        .step_by(CONNECTIONS as usize)
        .map(turn)
        .collect()
}

/// Prints the percentiles, and gives the 99th.
fn summarise(title: &str, mut times: Vec<Duration>) -> Duration {
    times.sort_unstable();
    let [median, high, most] =
        [50, 99, 100].map(|percent| times[(times.len() - 1) * percent / 100]);
    println!("{title}: p50 {median:.2?}, p99 {high:.2?}, max {most:.2?}");
    high
}
