//! Runs the user's command for one node.

use std::{io, os::unix::process::CommandExt, process::Stdio, time::Duration};

use futures::future::{BoxFuture, maybe_done};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, ChildStdout, Command},
    time::timeout,
};
use winddown_core::model::duration::GoDuration;
use winddown_drain::roll;

use super::progress::Screen;

/// A child that it has left in the background may keep its output open for ever.
const LAST_OUTPUT: Duration = Duration::from_millis(200);
/// Goes on reading if winddown dies, so that no SIGPIPE ends an upgrade halfway.
const RELAY: &str = "cat; exec cat >/dev/null";

pub struct Shell<'a> {
    pub script: &'a str,
    pub screen: &'a Screen,
}

impl roll::Command for Shell<'_> {
    fn text(&self) -> &str {
        self.script
    }

    fn run<'a>(&'a self, node: &'a str, limit: Duration) -> BoxFuture<'a, Result<(), String>> {
        Box::pin(async move {
            let (mut child, output) = start(self.script, node)
                .map_err(|fault| format!("could not be started: {fault}"))?;
            let mut shown = std::pin::pin!(maybe_done(show(output, |line| self
                .screen
                .show_output(node, line))));
            let ended = timeout(limit, async {
                tokio::select! {
                    status = child.wait() => status,
                    () = &mut shown => child.wait().await,
                }
            })
            .await;
            if let Some(leader) = child.id().and_then(|id| Pid::from_raw(id as i32)) {
                _ = kill_process_group(leader, Signal::KILL);
            }
            _ = timeout(LAST_OUTPUT, shown).await;
            match ended {
                Ok(Ok(status)) if status.success() => Ok(()),
                Ok(Ok(status)) => Err(format!("failed ({status})")),
                Ok(Err(fault)) => Err(format!("could not be waited for: {fault}")),
                Err(_) => Err(format!(
                    "timed out after {}",
                    GoDuration::from_seconds(limit.as_secs() as i64)
                )),
            }
        })
    }
}

/// In a process group of its own, so that Ctrl-C does not reach it.
fn shell(script: &str) -> Command {
    let mut command = std::process::Command::new("sh");
    command.args(["-c", script]).process_group(0);
    command.into()
}

fn start(script: &str, node: &str) -> io::Result<(Child, ChildStdout)> {
    let (reader, writer) = io::pipe()?;
    let relay = shell(RELAY)
        .stdin(reader)
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    let child = shell(script)
        .env("WINDDOWN_NODE", node)
        .stdin(Stdio::null())
        .stdout(writer.try_clone()?)
        .stderr(writer)
        .spawn()?;
    Ok((child, relay.stdout.expect("it is piped")))
}

async fn show(output: ChildStdout, show_line: impl Fn(&str)) {
    let mut lines = BufReader::new(output).split(b'\n');
    while let Ok(Some(line)) = lines.next_segment().await {
        // Of a line that redraws itself, only the last state is of interest.
        show_line(
            String::from_utf8_lossy(&line)
                .trim_end()
                .rsplit('\r')
                .next()
                .unwrap_or_default(),
        );
    }
}
