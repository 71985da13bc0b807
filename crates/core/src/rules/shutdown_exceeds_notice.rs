//! A spot node is gone before its shutdown ends.

use super::{Rule, Severity};

pub const RULE: Rule = Rule {
    name: "shutdown-exceeds-notice",
    area: "Shutdown",
    severity: Severity::Warning,
    summary: "A spot node is gone before its shutdown ends",
    explanation: EXPLANATION,
};

const EXPLANATION: &str = "\
A cloud takes a spot machine back after a fixed notice: 120 s on AWS, 30 s on Google Cloud and Azure. Critical pods
stop last, so theirs is the time that is lost. Keep the sum of all phases within the notice:

```yaml
shutdownGracePeriod: 110s
shutdownGracePeriodCriticalPods: 30s
```

Spot nodes are known by the labels of Karpenter, EKS, GKE, AKS and kOps, and by NodePools that ask for the capacity
type `spot`. Where the cloud is unknown, the notice is taken as 120 s.";
