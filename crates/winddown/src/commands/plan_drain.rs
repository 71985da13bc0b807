//! `winddown plan drain`

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use winddown_cluster::{Connection, read::Wants};
use winddown_core::{
    drainer::Drainer,
    model::{KubeletDocument, LONGEST_SECONDS, Timestamp, duration::GoDuration},
    plan::drain::{self, DrainRequest},
    surge::OutagePolicy,
};

use super::drain::DrainFlags;
use crate::{Answer, input::InputFlags, output::OutputFlags};

#[derive(clap::Args)]
#[command(args_override_self = true)]
pub struct Args {
    #[command(flatten)]
    drain: DrainFlags,
    /// The tool that drains
    #[arg(long, value_name = "TOOL", default_value = "winddown", value_parser = drainer_parser(), help_heading = "Plan")]
    drainer: Drainer,
    /// Plan a roll: each node is cordoned only in its turn, and takes pods again once drained
    #[arg(long, help_heading = "Plan")]
    rolling: bool,
    /// How long a replacement takes to become Ready
    #[arg(long, value_name = "DURATION", default_value_t = GoDuration::from_seconds(drain::DEFAULT_READY_SECONDS), help_heading = "Plan")]
    ready_after: GoDuration,
    /// The configuration of `winddown controller`, for NodePools with its annotations
    #[arg(long, value_name = "FILE", help_heading = "Plan")]
    controller_config: Option<PathBuf>,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    input: InputFlags,
}

fn drainer_parser() -> impl TypedValueParser<Value = Drainer> {
    let named = |name: String| {
        Drainer::ALL
            .into_iter()
            .find(|it| it.name() == name)
            .ok_or("unknown drainer")
    };
    PossibleValuesParser::new(Drainer::ALL.map(Drainer::name)).try_map(named)
}

pub fn run(args: Args, connection: &Connection) -> Result<Answer> {
    let options = args.drain.options()?;
    let is_timed =
        options.priority_phases.is_some() || options.termination_grace_period > GoDuration::ZERO;
    if is_timed && args.drainer != Drainer::Winddown {
        bail!(
            "{} has no flags for phases or a deadline; leave them out, or use --drainer winddown",
            args.drainer.name()
        );
    }
    if options.outages == OutagePolicy::Refuse && args.drainer != Drainer::Winddown {
        bail!(
            "under the controller, {} can avoid outages but not refuse them; use --outages avoid",
            args.drainer.name()
        );
    }
    let controller = winddown_input::read_controller_config(args.controller_config.as_deref())?;
    let mut wants = Wants {
        nodes: args.drain.nodes.clone(),
        ..Wants::of_drain(options.outages.max(controller.outages))
    };
    if args.drainer != Drainer::Winddown {
        wants.documents = vec![KubeletDocument::Configz, KubeletDocument::Pods];
    }
    let settings = args.drain.settings.read()?;
    let snapshot = args.input.load(connection, &wants)?;
    snapshot.operators = settings.operators;
    let nodes = args.drain.select_nodes(snapshot)?;
    let ready_seconds = args.ready_after.seconds().clamp(0, LONGEST_SECONDS);
    let plan = drain::plan(
        snapshot,
        &nodes,
        &DrainRequest {
            options,
            drainer: args.drainer,
            rolling: args.rolling,
            roll: None,
            ready_seconds,
            controller,
            strict: args.drain.strict,
            now: Some(Timestamp::now()),
        },
    );
    args.output
        .print_drain_plan(&plan, winddown_report::drain::write)?;
    Ok(plan.answer.verdict.into())
}
