//! The running kubelet holds no lock that delays a shutdown.

use super::{Rule, Severity};

pub const RULE: Rule = Rule {
    name: "shutdown-lock-not-held",
    area: "Shutdown",
    severity: Severity::Error,
    summary: "The running kubelet holds no lock that delays a shutdown",
    explanation: EXPLANATION,
};

const EXPLANATION: &str = "\
The kubelet takes its inhibitor lock once, when it starts. If that failed, or the settings were written later, the
machine powers off without waiting for it. `systemd-inhibit --list` shows the locks. Look for \"Failed to start node
shutdown manager\" in the kubelet's log, and restart the kubelet.

This rule needs `--host` on a running node.";
