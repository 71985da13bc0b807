//! Picks the one replica that acts.
//!
//! A lease runs out by the observer's own clock, from when it last saw the object change, so skew
//! between hosts does not matter. Two leaders for a moment would do no harm: all that a leader does
//! is safe to repeat.

use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;
use serde_json::{Value, json};
use tracing::info;
use winddown_cluster::ApiError;

use crate::{Controller, NAME, Trouble, objects::Own};

/// Short, because a phase that waits for a new leader loses that much of its grace.
const DURATION: Duration = Duration::from_secs(8);
const RENEW_EVERY: Duration = Duration::from_secs(2);
const LOOK_EVERY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Standing {
    /// When this replica last sent a renewal that succeeded.
    renewed_at: Option<Instant>,
    /// The last term that another replica was seen to hold, and since when.
    seen: Option<(Value, Instant)>,
}

impl Standing {
    pub fn leads(&self) -> bool {
        self.renewed_at.is_some_and(|at| at.elapsed() < DURATION)
    }

    /// Whether some replica leads, or one is about to take over.
    pub fn has_holder(&self) -> bool {
        self.leads()
            || self
                .seen
                .as_ref()
                .is_some_and(|(_, since)| since.elapsed() < DURATION + 2 * LOOK_EVERY)
    }

    /// Notes another replica's term, and tells whether it still runs.
    fn observe(&mut self, term: &Value) -> bool {
        self.renewed_at = None;
        self.seen.take_if(|(seen, _)| seen != term);
        self.seen
            .get_or_insert_with(|| (term.clone(), Instant::now()))
            .1
            .elapsed()
            < DURATION
    }
}

pub async fn campaign(controller: &Controller) {
    let (mut trouble, mut led) = (Trouble::with("take or renew the Lease"), false);
    // A leader registers the webhook, so it has to be able to answer.
    while !controller.cache.read().is_filled() {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    loop {
        match try_to_lead(controller).await {
            Err(fault)
                if fault
                    .downcast_ref::<ApiError>()
                    .is_some_and(|fault| fault.code == Some(409)) => {}
            outcome => trouble.note(outcome),
        }
        let leads = controller.lease.lock().leads();
        if std::mem::replace(&mut led, leads) != leads {
            info!(
                "{}",
                if leads {
                    "leading"
                } else {
                    "no longer leading"
                }
            );
        }
        tokio::time::sleep(if leads { RENEW_EVERY } else { LOOK_EVERY }).await;
    }
}

async fn try_to_lead(controller: &Controller) -> Result<()> {
    let mut lease: Value = controller.get(Own::Lease, NAME).await?.unwrap_or_default();
    let holder = lease["spec"]["holderIdentity"].as_str().unwrap_or_default();
    let is_own = holder == controller.identity;
    if !is_own && !holder.is_empty() && controller.lease.lock().observe(&lease["spec"]) {
        return Ok(());
    }
    let (sent_at, now) = (Instant::now(), json!(format!("{:.6}", Timestamp::now())));
    let term = &mut lease["spec"];
    if !is_own {
        let transitions = term["leaseTransitions"]
            .as_i64()
            .map_or(0, |count| count + 1);
        *term = json!({"holderIdentity": controller.identity, "acquireTime": now, "leaseTransitions": transitions});
    }
    (term["renewTime"], term["leaseDurationSeconds"]) = (now, DURATION.as_secs().into());
    controller.replace(Own::Lease, lease).await?;
    *controller.lease.lock() = Standing {
        renewed_at: Some(sent_at),
        seen: None,
    };
    Ok(())
}

/// Spares the next leader the wait.
pub async fn resign(controller: &Controller) {
    if controller.lease.lock().renewed_at.take().is_none() {
        return;
    }
    let outcome = async {
        match controller.get::<Value>(Own::Lease, NAME).await? {
            Some(mut lease) if lease["spec"]["holderIdentity"] == controller.identity => {
                lease["spec"]["holderIdentity"] = Value::Null;
                controller.replace(Own::Lease, lease).await
            }
            _ => Ok(()),
        }
    };
    if let Err(fault) = outcome.await {
        tracing::warn!(%fault, "cannot give up the Lease; it will run out");
    }
}
