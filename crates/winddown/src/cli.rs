//! The commands, and the flags that all of them take.

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use winddown_cluster::Connection;

use crate::{Answer, cluster_flags::ClusterFlags, commands::*};

/// Predicts, checks and carries out the ways Kubernetes stops pods
#[derive(Parser)]
#[command(name = "winddown", version, max_term_width = 100, after_help = AFTER_HELP)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    cluster: ClusterFlags,
}

const AFTER_HELP: &str = "\
Try it without a cluster:  winddown plan shutdown --example single-node

Exit codes: 0 answered or done, 1 the answer is no, 2 could not answer.";

#[derive(Subcommand)]
enum Command {
    /// Predict who is stopped when, and with how much grace; changes nothing
    #[command(subcommand)]
    Plan(Plan),
    /// Find what will go wrong when pods are stopped, and mend it
    Check(check::Args),
    /// Say what a rule of check finds, and why it matters
    Explain(explain::Args),
    /// Say why a pod stopped, or what the drain of a node waits for
    Why(why::Args),
    /// Show what happened in a shutdown or an eviction, from a kubelet's log or the agent's record
    Replay(replay::Args),
    /// Empty nodes in order; takes the flags of kubectl drain
    Drain(drain::Args),
    /// Drain each node, run a command for it and bring it back, with no outage
    Roll(roll::Args),
    /// Warn of undrainable nodes, record why pods stop, and give other drainers priority phases
    Controller(controller::Args),
    /// Choose kube-scheduler's victims by priority, or within budgets; runs until stopped
    Extender(extender::Args),
    /// Run on a node as root: stop its pods in order at shutdown, and evict with each pod's own
    /// grace
    Agent(agent::Args),
    /// Print what the plans read as one file for -f, without secrets
    Snapshot(snapshot::Args),
    /// Print a shell's completion script
    Completion(completions::Args),
    /// Write the manual pages to a folder
    #[command(hide = true)]
    Man(completions::ManArgs),
}

#[derive(Subcommand)]
enum Plan {
    /// What the kubelet does when the node powers off
    Shutdown(plan_shutdown::Args),
    /// What the kubelet does when the node runs short of memory, disk or processes
    Eviction(plan_eviction::Args),
    /// What the scheduler does for a pod that fits no node
    Preemption(plan_preemption::Args),
    /// Whether a drain would end, in which order, and how long it would take
    Drain(plan_drain::Args),
    /// Whether a roll would end, in which waves, and which outages remain
    Roll(plan_roll::Args),
}

impl Cli {
    pub fn run(self) -> Result<Answer> {
        let connection = &Connection::from(self.cluster);
        match self.command {
            Command::Plan(Plan::Shutdown(args)) => plan_shutdown::run(args, connection),
            Command::Plan(Plan::Eviction(args)) => plan_eviction::run(args, connection),
            Command::Plan(Plan::Preemption(args)) => plan_preemption::run(args, connection),
            Command::Controller(args) => controller::run(args, connection),
            Command::Extender(args) => extender::run(args, connection),
            Command::Drain(args) => drain::run(args, connection),
            Command::Plan(Plan::Drain(args)) => plan_drain::run(args, connection),
            Command::Roll(args) => roll::run(args, connection),
            Command::Plan(Plan::Roll(args)) => plan_roll::run(args, connection),
            Command::Agent(args) => agent::run(args, connection),
            Command::Check(args) => check::run(args, connection),
            Command::Why(args) => why::run(args, connection),
            Command::Explain(args) => explain::run(args),
            Command::Replay(args) => replay::run(args, connection),
            Command::Completion(args) => completions::run(args, Self::command()),
            Command::Man(args) => completions::write_man_pages(args, Self::command()),
            Command::Snapshot(args) => snapshot::run(args, connection),
        }
    }
}
