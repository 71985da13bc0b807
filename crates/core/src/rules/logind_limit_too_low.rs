//! logind allows less delay than the kubelet needs.

use super::{Finding, Host, Needs, Rule, Scope, Setup, Severity};

pub const RULE: Rule = Rule {
    name: "logind-limit-too-low",
    area: "Shutdown",
    severity: Severity::Error,
    summary: "logind allows less delay than the kubelet needs",
    explanation: EXPLANATION,
    needs: Needs::Host,
    check,
};

const EXPLANATION: &str = "\
logind delays a shutdown for at most `InhibitDelayMaxSec`. The kubelet raises that limit in a drop-in named
`99-kubelet.conf`, but a drop-in whose name sorts later overrides it. If the limit stays too low, the kubelet turns
graceful shutdown off, and the node still looks healthy. On Debian and Ubuntu, the package unattended-upgrades
installs such a drop-in, with a limit of 30 s.

Create a drop-in whose name sorts last, such as `/etc/systemd/logind.conf.d/zz-kubelet.conf`. Then reload logind and
restart the kubelet.

```ini
[Login]
InhibitDelayMaxSec=60
```

This rule needs `--host`.";

fn check(scope: &Scope) -> Vec<Finding> {
    scope
        .setups(&RULE)
        .filter_map(|setup| finding(setup, scope.host?))
        .collect()
}

fn finding(setup: &Setup, host: &Host) -> Option<Finding> {
    let needed = setup.bands.as_ref()?.total_seconds();
    let (message, places) = match (host.limit_below(needed), &host.running) {
        (Some(limit), _) => {
            let message = format!(
                "The kubelet needs {needed} s, but {} allows {} s and wins over the kubelet's own 99-kubelet.conf. \
                 The kubelet then takes no lock, and graceful shutdown is off.",
                limit.origin.source.name, limit.seconds,
            );
            (message, vec![limit.origin.clone()])
        }
        (None, Some(running)) if running.limit_seconds < needed && host.kubelet_has_lock() => {
            let limit = running.limit_seconds;
            (
                format!(
                    "The kubelet's settings need {needed} s, but logind now ends every delay after {limit} s."
                ),
                Vec::new(),
            )
        }
        _ => return None,
    };
    Some(Finding {
        objects: setup.objects(&RULE),
        help: format!(
            "write /etc/systemd/logind.conf.d/{}, reload logind and restart the kubelet",
            host.last_drop_in_name()
        ),
        lines: vec!["[Login]".to_owned(), format!("InhibitDelayMaxSec={needed}")],
        places,
        ..RULE.finding(message)
    })
}
