//! A preemption plan as text.
