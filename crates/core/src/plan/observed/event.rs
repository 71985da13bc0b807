//! The lines of a kubelet's log that tell how pods were stopped.

use crate::{
    model::{Text, Timestamp, Version, kubelet::Signal},
    order::Bands,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub time: LogTime,
    /// From a journal's or syslog's prefix. Empty without one.
    pub host: Text,
    pub what: EventKind,
}

/// A clock's reading, as far as the line gives it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct LogTime {
    /// Since 1970, as if the clock showed UTC.
    pub seconds: f64,
    pub known: TimeKnown,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TimeKnown {
    /// The line has no time, and takes that of the line before it.
    #[default]
    Nothing,
    /// As in klog's own header.
    WithoutYear,
    WithoutZone,
    Utc,
}

/// Pods are named `namespace/name`. A number is `None` where the line was cut before it.
#[derive(Clone, Debug, PartialEq)]
pub enum EventKind {
    NodeNamed(Text),
    KubeletVersion(Version),
    /// The kubelet has started, with these bands. Releases up to 1.27 print them in Go's notation.
    ManagerCreated {
        bands: Option<Bands>,
        go_notation: bool,
    },
    ManagerFailed(String),
    MirrorRefused {
        pod: Text,
        error: String,
    },

    ShutdownBegan,
    /// The node's condition, which is all that the default verbosity shows of a shutdown.
    NodeShuttingDown,
    ShutdownKills {
        pod: Text,
        grace: Option<i64>,
    },
    ShutdownKilled {
        pod: Text,
    },
    BandEnded {
        priority: Option<i32>,
        seconds: Option<i64>,
    },
    UnmountFailed,
    ShutdownCompleted,
    ShutdownCancelled,

    ThresholdMet {
        signal: Signal,
        resource: Text,
    },
    Reclaiming {
        resource: Text,
    },
    Ranked(Vec<Text>),
    NothingToEvict,
    /// Removing images and dead containers was enough.
    Relieved,
    TooCriticalToEvict {
        pod: Text,
    },
    Evicting {
        pod: Text,
    },
    /// `gone` is false where the kubelet gave up waiting.
    Evicted {
        pod: Text,
        gone: bool,
    },

    /// The grace of the whole pod, logged before each container's own.
    PodGrace {
        pod: Text,
        grace: Option<i64>,
    },
    ContainerKills {
        pod: Text,
        container: Text,
        grace: Option<i64>,
    },
    ContainerEnded {
        container: Text,
        exit_code: Option<i32>,
    },
    /// A status that the API took, with the highest exit code in it.
    Reported {
        pod: Text,
        exit_code: Option<i32>,
    },
    ReportFailed {
        pod: Text,
    },
}

impl LogTime {
    pub(super) fn shown(self) -> Option<String> {
        let format = match self.known {
            TimeKnown::Nothing => return None,
            TimeKnown::WithoutYear => "%b %-d %H:%M:%S",
            TimeKnown::WithoutZone => "%Y-%m-%dT%H:%M:%S",
            TimeKnown::Utc => "%Y-%m-%dT%H:%M:%SZ",
        };
        Some(
            Timestamp::from_second(self.seconds as i64)
                .ok()?
                .strftime(format)
                .to_string(),
        )
    }
}
