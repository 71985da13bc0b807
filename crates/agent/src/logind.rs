//! logind, over the system bus.

use std::{fs, path::Path, time::Duration};

use anyhow::{Context, Result, bail};
use futures::StreamExt;
use tokio::{sync::watch, time::sleep};
use winddown_cluster::Backoff;
use winddown_input::host::login_manager::ManagerProxy;
use zbus::{Connection, connection, proxy::CacheProperties};

/// Drop-ins apply in the order of their names, whatever their folder. Under `/run` it goes with the
/// next boot.
///
/// Upstream, section `main-conf`: <https://github.com/systemd/systemd/blob/018333725f9d8565a47abc54b7a6e301e8492f39/man/standard-conf.xml>
const DROP_IN: &str = "/run/systemd/logind.conf.d/zzzz-winddown.conf";
const WHO: &str = "winddown";
const CALL_TIMEOUT: Duration = Duration::from_secs(2);
const SIGHUP: i32 = 1;

#[derive(Clone)]
pub struct Logind {
    bus: Connection,
    manager: ManagerProxy<'static>,
}

/// Who holds a delay lock on shutdown.
#[derive(Clone, Copy, Debug, Default)]
pub struct Holders {
    pub agent: bool,
    pub kubelet: bool,
}

impl Logind {
    pub async fn connect() -> Result<Self> {
        let connecting = connection::Builder::system()
            .method_timeout(CALL_TIMEOUT)
            .build();
        let bus = tokio::time::timeout(CALL_TIMEOUT, connecting)
            .await
            .context("no answer from the system bus")??;
        let manager = ManagerProxy::builder(&bus)
            .cache_properties(CacheProperties::No)
            .build()
            .await?;
        Ok(Self { bus, manager })
    }

    pub async fn is_shutting_down(&self) -> Result<bool> {
        Ok(self.manager.preparing_for_shutdown().await?)
    }

    /// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/nodeshutdown/systemd/inhibit_linux.go#L84-L103>
    pub async fn take_lock(&self, why: &str) -> Result<zbus::OwnedFd> {
        self.manager
            .inhibit("shutdown", WHO, why, "delay")
            .await
            .context("logind gives no lock")
    }

    pub async fn holders(&self) -> Result<Holders> {
        let locks = self.manager.list_inhibitors().await?;
        // Any user may take a delay lock, under any name.
        let holds = |name| {
            let mut locks = locks.iter().filter(|(.., user, _)| *user == 0);
            locks.any(|(what, who, _, mode, ..)| {
                who == name && mode == "delay" && what.contains("shutdown")
            })
        };
        Ok(Holders {
            agent: holds(WHO),
            kubelet: holds("kubelet"),
        })
    }

    /// For how many seconds a lock holds a shutdown up.
    ///
    /// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/nodeshutdown/systemd/inhibit_linux.go#L65-L80>
    pub async fn limit(&self) -> Result<i64> {
        Ok((self.manager.inhibit_delay_max_usec().await? / 1_000_000) as i64)
    }

    /// Returns when the new limit shows, or when it should have.
    ///
    /// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/nodeshutdown/systemd/inhibit_linux.go#L117-L133>
    pub async fn raise_limit(&self, seconds: i64) -> Result<()> {
        let text = format!("# Written by winddown agent.\n[Login]\nInhibitDelayMaxSec={seconds}\n");
        let written = Path::new(DROP_IN)
            .parent()
            .map_or(Ok(()), fs::create_dir_all);
        written
            .and_then(|()| fs::write(DROP_IN, text))
            .with_context(|| format!("cannot write {DROP_IN}"))?;
        self.reload().await?;
        for _ in 0..20 {
            if self.limit().await? >= seconds {
                break;
            }
            sleep(Duration::from_millis(100)).await;
        }
        Ok(())
    }

    /// Undoes [`Self::raise_limit`].
    pub async fn restore_limit(&self) -> Result<()> {
        if fs::remove_file(DROP_IN).is_ok() {
            _ = Path::new(DROP_IN).parent().map(fs::remove_dir);
            self.reload().await?;
        }
        Ok(())
    }

    async fn reload(&self) -> Result<()> {
        let (service, interface) = (
            Some("org.freedesktop.systemd1"),
            Some("org.freedesktop.systemd1.Manager"),
        );
        let reload = ("systemd-logind.service", "main", SIGHUP);
        let reloaded = self
            .bus
            .call_method(
                service,
                "/org/freedesktop/systemd1",
                interface,
                "KillUnit",
                &reload,
            )
            .await;
        reloaded.map(drop).context("cannot reload logind")
    }
}

/// What is known of logind.
#[derive(Clone, Default)]
pub struct Link {
    /// `None` while it cannot be reached.
    pub logind: Option<Logind>,
    /// As last heard.
    pub shutting_down: bool,
}

/// Keeps `link` current, and connects again whenever the bus is lost. It first changes after one
/// attempt.
pub async fn follow(link: watch::Sender<Link>) {
    let mut backoff = Backoff::up_to_seconds(5);
    loop {
        let ended = listen(&link, &mut backoff).await;
        if backoff.failures == 0 {
            let why = ended.map_or_else(
                |fault| format!("{fault:#}"),
                |()| "the bus has gone".to_owned(),
            );
            tracing::warn!("cannot reach logind, and will keep trying: {why}");
            link.send_modify(|link| link.logind = None);
        }
        backoff.wait().await;
    }
}

/// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/nodeshutdown/systemd/inhibit_linux.go#L137-L170>
async fn listen(link: &watch::Sender<Link>, backoff: &mut Backoff) -> Result<()> {
    let logind = Logind::connect().await?;
    // Subscribing comes before asking and before locking, so that no announcement falls in between.
    let mut signals = logind.manager.receive_prepare_for_shutdown().await?;
    let mut owners = logind.manager.inner().receive_owner_changed().await?;
    let shutting_down = logind.is_shutting_down().await?;
    link.send_replace(Link {
        logind: Some(logind),
        shutting_down,
    });
    backoff.failures = 0;
    loop {
        tokio::select! {
            biased;
            signal = signals.next() => match signal {
                Some(signal) => {
                    let active = signal.args()?.active;
                    link.send_modify(|link| link.shutting_down = active);
                }
                None => return Ok(()),
            },
            // A new logind has forgotten a shutdown that was waiting for the lock, and signals nothing.
            Some(_) = owners.next() => bail!("it has stopped or restarted"),
        }
    }
}
