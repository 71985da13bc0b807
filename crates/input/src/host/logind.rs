//! logind's limit on disk, and what the running logind says. It is only ever asked.

use std::time::Duration;

use winddown_core::{
    model::LONGEST_SECONDS,
    rules::{LogindLimit, RunningHost},
};

use super::{
    Root,
    login_manager::{Inhibitor, ManagerProxy},
    units::assignments,
};
use crate::InputError;

const PATIENCE: Duration = Duration::from_secs(5);

/// Upstream, `InhibitDelayMaxSec`: <https://github.com/systemd/systemd/blob/0099cd8db2a068fa7f07fb3999eee76b2a880340/man/logind.conf.xml>
pub fn limit_on_disk(root: &Root) -> Result<Option<LogindLimit>, InputError> {
    let mut limit = None;
    for (name, source) in root.systemd_files("logind.conf")? {
        let mut in_login = false;
        for (key, value, origin) in assignments(&source) {
            in_login = if key.starts_with('[') {
                key == "[Login]"
            } else {
                in_login
            };
            if let Some(seconds) =
                seconds(&value).filter(|_| in_login && key == "InhibitDelayMaxSec")
            {
                limit = Some(LogindLimit {
                    seconds,
                    origin,
                    drop_in: name.display().to_string(),
                });
            }
        }
    }
    Ok(limit)
}

/// From the name of its library, which a mounted disk shows too.
pub fn systemd_version(root: &Root) -> Option<u32> {
    let folders = [
        "/lib",
        "/usr/lib",
        "/usr/lib64",
        "/usr/lib/x86_64-linux-gnu",
        "/usr/lib/aarch64-linux-gnu",
    ];
    let entries = folders
        .iter()
        .flat_map(|it| std::fs::read_dir(root.path(format!("{it}/systemd"))));
    let version = |entry: std::fs::DirEntry| {
        let name = entry.file_name();
        name.to_str()?
            .strip_prefix("libsystemd-shared-")?
            .split(['.', '-'])
            .next()?
            .parse()
            .ok()
    };
    entries.flatten().flatten().filter_map(version).max()
}

/// A systemd time span. logind passes over one that it cannot read.
fn seconds(text: &str) -> Option<i64> {
    let with_unit = || {
        text.parse()
            .or_else(|_| format!("{text}s").parse::<jiff::SignedDuration>())
            .ok()
    };
    if text == "infinity" {
        Some(LONGEST_SECONDS)
    } else {
        with_unit().map(|it| it.as_secs()).filter(|it| *it >= 0)
    }
}

/// Over the bus below the root, so that a mounted disk is never judged by this machine's logind.
/// `None` if it has none.
#[cfg(unix)]
pub async fn ask(root: &Root, has_kubelet: bool) -> zbus::Result<Option<RunningHost>> {
    let sockets = [
        "/run/dbus/system_bus_socket",
        "/var/run/dbus/system_bus_socket",
    ]
    .map(|path| root.path(path));
    let Some(socket) = sockets.iter().find(|socket| socket.exists()) else {
        return Ok(None);
    };
    let asked = async {
        let stream = std::os::unix::net::UnixStream::connect(socket)?;
        let connection = zbus::connection::Builder::unix_stream(stream)
            .build()
            .await?;
        let manager = ManagerProxy::new(&connection).await?;
        let delays = |(what, _, _, mode, user, _): &Inhibitor| {
            *user == 0 && mode == "delay" && what.split(':').any(|it| it == "shutdown")
        };
        let locks = manager
            .list_inhibitors()
            .await?
            .into_iter()
            .filter(delays)
            .map(|lock| (lock.1, lock.2))
            .collect();
        let limit_seconds = (manager.inhibit_delay_max_usec().await? / 1_000_000) as i64;
        Ok(Some(RunningHost {
            limit_seconds,
            locks,
            has_kubelet,
        }))
    };
    tokio::time::timeout(PATIENCE, asked)
        .await
        .map_err(std::io::Error::from)?
}

#[cfg(not(unix))]
pub async fn ask(_: &Root, _: bool) -> zbus::Result<Option<RunningHost>> {
    Ok(None)
}

#[cfg(test)]
mod tests {
    #[test]
    fn time_spans_read_as_in_systemd() {
        let read = ["30", "45s", "1min 30s", "2m", "1500ms", "", "soon"].map(super::seconds);
        assert_eq!(
            read,
            [Some(30), Some(45), Some(90), Some(120), Some(1), None, None]
        );
    }
}
