//! Decides the races in a simulated drain.

use std::hash::{DefaultHasher, Hash, Hasher};

/// In the usual run every pod takes all of its grace, pods are evicted and replaced in the order of
/// their names, and other changes happen only once the drain waits for them. Other runs vary these,
/// to find out whether the verdict depends on them.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Luck(pub u64);

impl Luck {
    pub fn is_usual(self) -> bool {
        self.0 == 0
    }

    /// The same for the same thing throughout a run.
    pub fn rank(self, thing: impl Hash) -> u64 {
        let mut hasher = DefaultHasher::new();
        (self.0, thing).hash(&mut hasher);
        hasher.finish()
    }

    pub fn is_early(self, thing: impl Hash) -> bool {
        !self.is_usual() && self.rank(thing) % 2 == 1
    }
}
