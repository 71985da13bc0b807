//! What the agent tells its service manager, and asks of it. Without systemd, all of it does
//! nothing.

use std::{
    os::fd::{AsFd, RawFd},
    process::Command,
    time::Duration,
};

use sd_notify::NotifyState;

const STORED_NAME: NotifyState = NotifyState::FdName("inhibitor");

pub fn is_present() -> bool {
    sd_notify::booted().unwrap_or(false)
}

fn notify(states: &[NotifyState]) {
    _ = sd_notify::notify(false, states);
}

pub fn report_ready() {
    notify(&[NotifyState::Ready]);
}

pub fn report_status(status: &str) {
    notify(&[NotifyState::Status(status)]);
}

/// Runs on the agent's only thread, so it falls silent if that thread hangs.
pub async fn feed_watchdog() {
    let mut micros = 0;
    if sd_notify::watchdog_enabled(false, &mut micros) {
        loop {
            notify(&[NotifyState::Watchdog]);
            tokio::time::sleep(Duration::from_micros(micros / 3)).await;
        }
    }
}

/// Keeps asking for time, while a shutdown runs inside the unit's own stop.
pub async fn extend_stop_timeout() {
    loop {
        notify(&[NotifyState::ExtendTimeoutUsec(30_000_000)]);
        tokio::time::sleep(Duration::from_secs(10)).await;
    }
}

/// Whether the machine is past the point at which a shutdown can be cancelled. It works without the
/// system bus.
pub async fn machine_is_stopping() -> bool {
    let ask = || {
        Command::new("systemctl")
            .arg("is-system-running")
            .env_remove("NOTIFY_SOCKET")
            .output()
    };
    is_present()
        && matches!(tokio::task::spawn_blocking(ask).await, Ok(Ok(said)) if said.stdout == b"stopping\n")
}

/// In the unit's stop hook: whether the agent failed, and so will be started again.
pub fn will_restart() -> bool {
    let variable = |name| std::env::var(name).unwrap_or_default();
    !matches!(&*variable("SERVICE_RESULT"), "" | "success") && variable("EXIT_STATUS") != "2"
}

/// The delay lock. systemd keeps a copy, so that a crash of the agent does not let the machine go
/// down, and hands it to the next agent: logind gives out no new lock during a shutdown.
pub struct DelayLock {
    own: Option<zbus::OwnedFd>,
    inherited: Vec<RawFd>,
}

impl DelayLock {
    pub fn inherit() -> Self {
        Self {
            own: None,
            inherited: sd_notify::listen_fds().into_iter().flatten().collect(),
        }
    }

    /// Whether this process took it.
    pub fn is_own(&self) -> bool {
        self.own.is_some()
    }

    pub fn replace(&mut self, lock: zbus::OwnedFd) {
        self.release();
        if is_present() {
            _ = sd_notify::notify_with_fds(
                false,
                &[NotifyState::FdStore, STORED_NAME],
                &[lock.as_fd()],
            );
        }
        self.own = Some(lock);
    }

    pub fn release(&mut self) {
        if is_present() {
            notify(&[NotifyState::FdStoreRemove, STORED_NAME]);
        }
        self.own = None;
        self.inherited
            .drain(..)
            .for_each(|lock| _ = nix::unistd::close(lock));
    }
}
