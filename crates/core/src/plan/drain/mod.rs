//! What a drain would do.
