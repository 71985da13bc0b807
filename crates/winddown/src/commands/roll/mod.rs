//! `winddown roll`

mod command;
mod progress;

use std::{
    fs::File,
    io::BufWriter,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use winddown_cluster::{Clock, Connection};
use winddown_core::{
    model::duration::GoDuration,
    roll::{RollOutcome, RollRecord},
    stop::DryRun,
};
use winddown_drain::{
    Preflight,
    roll::{Aborted, Roll, RollEnd, RollError},
};
use winddown_report::{BAD, PLAIN, Page, drain, drain_run, roll};

use self::{command::Shell, progress::Screen};
use super::{
    drain::{DrainFlags, RunFlags, interruption, positive},
    plan_roll::{self, Estimates},
};
use crate::{
    Answer,
    output::{Format, OutputFlags, Summary, print_json, to_stdout},
    switch::Switch,
};

const EXEC_TIMEOUT: Duration = Duration::from_secs(3600);
const NODE_TIMEOUT: Duration = Duration::from_secs(1800);
const RECOVERY_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(clap::Args)]
#[command(args_override_self = true)]
pub struct Args {
    /// Run this through `sh -c` for each drained node, whose name is in $WINDDOWN_NODE
    #[arg(long, value_name = "COMMAND", required_unless_present = "abort")]
    exec: Option<String>,
    /// After the command, wait until the node has a new boot ID
    #[arg(long, switch = ())]
    expect_reboot: bool,
    /// Write an HTML page of what happened
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Remove the cordons, annotations, taints and extra pods of an unfinished roll
    #[arg(long)]
    abort: bool,
    /// How long the command may take [default: --timeout, else 1h]
    #[arg(long, value_name = "DURATION", value_parser = positive)]
    exec_timeout: Option<GoDuration>,
    /// How long a node may take to come back [default: --timeout, else 30m]
    #[arg(long, value_name = "DURATION", value_parser = positive)]
    node_timeout: Option<GoDuration>,
    #[command(flatten)]
    drain: DrainFlags,
    #[command(flatten)]
    run: RunFlags,
    #[command(flatten)]
    estimates: Estimates,
    #[command(flatten)]
    output: OutputFlags,
}

pub fn run(args: Args, connection: &Connection) -> Result<Answer> {
    tokio::runtime::Runtime::new()?.block_on(roll(args, connection))
}

async fn roll(args: Args, connection: &Connection) -> Result<Answer> {
    let (request, settings) = (
        args.estimates.request(&args.drain)?,
        args.drain.settings.read()?,
    );
    let (script, is_dry_run) = (
        args.exec.as_deref().unwrap_or_default(),
        args.run.dry_run != DryRun::None,
    );
    if args.abort && is_dry_run {
        bail!("--abort has no dry run; `winddown check` shows what a roll has left");
    } else if script.trim().is_empty() && !args.abort {
        bail!("--exec is empty; to move the pods and nothing else, write --exec true");
    }
    args.report.as_deref().map(check_writable).transpose()?;
    let cluster = connection.connect().await?;
    let preflight = Preflight {
        cluster: &cluster,
        request: &request,
        operators: &settings.operators,
        ignore_blockers: args.run.ignore_blockers,
        progress: &|_| {},
    };
    if is_dry_run {
        let plan = plan_roll::plan(&preflight.read().await?, &args.drain, request.clone())?;
        args.output.print_drain_plan(&plan, drain::write)?;
        return Ok(plan.answer.verdict.into());
    }
    let screen = &Screen::new(args.output.format == Format::Text);
    let limit = |own: Option<GoDuration>, default| {
        let mut given = own.into_iter().chain([request.options.timeout]);
        given
            .find(|it| *it > GoDuration::ZERO)
            .map_or(default, GoDuration::unsigned)
    };
    let roll = Roll {
        preflight,
        clock: Clock::steady(),
        choice: &args.drain.choice(),
        command: &Shell { script, screen },
        expects_reboot: args.expect_reboot,
        exec_timeout: limit(args.exec_timeout, EXEC_TIMEOUT),
        node_timeout: limit(args.node_timeout, NODE_TIMEOUT),
        recovery_timeout: limit(Some(request.options.ready_timeout), RECOVERY_TIMEOUT),
        page_size: args.run.chunk_size,
        stall_after: args.run.stall_warning_after.unsigned(),
        report: &|event| screen.show(event),
    };
    let end = if args.abort {
        roll.abort()
            .await
            .map(|aborted| tell_aborted(&args, screen, &aborted))
    } else {
        let interrupt = interruption().context("cannot listen for signals")?;
        let end = roll.run(interrupt).await;
        screen.close();
        end.map(|end| tell_end(&args, screen, end))
    };
    match end {
        Err(error @ RollError::Busy(_)) => {
            screen.tell(|page| page.line([(BAD, "error"), (PLAIN, &format!(": {error}"))]));
            Ok(Answer::No)
        }
        Err(RollError::Input(error)) => Err(error.into()),
        end => end?,
    }
}

/// Better now than after a night's work.
fn check_writable(path: &Path) -> Result<()> {
    let existed = path.exists();
    let opened = File::options().append(true).create(true).open(path);
    let tidied = opened.and_then(|_| {
        if existed {
            Ok(())
        } else {
            std::fs::remove_file(path)
        }
    });
    tidied.with_context(|| format!("cannot write {}", path.display()))
}

fn tell_aborted(args: &Args, screen: &Screen, Aborted { nodes, pods }: &Aborted) -> Result<Answer> {
    if args.output.format == Format::Json {
        print_json(
            &serde_json::json!({"schemaVersion": winddown_core::plan::SCHEMA_VERSION, "nodes": nodes, "pods": pods}),
        )?;
    }
    screen.result(|page| {
        pods.iter()
            .for_each(|it| page.line([(PLAIN, format!("{it} is back in its ReplicaSet"))]));
        nodes
            .iter()
            .for_each(|it| page.line([(PLAIN, format!("node/{it} is no longer part of a roll"))]));
        if nodes.len() + pods.len() == 0 {
            page.line([(PLAIN, "no roll has left anything on these nodes")]);
        }
    });
    Ok(Answer::Yes)
}

fn tell_end(args: &Args, screen: &Screen, end: RollEnd) -> Result<Answer> {
    let record = match end {
        RollEnd::Ran(record) => record,
        RollEnd::Refused(plan) => {
            args.output.print_drain_plan(&plan, drain::write_reasons)?;
            screen.tell(|page| drain_run::write_refusal(page, &plan));
            return Ok(Answer::No);
        }
    };
    screen.result(|page| roll::write_summary(page, &record));
    screen.tell(|page| roll::write_aftermath(page, &record));
    let reported = args
        .report
        .as_deref()
        .map(|path| write_report(path, &record))
        .transpose();
    match args.output.format {
        Format::Text => {}
        Format::Html => to_stdout(|out| roll::write_html(out, &record))?,
        _ => {
            let summary = Summary {
                title: &roll::title(&record),
                findings: &[],
                assumptions: &record.assumptions,
            };
            args.output
                .print(summary, &record, |_: &mut Page| {}, || ())?;
        }
    }
    reported?;
    Ok(if record.answer.outcome == RollOutcome::Rolled {
        Answer::Yes
    } else {
        Answer::No
    })
}

fn write_report(path: &Path, record: &RollRecord) -> Result<()> {
    let written = File::create(path).map(BufWriter::new).and_then(|mut file| {
        roll::write_html(&mut file, record)?;
        std::io::Write::flush(&mut file)
    });
    written.with_context(|| format!("cannot write {}", path.display()))
}
