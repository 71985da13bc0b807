//! The program under measurement, and its clients.

use std::{
    fs,
    net::{SocketAddr, TcpListener},
    path::Path,
    process::{Child, Command, Stdio},
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use ureq::{Agent, tls::TlsConfig};

pub struct Program {
    child: Child,
    pub url: String,
}

pub fn free_address() -> SocketAddr {
    TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
}

impl Program {
    /// Waits until it is ready. The folder holds the kubeconfig.
    pub fn start(folder: &Path, url: String, arguments: &str) -> Self {
        let (mut command, began) = (Command::new(env!("CARGO_BIN_EXE_winddown")), Instant::now());
        command
            .args(arguments.split(' '))
            .arg("--kubeconfig=kubeconfig");
        let child = command
            .current_dir(folder)
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let mut program = Self { child, url };
        while client()
            .get(format!("{}/readyz", program.url))
            .call()
            .is_err()
        {
            assert!(
                program.child.try_wait().unwrap().is_none(),
                "{arguments} has ended"
            );
            thread::sleep(Duration::from_millis(200));
        }
        println!("ready after {:.1?}", began.elapsed());
        program
    }

    pub fn metrics(&self) -> String {
        let reply = client().get(format!("{}/metrics", self.url)).call();
        reply.unwrap().body_mut().read_to_string().unwrap()
    }

    fn own_file(&self, name: &str) -> String {
        fs::read_to_string(format!("/proc/{}/{name}", self.child.id())).unwrap()
    }

    pub fn cpu_seconds(&self) -> f64 {
        let stat = self.own_file("stat");
        let ticks = stat
            .split(' ')
            .skip(13)
            .take(2)
            .map(|it| it.parse::<f64>().unwrap());
        ticks.sum::<f64>() / 100.0
    }

    pub fn print_memory(&self, goal: u32) {
        let status = self.own_file("status");
        let [now, peak] = ["VmRSS:", "VmHWM:"].map(|field| {
            let kibibytes = status
                .lines()
                .find_map(|line| line.strip_prefix(field)?.trim().strip_suffix(" kB"));
            kibibytes.unwrap().parse::<f64>().unwrap() * 1024.0 / 1e6
        });
        println!("memory: {now:.0} MB, and {peak:.0} MB at its peak (goal: {goal})");
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

pub fn client() -> Agent {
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

/// Prints the percentiles, and gives the 99th.
pub fn summarise(title: &str, mut times: Vec<Duration>) -> Duration {
    times.sort_unstable();
    let [median, high, most] =
        [50, 99, 100].map(|percent| times[(times.len() - 1) * percent / 100]);
    println!("{title}: p50 {median:.2?}, p99 {high:.2?}, max {most:.2?}");
    high
}
