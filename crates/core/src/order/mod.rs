//! The one order in which winddown stops pods.
//!
//! [`order`] sorts a node's pods into phases under a [`Policy`]. [`step`] then walks a [`State`]
//! through them: the caller reports what it observes, and is told what to do next. A plan runs it
//! against a simulated cluster; a drain, the agent and the controller run it against the real one.

mod annotations;
mod bands;
mod filter;
mod options;
mod phases;
mod policy;
mod record;
mod step;
#[cfg(test)]
mod tests;
mod time;

pub use annotations::*;
pub use bands::*;
pub use filter::*;
pub use options::*;
pub use phases::*;
pub use policy::*;
pub use record::*;
pub use step::*;
