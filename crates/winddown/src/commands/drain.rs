//! `winddown drain`

mod flags;
mod progress;

use std::{io, process, time::Duration};

use anyhow::{Context, Result};
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
pub use flags::DrainFlags;
use tokio::time::{Instant, sleep};
use winddown_cluster::{Clock, Cluster, Connection, read::Wants, serve::StopSignals};
use winddown_core::{
    drainer::DrainOptions,
    model::{Assumption, Snapshot, duration::GoDuration},
    plan::drain::{DrainRequest, plan},
    stop::{DryRun, RunOutcome},
};
use winddown_drain::Drain;
use winddown_input::{Loader, Options};
use winddown_report::drain_run;

use crate::{
    Answer,
    cluster_flags::kubectl,
    input::read_cluster,
    output::{Format, OutputFlags},
    settings::Settings,
    switch::Switch,
};

/// Before it refuses for a reason that could pass, the cluster is read again for this long.
const LOOK_AGAIN_FOR: Duration = Duration::from_secs(5);
const LOOK_EVERY: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
#[command(args_override_self = true)]
pub struct Args {
    #[command(flatten)]
    drain: DrainFlags,
    /// Change nothing: `client` only plans, `server` also has each request checked
    #[arg(long, value_name = "MODE", num_args = 0..=1, require_equals = true)]
    #[arg(default_value = "none", default_missing_value = "client", value_parser = dry_run_parser())]
    dry_run: DryRun,
    /// Go ahead even if the plan says that the drain cannot end; no budget is passed
    #[arg(long, switch = ())]
    ignore_blockers: bool,
    /// Warn of a pod that has been held up for this long
    #[arg(
        long,
        value_name = "DURATION",
        default_value = "30s",
        hide_short_help = true
    )]
    stall_warning_after: GoDuration,
    /// The page size when a node's pods are listed; 0 is no paging
    #[arg(long, value_name = "N", default_value_t = 500, hide_short_help = true)]
    chunk_size: u32,
    /// Nodes have no namespace, but kubectl accepts one
    #[arg(short = 'n', long = "namespace", hide = true)]
    _namespace: Option<String>,
    #[command(flatten)]
    output: OutputFlags,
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
    let last_look = Instant::now() + LOOK_AGAIN_FOR;
    let (snapshot, plan, is_refused) = loop {
        let snapshot = read_snapshot(&cluster, &settings).await?;
        let plan = plan(&snapshot, &args.drain.select_nodes(&snapshot)?, &request);
        let is_refused = plan.answer.prevents_start(request.strict) && !args.ignore_blockers;
        if !is_refused || !plan.answer.could_pass() || Instant::now() >= last_look {
            break (snapshot, plan, is_refused);
        }
        sleep(LOOK_EVERY).await;
    };
    let nodes = args.drain.select_nodes(&snapshot)?;
    let screen = progress::Screen::new(
        args.output.format == Format::Text,
        args.dry_run,
        nodes.len(),
    );
    if is_refused {
        args.output
            .print_drain_plan(&plan, winddown_report::drain::write_reasons)?;
        screen.tell(|page| drain_run::write_refusal(page, &plan));
        return Ok(Answer::No);
    }
    screen
        .tell(|page| drain_run::write_forewarnings(page, &plan, &snapshot.assumption_sentences()));

    let options = DrainOptions {
        out_of_turn: plan.answer.out_of_turn,
        ..request.options
    };
    let drain = Drain {
        cluster: &cluster,
        clock: Clock::steady(),
        snapshot: &snapshot,
        options: &options,
        dry_run: args.dry_run,
        page_size: args.chunk_size,
        stall_after: args.stall_warning_after.unsigned(),
        report: &|node, progress| screen.show(node, progress),
    };
    let mut record = drain
        .run(&nodes, interruption().context("cannot listen for signals")?)
        .await;
    record.assumptions = snapshot.assumption_sentences();
    if args.output.format != Format::Text {
        args.output.print_drain_record(&record)?;
    }
    screen.tell(|page| drain_run::write_outages(page, &record));
    if record.answer.outcome == RunOutcome::Drained {
        return Ok(Answer::Yes);
    }
    screen.tell(|page| drain_run::write_way_on(page, &record, &kubectl(connection)));
    Ok(Answer::No)
}

async fn read_snapshot(cluster: &Cluster, settings: &Settings) -> Result<Snapshot> {
    let mut loader = Loader::default();
    read_cluster(&mut loader, cluster, &Wants::all_objects()).await?;
    let mut snapshot = loader.into_snapshot(&Options::default())?;
    // This command has no such flag, and a node that has not told its version runs no pods.
    snapshot
        .assumptions
        .retain(|it| *it != Assumption::NewestVersion);
    snapshot.operators.clone_from(&settings.operators);
    Ok(snapshot)
}

/// Resolves at the first SIGINT or SIGTERM. The second ends the process.
fn interruption() -> io::Result<impl Future<Output = ()> + Send> {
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
