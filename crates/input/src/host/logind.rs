//! logind's limit on disk, and what the running logind says. It is only ever asked.

use std::time::Duration;

use winddown_core::{
    model::LONGEST_SECONDS,
    rules::{LogindLimit, RunningHost},
};

use super::{
    Root,
    arguments::assignments,
    login_manager::{Inhibitor, ManagerProxy},
};
use crate::InputError;

/// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/nodeshutdown/systemd/inhibit_linux.go#L178-L199>
const KUBELET_DROP_IN: &str = "99-kubelet.conf";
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
                    overrides_kubelet: *name > *KUBELET_DROP_IN,
                });
            }
        }
    }
    Ok(limit)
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
        let delays = |(what, _, _, mode, ..): &Inhibitor| {
            mode == "delay" && what.split(':').any(|it| it == "shutdown")
        };
        let lock_holders = manager
            .list_inhibitors()
            .await?
            .into_iter()
            .filter(delays)
            .map(|lock| lock.1)
            .collect();
        let limit_seconds = (manager.inhibit_delay_max_usec().await? / 1_000_000) as i64;
        Ok(Some(RunningHost {
            limit_seconds,
            lock_holders,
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
