//! Sorts a node's pods into phases, and shares time out among them.
//!
//! [`order`] takes pods and a [`Policy`], and gives an [`Order`]. [`crate::stop`] carries one out.

mod bands;
mod phases;
mod policy;
#[cfg(test)]
pub(crate) mod tests;
mod time;

pub use bands::*;
pub use phases::*;
pub use policy::*;
pub(crate) use time::{Window, time_band, wanted};
