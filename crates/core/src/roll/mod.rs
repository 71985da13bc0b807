//! The progress of a roll, and what each of its nodes waits for. Its waves come from `plan::drain`.

mod mark;
mod members;
mod record;
mod waits;

pub use mark::{ROLL_ANNOTATION, RollMark, RollStage, STEERING_TAINT};
pub use members::{BadChoice, Members, NodeChoice, checksum};
pub use record::*;
pub use waits::Seen;
