//! Keeps the agent ready for a shutdown, and says whether it is.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use winddown_core::{plan::observed::ShutdownOwner, rules::STOPS_PODS, stop::FenceKind};

use crate::{
    fence::{Chooser, Fencing},
    host::Host,
    kubelet::{self, Process},
    logind::Logind,
    store,
    systemd::{self, DelayLock},
};

/// logind's own default, for when it cannot be asked.
const DEFAULT_LIMIT_SECONDS: i64 = 5;

pub struct Arming {
    host: Arc<Host>,
    pub lock: DelayLock,
    /// For how many seconds logind waits, as last read.
    pub limit: i64,
    kubelet: Option<Process>,
    /// A kubelet can lose its lock after a cancelled shutdown, and still acts on the next.
    kubelet_had_lock: bool,
    tried_raising: bool,
    fences: Chooser,
    /// The reason on the lock.
    locked_for: &'static str,
}

/// Who would stop the pods now, and why not the agent.
pub struct Role {
    pub owner: ShutdownOwner,
    pub why: String,
    /// A kubelet runs, and could stop pods.
    pub has_kubelet: bool,
    /// Only for the owner.
    pub fencing: Option<Fencing>,
}

impl Arming {
    pub fn new(host: Arc<Host>) -> Self {
        let (lock, limit) = (DelayLock::inherit(), DEFAULT_LIMIT_SECONDS);
        Self {
            host,
            lock,
            limit,
            kubelet: None,
            kubelet_had_lock: false,
            tried_raising: false,
            fences: Chooser::default(),
            locked_for: "",
        }
    }

    pub async fn role(&mut self, logind: Option<&Logind>) -> Role {
        let found = kubelet::find(&self.host.path(kubelet::SOCKET)).await;
        if let Ok(Some(process)) = found {
            self.meet(process);
        }
        if let Some(logind) = logind {
            self.limit = logind.limit().await.unwrap_or(self.limit);
            self.kubelet_had_lock |= logind.holders().await.is_ok_and(|holders| holders.kubelet);
        }
        let has_kubelet = matches!(found, Ok(Some(process)) if !process.is_paused());
        let mut fencing = None;
        let (owner, why) = match found {
            _ if self.kubelet_had_lock && self.kubelet.is_none_or(Process::is_alive) => (
                ShutdownOwner::Kubelet,
                "the kubelet holds a shutdown lock of its own".to_owned(),
            ),
            _ if self.host.config.policy().is_none() => (
                ShutdownOwner::Nobody,
                "the configuration has no shutdownGracePeriod".to_owned(),
            ),
            Err(fault) => (
                ShutdownOwner::Nobody,
                format!("there is no safe fence: {fault:#}"),
            ),
            Ok(kubelet) => match self
                .fences
                .choose(&self.host, kubelet)
                .await
                .map(|it| fencing = Some(it))
            {
                Ok(()) => (ShutdownOwner::Agent, String::new()),
                Err(fault) => (
                    ShutdownOwner::Nobody,
                    format!("there is no safe fence: {fault:#}"),
                ),
            },
        };
        Role {
            owner,
            why,
            has_kubelet,
            fencing,
        }
    }

    /// For a shutdown that logind has not announced: no kubelet acts on it, and logind's limit does
    /// not apply.
    pub fn bypass_logind(&mut self) {
        (self.kubelet_had_lock, self.limit) =
            (false, self.needed_seconds().max(DEFAULT_LIMIT_SECONDS));
    }

    fn meet(&mut self, process: Process) {
        if self.kubelet.replace(process) == Some(process) {
            return;
        }
        self.kubelet_had_lock = false;
        match process.read() {
            Ok(kubelet) => {
                let settings = &kubelet.settings;
                if !settings.config.eviction_soft.is_empty()
                    && !self.host.config.eviction_soft.is_empty()
                {
                    tracing::warn!(
                        "the kubelet has soft eviction thresholds of its own ({}), and evicts with its own grace; \
                         remove evictionSoft there",
                        settings.describe_source("evictionSoft")
                    );
                }
                self.host.kubelet.send_replace(Some(Arc::new(kubelet)));
            }
            Err(fault) => tracing::warn!("cannot read the kubelet's settings: {fault:#}"),
        }
    }

