//! Finds this node's kubelet, and what it was started with.

use std::{fs, io::ErrorKind, path::Path, sync::Arc};

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal};
use serde::{Deserialize, Serialize};
use tokio::net::UnixStream;
use winddown_core::model::{KubeletSettings, Source};
use winddown_input::Loader;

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

/// `None` if the kubelet has exited. An error if it cannot be told apart as a process of its own.
pub async fn find(socket: &Path) -> Result<Option<Process>> {
    let socket = match UnixStream::connect(socket).await {
        Err(fault) if fault.kind() == ErrorKind::ConnectionRefused => return Ok(None),
        socket => socket.with_context(|| format!("no kubelet listens at {SOCKET}"))?,
    };
    let pid = socket.peer_cred()?.pid().filter(|pid| *pid > 1);
    let pid =
        pid.context("the kubelet's process cannot be seen from here; run the agent on the host")?;
    let stat = Stat::read(format!("/proc/{pid}/stat")).context("the kubelet has just exited")?;
    if !stat.name.starts_with("kubelet") {
        bail!(
            "the kubelet runs inside {:?}, which cannot be paused without pausing more",
            stat.name
        );
    }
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

    /// Its flags, merged over the files that they name.
    ///
    /// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/cmd/kubelet/app/server.go#L142-L329>
    pub fn settings(self) -> Result<Arc<KubeletSettings>> {
        let name = format!("/proc/{}/cmdline", self.pid);
        let line = fs::read_to_string(&name).context(name.clone())?;
        let words: Vec<&str> = line.split('\0').collect();
        let mut loader = Loader::default();
        for path in ["--config", "--config-dir"]
            .into_iter()
            .filter_map(|flag| flag_value(&words, flag))
        {
            loader.read_path(&Path::new(&format!("/proc/{}/cwd", self.pid)).join(path))?;
        }
        let flags = format!("kubelet\0{}", words[1..].join("\0"));
        loader.read_source(Source {
            name,
            path: None,
            text: Some(flags),
        })?;
        let snapshot = loader.into_snapshot(&Default::default())?;
        snapshot
            .nodes
            .into_iter()
            .find_map(|node| node.kubelet)
            .context("its command line names no settings")
    }
}

fn flag_value<'a>(words: &[&'a str], flag: &str) -> Option<&'a str> {
    let value = |(at, word): (usize, &&'a str)| match word.strip_prefix(flag)? {
        "" => words.get(at + 1).copied(),
        rest => rest.strip_prefix('='),
    };
    words
        .iter()
        .enumerate()
        .rev()
        .find_map(value)
        .filter(|value| !value.is_empty())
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
    fn a_flag_is_read_in_both_spellings_and_not_by_its_prefix() {
        let words = ["kubelet", "--config", "/a", "--config-dir=/b"];
        assert_eq!(
            (
                flag_value(&words, "--config"),
                flag_value(&words, "--config-dir")
            ),
            (Some("/a"), Some("/b"))
        );
    }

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
