//! The order in which pods stop.

mod bands;

pub use bands::*;
