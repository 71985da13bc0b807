//! An eviction plan as text.
