//! An old systemd lets `reboot` pass logind by.

use super::{Finding, Needs, Rule, Scope, Setup, Severity};

pub const RULE: Rule = Rule {
    name: "reboot-skips-logind",
    area: "Shutdown",
    severity: Severity::Warning,
    summary: "With this systemd, `reboot` does not wait for the kubelet",
    explanation: EXPLANATION,
    needs: Needs::Host,
    check,
};

const EXPLANATION: &str = "\
The kubelet hears of a shutdown from logind. Before systemd 251, as on Ubuntu 22.04 and RHEL 8, `reboot`, `poweroff`
and `shutdown now` do not go through logind when root runs them, so the pods get no graceful shutdown. These commands
do go through logind:

```sh
systemctl reboot
shutdown -r +1
```

`winddown agent` also stops the pods in order when logind is bypassed. This rule needs `--host`.";

/// Upstream: <https://github.com/systemd/systemd/commit/adefc8789b63>
const FIRST_SOUND_VERSION: u32 = 251;

fn check(scope: &Scope) -> Vec<Finding> {
    let version = scope.host.and_then(|it| it.systemd_version);
    let Some(version) = version.filter(|it| *it < FIRST_SOUND_VERSION) else {
        return Vec::new();
    };
    let finding = |setup: &Setup| {
        Finding {
        objects: setup.objects(&RULE),
        help: "use `systemctl reboot` and `systemctl poweroff` on this node".into(),
        ..RULE.finding(format!(
            "With systemd {version}, root's `reboot`, `poweroff` and `shutdown now` bypass logind, and the kubelet then stops no pod."
        ))
    }
    };
    scope
        .setups(&RULE)
        .filter(|it| it.bands.is_some())
        .map(finding)
        .collect()
}
