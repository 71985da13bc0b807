//! Writes down how a node's drain went.

use winddown_core::{
    order::{Cordon, DryRun, Failure, NodeRecord, NodeRun, PodOutcome, PodRun, RunOutcome, Stage},
    plan::{NodePlan, Phase, PlannedPod},
    wording::some_of,
};

use super::node::{NodeDrain, Setback};

fn seconds(millis: i64) -> f64 {
    millis as f64 / 1000.0
}

impl NodeDrain<'_> {
    pub(super) fn into_record(self, cordon: Cordon, setback: Option<Setback>) -> NodeRecord {
        let outcome = match &setback {
            None => RunOutcome::Drained,
            Some(Setback::Interrupted) => RunOutcome::Interrupted,
            Some(_) => RunOutcome::Failed,
        };
        let reason = setback
            .map(|setback| self.explain(setback))
            .unwrap_or_default();
        let mut end = 0;
        let phases = (0..self.state.order().phases.len())
            .map(|at| self.record_phase(at, &mut end))
            .collect();
        let detail = NodeRun {
            outcome,
            reason,
            cordon,
            elapsed_seconds: seconds(self.now()),
        };
        NodePlan {
            name: self.name.into(),
            detail,
            phases,
            spared: self.spared,
        }
    }

    fn explain(&self, setback: Setback) -> String {
        let left = |wanted: fn(Stage) -> bool| {
            some_of(
                (0..self.taken.len())
                    .filter(|&at| wanted(self.state.stage(at)))
                    .map(|at| self.taken[at].pod.key()),
            )
        };
        let not_gone = left(|stage| stage != Stage::Gone);
        match setback {
            Setback::Step(Failure::Refused) => {
                format!("cannot stop {}", left(|stage| stage == Stage::Failed))
            }
            Setback::Step(Failure::Timeout) => {
                format!(
                    "--timeout {} reached with {not_gone} left",
                    self.drain.options.timeout
                )
            }
            Setback::Step(Failure::Deadline) => format!("the deadline passed with {not_gone} left"),
            Setback::Objections => {
                let groups = self
                    .objections
                    .iter()
                    .map(|(it, pods)| format!("{}: {}", it.message(), pods.join(", ")));
                groups.collect::<Vec<_>>().join("; ")
            }
            Setback::CannotList(fault) => format!("cannot list its pods: {fault}"),
            Setback::Interrupted if not_gone.is_empty() => "interrupted".to_owned(),
            Setback::Interrupted => format!("interrupted with {not_gone} left"),
        }
    }

    /// `end` is that of the phase before, where one that never began is put.
    fn record_phase(&self, at: usize, end: &mut i64) -> Phase<PodRun> {
        let order = self.state.order();
        let pods = &order.phases[at].pods;
        let start = pods
            .iter()
            .filter_map(|&pod| self.taken[pod].first_asked)
            .min()
            .unwrap_or(*end);
        let ends = pods
            .iter()
            .filter(|&&pod| self.state.is_released(pod))
            .map(|&pod| self.taken[pod].removed);
        *end = ends
            .map(|removed| removed.unwrap_or(self.now()))
            .fold(start, i64::max);
        let whole = |millis: i64| (millis + 500) / 1000;
        Phase {
            start_seconds: whole(start),
            duration_seconds: whole(*end) - whole(start),
            title: order.title(at),
            pods: pods.iter().map(|&pod| self.record_pod(pod)).collect(),
        }
    }

    fn record_pod(&self, at: usize) -> PlannedPod<PodRun> {
        let (taken, stage) = (&self.taken[at], self.state.stage(at));
        let refusal = taken.refused.as_ref().map(|(fault, _)| fault.to_string());
        let outcome = match (stage, taken.means) {
            (Stage::Gone, None) if self.drain.dry_run != DryRun::None && refusal.is_some() => {
                PodOutcome::Refused
            }
            (Stage::Gone | Stage::Releasing, means) => means.unwrap_or(PodOutcome::AlreadyStopped),
            (Stage::Stopping, _) => PodOutcome::StillStopping,
            _ if refusal.is_some() => PodOutcome::Refused,
            _ => PodOutcome::NotAsked,
        };
        let note = match outcome {
            PodOutcome::Refused | PodOutcome::DeletedAtDeadline => refusal,
            PodOutcome::NotAsked if stage == Stage::Asked => {
                Some("a request may have been on its way".to_owned())
            }
            _ => self.hold_up(at).map(|(why, _)| why),
        };
        let detail = PodRun {
            outcome,
            stop_seconds: taken.stopped.map(seconds),
            used_seconds: taken
                .exited
                .zip(taken.stopped)
                .map(|(exited, stopped)| seconds((exited - stopped).max(0))),
            note: note.unwrap_or_default(),
        };
        let grace = taken.grace.unwrap_or(self.state.order().members[at].grace);
        PlannedPod::new(&taken.pod, grace.seconds, grace.limited_by, detail)
    }
}
