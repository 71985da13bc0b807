//! Carries out a drain or a roll. Internal. `winddown_core` decides what to stop and when.
//!
//! Either can be killed at any point and run again: what it has done is written on the nodes and pods
//! that it has changed. A drain never uncordons.

mod cordon;
mod live;
mod narrator;
mod node;
mod preflight;
mod requests;
mod retry;
pub mod roll;
mod setup;
mod surges;
#[cfg(test)]
mod tests;
mod watches;

use std::time::Duration;

use futures::{FutureExt, StreamExt, stream};
use tokio::time::Instant;
use winddown_cluster::{ApiError, Backoff, Change, Scope};
use winddown_core::{
    model::{Node, Text, Timestamp},
    plan::{Cause, NodePlan, Plan},
    stop::{
        Availability, Cordon, DrainRecord, DryRun, NodeRecord, NodeRun, RunOutcome, RunSummary,
    },
};

use crate::{live::Live, requests::Shared, setup::Interrupt};
pub use crate::{
    preflight::{Planned, Preflight},
    setup::{Drain, DrainEvent},
    surges::put_back_released,
};

const CONCURRENT_CORDONS: usize = 8;
/// Without `--timeout`, how long a cordon is tried. Little has changed yet, so giving up is cheap.
const CORDON_PATIENCE: Duration = Duration::from_secs(60);

impl Drain<'_> {
    /// Cordons every node before any is drained, so that no replacement lands on one that is next.
    /// A node that fails does not stop the others. When `interrupt` resolves, no further request is
    /// sent.
    pub async fn run(
        &self,
        nodes: &[&Node],
        interrupt: impl Future<Output = ()> + Send,
    ) -> DrainRecord {
        let start = self.clock.now();
        let at_risk = if self.dry_run == DryRun::None {
            nodes
        } else {
            &[]
        };
        let mut availability = Availability::of_exposed(self.snapshot, at_risk, start);
        let live = Live::default();
        let (outcome, records) = tokio::select! {
            biased;
            _ = live.follow(self.cluster), if self.guards() => unreachable!("a watch never ends"),
            () = self.follow(&mut availability) => unreachable!("a watch never ends"),
            ran = self.drain_all(nodes, &live, interrupt.boxed().shared()) => ran,
        };
        let (end, time) = (self.clock.now(), |at| {
            Timestamp::from_millisecond(at).unwrap_or_default()
        });
        let summary = RunSummary {
            outcome,
            dry_run: self.dry_run,
            start_time: time(start),
            end_time: time(end),
            outages: availability.into_outages(end),
        };
        Plan::new(Cause::Drain, summary, records, Vec::new())
    }

    async fn follow(&self, availability: &mut Availability<'_>) {
        let watch = |namespace: Text| {
            let scope = Scope {
                namespace: Some(namespace.to_string()),
                ..Scope::default()
            };
            self.cluster
                .watch_pods(&scope)
                .map(move |it| (namespace.clone(), it))
        };
        let watches = stream::select_all(availability.namespaces().into_iter().map(watch));
        let mut changes = watches.chain(stream::pending());
        while let Some((namespace, change)) = changes.next().await {
            match change {
                Change::Listed(pods) => availability.see_all(&namespace, &pods, self.clock.now()),
                Change::Changed(pod) => availability.see(&pod, false, self.clock.now()),
                Change::Removed(pod) => availability.see(&pod, true, self.clock.now()),
                Change::Lost(_) => {}
            }
        }
    }

    async fn drain_all(
        &self,
        nodes: &[&Node],
        live: &Live,
        interrupt: Interrupt<'_>,
    ) -> (RunOutcome, Vec<NodeRecord>) {
        let cordons = stream::iter(nodes).map(|node| self.cordon(node, interrupt.clone()));
        let cordons: Vec<_> = cordons.buffered(CONCURRENT_CORDONS).collect().await;
        let all_cordoned = cordons.iter().all(Result::is_ok);

        let shared = Shared::new(self, live);
        let drain_one =
            async |(at, (node, cordon)): (usize, (&&Node, Result<Cordon, ApiError>))| {
                let skipped =
                    |cordon, why: &str| untouched(node, RunOutcome::NotStarted, cordon, why.into());
                let record = match cordon {
                    Err(error) => {
                        let why = format!("cannot cordon it: {error}");
                        untouched(node, RunOutcome::Failed, Cordon::NotCordoned, why)
                    }
                    Ok(cordon) if interrupt.clone().now_or_never().is_some() => {
                        skipped(cordon, "interrupted before its turn")
                    }
                    Ok(cordon) if !all_cordoned => {
                        skipped(cordon, "another node could not be cordoned")
                    }
                    Ok(cordon) => {
                        node::drain(self, node.name(), cordon, &shared, interrupt.clone()).await
                    }
                };
                (self.report)(node.name(), DrainEvent::Ended(&record));
                (at, record)
            };
        let runs = stream::iter(nodes.iter().zip(cordons).enumerate()).map(drain_one);
        let mut records: Vec<_> = runs
            .buffer_unordered(self.options.concurrency.max(1))
            .collect()
            .await;
        records.sort_by_key(|(at, _)| *at);

        let outcome = match records
            .iter()
            .map(|(_, record)| record.detail.outcome)
            .max()
        {
            None | Some(RunOutcome::Drained) => RunOutcome::Drained,
            Some(_) if interrupt.now_or_never().is_some() => RunOutcome::Interrupted,
            Some(_) => RunOutcome::Failed,
        };
        (
            outcome,
            records.into_iter().map(|(_, record)| record).collect(),
        )
    }

    async fn cordon(&self, node: &Node, interrupt: Interrupt<'_>) -> Result<Cordon, ApiError> {
        if !node.unschedulable && self.dry_run != DryRun::Client {
            self.send_cordon(node.name(), interrupt).await?;
        }
        let cordon = if node.unschedulable {
            Cordon::AlreadyCordoned
        } else {
            Cordon::Cordoned
        };
        (self.report)(node.name(), DrainEvent::Cordoned(cordon));
        Ok(cordon)
    }

    /// A request that has left is seen through, so that the record tells truly which nodes are
    /// cordoned.
    async fn send_cordon(&self, node: &str, interrupt: Interrupt<'_>) -> Result<(), ApiError> {
        let patience = Some(self.options.timeout.unsigned())
            .filter(|it| !it.is_zero())
            .unwrap_or(CORDON_PATIENCE);
        let (give_up, mut backoff) = (Instant::now() + patience, Backoff::up_to_seconds(5));
        while interrupt.clone().now_or_never().is_none() {
            let Err(error) = self
                .cluster
                .cordon(node, self.dry_run == DryRun::Server)
                .await
            else {
                return Ok(());
            };
            if !error.kind.may_pass(backoff.failures + 1) || Instant::now() >= give_up {
                return Err(error);
            } else if backoff.failures == 0 {
                (self.report)(
                    node,
                    DrainEvent::Held(&format!("cannot cordon yet: {error}")),
                );
            }
            tokio::select! { () = backoff.wait() => {}, () = interrupt.clone() => {} }
        }
        Err(ApiError::unanswered("interrupted"))
    }
}

fn untouched(node: &Node, outcome: RunOutcome, cordon: Cordon, reason: String) -> NodeRecord {
    let detail = NodeRun::new(outcome, reason, cordon, 0);
    NodePlan {
        name: node.meta.name.clone(),
        detail,
        phases: Vec::new(),
        spared: Vec::new(),
    }
}
