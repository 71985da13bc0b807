//! Repeats a write that has to happen.

use std::time::Duration;

use tokio::time::{Instant, timeout_at};
use winddown_cluster::{ApiError, Backoff};

/// For undoing and tidying up, after which the user is waiting for the prompt.
pub(crate) const TIDY_PATIENCE: Duration = Duration::from_secs(15);

pub(crate) async fn retry_for<T, Attempt: Future<Output = Result<T, ApiError>>>(
    patience: Duration,
    attempt: impl Fn() -> Attempt,
) -> Result<T, ApiError> {
    let (give_up, mut backoff) = (Instant::now() + patience, Backoff::up_to_seconds(2));
    let (mut last, mut denials) = (
        ApiError::unanswered("cannot reach the API server: no answer in time"),
        0,
    );
    while let Ok(outcome) = timeout_at(give_up, attempt()).await {
        last = match outcome {
            Ok(answer) => return Ok(answer),
            Err(error) => error,
        };
        denials = if last.code == Some(403) || last.code == Some(401) {
            denials + 1
        } else {
            0
        };
        if !last.kind.may_pass(denials) || Instant::now() >= give_up {
            break;
        }
        backoff.wait().await;
    }
    Err(last)
}
