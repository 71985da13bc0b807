//! Runs the user's command for one node.

use std::{process::Stdio, time::Duration};

use futures::future::{BoxFuture, maybe_done};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, BufReader},
    process::Command,
};
use winddown_drain::roll;

use super::progress::Screen;

/// A child that it has left in the background may keep its output open for ever.
const LAST_OUTPUT: Duration = Duration::from_millis(200);

pub struct Shell<'a> {
    pub script: &'a str,
    pub screen: &'a Screen,
}

impl roll::Command for Shell<'_> {
    fn run<'a>(&'a self, node: &'a str) -> BoxFuture<'a, Result<(), String>> {
        Box::pin(run(self.script, node, |line| {
            self.screen.show_output(node, line)
        }))
    }
}

/// Kills the command and its children, unless it has ended by itself.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(leader) = self.0 {
            _ = kill_process_group(leader, Signal::KILL);
        }
    }
}

/// It gets a process group of its own, so that Ctrl-C does not reach it.
async fn run(script: &str, node: &str, show: impl Fn(&str) + Copy) -> Result<(), String> {
    let mut command = Command::new("sh");
    command
        .args(["-c", script])
        .env("WINDDOWN_NODE", node)
        .process_group(0);
    command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command
        .spawn()
        .map_err(|fault| format!("could not be started: {fault}"))?;
    let mut group = Group(child.id().and_then(|id| Pid::from_raw(id as i32)));
    let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
    let mut output = std::pin::pin!(maybe_done(async {
        tokio::join!(relay(stdout, show), relay(stderr, show))
    }));
    let status = tokio::select! {
        status = child.wait() => status,
        () = &mut output => child.wait().await,
    };
    group.0 = None;
    _ = tokio::time::timeout(LAST_OUTPUT, output).await;
    match status {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(format!("failed ({status})")),
        Err(fault) => Err(format!("could not be waited for: {fault}")),
    }
}

async fn relay(pipe: Option<impl AsyncRead + Unpin>, show: impl Fn(&str)) {
    let Some(pipe) = pipe else { return };
    let mut lines = BufReader::new(pipe).split(b'\n');
    while let Ok(Some(line)) = lines.next_segment().await {
        // Of a line that redraws itself, only the last state is of interest.
        show(
            String::from_utf8_lossy(&line)
                .trim_end()
                .rsplit('\r')
                .next()
                .unwrap_or_default(),
        );
    }
}