    /// Takes the lock and raises the limit if need be. Logs the state when it changes.
    pub async fn check(&mut self, logind: Option<&Logind>) {
        let role = self.role(logind).await;
        let (state, sound) = (self.arm(logind, &role).await, self.check_soundness());
        let needed = self.needed_seconds();
        let (is_armed, text) = match state {
            Err(fault) => (false, format!("shutdown is not armed: {fault:#}")),
            Ok(()) if role.owner != ShutdownOwner::Agent => {
                (false, format!("only recording shutdowns: {}", role.why))
            }
            Ok(()) if let Err(fault) = &sound => {
                (false, format!("shutdown is not fully armed: {fault:#}"))
            }
            Ok(()) if self.limit >= needed => {
                (true, format!("shutdown is armed, with up to {needed}s"))
            }
            Ok(()) => {
                let why = format!("logind's InhibitDelayMaxSec stays at {}s", self.limit);
                (
                    true,
                    format!("shutdown is armed, but its plan of {needed}s is compressed: {why}"),
                )
            }
        };
        let kind = role.fencing.map(|it| it.kind);
        self.host
            .status
            .fence_is_nri
            .set((kind == Some(FenceKind::Nri)).into());
        self.host.status.delay_limit_seconds.set(self.limit);
        if self.host.status.set_state(is_armed, &text) {
            systemd::report_status(&text);
            match is_armed && self.limit >= needed {
                true => tracing::info!("{text}"),
                false => tracing::warn!("{text}"),
            }
        }
    }

    /// What would keep a shutdown from being done in full. The agent would still do what it can.
    fn check_soundness(&self) -> Result<()> {
        let host = &self.host;
        store::reserve_space(&host.root)?;
        let named = host
            .kubelet
            .borrow()
            .as_ref()
            .and_then(|it| it.node_name.clone());
        if let Some(refusal) = &*host.api_refusal.borrow() {
            bail!(
                "the priorities of the pods on {} are unknown; check nodeName and kubeconfig: {refusal}",
                host.node
            );
        } else if let Some(name) =
            named.filter(|it| *it != host.node && host.status.api_connected.get() == 0)
        {
            bail!(
                "the kubelet calls this node {name}, and not {}; set nodeName",
                host.node
            );
        }
        Ok(())
    }

    fn needed_seconds(&self) -> i64 {
        self.host
            .config
            .policy()
            .map_or(0, |policy| policy.bands.total_seconds())
    }

    async fn arm(&mut self, logind: Option<&Logind>, role: &Role) -> Result<()> {
        let logind = logind.context("logind cannot be reached")?;
        let needed = self.needed_seconds();
        self.tried_raising &= self.limit < needed;
        if role.owner == ShutdownOwner::Agent
            && self.limit < needed
            && !std::mem::replace(&mut self.tried_raising, true)
        {
            if let Err(fault) = logind.raise_limit(needed).await {
                tracing::warn!("cannot raise logind's limit: {fault:#}");
            }
            self.limit = logind.limit().await?;
        }
        // `check --host` reads the reason.
        let why = if role.owner == ShutdownOwner::Agent {
            STOPS_PODS
        } else {
            "Recording the shutdown"
        };
        if !self.lock.is_own() || self.locked_for != why || !logind.holders().await?.agent {
            self.lock.replace(logind.take_lock(why).await?);
            self.locked_for = why;
        }
        if role.owner == ShutdownOwner::Agent {
            self.host
                .runtime()?
                .ping()
                .await
                .context("the container runtime does not answer")?;
        }
        Ok(())
    }
}
