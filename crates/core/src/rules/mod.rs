//! Faults that winddown finds, one file each.

mod finding;

pub use finding::*;
