//! What a drain would do, before anything changes.
//!
//! A drainer's [`script`](drainers) says which pods it takes and in which order. The [`simulation`]
//! runs that through `stop::step` against a model of the Eviction API, the workload [`controllers`]
//! and the scheduler. When no pod can go, [`stalls`] lets happen what needs no one's help: a pod
//! starts, a rollout goes on, an operator reacts. Only what is stuck after that blocks, and only if
//! [`trials`] finds no order of events in which it does not.

mod answer;
mod blockers;
mod causes;
mod controllers;
mod doubts;
mod drainers;
mod evictions;
mod families;
mod luck;
mod motion;
mod new_nodes;
mod operators;
mod outages;
mod pdb_state;
mod recovery;
mod replacements;
mod request;
mod simulated_node;
mod simulation;
mod stalls;
mod surges;
mod survey;
mod trials;
mod waves;

use std::collections::BTreeSet;

use rayon::prelude::*;

pub use answer::*;
pub use blockers::{Blocker, BlockerClass};
pub use outages::{Outage, WorkloadOutage};
pub use replacements::PendingPod;
pub use request::{DEFAULT_READY_SECONDS, DrainRequest, RollRequest};
pub use survey::{NodeVerdict, survey};

use self::{
    families::Families,
    luck::Luck,
    motion::Motion,
    recovery::Outlook,
    simulation::{Setting, Simulation},
};
use super::{Cause, Plan};
use crate::{
    model::{Node, Snapshot, Text},
    surge::Limits,
};

pub fn plan(snapshot: &Snapshot, nodes: &[&Node], request: &DrainRequest) -> DrainPlan {
    let families = &Families::new(snapshot);
    let setting = Setting {
        outlook: Outlook::new(snapshot, request.now),
        selected: nodes,
        families,
        limits: &Limits::new(snapshot),
        motion: &Motion::new(snapshot, families),
        service_selectors: &outages::service_selectors(snapshot),
    };
    let simulation = Simulation::run(setting, request, Luck::default());
    let mut reordered = request.clone();
    reordered.options.out_of_turn = simulation.families_out_of_turn();
    match reordered.options.out_of_turn.is_empty() {
        true => conclude(simulation),
        false => conclude(Simulation::run(setting, &reordered, Luck::default())),
    }
}

fn conclude(mut simulation: Simulation) -> DrainPlan {
    let (snapshot, request) = (simulation.snapshot, simulation.request);
    let mut blockers = simulation.all_blockers();
    // A budget's arithmetic is no proof while a number in it is unknown.
    let is_unproven = simulation.unknown_values().next().is_some();
    blockers
        .iter_mut()
        .filter(|it| !it.budgets.is_empty())
        .for_each(|it| it.uncertain |= is_unproven);
    let (race, doubts) = (simulation.doubt_by_luck(&mut blockers), simulation.doubts());
    let mut assumptions = std::mem::take(&mut simulation.assumptions);
    assumptions.extend(
        simulation
            .notes()
            .chain(doubts.iter().map(|it| it.message.clone())),
    );

    let mut unknowns: Vec<Unknown> = simulation
        .unseen_budgets()
        .into_iter()
        .chain(simulation.unknown_values())
        .chain(race)
        .collect();
    if request.strict {
        unknowns.extend(doubts.into_iter().chain(simulation.stated_doubts()));
    }
    let is_all_unknown = !unknowns.is_empty();
    let is_open = |it: &&Blocker| match it.class.blocks() {
        // Otherwise the doubt has been told already.
        true => it.uncertain && !is_all_unknown,
        false => it.uncertain || request.strict,
    };
    unknowns.extend(blockers.iter().filter(is_open).map(Unknown::of));
    let blocked: BTreeSet<&Text> = blockers
        .iter()
        .filter(|it| it.blocks())
        .map(|it| &it.node)
        .collect();
    let open: BTreeSet<&Text> = blockers.iter().filter(is_open).map(|it| &it.node).collect();

    let surges = simulation.planned_surges();
    let roll = simulation.planned_roll();
    let (plans, oddities): (_, Vec<_>) = (simulation.nodes.par_drain(..))
        .map(|drain| {
            let name = &drain.node.meta.name;
            let verdict = Verdict::of(
                blocked.contains(name),
                is_all_unknown || open.contains(name),
            );
            drain.into_plan(verdict, snapshot, request.drainer)
        })
        .unzip();
    assumptions.extend(oddities.into_iter().flatten());
    let webhooks = doubts::eviction_webhooks(snapshot).into_iter();
    let answer = Drain {
        drainer: request.drainer,
        verdict: Verdict::of(!blocked.is_empty(), !unknowns.is_empty()),
        duration_seconds: simulation.now / 1000,
        blockers,
        unknowns,
        pending: simulation.replacements.pending_pods(),
        outages: simulation.outages.of_services(),
        workload_outages: simulation.outages.of_workloads(),
        lost_jobs: simulation.outages.lost_jobs(),
        out_of_turn: request.options.out_of_turn.clone(),
        surges,
        crowded_out: simulation.outages.crowded_out.clone(),
        roll,
        webhooks: webhooks
            .filter(|_| !request.options.disable_eviction)
            .collect(),
    };
    let assumptions = snapshot
        .assumption_sentences()
        .into_iter()
        .chain(assumptions);
    let cause = if request.roll.is_some() {
        Cause::Roll
    } else {
        Cause::Drain
    };
    Plan::new(cause, answer, plans, assumptions.collect())
}
