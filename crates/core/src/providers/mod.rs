//! Which pods need which.
