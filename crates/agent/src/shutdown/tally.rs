//! Counts work under way, for others to wait on.

use tokio::sync::watch;

#[derive(Default)]
pub struct Tally(watch::Sender<()>);

/// The work counts until this is dropped.
pub type Counted = watch::Receiver<()>;

impl Tally {
    pub fn count(&self) -> Counted {
        self.0.subscribe()
    }

    pub async fn none_left(&self) {
        self.0.closed().await;
    }
}
