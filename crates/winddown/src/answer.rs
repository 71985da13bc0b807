//! What a command found out, which decides the exit code.

pub enum Answer {
    /// Answered, or done.
    Yes,
    /// A fault was found, a drain is blocked or failed, or a pod cannot be scheduled.
    No,
    /// The input does not show enough to tell.
    Unknown,
}
