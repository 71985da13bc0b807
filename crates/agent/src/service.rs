//! The agent's life: start, wait, shut down, undo.

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::watch,
    time::{sleep, timeout},
};
use tracing::Level;
use tracing_subscriber::{filter::Targets, prelude::*};
use winddown_cluster::{Connection, serve::StopSignals};
use winddown_core::{model::Text, plan::agent::AgentConfig};
use winddown_input::host::HostKubelet;

use crate::{
    aftermath, api,
    arming::Arming,
    cri::Runtime,
    eviction, fence,
    host::Host,
    kubelet,
    logind::{self, Link, Logind},
    shutdown::{Journal, Shutdown},
    status, store, systemd,
};

const CHECK_PERIOD: Duration = Duration::from_secs(10);
/// At boot, the kubelet and the runtime come up beside the agent.
const UNARMED_CHECK_PERIOD: Duration = Duration::from_secs(1);
const UNDO_TIMEOUT: Duration = Duration::from_secs(5);

/// Why the agent is told to exit.
#[derive(Clone, Copy, PartialEq)]
enum Ending {
    /// The machine goes on running.
    Service,
    Machine,
}

/// Runs until SIGTERM or SIGINT. An error means that it could not start.
pub fn run(config: AgentConfig, connection: Connection) -> Result<()> {
    on_one_thread(async {
        let _instance = store::claim()?;
        let started = start(config, connection).await;
        // An agent that cannot start must not leave its predecessor's fence up.
        let host = started.inspect_err(|_| fence::lift())?;
        store::write_or_warn(store::IDENTITY, &(&host.node, &host.connection.kubeconfig));
        let ending = endings()?;
        let (link, mut heard) = watch::channel(Link::default());
        tokio::spawn(systemd::feed_watchdog());
        tokio::spawn(logind::follow(link));
        tokio::spawn(api::cache::follow(host.clone()));
        if !host.config.listen.is_empty() {
            tokio::spawn(status::serve(
                host.status.clone(),
                host.config.listen.to_string(),
            ));
        }
        if !host.config.soft_thresholds().is_empty() {
            tokio::spawn(eviction::watch(host.clone()));
        }
        heard.changed().await?;
        Service {
            arming: Arming::new(host.clone()),
            host,
            link: heard,
            ending,
        }
        .run()
        .await;
        Ok(())
    })
}

/// For the unit's stop hook: lifts the fence and clears the node's mark, unless the shutdown goes
/// on. If the configuration has gone bad, the node and the kubeconfig are those of the last agent
/// that started.
pub fn undo(settings: Result<(AgentConfig, Connection)>) -> Result<()> {
    on_one_thread(async {
        let _instance = store::claim()?;
        let is_announced = async { Logind::connect().await.ok()?.is_shutting_down().await.ok() };
        if systemd::machine_is_stopping().await
            || systemd::will_restart() && is_announced.await == Some(true)
        {
            tracing::info!("leaving the fence as it is, because the shutdown goes on");
            return Ok(());
        }
        fence::lift();
        let started = async {
            settings
                .map(|(config, connection)| start(config, connection))?
                .await
        }
        .await;
        let host = match (started, store::read(store::IDENTITY)) {
            (Err(_), Some((node_name, kubeconfig))) => {
                let config = AgentConfig {
                    node_name,
                    ..AgentConfig::default()
                };
                start(
                    config,
                    Connection {
                        kubeconfig,
                        ..Connection::default()
                    },
                )
                .await?
            }
            (started, _) => started?,
        };
        clear_mark(&host).await;
        Ok(())
    })
}

/// The agent is idle nearly all of its life, so it is made small rather than parallel.
fn on_one_thread(work: impl Future<Output = Result<()>>) -> Result<()> {
    let log = tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_target(false);
    // The libraries would log each failed attempt, where the agent says it once.
    log.log_internal_errors(false)
        .finish()
        .with(Targets::new().with_target("winddown", Level::INFO))
        .init();
    _ = rustix::thread::disable_transparent_huge_pages(true);
    rayon::ThreadPoolBuilder::new()
        .num_threads(1)
        .use_current_thread()
        .build_global()?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let done = runtime.block_on(work);
    // A thread may hang on a dead volume.
    runtime.shutdown_background();
    done
}

/// At boot the kubelet may not run yet, and then its unit knows the name.
async fn name_given_to_kubelet() -> Option<Text> {
    match kubelet::find(Path::new(kubelet::SOCKET)).await {
        Ok(Some(process)) => process.read().ok()?.node_name.map(Into::into),
        _ => HostKubelet::of_this_machine(None)
            .ok()?
            .node_name
            .map(Into::into),
    }
}

async fn start(mut config: AgentConfig, connection: Connection) -> Result<Arc<Host>> {
    if config.node_name.is_none() {
        config.node_name = name_given_to_kubelet().await;
    }
    if let Some(endpoint) = &config.container_runtime_endpoint {
        Runtime::at(endpoint)?;
    }
    if let Some(path) = &config.static_pod_path {
        path.metadata()
            .with_context(|| format!("staticPodPath {}", path.display()))?;
    }
    let host = Host::new(config, connection);
    match &host.connection.kubeconfig {
        None => {
            anyhow::ensure!(
                host.config.soft_thresholds().is_empty(),
                "evictionSoft needs a kubeconfig"
            );
            tracing::info!(
                "there is no kubeconfig, so the agent knows the priorities of static pods alone"
            );
        }
        // At a node's first boot, the kubelet writes its own only after it has joined.
        Some(file) if !file.exists() => {
            tracing::warn!("working without the API until {} exists", file.display())
        }
        Some(_) => drop(host.api.send_replace(api::connect(&host.connection).await?)),
    }
    Ok(Arc::new(host))
}

