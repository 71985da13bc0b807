//! One run of a roll, wave after wave.

use futures::{FutureExt, future::join_all};
use tokio::time::Instant;
use winddown_cluster::{Backoff, Election};
use winddown_core::{
    model::{Millis, Node, Snapshot, Text},
    plan::{
        NodePlan,
        drain::{self, DrainRequest, RollRequest},
    },
    roll::{
        Members, NodeRoll, Pace, RollMark, RollOutcome, RollStage, RolledNode, STEERING_TAINT,
        TimeSpan,
    },
    stop::DryRun,
    wording::some_of,
};
use winddown_input::InputError;

use super::{
    marks::Marks,
    setup::{Roll, RollEvent},
    turn::{Turn, Wave},
};
use crate::{
    live::Live,
    preflight::{Planned, Preflight},
    requests::Shared,
    setup::{Drain, Interrupt},
};

pub(super) struct Run<'a> {
    pub roll: &'a Roll<'a>,
    pub live: &'a Live,
    pub marks: Marks<'a>,
    pub lock: &'a Election,
    pub members: &'a Members,
    pub interrupt: Interrupt<'static>,
    pub start: Millis,
    /// Those of [`Members::to_roll`].
    pub nodes: Vec<RolledNode>,
    pub witnesses: Vec<Text>,
}

pub(super) fn waves_of(planned: &Planned) -> &[drain::Wave] {
    planned
        .plan
        .answer
        .roll
        .as_ref()
        .map_or(&[], |it| &it.waves)
}

pub(super) fn untouched(name: &Text, outcome: RollOutcome) -> RolledNode {
    let detail = NodeRoll {
        outcome,
        ..NodeRoll::default()
    };
    NodePlan {
        name: name.clone(),
        detail,
        phases: Vec::new(),
        spared: Vec::new(),
    }
}

impl Roll<'_> {
    /// For the nodes that are still there. One that is under way is finished whatever blocks the
    /// others, since its own absence may be the cause.
    pub(super) async fn plan(
        &self,
        names: &[Text],
        is_proven: bool,
        keep: impl Fn(&Node) -> bool,
    ) -> Result<Planned, InputError> {
        let request = self.preflight.request;
        let request = &DrainRequest {
            roll: request.roll.map(|it| RollRequest { is_proven, ..it }),
            ..request.clone()
        };
        let preflight = Preflight {
            request,
            ..self.preflight
        };
        let planning = preflight.plan(|snapshot: &Snapshot| {
            Ok::<_, InputError>(
                names
                    .iter()
                    .filter_map(|it| snapshot.node(it))
                    .filter(|it| keep(it))
                    .collect(),
            )
        });
        let mut planned = planning.await?;
        let is_begun = |name: &Text| {
            planned
                .snapshot
                .node(name)
                .and_then(RollMark::of)
                .is_some_and(|it| it.stage.is_under_way())
        };
        let mut blockers = planned.plan.answer.blockers.iter();
        let can_finish = names.iter().any(is_begun)
            && !blockers.any(|it| it.prevents_start() && is_begun(&it.node));
        planned.is_refused &= !can_finish;
        Ok(planned)
    }
}

