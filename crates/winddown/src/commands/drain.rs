//! `winddown drain`

mod flags;
mod progress;

use std::{io, process};

use anyhow::{Context, Result};
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
pub use flags::{DrainFlags, positive};
use winddown_cluster::{Clock, Connection, serve::StopSignals};
use winddown_core::{
    model::duration::GoDuration,
    plan::drain::DrainRequest,
    stop::{DryRun, RunOutcome},
    surge::OutagePolicy,
};
use winddown_drain::{Drain, Planned, Preflight, put_back_released};
use winddown_report::drain_run;

use crate::{
    Answer,
    cluster_flags::kubectl,
    input::read_progress,
    output::{Format, OutputFlags},
    switch::Switch,
};

#[derive(clap::Args)]
#[command(args_override_self = true)]
pub struct Args {
    #[command(flatten)]
    drain: DrainFlags,
    #[command(flatten)]
    run: RunFlags,
    #[command(flatten)]
    output: OutputFlags,
}

/// The flags of `drain` and `roll` that their plans lack.
#[derive(clap::Args)]
pub struct RunFlags {
    /// Change nothing: `client` only plans, `server` also has each request checked
    #[arg(long, value_name = "MODE", num_args = 0..=1, require_equals = true)]
    #[arg(default_value = "none", default_missing_value = "client", value_parser = dry_run_parser())]
    pub dry_run: DryRun,
    /// Go ahead even if the plan says that the drain cannot end; no budget is passed
    #[arg(long, switch = ())]
    pub ignore_blockers: bool,
    /// Warn of a pod that has been held up for this long
    #[arg(
        long,
        value_name = "DURATION",
        default_value = "30s",
        hide_short_help = true
    )]
    pub stall_warning_after: GoDuration,
    /// The page size when a node's pods are listed; 0 is no paging
    #[arg(long, value_name = "N", default_value_t = 500, hide_short_help = true)]
    pub chunk_size: u32,
    /// Nodes have no namespace, but kubectl accepts one
    #[arg(short = 'n', long = "namespace", hide = true)]
    _namespace: Option<String>,
}

fn dry_run_parser() -> impl TypedValueParser<Value = DryRun> {
    // kubectl still takes the values from when this was a switch.
    let old = ["true", "false"].map(|it| PossibleValue::new(it).hide(true));
    let modes = ["none", "client", "server"].map(PossibleValue::new);
    PossibleValuesParser::new(modes.into_iter().chain(old)).map(|mode| match mode.as_str() {
        "client" | "true" => DryRun::Client,
        "server" => DryRun::Server,
        _ => DryRun::None,
    })
}

pub fn run(args: Args, connection: &Connection) -> Result<Answer> {
    tokio::runtime::Runtime::new()?.block_on(drain(args, connection))
}

async fn drain(args: Args, connection: &Connection) -> Result<Answer> {
    let request = DrainRequest {
        strict: args.drain.strict,
        ..DrainRequest::new(args.drain.options()?)
    };
    let settings = args.drain.settings.read()?;
    // One client serves the plan and the drain, so a switch of context meanwhile cannot part them.
    let cluster = connection.connect().await?;
    let Planned {
        snapshot,
        plan,
        is_refused,
    } = {
        let preflight = Preflight {
            cluster: &cluster,
            request: &request,
            operators: &settings.operators,
            ignore_blockers: args.run.ignore_blockers,
            progress: &read_progress(),
        };
        preflight
            .plan(|snapshot| args.drain.select_nodes(snapshot))
            .await?
    };
    let nodes = args.drain.select_nodes(&snapshot)?;
    let screen = progress::Screen::new(
        args.output.format == Format::Text,
        args.run.dry_run,
        nodes.len(),
    );
    if is_refused {
        args.output
            .print_drain_plan(&plan, winddown_report::drain::write_reasons)?;
        screen.tell(|page| drain_run::write_refusal(page, &plan));
        if args.run.dry_run == DryRun::None && request.outages() != OutagePolicy::Allow {
            for pod in put_back_released(&cluster, &snapshot, &nodes).await? {
                let text = format!(
                    "{} was left by an earlier run, and is back in its ReplicaSet",
                    pod.key()
                );
                screen.tell(|page| drain_run::write_warning(page, &text));
            }
        }
        return Ok(Answer::No);
    }
    screen
        .tell(|page| drain_run::write_forewarnings(page, &plan, &snapshot.assumption_sentences()));

    let options = plan.answer.guide(&request.options);
    let drain = Drain {
        cluster: &cluster,
        clock: Clock::steady(),
        snapshot: &snapshot,
        options: &options,
        dry_run: args.run.dry_run,
        page_size: args.run.chunk_size,
        stall_after: args.run.stall_warning_after.unsigned(),
        report: &|node, progress| screen.show(node, progress),
    };
    let mut record = drain
        .run(&nodes, interruption().context("cannot listen for signals")?)
        .await;
    record.assumptions = snapshot.assumption_sentences();
    if args.output.format != Format::Text {
        args.output.print_drain_record(&record)?;
    }
    screen.tell(|page| drain_run::write_outages(page, &record.answer.outages));
    if record.answer.outcome == RunOutcome::Drained {
        return Ok(Answer::Yes);
    }
    screen.tell(|page| drain_run::write_way_on(page, &record, &kubectl(connection)));
    Ok(Answer::No)
}

/// Resolves at the first SIGINT or SIGTERM. The second ends the process.
pub fn interruption() -> io::Result<impl Future<Output = ()> + Send> {
    let mut signals = StopSignals::listen()?;
    let (sender, first) = tokio::sync::oneshot::channel();
    tokio::spawn(async move {
        signals.next().await;
        _ = sender.send(());
        signals.next().await;
        process::exit(1);
    });
    Ok(async { _ = first.await })
}
