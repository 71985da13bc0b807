//! `winddown plan eviction`

use anyhow::Result;
use winddown_cluster::{Connection, read::Wants};
use winddown_core::{
    model::{KubeletDocument, kubelet::Signal},
    plan::eviction,
};

use crate::{
    Answer,
    input::{InputFlags, require_valid_kubelets},
    output::OutputFlags,
};

#[derive(clap::Args)]
pub struct Args {
    /// The nodes to plan [default: every node]
    #[arg(value_name = "NODE")]
    nodes: Vec<String>,
    /// What runs short: memory.available, allocatableMemory.available, pid.available, or nodefs,
    /// imagefs or containerfs with .available or .inodesFree
    #[arg(long, default_value_t = Signal::Memory)]
    signal: Signal,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    input: InputFlags,
}

pub fn run(args: Args, connection: &Connection) -> Result<Answer> {
    let documents = [
        KubeletDocument::Configz,
        KubeletDocument::Pods,
        KubeletDocument::Stats,
    ];
    let wants = Wants {
        kinds: Vec::new(),
        ..Wants::of_nodes(&args.nodes, &documents)
    };
    let snapshot = args.input.load(connection, &wants)?;
    let nodes = snapshot.select_nodes(&args.nodes)?;
    require_valid_kubelets(&nodes)?;
    args.output.print_plan(
        &eviction::plan(snapshot, &nodes, args.signal),
        winddown_report::eviction::write,
    )?;
    Ok(Answer::Yes)
}
