//! Starts a pod's replacement before the pod is evicted, where that prevents an outage or frees a
//! budget.
//!
//! [`decide`] is the rule, and [`Limits`] says where a second copy is possible. A plan fills in a
//! [`Situation`] from its simulation. `drain`, `roll` and the controller ask a [`Guard`], which fills
//! it in from the pods that they watch, and keeps the time.

mod decision;
mod guard;
mod limits;

pub use decision::{Decision, OutagePolicy, Situation, decide};
pub use guard::{Advice, Guard, GuardSpec, Surroundings};
pub use limits::{Limits, Obstacle};
