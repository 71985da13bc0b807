//! What the agent costs while idle, and how soon it starts each phase, beside a kubelet's own
//! shutdown.
//!
//! `cargo bench --bench agent`, as root. `AGENT_BENCH_PODS` (110) and `AGENT_BENCH_IDLE_SECONDS`
//! (60) set the size.

use std::{
    env, fs,
    process::{Command, ExitCode, Stdio},
    thread::sleep,
    time::Duration,
};

use serde_json::{Value, json};
use winddown_core::model::Timestamp;
use winddown_testbed::{Bed, Options, Witness, run_program, uptime};

/// Each has a priority class and a band. The first half is stopped by the kubelet, the rest through
/// the runtime.
const PHASES: usize = 10;

fn setting(name: &str, default: usize) -> usize {
    env::var(name)
        .ok()
        .and_then(|value| value.parse().ok())
        .unwrap_or(default)
}

fn environment_of_unit() -> impl Iterator<Item = (&'static str, &'static str)> {
    let lines = include_str!("../../../deploy/agent/winddown-agent.service").lines();
    let words = lines
        .filter_map(|line| line.strip_prefix("Environment="))
        .flat_map(str::split_whitespace);
    words.filter_map(|word| word.split_once('='))
}

fn bands() -> Value {
    let band = |phase| json!({"priority": phase, "shutdownGracePeriodSeconds": 60});
    json!({"shutdownGracePeriodByPodPriority": (0..PHASES).map(band).collect::<Vec<_>>()})
}

/// The names of each phase's pods. One pod in each ends last by far, so that its exit is what the
/// next phase awaits.
fn fill(bed: &Bed, round: &str, pods: usize) -> Vec<Vec<String>> {
    let mut phases = vec![Vec::new(); PHASES];
    for at in 0..pods {
        let (phase, name) = (at % PHASES, format!("{round}-{at}"));
        let owner = json!({"apiVersion": "v1", "kind": "Set", "name": "set", "uid": "set", "controller": true});
        let witness = Witness::new(&name)
            .priority_class(&format!("phase-{phase}"))
            .label("round", round);
        let witness = witness.stops_in(if at < PHASES { 3.0 } else { 0.0 });
        let owners = (phase < PHASES / 2).then_some([owner]);
        bed.create(
            &witness
                .with(json!({"metadata": {"ownerReferences": owners}}))
                .pod(),
        );
        phases[phase].push(name);
        if phase == PHASES - 1 || at + 1 == pods {
            bed.wait_ready_count(&format!("/api/v1/pods?labelSelector=round={round}"), at + 1);
        }
    }
    phases
}

fn last_exit(bed: &Bed, phase: &[String]) -> f64 {
    phase
        .iter()
        .filter_map(|name| bed.notes(name).exit)
        .fold(0.0, f64::max)
}

/// In milliseconds, from the last exit in each phase to the agent's log line that begins the next.
fn reactions(bed: &Bed, phases: &[Vec<String>]) -> Vec<f64> {
    let (now, uptime, log) = (Timestamp::now(), uptime(), bed.log("agent"));
    let time_of = |line: &str| {
        line.split(' ')
            .next()
            .unwrap()
            .parse::<Timestamp>()
            .unwrap()
    };
    let begun = log
        .lines()
        .filter(|line| line.contains("INFO phase "))
        .skip(1);
    let begun = begun.map(|line| uptime - now.duration_since(time_of(line)).as_secs_f64());
    begun
        .zip(phases)
        .map(|(begun, before)| (begun - last_exit(bed, before)) * 1000.0)
        .collect()
}

/// In milliseconds, from the last exit in each phase to the first SIGTERM in the next, as the pods
/// noted them.
fn gaps(bed: &Bed, phases: &[Vec<String>]) -> Vec<f64> {
    let gap = |pair: &[Vec<String>]| {
        let ended = last_exit(bed, &pair[0]);
        let asked = pair[1]
            .iter()
            .map(|name| bed.notes(name).asked_to_stop())
            .fold(f64::MAX, f64::min);
        (asked - ended) * 1000.0
    };
    phases.windows(2).map(gap).collect()
}

fn describe(gaps: &[f64]) -> String {
    let mut sorted = gaps.to_vec();
    sorted.sort_by(f64::total_cmp);
    format!(
        "median {:.0} ms, longest {:.0} ms, of {}",
        sorted[sorted.len() / 2],
        sorted[sorted.len() - 1],
        sorted.len()
    )
}

