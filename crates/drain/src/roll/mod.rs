//! Carries out a roll. The plan picks each wave, and `winddown_core::roll` says what a node waits for.

mod lock;
mod marks;
mod run;
mod setup;
mod turn;

use std::collections::BTreeSet;

use futures::FutureExt;
use tokio::time::Instant;
use winddown_cluster::{ApiError, Election, in_namespace};
use winddown_core::{
    model::{Node, Pod, Text, Timestamp},
    plan::{Cause, Plan},
    roll::{Members, RollMark, RollOutcome, RollRecord, RollSummary, checksum},
    stop::{Availability, PodOutcome},
};

pub use self::setup::{Command, Roll, RollEnd, RollError, RollEvent};
use self::{
    marks::Marks,
    run::{Run, untouched},
};
use crate::{
    live::{Live, PodNews},
    preflight::Planned,
    setup::Interrupt,
    surges::put_back_released,
};

/// What `--abort` has undone.
#[derive(Default)]
pub struct Aborted {
    pub nodes: Vec<Text>,
    pub pods: Vec<Text>,
}

fn timestamp(millis: i64) -> Timestamp {
    Timestamp::from_millisecond(millis).unwrap_or_default()
}

impl Roll<'_> {
    /// When `interrupt` resolves, only the commands that have begun are seen through.
    pub async fn run(
        &self,
        interrupt: impl Future<Output = ()> + Send + 'static,
    ) -> Result<RollEnd, RollError> {
        let (live, interrupt) = (&Live::default(), interrupt.boxed().shared());
        let locked = async {
            let id = self.members_for_command().await?.mark.id;
            let lock = &self.lock(&id).await?;
            let (mut end, finished) = self
                .while_locked(lock, self.run_locked(&id, lock, live, interrupt))
                .await?;
            // The marks go last, so that a run which is killed before this is over can be resumed.
            if let (Err(error), RollEnd::Ran(record)) =
                (self.marks(&id).in_haste().clear(&finished).await, &mut end)
            {
                record.answer.outcome = RollOutcome::Failed;
                record.answer.reason = format!("cannot remove the roll's annotations: {error}");
            }
            Ok(end)
        };
        tokio::select! {
            biased;
            _ = live.follow(self.preflight.cluster) => unreachable!("a watch never ends"),
            end = locked => end,
        }
    }

    async fn members(&self) -> Result<Members, RollError> {
        let nodes = self.preflight.cluster.list_nodes().await?;
        Ok(Members::of(
            self.choice,
            &Vec::from_iter(&nodes),
            timestamp(self.clock.now()),
        )?)
    }

    /// Marks that another command has left must not make this one look done.
    async fn members_for_command(&self) -> Result<Members, RollError> {
        let members = self.members().await?;
        if !members.is_over_for(self.command.text()) {
            return Ok(members);
        }
        let (id, marked) = (&members.mark.id, [members.done, members.witnesses].concat());
        let clear = async {
            let cleared = self.marks(id).in_haste().clear(&marked).await;
            cleared.map_err(|it| RollError::Api("change the nodes", it))
        };
        self.while_locked(&self.lock(id).await?, clear).await?;
        self.members().await
    }

    fn marks<'a>(&'a self, id: &'a str) -> Marks<'a> {
        Marks {
            cluster: self.preflight.cluster,
            id,
            command: checksum(self.command.text()),
            patience: self.node_timeout,
        }
    }

    /// If the roll is finished, also gives its nodes.
    async fn run_locked(
        &self,
        id: &str,
        lock: &Election,
        live: &Live,
        interrupt: Interrupt<'static>,
    ) -> Result<(RollEnd, Vec<Text>), RollError> {
        // The last holder of the Lease may have gone on for a moment.
        let (members, marks) = (&self.members().await?, self.marks(id));
        if members.mark.id != id {
            return Err(RollError::Busy("it has just marked them".into()));
        }
        let first = self
            .plan(&members.to_roll, !members.done.is_empty(), |_| true)
            .await?;
        let Planned { snapshot, plan, .. } = &first;
        let nodes: Vec<&Node> = members
            .to_roll
            .iter()
            .filter_map(|it| snapshot.node(it))
            .collect();
        if first.is_refused {
            let undone = put_back_released(self.preflight.cluster, snapshot, &nodes).await;
            for pod in
                undone.map_err(|it| RollError::Api("put a pod back in its ReplicaSet", it))?
            {
                (self.report)(RollEvent::Warning(&format!(
                    "{} is back in its ReplicaSet",
                    pod.key()
                )));
            }
            return Ok((RollEnd::Refused(first.plan.into()), Vec::new()));
        }
        self.await_watches(live, &interrupt).await?;
        self.claim(members, marks).await?;
        let unseen = snapshot.assumption_sentences();
        (self.report)(RollEvent::Began {
            members,
            plan,
            unseen: &unseen,
        });

        let start = self.clock.now();
        let mut availability = Availability::of_all(snapshot, &nodes, start);
        let nodes = members
            .to_roll
            .iter()
            .map(|it| untouched(it, RollOutcome::NotStarted))
            .collect();
        let mut run = Run {
            roll: self,
            live,
            marks,
            lock,
            members,
            interrupt,
            start,
            nodes,
            witnesses: members.witnesses.clone(),
        };
        let stopped = tokio::select! {
            biased;
            _ = self.follow(live, &mut availability) => unreachable!("a watch never ends"),
            stopped = run.roll_all(&first) => stopped,
        };
        // On a roll that has stopped, its taints would crowd every new pod onto the nodes that are done.
        let untainted = marks
            .in_haste()
            .steer(&[&run.waiting()[..], &members.left_out].concat(), false)
            .await;
        let stopped = stopped
            .and(untainted.map_err(|error| format!("cannot remove the roll's taints: {error}")));
        let marked = [&members.to_roll[..], &members.done, &run.witnesses].concat();
        let record = self.record(run, stopped.err(), availability, &first, unseen);
        let finished =
            match record.answer.outcome == RollOutcome::Rolled && members.left_out.is_empty() {
                true => marked,
                false => Vec::new(),
            };
        Ok((RollEnd::Ran(record.into()), finished))
    }

    async fn await_watches(&self, live: &Live, interrupt: &Interrupt<'_>) -> Result<(), RollError> {
        let (began, failed) = (Instant::now(), |it| RollError::Api("watch the cluster", it));
        while !live.is_current().map_err(failed)? && interrupt.clone().now_or_never().is_none() {
            if began.elapsed() >= self.node_timeout {
                return Err(failed(ApiError::unanswered("no answer in time")));
            }
            live.next_change().await;
        }
        Ok(())
    }

    async fn claim(&self, members: &Members, marks: Marks<'_>) -> Result<(), RollError> {
        let error = match marks
            .in_haste()
            .claim(&members.to_roll, &members.mark)
            .await
        {
            Ok(None) => return Ok(()),
            Ok(Some(node)) => RollError::Busy(format!("it has just marked {node}")),
            Err(error) => RollError::Api("annotate the nodes", error),
        };
        if !members.is_resumed {
            _ = marks.in_haste().clear(&members.to_roll).await;
        }
        Err(error)
    }

    async fn follow(&self, live: &Live, availability: &mut Availability<'_>) {
        let (mut listener, mut news) = (live.listen(), Some(PodNews::Listed));
        while let Some(latest) = news {
            match latest {
                PodNews::Listed => {
                    for namespace in availability.namespaces() {
                        let pods: Vec<Pod> = in_namespace(&live.pods.read(), &namespace)
                            .cloned()
                            .collect();
                        availability.see_all(&namespace, &pods, self.clock.now());
                    }
                }
                PodNews::Changed(pod) => availability.see(&pod, false, self.clock.now()),
                PodNews::Removed(pod) => availability.see(&pod, true, self.clock.now()),
            }
            news = listener.recv().await;
        }
    }

    fn record(
        &self,
        run: Run,
        reason: Option<String>,
        availability: Availability,
        first: &Planned,
        unseen: Vec<String>,
    ) -> RollRecord {
        let has = |outcome| run.nodes.iter().any(|it| it.detail.outcome == outcome);
        let outcome = match reason.is_none()
            && run.nodes.iter().all(|it| it.detail.outcome.is_done())
        {
            true => RollOutcome::Rolled,
            false if run.is_interrupted() && !has(RollOutcome::Failed) => RollOutcome::Interrupted,
            false => RollOutcome::Failed,
        };
        let pods = run.nodes.iter().flat_map(|it| it.pods());
        let end = self.clock.now();
        let summary = RollSummary {
            outcome,
            reason: reason.unwrap_or_default(),
            start_time: timestamp(run.start),
            end_time: timestamp(end),
            planned_seconds: first.plan.answer.duration_seconds,
            elapsed_seconds: (end - run.start) as f64 / 1000.0,
            pod_stops: pods
                .filter(|it| it.1.detail.outcome <= PodOutcome::DeletedAtDeadline)
                .count(),
            workloads: availability.fewest_ready(),
            outages: availability.into_outages(end),
        };
        let done = run
            .members
            .done
            .iter()
            .map(|it| untouched(it, RollOutcome::AlreadyRolled));
        let mut nodes: Vec<_> = done.chain(run.nodes).collect();
        nodes.sort_by_key(|it| (it.detail.outcome == RollOutcome::NotStarted, it.detail.wave));
        Plan::new(Cause::Roll, summary, nodes, unseen)
    }

    /// Ends every roll to which one of the nodes belongs, and puts back the pods that are released on
    /// them.
    pub async fn abort(&self) -> Result<Aborted, RollError> {
        let (cluster, mut aborted) = (self.preflight.cluster, Aborted::default());
        let all = cluster.list_nodes().await?;
        let chosen = self.choice.among(&Vec::from_iter(&all))?;
        let ids: BTreeSet<Text> = chosen
            .iter()
            .filter_map(|it| Some(RollMark::of(it)?.id))
            .collect();
        let mut put_back = async |nodes: &[&Node]| {
            let snapshot = self.preflight.read().await?;
            let undone = put_back_released(cluster, &snapshot, nodes).await;
            let undone =
                undone.map_err(|it| RollError::Api("put a pod back in its ReplicaSet", it))?;
            aborted.pods.extend(undone.iter().map(|it| it.key()));
            Ok::<_, RollError>(())
        };
        for id in &ids {
            let members: Vec<&Node> = all
                .iter()
                .filter(|it| RollMark::of(it).is_some_and(|it| it.id == *id))
                .collect();
            let names: Vec<Text> = members.iter().map(|it| it.meta.name.clone()).collect();
            let undo = async {
                put_back(&members).await?;
                let cleared = self.marks(id).in_haste().clear(&names).await;
                cleared.map_err(|it| RollError::Api("change the nodes", it))
            };
            self.while_locked(&self.lock(id).await?, undo).await?;
            aborted.nodes.extend(names);
        }
        if chosen.iter().any(|it| RollMark::of(it).is_none()) {
            put_back(&chosen).await?;
        }
        Ok(aborted)
    }
}
