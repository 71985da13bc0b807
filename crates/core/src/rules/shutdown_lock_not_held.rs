//! The running kubelet holds no lock that delays a shutdown.

use super::{Finding, Host, Needs, Rule, Scope, Setup, Severity};

pub const RULE: Rule = Rule {
    name: "shutdown-lock-not-held",
    area: "Shutdown",
    severity: Severity::Error,
    summary: "The running kubelet holds no lock that delays a shutdown",
    explanation: EXPLANATION,
    needs: Needs::RunningHost,
    check,
};

const EXPLANATION: &str = "\
The kubelet delays a shutdown by holding a logind inhibitor lock, which it takes only when it starts. If that
failed, or if you turned graceful shutdown on afterwards, the machine powers off without waiting for the pods.

`systemd-inhibit --list` shows the locks. Look for \"Failed to start node shutdown manager\" in the kubelet's log,
and restart the kubelet.

This rule needs `--host` on a running node.";

fn check(scope: &Scope) -> Vec<Finding> {
    scope
        .setups(&RULE)
        .filter_map(|setup| finding(setup, scope.host?))
        .collect()
}

fn finding(setup: &Setup, host: &Host) -> Option<Finding> {
    let (needed, running) = (
        setup.bands.as_ref()?.total_seconds(),
        host.running.as_ref()?,
    );
    // A limit that is too low is the cause, and has its own finding.
    if !running.has_kubelet || host.kubelet_has_lock() || host.limit_below(needed).is_some() {
        return None;
    }
    let message = format!(
        "The kubelet's settings ask for a shutdown of {needed} s, but it holds no inhibitor lock, so the machine will \
         not wait for its pods. logind's limit is {} s now.",
        running.limit_seconds,
    );
    let help =
        "restart the kubelet, and search its log for \"Failed to start node shutdown manager\""
            .to_owned();
    Some(Finding {
        objects: setup.objects(&RULE),
        help,
        ..RULE.finding(message)
    })
}