fn cpu_seconds(pid: u32) -> f64 {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
    let nanos = |stats: String| stats.split(' ').next()?.parse::<f64>().ok();
    threads
        .filter_map(|thread| nanos(fs::read_to_string(thread.path().join("schedstat")).ok()?))
        .sum::<f64>()
        / 1e9
}

fn megabytes(pid: u32, field: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix(field))
        .unwrap();
    line.split_whitespace()
        .next()
        .unwrap()
        .parse::<f64>()
        .unwrap()
        * 1024.0
        / 1e6
}

/// In milliseconds, from logind's signal to the first SIGTERM, as the pods noted it.
fn first_sigterm(bed: &Bed, phases: &[Vec<String>], announced: f64) -> f64 {
    let asked = phases[0].iter().map(|name| bed.notes(name).asked_to_stop());
    (asked.fold(f64::MAX, f64::min) - announced) * 1000.0
}

fn measure(bed: &Bed) {
    let (pods, idle) = (
        setting("AGENT_BENCH_PODS", 110).max(PHASES),
        setting("AGENT_BENCH_IDLE_SECONDS", 60),
    );
    for phase in 0..PHASES {
        let metadata = json!({"name": format!("phase-{phase}")});
        bed.create(&json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": metadata, "value": phase}));
    }
    for fence in ["pause", "nri"] {
        println!("With fence: {fence}");
        measure_agent(bed, fence, pods, idle);
    }
    println!("The kubelet's own shutdown");
    bed.configure_kubelet(&bands());
    bed.restart_kubelet();
    let phases = fill(bed, "kubelet", pods);
    bed.wait_for_lock("kubelet");
    let announced = bed.shut_down();
    println!(
        "  first SIGTERM: {:.0} ms",
        first_sigterm(bed, &phases, announced)
    );
    println!("  between phases: {}", describe(&gaps(bed, &phases)));
}

fn measure_agent(bed: &Bed, fence: &str, pods: usize, idle: usize) {
    let phases = fill(bed, fence, pods);
    let mut config = bands();
    config["fence"] = json!(fence);
    config["evictionSoft"] = json!({"memory.available": "2Mi"});
    config["evictionSoftGracePeriod"] = json!({"memory.available": "1m"});
    fs::write(bed.path("agent.json"), config.to_string()).unwrap();
    let mut agent = Command::new(env!("CARGO_BIN_EXE_winddown"));
    let log = fs::File::create(bed.log_path("agent")).unwrap();
    agent
        .args(["agent", "--config"])
        .arg(bed.path("agent.json"))
        .stdin(Stdio::null())
        .stderr(log);
    let mut agent = agent.envs(environment_of_unit()).spawn().unwrap();
    bed.wait_until("the agent", || {
        ["is armed", "watching the pods"]
            .iter()
            .all(|it| bed.log("agent").contains(it))
    });

    let processes = [("agent", agent.id()), ("kubelet", bed.pid("kubelet"))];
    let before = processes.map(|(_, pid)| cpu_seconds(pid));
    sleep(Duration::from_secs(idle as u64));
    println!("Idle for {idle} s with {pods} pods, soft eviction on:");
    for ((name, pid), before) in processes.into_iter().zip(before) {
        let share = (cpu_seconds(pid) - before) / idle as f64 * 100.0;
        let (resident, own) = (megabytes(pid, "VmRSS:"), megabytes(pid, "RssAnon:"));
        println!(
            "  {name:8} {resident:.1} MB resident, {own:.1} MB of it not the program's file; {share:.3}% of a core"
        );
    }

    let announced = bed.shut_down();
    println!(
        "From logind's signal to the first SIGTERM: {:.0} ms (goal: 500 ms)",
        first_sigterm(bed, &phases, announced)
    );
    let seen = gaps(bed, &phases);
    let reactions = describe(&reactions(bed, &phases));
    println!(
        "From the last exit of a phase until the agent starts the next: {reactions} (goal: 100 ms)"
    );
    println!("From the last exit of a phase to the first SIGTERM of the next:");
    println!(
        "  agent, through the API:     {}",
        describe(&seen[..PHASES / 2 - 1])
    );
    println!(
        "  agent, through the runtime: {}",
        describe(&seen[PHASES / 2 - 1..])
    );

    bed.kubectl(&["delete", "pods", "--all", "--force"]);
    bed.logind().cancel_shutdown();
    bed.wait_until("the agent to undo", || {
        bed.log("agent").contains("removing the agent's mark")
    });
    agent.kill().and_then(|()| agent.wait()).unwrap();
}

fn main() -> std::io::Result<ExitCode> {
    run_program(Options::new().nri(), |bed| {
        measure(bed);
        Ok(ExitCode::SUCCESS)
    })
}
