//! logind allows less delay than the kubelet needs.

use super::{Rule, Severity};

pub const RULE: Rule = Rule {
    name: "logind-limit-too-low",
    area: "Shutdown",
    severity: Severity::Error,
    summary: "logind allows less delay than the kubelet needs",
    explanation: EXPLANATION,
};

const EXPLANATION: &str = "\
The kubelet raises logind's `InhibitDelayMaxSec` in a drop-in named `99-kubelet.conf`. If a drop-in that sorts later
sets less, the kubelet gives up, and graceful shutdown is off while the node looks healthy. The package
unattended-upgrades of Debian and Ubuntu ships such a file, with 30 s.

Write a file that sorts last, such as `/etc/systemd/logind.conf.d/zz-kubelet.conf`, reload logind and restart the
kubelet:

```ini
[Login]
InhibitDelayMaxSec=60
```

This rule needs `--host`.";
