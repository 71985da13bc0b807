//! A shutdown stops a pod while others still need it.

use super::{Rule, Severity};

pub const RULE: Rule = Rule {
    name: "provider-stops-first",
    area: "Order",
    severity: Severity::Error,
    summary: "A shutdown stops a pod while others still need it",
    explanation: EXPLANATION,
};

const EXPLANATION: &str = "\
The kubelet orders a shutdown by priority alone. A network plugin, storage driver, log shipper or path to the API
that stops before its users, or together with them, leaves networks that cannot be torn down, volumes that cannot be
unmounted and logs that are never sent. Give it a later phase:

```yaml
spec:
  priorityClassName: system-node-critical
```

The rule also fires when a user's grace fills its whole phase, so that no time is left to unmount its volumes before
the driver stops.

It is an error when the provider stops first or data is at risk, and a note at most when both pods are critical
already. `--fix` sets the class where that parts the two. The annotations `winddown/provides`, `winddown/needs` and
`winddown/does-not-need` correct what is inferred.";
