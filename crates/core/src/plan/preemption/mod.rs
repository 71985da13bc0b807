//! Whom the scheduler would preempt.
