//! The time that is given to decisions.

use std::time::Duration;

use tokio::time::Instant;
use winddown_core::model::{Millis, Timestamp};

#[derive(Clone, Copy, Debug, Default)]
pub enum Clock {
    /// For replicas, which compare their times.
    #[default]
    Calendar,
    /// It showed this time at that instant. Setting the machine's clock does not move it.
    Steady(Millis, Instant),
}

impl Clock {
    pub fn steady() -> Self {
        Self::Steady(Self::Calendar.now(), Instant::now())
    }

    pub fn now(self) -> Millis {
        match self {
            Self::Calendar => Timestamp::now().as_millisecond(),
            Self::Steady(time, at) => time + at.elapsed().as_millis() as Millis,
        }
    }

    pub async fn sleep_until(self, time: Millis) {
        tokio::time::sleep(Duration::from_millis((time - self.now()).max(0) as u64)).await;
    }
}
