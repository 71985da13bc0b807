//! A preStop hook sleeps through the whole grace period.

use super::{Rule, Severity};

pub const RULE: Rule = Rule {
    name: "prestop-exceeds-grace",
    area: "Grace",
    severity: Severity::Error,
    summary: "A preStop hook sleeps through the whole grace period",
    explanation: EXPLANATION,
};

const EXPLANATION: &str = "\
The hook's time counts against `terminationGracePeriodSeconds`. When that runs out, the hook is cut off and the
container has 2 s between SIGTERM and SIGKILL. Leave time for both:

```yaml
spec:
  terminationGracePeriodSeconds: 75
  containers:
  - name: web
    lifecycle:
      preStop:
        sleep: {seconds: 45}
```

Sleep actions count, and so does each `sleep` that a command is sure to run. A sleep that equals the grace is a
warning. `--fix` sets the grace to the sleep plus 30 s.";
