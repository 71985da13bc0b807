//! Keeps the kubelet from starting again what a shutdown has stopped: by having the runtime refuse it
//! (`nri`), or by pausing it (`pause`).

mod choice;
mod pause;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

pub use choice::{Chooser, Fencing};
use pause::Pause;
pub use pause::{end_kubelet, lift};
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};
use winddown_core::{model::Text, stop::FenceKind};

use crate::{cri::Runtime, host::Host, nri::Plugin};

const LOOK_EVERY: Duration = Duration::from_millis(20);
/// A runtime that has just started answers a moment before it takes plugins.
const NRI_PATIENCE: Duration = Duration::from_secs(1);

pub struct Fence {
    host: Arc<Host>,
    pub fencing: Fencing,
    pause: Pause,
    /// The plugin is connected, or it is no use waiting for that.
    is_settled: watch::Sender<bool>,
    /// The pods whose turn is still to come. No other gets a new container.
    spared: watch::Sender<BTreeSet<Text>>,
}

impl Fence {
    pub fn new(host: Arc<Host>, fencing: Fencing) -> Self {
        let (is_settled, spared) = Default::default();
        Self {
            pause: Pause::resume(host.clone()),
            host,
            fencing,
            is_settled,
            spared,
        }
    }

    /// Whether the kubelet is paused, or about to be. From then on, nothing is left to it.
    pub fn has_paused(&self) -> bool {
        self.pause.is_raised()
    }

    pub async fn paused(&self) {
        self.pause.raised().await;
    }

    pub fn raise(&self) {
        if self.fencing.kind == FenceKind::Pause {
            self.pause.raise();
        }
    }

    /// For what NRI cannot prevent. False if the kubelet may not be paused.
    pub fn fall_back(&self) -> bool {
        self.fencing.may_pause.then(|| self.pause.raise()).is_some()
    }

    pub fn spare(&self, uids: BTreeSet<Text>) {
        self.spared.send_replace(uids);
    }

    pub fn shut_out(&self, uid: &str) {
        self.spared.send_modify(|it| _ = it.remove(uid));
    }

    /// Returns once a container that is stopped stays so, as far as that can be had.
    pub async fn hold(&self) {
        self.raise();
        if !self.has_paused() {
            _ = self.is_settled.subscribe().wait_for(|it| *it).await;
        }
        if self.has_paused() {
            self.pause.hold().await;
        }
    }

    /// Keeps it up, for as long as this is polled. `note` hears of trouble.
    pub async fn keep(&self, runtime: &Runtime, note: impl Fn(String)) {
        let keep_paused = async {
            self.pause.raised().await;
            loop {
                self.pause.hold().await;
                sleep(LOOK_EVERY).await;
            }
        };
        tokio::join!(keep_paused, self.keep_refusing(runtime, note));
    }

    async fn keep_refusing(&self, runtime: &Runtime, note: impl Fn(String)) {
        let mut since = Instant::now();
        if self.fencing.kind != FenceKind::Nri {
            return;
        }
        loop {
            match Plugin::connect(&self.host.config.nri_socket_path).await {
                Ok(plugin) => {
                    tracing::info!("fenced the kubelet through NRI");
                    self.is_settled.send_replace(true);
                    let Err(fault) = plugin.serve(|uid| self.spared.borrow().contains(uid)).await;
                    tracing::warn!("{fault:#}");
                    self.is_settled.send_replace(false);
                    since = Instant::now();
                }
                // A runtime that is down creates nothing.
                Err(_) if runtime.ping().await.is_err() => since = Instant::now(),
                Err(fault) if since.elapsed() >= NRI_PATIENCE => {
                    let outcome = if self.fall_back() {
                        "the kubelet was paused"
                    } else {
                        "pods could start again"
                    };
                    note(format!("NRI did not work, so {outcome}: {fault}."));
                    self.is_settled.send_replace(true);
                    sleep(NRI_PATIENCE).await;
                }
                Err(_) => {}
            }
            sleep(LOOK_EVERY).await;
        }
    }

    /// Keeps the kubelet from being paused again.
    pub async fn retire(&self) {
        self.pause.retire().await;
    }
}
