//! `winddown plan roll`

use anyhow::Result;
use winddown_cluster::{Connection, read::Wants};
use winddown_core::{
    model::{LONGEST_SECONDS, Snapshot, Timestamp, duration::GoDuration},
    plan::drain::{self, DrainPlan, DrainRequest, RollRequest},
    roll::Members,
};

use super::drain::DrainFlags;
use crate::{Answer, input::InputFlags, output::OutputFlags};

#[derive(clap::Args)]
#[command(args_override_self = true)]
pub struct Args {
    #[command(flatten)]
    drain: DrainFlags,
    #[command(flatten)]
    estimates: Estimates,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    input: InputFlags,
}

/// What the plan of a roll has to be told.
#[derive(clap::Args)]
pub struct Estimates {
    /// How long the command takes for one node, until that node is Ready again
    #[arg(
        long,
        value_name = "DURATION",
        default_value = "1m",
        help_heading = "Plan"
    )]
    exec_takes: GoDuration,
    /// How long a replacement takes to become Ready
    #[arg(long, value_name = "DURATION", default_value_t = GoDuration::from_seconds(drain::DEFAULT_READY_SECONDS), help_heading = "Plan")]
    ready_after: GoDuration,
}

impl Estimates {
    pub fn request(&self, flags: &DrainFlags) -> Result<DrainRequest> {
        let seconds = |it: GoDuration| it.seconds().clamp(0, LONGEST_SECONDS);
        let roll = RollRequest {
            exec_seconds: seconds(self.exec_takes),
            is_proven: false,
        };
        Ok(DrainRequest {
            ready_seconds: seconds(self.ready_after),
            strict: flags.strict,
            now: Some(Timestamp::now()),
            ..DrainRequest::of_roll(flags.roll_options()?, roll)
        })
    }
}

pub fn run(args: Args, connection: &Connection) -> Result<Answer> {
    let request = args.estimates.request(&args.drain)?;
    let wants = Wants {
        nodes: args.drain.nodes.clone(),
        ..Wants::of_drain(request.outages())
    };
    let settings = args.drain.settings.read()?;
    let snapshot = args.input.load(connection, &wants)?;
    snapshot.operators = settings.operators;
    let plan = plan(snapshot, &args.drain, request)?;
    args.output
        .print_drain_plan(&plan, winddown_report::drain::write)?;
    Ok(plan.answer.verdict.into())
}

/// Of a roll that has begun, it plans the rest.
pub fn plan(
    snapshot: &Snapshot,
    flags: &DrainFlags,
    mut request: DrainRequest,
) -> Result<DrainPlan> {
    let members = Members::of(
        &flags.choice(),
        &Vec::from_iter(&snapshot.nodes),
        Timestamp::now(),
    )?;
    request
        .roll
        .iter_mut()
        .for_each(|it| it.is_proven = !members.done.is_empty());
    let nodes: Vec<_> = members
        .to_roll
        .iter()
        .filter_map(|it| snapshot.node(it))
        .collect();
    let mut plan = drain::plan(snapshot, &nodes, &request);
    if !members.done.is_empty() {
        let done = winddown_core::wording::some_of(&members.done);
        plan.assumptions.push(format!(
            "A roll of these nodes has begun, and is done with {done}."
        ));
    }
    Ok(plan)
}
