//! The programs that keep a copy of a large cluster: how fast they answer, and what they cost.
//!
//! `cargo bench --bench gate [-- [controller|extender] [PODS [SECONDS]]]`

mod cluster;
mod preemptions;
mod program;
mod reviews;

use std::{
    env, fs,
    net::TcpListener,
    path::Path,
    thread,
    time::{Duration, Instant},
};

use program::{Program, free_address};
use serde_json::json;

fn main() {
    let mut numbers = env::args().filter_map(|argument| argument.parse::<u32>().ok());
    let nodes = (numbers.next().unwrap_or(150_000) as usize).div_ceil(cluster::PODS_PER_NODE);
    let seconds = numbers.next().unwrap_or(30);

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
    println!(
        "{} pods on {nodes} nodes, a tenth of them cordoned",
        nodes * cluster::PODS_PER_NODE
    );

    if !env::args().any(|it| it == "extender") {
        of_controller(folder.path(), nodes * cluster::PODS_PER_NODE, seconds);
    }
    if !env::args().any(|it| it == "controller") {
        for policy in ["priority-first", "keep-budgets"] {
            println!("\nThe extender, with {policy}");
            let address = free_address();
            let extender = Program::start(
                folder.path(),
                format!("http://{address}"),
                &format!("extender --policy {policy} --listen {address}"),
            );
            preemptions::measure(&extender, nodes);
            extender.print_memory(300);
        }
    }
}

fn of_controller(folder: &Path, pods: usize, seconds: u32) {
    println!("\nThe controller");
    let address = free_address();
    let url = format!("https://{address}");
    let controller = Program::start(
        folder,
        url.clone(),
        &format!("controller --listen {address} --webhook-url {url}"),
    );
    let wait_for = |text: &str| {
        let began = Instant::now();
        while !controller.metrics().contains(text) {
            assert!(began.elapsed().as_secs() < 120, "no metric has {text}");
            thread::sleep(Duration::from_secs(1));
        }
        began.elapsed()
    };
    wait_for("node_drainable{");

    // Just after a survey is the worst moment.
    assert!(!controller.metrics().contains("drain_blockers{"));
    let (began, spent) = (Instant::now(), controller.cpu_seconds());
    cluster::TIGHTEN.notify_one();
    println!(
        "a changed budget shows after {:.1?} (goal: 30 s)",
        wait_for("drain_blockers{")
    );
    let share = (controller.cpu_seconds() - spent) / began.elapsed().as_secs_f64();
    println!("share of a core, from one survey to the next: {share:.3} (goal: 0.1)");

    reviews::measure(&controller, pods, seconds);
    let metrics = controller.metrics();
    assert!(
        metrics.contains(&format!("cached_pods {pods}\n")) && !metrics.contains("unsure"),
        "{metrics}"
    );
    metrics
        .lines()
        .filter(|line| line.contains("reviews_total{"))
        .for_each(|line| println!("{line}"));
    controller.print_memory(400);
}
