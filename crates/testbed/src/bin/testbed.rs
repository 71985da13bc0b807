//! Runs a command beside a throwaway Kubernetes cluster.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{self, Command, ExitCode, ExitStatus};
use std::{fs, io};

use clap::Parser;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinError;
use winddown_testbed::{Bed, Options, fake_node, run_program};

/// Runs a command beside a real Kubernetes cluster in private namespaces. Needs root.
///
/// The command gets KUBECONFIG and kubectl. Logs and the folder of static pods are in /run/testbed.
/// The node is testbed-node and its image testbed.invalid/busybox:1. TESTBED_KUBERNETES chooses the
/// version. With a node, `kill -USR1 $TESTBED_PID` announces a shutdown and `kill -USR2
/// $TESTBED_PID` cancels it.
#[derive(Parser)]
struct Arguments {
    /// Run containerd, a kubelet and a stand-in logind
    #[arg(long)]
    node: bool,
    /// Run the node with the KubeletConfiguration fields in this file
    #[arg(long, value_name = "FILE")]
    kubelet_config: Option<PathBuf>,
    /// Run kube-scheduler
    #[arg(long)]
    scheduler: bool,
    /// Run kube-controller-manager
    #[arg(long)]
    controllers: bool,
    /// Play kubelet for every node but the real one, and create this many: fake-0, fake-1 and so on
    #[arg(long, value_name = "COUNT")]
    fake_nodes: Option<usize>,
    /// The command to run; its exit status becomes the testbed's
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

impl Arguments {
    fn options(&self) -> io::Result<Options> {
        let mut options = Options::new();
        if self.node {
            options = options.node();
        }
        if let Some(file) = &self.kubelet_config {
            let in_file = |error: String| io::Error::other(format!("{}: {error}", file.display()));
            let text = fs::read_to_string(file).map_err(|error| in_file(error.to_string()))?;
            let fields: serde_json::Map<_, _> =
                serde_saphyr::from_str(&text).map_err(|error| in_file(error.to_string()))?;
            options = options.kubelet(fields.into());
        }
        if self.scheduler {
            options = options.scheduler();
        }
        if self.controllers {
            options = options.controllers();
        }
        if self.fake_nodes.is_some() {
            options = options.fake_kubelets();
        }
        Ok(options)
    }

    fn run(&self) -> io::Result<ExitCode> {
        run_program(self.options()?, |bed| {
            let nodes =
                (0..self.fake_nodes.unwrap_or(0)).map(|index| fake_node(&format!("fake-{index}")));
            bed.create_all(&nodes.collect::<Vec<_>>());
            let status = self.run_command(bed)?;
            Ok(status
                .code()
                .map_or(ExitCode::FAILURE, |code| ExitCode::from(code as u8)))
        })
    }

    fn run_command(&self, bed: &Bed) -> io::Result<ExitStatus> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let listen = |kind| runtime.block_on(async { signal(kind) });
        let (mut announce, mut cancel) = (
            listen(SignalKind::user_defined1())?,
            listen(SignalKind::user_defined2())?,
        );

        let program = &self.command[0];
        let child = Command::new(program)
            .args(&self.command[1..])
            .env("TESTBED_PID", process::id().to_string())
            .spawn();
        let mut child =
            child.map_err(|error| io::Error::other(format!("{}: {error}", program.display())))?;
        let mut ended = runtime.spawn_blocking(move || child.wait());
        loop {
            // `Logind` blocks, so it is called outside the runtime.
            let event = runtime.block_on(async {
                tokio::select! {
                    status = &mut ended => Event::Ended(status),
                    _ = announce.recv() => Event::Announce,
                    _ = cancel.recv() => Event::Cancel,
                }
            });
            match event {
                Event::Ended(status) => return status?,
                Event::Announce => bed.logind().announce_shutdown(),
                Event::Cancel => bed.logind().cancel_shutdown(),
            };
        }
    }
}

enum Event {
    Ended(Result<io::Result<ExitStatus>, JoinError>),
    Announce,
    Cancel,
}

fn main() -> ExitCode {
    Arguments::parse().run().unwrap_or_else(|error| {
        eprintln!("testbed: {error}");
        ExitCode::from(2)
    })
}
