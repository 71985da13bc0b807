//! Finds this node's kubelet, and what it was started with.

use std::{fs, io::ErrorKind, path::Path};

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal};
use serde::{Deserialize, Serialize};
use tokio::net::UnixStream;
use winddown_input::host::HostKubelet;

/// Every kubelet listens here, whatever its `--root-dir`. A kubelet in a container or a nested
/// cluster has a `/var/lib/kubelet` of its own, so the listener is this node's, which no search by
/// name could promise.
///
/// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/cm/devicemanager/manager.go#L132-L141>
pub const SOCKET: &str = "/var/lib/kubelet/device-plugins/kubelet.sock";

/// The kubelet's process. Its start time tells it apart from a later process with the same id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    pid: i32,
    started: u64,
}

/// `None` if the kubelet has exited. It may share its process with other things.
pub async fn find(socket: &Path) -> Result<Option<Process>> {
    let socket = match UnixStream::connect(socket).await {
        Err(fault) if fault.kind() == ErrorKind::ConnectionRefused => return Ok(None),
        socket => socket.with_context(|| format!("no kubelet listens at {SOCKET}"))?,
    };
    let pid = socket.peer_cred()?.pid().filter(|pid| *pid > 1);
    let pid =
        pid.context("the kubelet's process cannot be seen from here; run the agent on the host")?;
    let stat = Stat::read(format!("/proc/{pid}/stat")).context("the kubelet has just exited")?;
    Ok(Some(Process {
        pid,
        started: stat.started,
    }))
}

impl Process {
    pub fn pid(self) -> i32 {
        self.pid
    }

    fn stat(self) -> Option<Stat> {
        Stat::read(format!("/proc/{}/stat", self.pid))
            .filter(|it| it.started == self.started && it.state != 'Z')
    }

    pub fn check_pausable(self) -> Result<()> {
        match self.stat().filter(|it| !it.name.starts_with("kubelet")) {
            Some(stat) => bail!(
                "the kubelet runs inside {:?}, which cannot be paused without pausing more",
                stat.name
            ),
            None => Ok(()),
        }
    }

    pub fn is_alive(self) -> bool {
        self.stat().is_some()
    }

    pub fn is_paused(self) -> bool {
        self.stat().is_some_and(|stat| stat.state == 'T')
    }

    /// Whether no thread can act. One that waits for a disk stops as soon as it wakes.
    pub fn has_come_to_rest(self) -> bool {
        let threads = fs::read_dir(format!("/proc/{}/task", self.pid))
            .into_iter()
            .flatten()
            .flatten();
        let mut states = threads
            .filter_map(|thread| Stat::read(thread.path().join("stat")))
            .map(|stat| stat.state);
        !states.any(|state| matches!(state, 'R' | 'S'))
    }

    /// Does nothing if the process has gone.
    pub fn signal(self, signal: Signal) -> Result<()> {
        match Pid::from_raw(self.pid).filter(|_| self.is_alive()) {
            Some(pid) => {
                rustix::process::kill_process(pid, signal).context("cannot signal the kubelet")
            }
            None => Ok(()),
        }
    }

    pub fn read(self) -> Result<HostKubelet> {
        Ok(HostKubelet::of_this_machine(Some(self.pid.unsigned_abs()))?)
    }
}

struct Stat {
    name: String,
    state: char,
    started: u64,
}

impl Stat {
    fn read(path: impl AsRef<Path>) -> Option<Self> {
        let text = fs::read_to_string(path).ok()?;
        // The name may hold spaces and brackets itself.
        let (name, rest) = text.split_once('(')?.1.rsplit_once(") ")?;
        let started = rest.split(' ').nth(19)?.parse().ok()?;
        Some(Self {
            name: name.to_owned(),
            state: rest.chars().next()?,
            started,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_that_only_has_the_same_id_is_not_signalled() {
        let mut child = std::process::Command::new("sleep")
            .arg("60")
            .spawn()
            .unwrap();
        let pid = child.id() as i32;
        let started = Stat::read(format!("/proc/{pid}/stat")).unwrap().started;
        Process {
            pid,
            started: started - 1,
        }
        .signal(Signal::KILL)
        .unwrap();
        Process { pid, started }.signal(Signal::TERM).unwrap();
        assert_eq!(
            std::os::unix::process::ExitStatusExt::signal(&child.wait().unwrap()),
            Some(15)
        );
    }
}
