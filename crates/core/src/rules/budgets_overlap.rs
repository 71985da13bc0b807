//! Several disruption budgets select one pod.

use super::{Rule, Severity};

pub const RULE: Rule = Rule {
    name: "budgets-overlap",
    area: "Budgets",
    severity: Severity::Error,
    summary: "Several disruption budgets select one pod",
    explanation: EXPLANATION,
};

const EXPLANATION: &str = "\
The Eviction API refuses a pod that more than one budget selects, whatever the budgets allow, and `kubectl drain`
fails. An empty selector, `{}`, takes every pod of its namespace.

Delete one of the budgets, or narrow its selector:

```yaml
spec:
  selector:
    matchLabels: {app: shop, component: web}
```";
