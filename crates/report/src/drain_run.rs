//! A running drain as text.
