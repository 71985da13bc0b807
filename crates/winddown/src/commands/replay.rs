//! `winddown replay`

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use winddown_cluster::{Connection, read::Wants};
use winddown_core::{
    model::{Version, bare_node_name},
    plan::observed::{self, Context},
    rules,
};
use winddown_input::logs::Logs;

use crate::{
    Answer,
    input::InputFlags,
    output::{OutputFlags, Summary},
};

#[derive(clap::Args)]
#[command(after_help = "After a reboot:  journalctl -u kubelet -b -1 | winddown replay -")]
pub struct Args {
    /// A kubelet's log or an excerpt, a record of the agent, a folder of them, or - for standard
    /// input
    #[arg(value_name = "LOG", required = true)]
    logs: Vec<PathBuf>,
    /// The node that wrote the log [default: the one that the log names]
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    /// The kubelet's version [default: the one that the log or the cluster shows, else the newest
    /// known]
    #[arg(long, value_name = "X.Y[.Z]")]
    kubernetes_version: Option<Version>,
    #[command(flatten)]
    output: OutputFlags,
    /// The cluster, to show the prediction beside the event: a file or a folder; repeats
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    files: Vec<PathBuf>,
    /// The kubelet's manifest folder
    #[arg(long, value_name = "DIR", requires = "files")]
    static_pods: Option<PathBuf>,
}

pub fn run(args: Args, connection: &Connection) -> Result<Answer> {
    let Args {
        logs: paths,
        node,
        kubernetes_version,
        output,
        files,
        static_pods,
    } = args;
    let piped = paths
        .iter()
        .chain(&files)
        .filter(|path| *path == Path::new("-"));
    ensure!(
        piped.count() <= 1,
        "standard input can be read only once; save the log or the cluster to a file"
    );
    let mut logs = Logs::default();
    paths.iter().try_for_each(|path| logs.read_path(path))?;

    let input = InputFlags {
        files,
        static_pods,
        kubernetes_version,
        ..InputFlags::default()
    };
    let wants = Wants::of_nodes(node.as_slice(), &[]);
    let snapshot = if input.is_live() {
        None
    } else {
        Some(&*input.load(connection, &wants)?)
    };
    if let Some(snapshot) = snapshot {
        snapshot.select_nodes(node.as_slice())?;
    }
    let context = Context {
        snapshot,
        node: node.as_deref().map(bare_node_name),
        version: kubernetes_version,
    };
    let mut replay = observed::replay(&logs.log_files, context, rules::for_shutdown);
    replay.assumptions.extend(logs.assumptions);

    let summary = Summary {
        title: "Replay",
        findings: &replay.findings,
        assumptions: &replay.assumptions,
    };
    output.print(
        summary,
        &replay,
        |page| winddown_report::replay::write(page, &replay),
        || &replay,
    )?;
    Ok(Answer::Yes)
}
