//! What only a node itself can tell.

use crate::model::Origin;

#[derive(Clone, Debug, Default)]
pub struct Host {
    /// The `InhibitDelayMaxSec` that wins among logind's files. `None` is systemd's default of 5 s.
    pub limit: Option<LogindLimit>,
    /// `None` for a mounted disk, or where logind does not answer.
    pub running: Option<RunningHost>,
}

#[derive(Clone, Debug)]
pub struct LogindLimit {
    pub seconds: i64,
    pub origin: Origin,
    /// Its file is read after the drop-in that the kubelet writes.
    pub overrides_kubelet: bool,
}

#[derive(Clone, Debug)]
pub struct RunningHost {
    pub limit_seconds: i64,
    /// Who holds a lock that delays a shutdown.
    pub lock_holders: Vec<String>,
    pub has_kubelet: bool,
}

impl Host {
    /// The limit, if it is too low and the kubelet cannot raise it.
    pub(super) fn limit_below(&self, needed: i64) -> Option<&LogindLimit> {
        self.limit
            .as_ref()
            .filter(|limit| limit.overrides_kubelet && limit.seconds < needed)
    }

    pub(super) fn has_lock_of(&self, who: &str) -> bool {
        self.running
            .iter()
            .flat_map(|it| &it.lock_holders)
            .any(|holder| holder.starts_with(who))
    }
}
