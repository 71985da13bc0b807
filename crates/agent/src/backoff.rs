//! Pauses between attempts.

use std::time::Duration;

const FIRST: Duration = Duration::from_millis(100);

pub struct Backoff {
    next: Duration,
    longest: Duration,
}

impl Backoff {
    pub fn up_to_seconds(longest: u64) -> Self {
        Self {
            next: FIRST,
            longest: Duration::from_secs(longest),
        }
    }

    /// Whether nothing has failed since the last success, so that a failure is news.
    pub fn is_fresh(&self) -> bool {
        self.next == FIRST
    }

    pub fn reset(&mut self) {
        self.next = FIRST;
    }

    pub async fn wait(&mut self) {
        let pause = self.next;
        self.next = (pause * 2).min(self.longest);
        tokio::time::sleep(pause).await;
    }
}
