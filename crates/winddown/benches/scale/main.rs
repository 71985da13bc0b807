//! Whole commands on the largest cluster that Kubernetes supports, each beside its peer.
//!
//! `cargo bench --bench scale [-- snapshot|shapes]`. It needs `jq` and GNU `time`; `snapshot` needs the
//! testbed.

mod cluster;
mod shapes;

use std::{
    env,
    fs::{self, File},
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
    process::{Command, ExitCode, Stdio},
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use winddown_testbed::{Bed, Options};

const WINDDOWN: &str = env!("CARGO_BIN_EXE_winddown");
const ROUNDS: usize = 3;
/// For commands so short that one hiccup of the machine doubles their time.
const SHORT_ROUNDS: usize = 11;
const LIVE_NODES: usize = 1000;

fn main() -> io::Result<ExitCode> {
    if env::args().any(|word| word == "shapes") {
        of_shapes()?;
        return Ok(ExitCode::SUCCESS);
    } else if !env::args().any(|word| word == "snapshot") {
        from_files()?;
        return Ok(ExitCode::SUCCESS);
    }
    winddown_testbed::run_program(
        Options::new().time_limit(Duration::from_secs(3600)),
        |bed| {
            from_the_api(bed);
            Ok(ExitCode::SUCCESS)
        },
    )
}

#[derive(Clone, Copy)]
struct Cost {
    seconds: f64,
    megabytes: f64,
}

/// The round with the median time.
fn measure(rounds: usize, program: &str, arguments: &[&str]) -> Cost {
    let once = |_| {
        let start = Instant::now();
        let run = Command::new("time")
            .args(["-f", "%M", program])
            .args(arguments)
            .stdout(Stdio::null())
            .output();
        let (seconds, run) = (
            start.elapsed().as_secs_f64(),
            run.expect("cannot start GNU time"),
        );
        let stderr = String::from_utf8_lossy(&run.stderr);
        assert!(
            matches!(run.status.code(), Some(0 | 1)),
            "{arguments:?}: {stderr}"
        );
        Cost {
            seconds,
            megabytes: stderr
                .lines()
                .last()
                .and_then(|line| line.parse::<f64>().ok())
                .unwrap()
                * 1024.0
                / 1e6,
        }
    };
    let mut costs: Vec<Cost> = (0..rounds).map(once).collect();
    costs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    costs[rounds / 2]
}

/// Files stay in the target folder, for profiling.
fn dump(nodes: usize, format: &str) -> io::Result<String> {
    let path = scratch(&format!("{nodes}.{format}"));
    if !path.exists() {
        let mut out = BufWriter::new(File::create(scratch("partial"))?);
        let is_json = format == "json";
        out.write_all(if is_json {
            b"{\"apiVersion\":\"v1\",\"items\":["
        } else {
            b"apiVersion: v1\nitems:\n"
        })?;
        for (index, object) in cluster::objects(nodes).enumerate() {
            match is_json {
                true => write!(out, "{}{object}", if index == 0 { "" } else { "," })?,
                false => out.write_all(
                    serde_saphyr::to_string(&[object])
                        .map_err(io::Error::other)?
                        .as_bytes(),
                )?,
            }
        }
        out.write_all(if is_json {
            b"],\"kind\":\"List\"}\n"
        } else {
            b"kind: List\n"
        })?;
        out.flush()?;
        fs::rename(scratch("partial"), &path)?;
    }
    Ok(path.display().to_string())
}

fn scratch(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("scale-{name}"))
}

