//! What really happened, in the shape of a plan.

mod record;

pub use record::*;
