//! Carries out a drain. What to stop and when is decided by `winddown_core::order::step` alone.
//!
//! All that a drain leaves behind is the cordon and the evictions that were accepted, so it can be
//! dropped or killed at any point and run again. It never uncordons.

mod budgets;
mod node;
mod pods;
mod record;
mod requests;
mod volumes;

use std::time::Duration;

use futures::{
    FutureExt, StreamExt,
    future::{BoxFuture, Shared},
    stream,
};
use tokio::time::Instant;
use winddown_core::{
    model::{Node, Snapshot},
    order::{
        Cordon, DrainOptions, DrainRecord, DryRun, NodeRecord, NodeRun, RunOutcome, RunSummary,
    },
    plan::{Cause, NodePlan, Plan},
};

use crate::{ApiError, Cluster};

const CONCURRENT_CORDONS: usize = 8;
/// Without `--timeout`, how long a cordon is tried. Little has changed yet, so giving up is cheap.
const CORDON_PATIENCE: Duration = Duration::from_secs(60);

pub struct Drain<'a> {
    pub cluster: &'a Cluster,
    /// The cluster as the plan saw it. Pods are read afresh.
    pub snapshot: &'a Snapshot,
    pub options: &'a DrainOptions,
    pub dry_run: DryRun,
    pub page_size: u32,
    /// A pod that is held up for this long raises a warning.
    pub stall_after: Duration,
    /// Is told of each step, with the node's name.
    pub report: &'a (dyn Fn(&str, Progress) + Sync),
}

#[derive(Debug)]
pub enum Progress<'a> {
    Cordoned(Cordon),
    /// Counted from 1. Late arrivals can add phases.
    Phase {
        number: usize,
        of: usize,
        title: &'a str,
        pods: usize,
    },
    /// How many pods the phase still waits for, and why one of them is held up.
    Waiting {
        pods: usize,
        because: &'a str,
    },
    /// An ordinary step of one pod.
    Pod(&'a str),
    /// Why a pod cannot go yet. It is said once for each reason.
    Held(&'a str),
    Warning(&'a str),
    Ended(&'a NodeRecord),
}

type Interrupt<'a> = Shared<BoxFuture<'a, ()>>;

impl Drain<'_> {
    /// Cordons every node before any is drained, so that no replacement lands on one that is next.
    /// A node that fails does not stop the others. When `interrupt` resolves, no further request is
    /// sent.
    pub async fn run(
        &self,
        nodes: &[&Node],
        interrupt: impl Future<Output = ()> + Send,
    ) -> DrainRecord {
        let interrupt = interrupt.boxed().shared();
        let cordons = stream::iter(nodes).map(|node| self.cordon(node, interrupt.clone()));
        let cordons: Vec<_> = cordons.buffered(CONCURRENT_CORDONS).collect().await;
        let all_cordoned = cordons.iter().all(Result::is_ok);

        let lanes = requests::Lanes::new(self.snapshot);
        let drain_one =
            async |(at, (node, cordon)): (usize, (&&Node, Result<Cordon, ApiError>))| {
                let record = match cordon {
                    Err(fault) => untouched(
                        node,
                        RunOutcome::Failed,
                        Cordon::NotCordoned,
                        format!("cannot cordon it: {fault}"),
                    ),
                    Ok(cordon) if interrupt.clone().now_or_never().is_some() => untouched(
                        node,
                        RunOutcome::NotStarted,
                        cordon,
                        "interrupted before its turn".into(),
                    ),
                    Ok(cordon) if !all_cordoned => untouched(
                        node,
                        RunOutcome::NotStarted,
                        cordon,
                        "another node could not be cordoned".into(),
                    ),
                    Ok(cordon) => {
                        node::NodeDrain::new(self, node.name(), &lanes)
                            .run(cordon, interrupt.clone())
                            .await
                    }
                };
                (self.report)(node.name(), Progress::Ended(&record));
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
        let records = records.into_iter().map(|(_, record)| record).collect();
        Plan::new(
            Cause::Drain,
            RunSummary {
                outcome,
                dry_run: self.dry_run,
            },
            records,
            Vec::new(),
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
        (self.report)(node.name(), Progress::Cordoned(cordon));
        Ok(cordon)
    }

    /// A request that has left is seen through, so that the record tells truly which nodes are
    /// cordoned.
    async fn send_cordon(&self, node: &str, interrupt: Interrupt<'_>) -> Result<(), ApiError> {
        let patience = Some(self.options.timeout.unsigned())
            .filter(|it| !it.is_zero())
            .unwrap_or(CORDON_PATIENCE);
        let (give_up, mut attempts) = (Instant::now() + patience, 0);
        while interrupt.clone().now_or_never().is_none() {
            match self
                .cluster
                .cordon(node, self.dry_run == DryRun::Server)
                .await
            {
                Ok(()) => return Ok(()),
                Err(fault)
                    if !requests::may_pass(&fault, attempts + 1) || Instant::now() >= give_up =>
                {
                    return Err(fault);
                }
                Err(fault) if attempts == 0 => {
                    (self.report)(node, Progress::Held(&format!("cannot cordon yet: {fault}")))
                }
                Err(_) => {}
            }
            attempts += 1;
            _ = tokio::time::timeout(requests::pause(attempts), interrupt.clone()).await;
        }
        Err(ApiError::unanswered("interrupted"))
    }
}

fn untouched(node: &Node, outcome: RunOutcome, cordon: Cordon, reason: String) -> NodeRecord {
    let detail = NodeRun {
        outcome,
        reason,
        cordon,
        elapsed_seconds: 0.0,
    };
    NodePlan {
        name: node.meta.name.clone(),
        detail,
        phases: Vec::new(),
        spared: Vec::new(),
    }
}