fn from_files() -> io::Result<()> {
    let (large, usual, yaml) = (dump(5000, "json")?, dump(500, "json")?, dump(5000, "yaml")?);
    fs::write(scratch("incoming.json"), cluster::incoming().to_string())?;
    let incoming = scratch("incoming.json").display().to_string();
    let megabytes = fs::metadata(&large)?.len() as f64 / 1e6;
    let jq = measure(ROUNDS, "jq", &[".items | length", &large]);
    println!(
        "5,000 nodes: {megabytes:.0} MB of JSON; jq takes {:.1} s and {:.0} MB",
        jq.seconds, jq.megabytes
    );
    let commands: [&[&str]; 3] = [
        &["check"],
        &["plan", "preemption", "--incoming", &incoming],
        &["plan", "drain", "-l", "pool=blue", "--ignore-daemonsets"],
    ];
    for command in commands {
        let on = |file: &str| measure(ROUNDS, WINDDOWN, &[command, &["-f", file]].concat());
        let (cost, small, as_yaml) = (on(&large), on(&usual), on(&yaml));
        println!(
            "{}: {:.2} s, {:.0} MB",
            command[..command.len().min(2)].join(" "),
            cost.seconds,
            cost.megabytes
        );
        println!(
            "  {:.1} times as fast as jq (goal: at least 8)",
            jq.seconds / cost.seconds
        );
        println!(
            "  {:.2} times the file in memory (goal: at most 1.5)",
            cost.megabytes / megabytes
        );
        println!(
            "  as YAML {:.1} times the time (goal: at most 5)",
            as_yaml.seconds / cost.seconds
        );
        let (time, memory) = (
            cost.seconds / small.seconds,
            cost.megabytes / small.megabytes,
        );
        println!(
            "  {time:.1} times the time and {memory:.1} times the memory of 500 nodes (goal: at most 12)"
        );
    }
    let of_pool = |job, concurrency| {
        let flags = [
            "-l",
            "pool=blue",
            "--ignore-daemonsets",
            "--concurrency",
            concurrency,
        ];
        measure(
            ROUNDS,
            WINDDOWN,
            &[&["plan", job, "-f", &large][..], &flags].concat(),
        )
        .seconds
    };
    for concurrency in ["1", "10"] {
        let (drain, roll) = (of_pool("drain", concurrency), of_pool("roll", concurrency));
        println!(
            "plan roll, {concurrency} at a time: {roll:.2} s, {:.2} times plan drain (goal: at most 2)",
            roll / drain
        );
    }
    let example = measure(
        21,
        WINDDOWN,
        &["plan", "shutdown", "--example", "single-node"],
    );
    println!(
        "an example: {:.1} ms (goal: under 20)",
        example.seconds * 1000.0
    );
    Ok(())
}

/// jq's time grows with the size, so it is measured once.
fn of_shapes() -> io::Result<()> {
    let jq = measure(ROUNDS, "jq", &[".items | length", &dump(1000, "json")?]);
    let jq_per_pod = jq.seconds / (1000 * cluster::PODS_PER_NODE) as f64;
    println!(
        "Goals: at most 12 times the time for 10 times the size, and at least 8 times as fast as jq on a real dump"
    );
    for (at, shape) in shapes::ALL.iter().enumerate() {
        let mut times = Vec::new();
        for pods in [shape.pods / 10, shape.pods] {
            let path = scratch(&format!("shape-{at}-{pods}"));
            fs::write(&path, (shape.input)(pods))?;
            let path = path.display().to_string();
            let arguments = Vec::from_iter(shape.command.split(' ').chain(["-f", &path]));
            times.push(measure(SHORT_ROUNDS, WINDDOWN, &arguments).seconds);
        }
        let (growth, lead) = (
            times[1] / times[0],
            jq_per_pod * shape.pods as f64 / times[1],
        );
        println!(
            "{}, {} pods: {:.2} s; {growth:.1} times a tenth; {lead:.1} times as fast as jq",
            shape.name, shape.pods, times[1]
        );
    }
    Ok(())
}

fn from_the_api(bed: &Bed) {
    let apps = cluster::apps(LIVE_NODES);
    let namespace = |index| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": format!("team-{index}")}});
    bed.create_all(
        &(0..100)
            .map(namespace)
            .chain(cluster::classes())
            .collect::<Vec<Value>>(),
    );
    let pods = (0..LIVE_NODES).flat_map(|node| {
        (0..cluster::PODS_PER_NODE).map(move |place| cluster::pod(node, place, apps))
    });
    bed.create_all_with_status(&pods.collect::<Vec<Value>>());
    let one = cluster::pod(0, 0, apps)["metadata"].take();
    let [namespace, name] = ["namespace", "name"].map(|it| one[it].as_str().unwrap());
    let why = measure(ROUNDS, WINDDOWN, &["why", &format!("{namespace}/{name}")]);
    let describe = measure(
        ROUNDS,
        "kubectl",
        &["describe", "pod", "-n", namespace, name],
    );
    println!(
        "why of one pod: {:.2} s (goal: under 1); kubectl describe: {:.2} s",
        why.seconds, describe.seconds
    );
    let ours = measure(ROUNDS, WINDDOWN, &["snapshot"]);
    // Once is enough for a peer that takes over a minute.
    let peer = measure(1, "kubectl", &["get", "pods", "-A", "-o", "json"]);
    println!(
        "30,000 pods: snapshot {:.1} s, {:.0} MB; kubectl {:.1} s, {:.0} MB",
        ours.seconds, ours.megabytes, peer.seconds, peer.megabytes
    );
    println!(
        "  {:.1} times as fast (goal: at least 5)",
        peer.seconds / ours.seconds
    );
    println!(
        "  {:.2} of its memory (goal: at most 0.2)",
        ours.megabytes / peer.megabytes
    );
}
