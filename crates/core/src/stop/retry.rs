//! What a refusal means, and when to try again.

use super::{Notice, Stage, State};
use crate::model::Millis;

const FIRST_PAUSE_MILLIS: Millis = 250;
/// kubectl's pause between two evictions of a pod.
///
/// Upstream, `evictPods`: <https://github.com/kubernetes/kubectl/blob/v0.36.2/pkg/drain/drain.go>
const LONGEST_PAUSE_MILLIS: Millis = 5_000;
/// About four seconds, in which an API server that has just started has read its roles.
const FORBIDDEN_ATTEMPTS: u32 = 5;

/// Why a request to the API failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The object does not exist.
    NotFound,
    /// A disruption budget allows no eviction now.
    Budget,
    /// A webhook or an admission policy said no, and may say yes later.
    Admission,
    /// No answer, throttling, a server error, or a conflict, as when another pod has the name.
    Transient,
    /// The caller lacks permission. An API server that has just started says so too, for a moment.
    Forbidden,
    /// Trying again cannot help, as with a pod under several budgets.
    Permanent,
}

impl ErrorKind {
    /// Whether a read or a cordon that has failed this often in a row is worth another try.
    pub fn may_pass(self, attempts: u32) -> bool {
        self == Self::Transient || self == Self::Forbidden && attempts < FORBIDDEN_ATTEMPTS
    }
}

/// The pause after this many failures in a row. It doubles each time.
pub fn pause_millis(failures: u32, longest: Millis) -> Millis {
    (FIRST_PAUSE_MILLIS << failures.saturating_sub(1).min(16)).min(longest)
}

#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    pub kind: ErrorKind,
    pub message: String,
    /// Without an answer, the request may have been carried out all the same.
    pub was_answered: bool,
}

impl State {
    pub(super) fn note_refusal(
        &mut self,
        at: usize,
        refusal: Refusal,
        now: Millis,
    ) -> Option<Notice> {
        let (tracked, kind) = (&mut self.pods[at], refusal.kind);
        tracked.outcome.take_if(|_| refusal.was_answered);
        // Only the view says that a pod has gone: a 404 can also come from a proxy on the way.
        if tracked.stage != Stage::Requested {
            return None;
        }
        let before = tracked.refusal.replace(refusal);
        let is_news = before != tracked.refusal;
        let is_repeat = before.is_some_and(|before| before.kind == kind);
        tracked.refusals = if is_repeat { tracked.refusals + 1 } else { 1 };
        let is_final = match kind {
            ErrorKind::Permanent => true,
            ErrorKind::Forbidden => !kind.may_pass(tracked.refusals) || self.spec.is_dry_run(),
            _ => false,
        };
        tracked.stage = if is_final {
            Stage::Failed
        } else if self.spec.is_dry_run() {
            // A dry run frees no budget, so there is nothing to wait for.
            Stage::Gone
        } else {
            Stage::Refused {
                retry_at: Some(now + pause_millis(tracked.refusals, LONGEST_PAUSE_MILLIS)),
            }
        };
        if matches!(kind, ErrorKind::Budget | ErrorKind::Admission) && self.spec.leader_evicts() {
            self.checkpoint.note_leader_was_refused(&tracked.pod, now);
        }
        match is_final {
            true => Some(Notice::RefusedForGood(at)),
            false => is_news.then_some(Notice::Refused(at)),
        }
    }

    /// For a simulation, which knows when a refused pod is worth another try. `None` is not yet.
    pub fn retry_at(&mut self, at: usize, retry_at: Option<Millis>) {
        self.pods[at].stage = Stage::Refused { retry_at };
    }
}
