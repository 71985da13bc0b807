//! Pauses the kubelet, so that it restarts nothing.
//!
//! SIGSTOP works under any supervisor and leaves nothing for the next boot to undo. The process is
//! written down before it is signalled, so [`lift`] finds it after a crash at any moment.

use std::{fs, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use rustix::process::Signal;
use tokio::{
    sync::{Mutex, watch},
    time::{sleep, timeout},
};
use winddown_cluster::persist;

use crate::{
    host::Host,
    kubelet::{self, Process},
    store,
};

const CONFIRMATION: Duration = Duration::from_secs(2);

pub struct Pause {
    host: Arc<Host>,
    state: Mutex<State>,
    raised: watch::Sender<bool>,
}

struct State {
    paused: Option<Process>,
    retired: bool,
}

impl Pause {
    /// Takes over the pause of an agent that crashed.
    pub fn resume(host: Arc<Host>) -> Self {
        let paused = store::read(host.path(store::FENCE));
        Self {
            host,
            raised: watch::Sender::new(paused.is_some()),
            state: Mutex::new(State {
                paused,
                retired: false,
            }),
        }
    }

    /// Whether it has been asked for. From then on, nothing is left to the kubelet.
    pub fn is_raised(&self) -> bool {
        *self.raised.borrow()
    }

    pub async fn raised(&self) {
        _ = self.raised.subscribe().wait_for(|raised| *raised).await;
    }

    pub fn raise(&self) {
        self.raised
            .send_if_modified(|raised| !std::mem::replace(raised, true));
    }

    /// Returns once no kubelet can act, and never after [`Self::retire`]. Call it again now and
    /// then: a supervisor may have replaced or woken the kubelet.
    pub async fn hold(&self) {
        self.raise();
        let attempt = async || {
            let mut state = self.state.lock().await;
            if state.retired {
                drop(state);
                return std::future::pending().await;
            }
            state.pause(&self.host).await
        };
        persist("fence the kubelet", 1, &attempt).await;
    }

    /// Keeps it from being raised again.
    pub async fn retire(&self) {
        self.state.lock().await.retired = true;
    }
}

impl State {
    async fn pause(&mut self, host: &Host) -> Result<()> {
        let process = match self.paused.filter(|known| known.is_alive()) {
            Some(known) if known.is_paused() => return Ok(()),
            Some(known) => known,
            None => match kubelet::find(&host.path(kubelet::SOCKET)).await? {
                // Whoever paused it decides when it goes on.
                Some(found) if found.is_paused() => return Ok(()),
                Some(found) => found.check_pausable().map(|()| found)?,
                None => return Ok(()),
            },
        };
        store::write_surely(&host.path(store::FENCE), &process)
            .with_context(|| format!("cannot write {}", store::FENCE))?;
        self.paused = Some(process);
        process.signal(Signal::STOP)?;
        let confirmation = async {
            while !process.has_come_to_rest() {
                sleep(Duration::from_millis(1)).await;
            }
        };
        if timeout(CONFIRMATION, confirmation).await.is_err() {
            bail!("process {} still runs", process.pid());
        }
        tracing::info!("fenced the kubelet (process {})", process.pid());
        Ok(())
    }
}

/// Lets the kubelet go on, if an agent paused it.
pub fn lift() {
    let Some(process) = store::read::<Process>(store::FENCE) else {
        return;
    };
    match process.signal(Signal::CONT) {
        Ok(()) => {
            _ = fs::remove_file(store::FENCE);
            tracing::info!("lifted the kubelet's fence (process {})", process.pid());
        }
        Err(fault) => tracing::error!(
            "the kubelet stays fenced; run `kill -CONT {}`: {fault:#}",
            process.pid()
        ),
    }
}

/// For a machine that is going down. A kubelet that woke would start every pod again, and one that
/// stays paused holds up a supervisor such as k0s, which never gets past SIGTERM.
pub fn end_kubelet() {
    if let Some(Err(fault)) =
        store::read::<Process>(store::FENCE).map(|process| process.signal(Signal::KILL))
    {
        tracing::warn!("the paused kubelet may delay the machine's stop: {fault:#}");
    }
}