fn endings() -> Result<watch::Receiver<Option<Ending>>> {
    let mut signals = StopSignals::listen()?;
    let mut hangup = signal(SignalKind::hangup())?;
    let (ending, told) = watch::channel(None);
    tokio::spawn(async move {
        tokio::select! {
            () = signals.next() => {}
            _ = hangup.recv() => {}
        }
        ending.send_replace(Some(if systemd::machine_is_stopping().await {
            Ending::Machine
        } else {
            Ending::Service
        }));
        systemd::extend_stop_timeout().await;
    });
    Ok(told)
}

async fn clear_mark(host: &Host) {
    let Some(cluster) = host.api() else { return };
    if !matches!(
        timeout(UNDO_TIMEOUT, api::mark::clear(&cluster, host)).await,
        Ok(Ok(()))
    ) {
        tracing::warn!("cannot look for a mark on the node now; the next start clears it");
    }
}

struct Service {
    host: Arc<Host>,
    arming: Arming,
    link: watch::Receiver<Link>,
    ending: watch::Receiver<Option<Ending>>,
}

impl Service {
    async fn run(mut self) {
        self.await_word_on_earlier_shutdown().await;
        let ending = loop {
            if !self.link.borrow().shutting_down {
                match self.wait().await {
                    // Some ways of powering off pass logind by, and then the unit's stop is the
                    // last chance.
                    Some(Ending::Machine) => self.arming.bypass_logind(),
                    Some(ending) => break ending,
                    None => {}
                }
            }
            if let Some(ending) = self.shut_down().await {
                break ending;
            }
        };
        match ending {
            Ending::Service => {
                fence::lift();
                clear_mark(&self.host).await;
            }
            Ending::Machine => fence::end_kubelet(),
        }
        self.arming.lock.release();
    }

    /// An earlier agent's shutdown may still be under way, and a logind that does not answer has
    /// not called it off.
    async fn await_word_on_earlier_shutdown(&mut self) {
        let (Some(journal), Some(policy)) = (Journal::find(&self.host), self.host.config.policy())
        else {
            return;
        };
        let left = Duration::from_secs(policy.bands.total_seconds().unsigned_abs())
            .saturating_sub(journal.elapsed());
        systemd::report_ready();
        tokio::select! {
            _ = timeout(left, self.link.wait_for(|link| link.logind.is_some())) => {}
            _ = self.ending.wait_for(Option::is_some) => {}
        }
    }

    /// Undoes what a shutdown has left, and stays armed. `None` when the next shutdown is
    /// announced.
    async fn wait(&mut self) -> Option<Ending> {
        fence::lift();
        if let Some(journal) = Journal::find(&self.host) {
            journal.cancel(&self.host).await;
        }
        self.host.status.shutting_down.set(0);
        let tidying = tokio::spawn(aftermath::tidy(self.host.clone()));
        let (mut link, arming, host) = (self.link.clone(), &mut self.arming, &self.host);
        let stay_armed = async {
            for checks in 0u64.. {
                let logind = link.borrow_and_update().logind.clone();
                arming.check(logind.as_ref()).await;
                if checks == 0 {
                    systemd::report_ready();
                }
                let is_booting = !host.status.is_armed() && checks < 120;
                tokio::select! {
                    () = sleep(if is_booting { UNARMED_CHECK_PERIOD } else { CHECK_PERIOD }) => {}
                    _ = link.changed() => {}
                }
            }
        };
        let ending = tokio::select! {
            biased;
            _ = self.link.wait_for(|link| link.shutting_down) => None,
            ending = self.ending.wait_for(Option::is_some) => ending.map_or(Some(Ending::Service), |it| *it),
            () = stay_armed => None,
        };
        tidying.abort();
        ending
    }

    /// `None` if the shutdown was cancelled.
    async fn shut_down(&mut self) -> Option<Ending> {
        let (
            host,
            Link {
                logind,
                shutting_down: is_announced,
            },
        ) = (self.host.clone(), self.link.borrow().clone());
        tracing::info!("the node is shutting down");
        host.status.shutting_down.set(1);
        systemd::report_status("shutting down");
        systemd::report_ready();
        let role = self
            .arming
            .role(logind.as_ref().filter(|_| is_announced))
            .await;
        let shutdown = Shutdown::begin(host, role, self.arming.limit);
        let mut shutdown = shutdown
            .inspect_err(|fault| tracing::error!("doing nothing: {fault:#}"))
            .ok();
        let (mut ending, lock) = (self.ending.clone(), &mut self.arming.lock);
        let carry_out = async {
            if let Some(shutdown) = &mut shutdown {
                shutdown.carry_out(logind).await;
            }
            lock.release();
            tracing::info!("released the lock");
            _ = ending
                .wait_for(|ending| *ending == Some(Ending::Machine))
                .await;
        };
        let ending = tokio::select! {
            () = carry_out => return Some(Ending::Machine),
            _ = self.link.wait_for(|link| is_announced && !link.shutting_down) => None,
            _ = self.ending.wait_for(|ending| *ending == Some(Ending::Service)) => Some(Ending::Service),
        };
        tracing::info!(
            "{}",
            if ending.is_none() {
                "the shutdown was cancelled"
            } else {
                "giving the shutdown up"
            }
        );
        if let (Some(shutdown), None) = (&mut shutdown, ending) {
            tokio::select! {
                () = shutdown.cancel() => return None,
                _ = self.ending.wait_for(Option::is_some) => {}
            }
        }
        if let Some(shutdown) = &mut shutdown {
            shutdown.abandon().await;
        }
        ending
    }
}
