//! What only a node itself can tell.

use crate::model::Origin;

/// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/nodeshutdown/systemd/inhibit_linux.go#L178-L199>
const KUBELET_DROP_IN: &str = "99-kubelet.conf";
/// The reason on the agent's lock while it would stop the pods, and not only record.
pub const STOPS_PODS: &str = "Stopping pods in order";

#[derive(Clone, Debug, Default)]
pub struct Host {
    /// Why the kubelet may have settings that were not read.
    pub doubt: Option<String>,
    pub systemd_version: Option<u32>,
    /// The `InhibitDelayMaxSec` that wins among logind's files. `None` is systemd's default of 5 s.
    pub limit: Option<LogindLimit>,
    /// `None` for a mounted disk, or where logind does not answer.
    pub running: Option<RunningHost>,
}

#[derive(Clone, Debug)]
pub struct LogindLimit {
    pub seconds: i64,
    pub origin: Origin,
    /// Empty for `logind.conf` itself.
    pub drop_in: String,
}

#[derive(Clone, Debug)]
pub struct RunningHost {
    pub limit_seconds: i64,
    /// Who holds a lock that delays a shutdown, and why. Only root's count, since anyone may take one.
    pub locks: Vec<(String, String)>,
    pub has_kubelet: bool,
}

impl Host {
    /// The limit, if it is too low and the kubelet cannot raise it.
    pub(super) fn limit_below(&self, needed: i64) -> Option<&LogindLimit> {
        self.limit
            .as_ref()
            .filter(|limit| *limit.drop_in > *KUBELET_DROP_IN && limit.seconds < needed)
    }

    fn locks(&self) -> impl Iterator<Item = &(String, String)> {
        self.running.iter().flat_map(|it| &it.locks)
    }

    pub(super) fn kubelet_has_lock(&self) -> bool {
        self.locks().any(|(who, _)| who == "kubelet")
    }

    pub(super) fn agent_stops_pods(&self) -> bool {
        self.locks()
            .any(|(who, why)| who == "winddown" && why == STOPS_PODS)
    }

    /// The name of a drop-in that would win over the one that sets the limit now.
    pub(super) fn last_drop_in_name(&self) -> String {
        let rival = self.limit.as_ref().map_or("", |it| &it.drop_in);
        let mut names = (2..16).map(|length| format!("{}-kubelet.conf", "z".repeat(length)));
        names
            .find(|it| **it >= *rival)
            .unwrap_or_else(|| format!("{rival}-kubelet.conf"))
    }
}
