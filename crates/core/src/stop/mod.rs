//! Decides what happens next while a node's pods are being stopped.
//!
//! `drain`, the controller, the agent and `plan drain` all run the same loop:
//!
//! 1. **Observe** the node, and put what is seen in a [`View`].
//! 2. **Decide** by calling [`step`].
//! 3. **Act** on each [`Action`].
//! 4. **Record** what came of it with [`State::record`].
//!
//! A [`Spec`] says who acts and under which policy. Nothing here reads a clock or does I/O, so the
//! same observations at the same times give the same actions.

mod budgets;
mod checkpoint;
mod fence;
mod outages;
mod phases;
mod record;
mod requests;
mod retry;
mod spec;
mod state;
mod step;
#[cfg(test)]
mod tests;
mod tracking;
mod volumes;
mod wait;
mod webhook;

pub use budgets::Budgets;
pub use checkpoint::Checkpoint;
pub use fence::{FenceKind, StopMethod, StopStage, stop_methods};
pub use outages::{Availability, FewestReady, ObservedOutage};
pub use record::*;
pub use requests::{Reply, Request};
pub use retry::{ErrorKind, Refusal, pause_millis};
pub use spec::{Actor, Control, Mode, Spec};
pub use state::{Stage, State, TrackedPod, View};
pub use step::{Action, Failure, Next, Notice, Step, step};
pub use volumes::volumes_of;
pub use wait::Wait;
pub use webhook::{Turn, could_be_held, review};