impl Run<'_> {
    /// An error is a reason to stop that lies with no node.
    pub async fn roll_all(&mut self, first: &Planned) -> Result<(), String> {
        for wave in waves_of(first) {
            let (from, to) = (
                wave.start_seconds,
                wave.start_seconds + wave.duration_seconds,
            );
            let members = self
                .nodes
                .iter_mut()
                .filter(|it| wave.nodes.contains(&it.name));
            members
                .for_each(|it| it.detail.planned = Some(TimeSpan::between(from * 1000, to * 1000)));
        }
        let (mut pace, mut later, clock) = (Pace::default(), None, self.roll.clock);
        for number in 1.. {
            let planned: &Planned = later.as_ref().unwrap_or(first);
            self.note_vanished(planned);
            let Some(wave) = waves_of(planned).first() else {
                break;
            };
            let (of, seconds_left) = (
                number - 1 + waves_of(planned).len(),
                pace.estimate(planned.plan.answer.duration_seconds),
            );
            (self.roll.report)(RollEvent::Wave {
                number,
                of,
                nodes: &wave.nodes,
                seconds_left,
            });
            let began = clock.now();
            self.unless_interrupted(self.steer(planned, wave)).await?;
            let witness = self.unless_interrupted(self.mark_witness(planned)).await?;
            self.witnesses.extend(witness);
            if !self.roll_wave(planned, wave, number).await || self.waiting().is_empty() {
                break;
            }
            pace.note_wave(wave.duration_seconds, clock.now() - began);
            self.roll.preflight.cluster.forget_unused();
            later = Some(self.unless_interrupted(self.plan_again(first)).await?);
        }
        Ok(())
    }

    async fn unless_interrupted<T>(
        &self,
        work: impl Future<Output = Result<T, String>>,
    ) -> Result<T, String> {
        tokio::select! {
            biased;
            () = self.interrupt.clone() => Err("interrupted between two waves".into()),
            result = work => result,
        }
    }

    pub fn is_interrupted(&self) -> bool {
        self.interrupt.clone().now_or_never().is_some()
    }

    pub fn waiting(&self) -> Vec<Text> {
        let waiting = self
            .nodes
            .iter()
            .filter(|it| it.detail.outcome == RollOutcome::NotStarted);
        waiting.map(|it| it.name.clone()).collect()
    }

    /// An autoscaler may remove a node before its turn.
    fn note_vanished(&mut self, planned: &Planned) {
        let is_planned = |name: &Text| waves_of(planned).iter().any(|it| it.nodes.contains(name));
        for node in &mut self.nodes {
            if node.detail.outcome == RollOutcome::NotStarted && !is_planned(&node.name) {
                node.detail.outcome = RollOutcome::Gone;
                (self.roll.report)(RollEvent::Ended(node));
            }
        }
    }

    /// The last command may have restarted the API server, which then forbids lists for a moment.
    async fn plan_again(&self, first: &Planned) -> Result<Planned, String> {
        let (began, mut backoff, waiting) =
            (Instant::now(), Backoff::up_to_seconds(5), self.waiting());
        let is_member =
            |node: &Node| RollMark::of(node).is_some_and(|it| it.id == self.members.mark.id);
        let planned = loop {
            match self.roll.plan(&waiting, true, is_member).await {
                Ok(it)
                    if it.snapshot.assumptions.len() > first.snapshot.assumptions.len()
                        && backoff.failures < 4 => {}
                Ok(planned) => break planned,
                Err(error) if began.elapsed() >= self.roll.node_timeout => {
                    return Err(format!("cannot plan the next wave: {error}"));
                }
                Err(error) if backoff.failures == 0 => (self.roll.report)(RollEvent::Warning(
                    &format!("cannot plan the next wave yet: {error}"),
                )),
                Err(_) => {}
            }
            backoff.wait().await;
        };
        if planned.is_refused {
            (self.roll.report)(RollEvent::Blocked(&planned.plan));
            let blocking = planned.plan.answer.blockers.iter().filter(|it| it.blocks());
            return Err(match some_of(blocking.map(|it| &it.pod)) {
                pods if pods.is_empty() => {
                    "it is unknown whether the rest of the roll ends, and --strict is set".into()
                }
                pods => format!("the rest of the roll is now blocked by {pods}"),
            });
        }
        Ok(planned)
    }

    async fn steer(&self, planned: &Planned, wave: &drain::Wave) -> Result<(), String> {
        let mut waiting = self.waiting();
        waiting.retain(|it| !wave.nodes.contains(it));
        for is_shunned in [false, true] {
            let needs_change = |name: &&Text| {
                let is_tainted = planned
                    .snapshot
                    .node(name)
                    .is_some_and(|it| it.has_taint(STEERING_TAINT));
                wave.open_nodes.contains(name) != is_shunned && is_tainted != is_shunned
            };
            let names: Vec<Text> = waiting.iter().filter(needs_change).cloned().collect();
            let steered = self.marks.steer(&names, is_shunned).await;
            steered.map_err(|error| format!("cannot taint the nodes that are waiting: {error}"))?;
        }
        Ok(())
    }

    async fn mark_witness(&self, planned: &Planned) -> Result<Option<Text>, String> {
        let nodes = Vec::from_iter(&planned.snapshot.nodes);
        let Some(node) = self.members.new_witness(self.roll.choice, &nodes) else {
            return Ok(None);
        };
        let mark = RollMark {
            command: self.marks.command,
            ..self.members.mark.at(RollStage::Done)
        };
        let claimed = self
            .marks
            .claim(std::slice::from_ref(&node.meta.name), &mark)
            .await;
        claimed.map_err(|error| format!("cannot annotate {}: {error}", node.name()))?;
        Ok(Some(node.meta.name.clone()))
    }

    /// Whether all of its nodes are done.
    async fn roll_wave(&mut self, planned: &Planned, wave: &drain::Wave, number: usize) -> bool {
        let (roll, snapshot) = (self.roll, &planned.snapshot);
        let drain = &Drain {
            cluster: roll.preflight.cluster,
            clock: roll.clock,
            snapshot,
            options: &planned.plan.answer.guide(&roll.preflight.request.options),
            dry_run: DryRun::None,
            page_size: roll.page_size,
            stall_after: roll.stall_after,
            report: &|node, event| (roll.report)(RollEvent::Drain(node, event)),
        };
        let Self {
            live,
            marks,
            lock,
            start,
            ..
        } = *self;
        let (shared, interrupt) = (&Shared::new(drain, live), self.interrupt.clone());
        let cordoned = &tokio::sync::Barrier::new(wave.nodes.len());
        let context = Wave {
            roll,
            drain,
            shared,
            live,
            marks,
            lock,
            interrupt,
            cordoned,
            start,
        };
        let members = self.nodes.iter().filter(|it| wave.nodes.contains(&it.name));
        let turn = |it: &RolledNode| {
            Some(Turn::new(
                &context,
                snapshot.node(&it.name)?,
                NodeRoll {
                    wave: Some(number),
                    ..it.detail.clone()
                },
            ))
        };
        let mut turns: Vec<Turn> = members.filter_map(turn).collect();
        join_all(turns.iter_mut().map(Turn::maintain)).await;
        let are_all_back = turns
            .iter()
            .all(|it| it.record.detail.outcome == RollOutcome::NotStarted);
        join_all(turns.iter_mut().map(|it| it.finish(are_all_back))).await;
        let are_done = turns.iter().all(|it| it.record.detail.outcome.is_done());
        for (slot, turn) in self
            .nodes
            .iter_mut()
            .filter(|it| wave.nodes.contains(&it.name))
            .zip(turns)
        {
            *slot = turn.record;
        }
        are_done
    }
}
