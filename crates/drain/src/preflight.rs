//! Reads the cluster and plans, before anything is changed.

use std::time::Duration;

use tokio::time::{Instant, sleep};
use winddown_cluster::{
    Cluster,
    read::{LoadProgress, Wants},
};
use winddown_core::{
    model::{Assumption, BudgetOperator, Node, Snapshot},
    plan::drain::{DrainPlan, DrainRequest, plan},
};
use winddown_input::{InputError, Loader, Options};

/// Before it refuses for a reason that could pass, the cluster is read again for this long.
const LOOK_AGAIN_FOR: Duration = Duration::from_secs(5);
const LOOK_EVERY: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub struct Preflight<'a> {
    pub cluster: &'a Cluster,
    pub request: &'a DrainRequest,
    pub operators: &'a [BudgetOperator],
    pub ignore_blockers: bool,
    pub progress: &'a (dyn Fn(LoadProgress) + Sync),
}

pub struct Planned {
    pub snapshot: Snapshot,
    pub plan: DrainPlan,
    pub is_refused: bool,
}

impl Preflight<'_> {
    pub async fn read(&self) -> Result<Snapshot, InputError> {
        let (mut loader, wants) = (Loader::default(), Wants::of_drain(self.request.outages()));
        self.cluster
            .read(&mut loader, &wants, self.progress)
            .await?;
        let mut snapshot = loader.into_snapshot(&Options::default())?;
        // These commands have no such flag, and a node that has not told its version runs no pods.
        snapshot
            .assumptions
            .retain(|it| *it != Assumption::NewestVersion);
        snapshot.operators = self.operators.to_vec();
        Ok(snapshot)
    }

    pub async fn plan<E: From<InputError>>(
        &self,
        select: impl Fn(&Snapshot) -> Result<Vec<&Node>, E>,
    ) -> Result<Planned, E> {
        let last_look = Instant::now() + LOOK_AGAIN_FOR;
        loop {
            let snapshot = self.read().await?;
            let plan = plan(&snapshot, &select(&snapshot)?, self.request);
            let is_refused =
                plan.answer.prevents_start(self.request.strict) && !self.ignore_blockers;
            if !is_refused || !plan.answer.could_pass() || Instant::now() >= last_look {
                return Ok(Planned {
                    snapshot,
                    plan,
                    is_refused,
                });
            }
            sleep(LOOK_EVERY).await;
        }
    }
}
