//! What a command found out, which decides the exit code.

use winddown_core::plan::drain::Verdict;

pub enum Answer {
    /// Answered, or done.
    Yes,
    /// A fault was found, a drain is blocked or failed, or a pod cannot be scheduled.
    No,
    /// The input does not show enough to tell.
    Unknown,
}

impl From<Verdict> for Answer {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Drains => Self::Yes,
            Verdict::Unknown => Self::Unknown,
            Verdict::Blocked => Self::No,
        }
    }
}
