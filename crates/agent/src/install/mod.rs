//! Sets the agent up as a systemd service on this machine, and takes it off again.

mod files;
mod survey;

use std::{fs, path::Path, process::Command, time::Duration};

use anyhow::{Context, Result, ensure};
pub use files::{Change, Fate};
use files::{Ledger, UNIT};
pub use survey::{Obstacle, Setup, Wishes};
use tokio::time::{Instant, sleep};
use winddown_cluster::Connection;

use crate::{logind::Logind, store, systemd};

/// A slow machine needs some seconds to read its pods.
const ARMING_PATIENCE: Duration = Duration::from_secs(45);

/// What the running agent and logind say.
pub struct Proof {
    pub is_armed: bool,
    pub status: String,
    pub has_lock: bool,
    pub limit_seconds: i64,
}

/// What `--uninstall` has done.
#[derive(Default)]
pub struct Removal {
    pub removed: Vec<String>,
    /// Each with the reason.
    pub kept: Vec<(String, &'static str)>,
}

fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?
        .block_on(work)
}

fn systemctl(arguments: &[&str]) -> Result<String> {
    let output = Command::new("systemctl")
        .args(arguments)
        .output()
        .context("cannot run systemctl")?;
    let said = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "`systemctl {}` failed: {}",
        arguments.join(" "),
        said.trim()
    );
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

fn require_root() -> Result<()> {
    ensure!(
        rustix::process::geteuid().is_root(),
        "this needs root; run it with sudo"
    );
    Ok(())
}

/// Looks at the node, and changes nothing. What `wishes` sets wins over what is found.
pub fn prepare(
    config: &Path,
    wishes: Wishes,
    connection: &Connection,
) -> Result<Result<Setup, Obstacle>> {
    require_root()?;
    block_on(survey::survey(config, wishes, connection))
}

/// Writes the files, starts the service, and waits until it is armed.
pub fn install(setup: &Setup) -> Result<Proof> {
    ensure!(
        systemd::is_present(),
        "this machine does not run systemd, which the agent needs"
    );
    let has_changed = Ledger::read()?.write(&setup.changes)?;
    // An earlier run may have been cut off after it wrote the files.
    if has_changed || systemctl(&["show", "--value", "--property=NeedDaemonReload", UNIT])? == "yes"
    {
        systemctl(&["daemon-reload"])?;
    }
    if systemctl(&["is-enabled", UNIT]).is_err() {
        systemctl(&["enable", UNIT])?;
    }
    systemctl(&[if has_changed { "restart" } else { "start" }, UNIT])?;
    block_on(await_proof())
}

async fn await_proof() -> Result<Proof> {
    let give_up = Instant::now() + ARMING_PATIENCE;
    loop {
        let status = systemctl(&["show", "--value", "--property=StatusText", UNIT])?;
        let is_armed = status.starts_with("shutdown is armed");
        if is_armed || Instant::now() >= give_up {
            let logind = Logind::connect().await.context("cannot reach logind")?;
            let (has_lock, limit_seconds) = (logind.holders().await?.agent, logind.limit().await?);
            return Ok(Proof {
                is_armed: is_armed && has_lock,
                status,
                has_lock,
                limit_seconds,
            });
        }
        sleep(Duration::from_millis(250)).await;
    }
}

/// Removes what [`install`] has written, unless someone has edited it since.
pub fn uninstall(is_dry_run: bool) -> Result<Removal> {
    require_root()?;
    let ledger = Ledger::read()?;
    let mut removal = ledger.removal();
    if !ledger.exists {
        return Ok(removal);
    }
    if !store::files_in(store::RECORDS).is_empty() {
        removal
            .kept
            .push((store::RECORDS.into(), "it holds the records of shutdowns"));
    }
    if is_dry_run {
        return Ok(removal);
    }
    if systemctl(&["show", "--value", "--property=LoadState", UNIT])? != "not-found" {
        systemctl(&["disable", "--now", UNIT])?;
        _ = systemctl(&["reset-failed", UNIT]);
    }
    block_on(async { Logind::connect().await?.restore_limit().await })?;
    for file in &removal.removed {
        fs::remove_file(file).with_context(|| format!("cannot remove {file}"))?;
    }
    systemctl(&["daemon-reload"])?;
    ledger.close()?;
    store::remove_all_but_records();
    Ok(removal)
}
