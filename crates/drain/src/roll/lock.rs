//! Keeps two runs of one roll apart. Its Lease exists only while one of them is running.

use std::time::Duration;

use winddown_cluster::Election;

use super::setup::{Roll, RollError, RollEvent};
use crate::retry::{TIDY_PATIENCE, retry_for};

/// Not the context's, which differs between machines.
const NAMESPACE: &str = "kube-system";
/// Shorter than the Lease, so that one lost request does not cost it.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(4);

impl Roll<'_> {
    pub(super) async fn lock(&self, id: &str) -> Result<Election, RollError> {
        let cluster = self.preflight.cluster.with_timeout(REQUEST_TIMEOUT);
        let lock = Election::new(cluster, NAMESPACE.into(), &format!("winddown-roll-{id}"));
        let on_wait = || {
            (self.report)(RollEvent::Warning(
                "another run holds this roll's Lease; waiting up to 8 s to see whether it is alive",
            ))
        };
        let acquired = retry_for(2 * TIDY_PATIENCE, || lock.acquire(on_wait)).await;
        acquired
            .map_err(|it| RollError::Api("take the roll's Lease in kube-system", it))?
            .map_err(RollError::Busy)?;
        Ok(lock)
    }

    /// Runs `work` and then unlocks, unless another run takes over first.
    pub(super) async fn while_locked<T>(
        &self,
        lock: &Election,
        work: impl Future<Output = Result<T, RollError>>,
    ) -> Result<T, RollError> {
        let result = tokio::select! {
            holder = lock.hold() => return Err(RollError::Busy(holder)),
            result = work => result,
        };
        if let Err(error) = retry_for(TIDY_PATIENCE, || lock.remove()).await {
            (self.report)(RollEvent::Warning(&format!(
                "cannot delete the roll's Lease: {error}"
            )));
        }
        result
    }
}
