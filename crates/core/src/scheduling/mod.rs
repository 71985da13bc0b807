//! The scheduler's filters.
