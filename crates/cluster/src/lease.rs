//! Picks the one replica that acts.
//!
//! A lease runs out by the observer's own clock, from when it last saw the object change, so skew
//! between hosts does not matter. kube-lease-manager compares hosts' clocks, and needs the right to
//! patch. Two leaders for a moment do no harm: all that a leader does is safe to repeat.

use std::time::Duration;

use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use kube::api::ApiResource;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use winddown_core::model::Timestamp;

use crate::{ApiError, Cluster, Object, Trouble};

/// Short, because a phase that waits for a new leader loses that much of its grace.
const DURATION: Duration = Duration::from_secs(8);
const RENEW_EVERY: Duration = Duration::from_secs(2);
const LOOK_EVERY: Duration = Duration::from_secs(1);

pub struct Election {
    cluster: Cluster,
    namespace: String,
    name: String,
    /// Differs between any two runs.
    pub identity: String,
    state: Mutex<LeaderState>,
}

enum LeaderState {
    Unknown,
    /// Its last renewal that succeeded was sent then.
    Leading(Instant),
    /// Another replica has been seen to hold this term since then.
    Following(Box<LeaseSpec>, Instant),
}

impl Election {
    pub fn new(cluster: Cluster, namespace: String, name: &str) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| name.to_owned());
        let identity = format!(
            "{host}_{}_{}",
            std::process::id(),
            Timestamp::now().as_microsecond()
        );
        Self {
            cluster,
            namespace,
            name: name.into(),
            identity,
            state: Mutex::new(LeaderState::Unknown),
        }
    }

    pub fn leads(&self) -> bool {
        matches!(*self.state.lock(), LeaderState::Leading(at) if at.elapsed() < DURATION)
    }

    fn lease(&self) -> Object<'_> {
        self.cluster.object(
            &ApiResource::erase::<Lease>(&()),
            &self.namespace,
            &self.name,
        )
    }

    pub async fn run_leader_election(&self) {
        let (mut trouble, mut led) = (Trouble::with("take or renew the Lease"), false);
        loop {
            match self.try_to_lead().await {
                Err(error) if error.code == Some(409) => {}
                outcome => _ = trouble.note(outcome),
            }
            let leads = self.leads();
            if std::mem::replace(&mut led, leads) != leads {
                tracing::info!("{}leading", if leads { "" } else { "no longer " });
            }
            sleep(if leads { RENEW_EVERY } else { LOOK_EVERY }).await;
        }
    }

    /// For a lock that is asked for once. Waits out a holder that has died, and gives the name of one
    /// that is alive.
    pub async fn acquire(&self, on_wait: impl Fn()) -> Result<Result<(), String>, ApiError> {
        let mut first: Option<(String, Instant)> = None;
        loop {
            match self.try_to_lead().await {
                // Another has written or created it at the same moment.
                Err(error) if matches!(error.code, Some(409 | 422)) => {}
                outcome => outcome?,
            }
            match (self.rival(), &first) {
                (Some((holder, since)), Some(first)) if since != first.1 => return Ok(Err(holder)),
                (Some(rival), None) => {
                    on_wait();
                    first = Some(rival);
                }
                (None, Some((holder, since))) if since.elapsed() < DURATION => {
                    // It was alive, since it has given the Lease up.
                    let holder = holder.clone();
                    return self.remove().await.map(|()| Err(holder));
                }
                _ if self.leads() => return Ok(Ok(())),
                _ => {}
            }
            sleep(LOOK_EVERY / 2).await;
        }
    }

    /// Renews an acquired Lease, through any outage of the API. Ends with the name of another that has
    /// taken it meanwhile.
    pub async fn hold(&self) -> String {
        loop {
            sleep(RENEW_EVERY).await;
            _ = self.try_to_lead().await;
            if let Some((holder, _)) = self.rival() {
                return holder;
            }
        }
    }

    pub async fn remove(&self) -> Result<(), ApiError> {
        self.lease().remove().await
    }

    fn rival(&self) -> Option<(String, Instant)> {
        match &*self.state.lock() {
            LeaderState::Following(term, since) => Some((term.holder_identity.clone()?, *since)),
            _ => None,
        }
    }

    /// Notes another replica's term, and tells whether it still runs.
    fn observe(&self, term: &LeaseSpec) -> bool {
        match &mut *self.state.lock() {
            LeaderState::Following(seen, since) if **seen == *term => since.elapsed() < DURATION,
            state => {
                *state = LeaderState::Following(Box::new(term.clone()), Instant::now());
                true
            }
        }
    }

    async fn try_to_lead(&self) -> Result<(), ApiError> {
        let mut lease: Lease = self.lease().find().await?.unwrap_or_default();
        lease.metadata.name = Some(self.name.clone());
        let (term, now) = (
            lease.spec.get_or_insert_default(),
            Some(MicroTime(Timestamp::now())),
        );
        let holder = term.holder_identity.as_deref().unwrap_or_default();
        if holder != self.identity {
            if !holder.is_empty() && self.observe(term) {
                return Ok(());
            }
            term.lease_transitions = Some(term.lease_transitions.map_or(0, |count| count + 1));
            (term.holder_identity, term.acquire_time) = (Some(self.identity.clone()), now.clone());
        }
        (term.renew_time, term.lease_duration_seconds) = (now, Some(DURATION.as_secs() as i32));
        let sent_at = Instant::now();
        self.lease().replace(&lease).await?;
        *self.state.lock() = LeaderState::Leading(sent_at);
        Ok(())
    }

    /// Spares the next leader the wait.
    pub async fn resign(&self) -> Result<(), ApiError> {
        let state = std::mem::replace(&mut *self.state.lock(), LeaderState::Unknown);
        if matches!(state, LeaderState::Leading(_)) {
            let mut lease: Lease = self.lease().get().await?;
            if lease
                .spec
                .get_or_insert_default()
                .holder_identity
                .take()
                .as_ref()
                == Some(&self.identity)
            {
                self.lease().replace(&lease).await?;
            }
        }
        Ok(())
    }
}
