//! `winddown plan shutdown`

use anyhow::Result;
use winddown_core::{model::KubeletDocument, plan::shutdown, rules};
use winddown_input::live::{Connection, Wants};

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
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    input: InputFlags,
}

pub fn run(args: Args, connection: &Connection) -> Result<Answer> {
    let wants = Wants::of_nodes(&args.nodes, &[KubeletDocument::Configz, KubeletDocument::Pods]);
    let snapshot = args.input.load(connection, &wants)?;
    let nodes = snapshot.select_nodes(&args.nodes)?;
    require_valid_kubelets(&nodes)?;
    let mut plan = shutdown::plan(snapshot, &nodes);
    shutdown::add_dependencies(&mut plan, snapshot);
    plan.findings = rules::for_shutdown(snapshot, &nodes);
    args.output.print_plan(&plan, winddown_report::shutdown::write)?;
    Ok(Answer::Yes)
}
