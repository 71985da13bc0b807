//! Pauses between attempts, and says once that they fail.

use std::{fmt::Display, time::Duration};

use winddown_core::stop::pause_millis;

pub struct Backoff {
    pub failures: u32,
    longest_seconds: i64,
}

impl Backoff {
    pub fn up_to_seconds(longest_seconds: i64) -> Self {
        Self {
            failures: 0,
            longest_seconds,
        }
    }

    pub async fn wait(&mut self) {
        self.failures = self.failures.saturating_add(1);
        let pause = pause_millis(self.failures, self.longest_seconds * 1000);
        tokio::time::sleep(Duration::from_millis(pause.unsigned_abs())).await;
    }
}

/// Logs an error that repeats only once, and then its end.
pub struct Trouble {
    task: &'static str,
    last: Option<String>,
}

impl Trouble {
    pub fn with(task: &'static str) -> Self {
        Self { task, last: None }
    }

    pub fn note<T>(&mut self, outcome: Result<T, impl Display>) -> Option<T> {
        let fault = outcome.as_ref().err().map(|fault| format!("{fault:#}"));
        match &fault {
            _ if fault == self.last => {}
            Some(fault) => tracing::warn!(fault, "cannot {}; still trying", self.task),
            None => tracing::info!("can {} again", self.task),
        }
        self.last = fault;
        outcome.ok()
    }
}

/// Repeats an attempt until it succeeds.
pub async fn persist<T, E: Display, Attempt: Future<Output = Result<T, E>>>(
    task: &'static str,
    longest_pause_seconds: i64,
    mut attempt: impl FnMut() -> Attempt,
) -> T {
    let mut backoff = Backoff::up_to_seconds(longest_pause_seconds);
    let mut trouble = Trouble::with(task);
    loop {
        if let Some(answer) = trouble.note(attempt().await) {
            return answer;
        }
        backoff.wait().await;
    }
}
