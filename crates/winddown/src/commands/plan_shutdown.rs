//! `winddown plan shutdown`

use std::path::PathBuf;

use anyhow::Result;
use winddown_cluster::{Connection, read::Wants};
use winddown_core::{
    model::KubeletDocument,
    plan::{agent, shutdown},
    rules,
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
    /// Plan what `winddown agent` does with this configuration, rather than what the kubelet does
    #[arg(long, value_name = "FILE")]
    agent_config: Option<PathBuf>,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    input: InputFlags,
}

pub fn run(args: Args, connection: &Connection) -> Result<Answer> {
    let agent_config = args
        .agent_config
        .as_deref()
        .map(winddown_agent::config::read)
        .transpose()?;
    let wants = Wants::of_nodes(
        &args.nodes,
        &[KubeletDocument::Configz, KubeletDocument::Pods],
    );
    let snapshot = args.input.load(connection, &wants)?;
    let nodes = snapshot.select_nodes(&args.nodes)?;
    require_valid_kubelets(&nodes)?;
    let mut plan = match &agent_config {
        Some(config) => agent::plan(snapshot, &nodes, config),
        None => shutdown::plan(snapshot, &nodes),
    };
    shutdown::add_dependencies(&mut plan, snapshot);
    // The rules are about what a kubelet does.
    let left_to_kubelet = |node: &&_| {
        agent_config
            .as_ref()
            .is_none_or(|config| !config.owns_shutdown_of(node))
    };
    plan.findings = rules::for_shutdown(
        snapshot,
        &nodes
            .into_iter()
            .filter(left_to_kubelet)
            .collect::<Vec<_>>(),
    );
    args.output
        .print_plan(&plan, winddown_report::shutdown::write)?;
    Ok(Answer::Yes)
}
