//! The shutdown phase of critical pods lasts 0 s.

use super::{Finding, Needs, Rule, Scope, Setup, Severity};
use crate::model::{
    CRITICAL_PRIORITY, NODE_CRITICAL_PRIORITY,
    kubelet::{BY_PRIORITY_FIELD, CRITICAL_FIELD, TOTAL_FIELD},
};

pub const RULE: Rule = Rule {
    name: "critical-pods-get-no-time",
    area: "Shutdown",
    severity: Severity::Error,
    summary: "The shutdown phase of critical pods lasts 0 s",
    explanation: EXPLANATION,
    needs: Needs::Kubelet,
    check,
};

const EXPLANATION: &str = "\
`shutdownGracePeriodCriticalPods` is the part of `shutdownGracePeriod` that is reserved for critical pods, and it
defaults to zero. The kubelet then tells etcd, the network plugin and the storage drivers to stop, and lets the
machine power off without waiting for them. An entry of 0 s in `shutdownGracePeriodByPodPriority` has the same
effect. Reserve some time:

```yaml
shutdownGracePeriod: 60s
shutdownGracePeriodCriticalPods: 20s
```

`--fix` gives critical pods a third of `shutdownGracePeriod`.";

fn check(scope: &Scope) -> Vec<Finding> {
    scope.setups(&RULE).filter_map(finding).collect()
}

fn finding(setup: &Setup) -> Option<Finding> {
    let bands = setup.bands.as_ref()?;
    let mut critical = [CRITICAL_PRIORITY, NODE_CRITICAL_PRIORITY]
        .into_iter()
        .map(|it| bands[bands.position_of(it)]);
    let band = critical.find(|band| band.seconds <= 0)?;
    let harm = "The kubelet signals them and does not wait for them to stop";
    if band.setting == BY_PRIORITY_FIELD {
        let message = format!(
            "Critical pods get no time: the phase of priority {} lasts {} s. {harm}.",
            band.priority, band.seconds
        );
        let help = "give that entry a shutdownGracePeriodSeconds above zero".to_owned();
        return Some(Finding {
            help,
            ..setup.finding(&RULE, BY_PRIORITY_FIELD, message)
        });
    }
    let total = bands.total_seconds();
    let message = format!(
        "Critical pods get 0 s of the shutdown's {total} s, because {CRITICAL_FIELD} is zero. {harm}."
    );
    let field = if setup.kubelet.layer_of(CRITICAL_FIELD).is_some() {
        CRITICAL_FIELD
    } else {
        TOTAL_FIELD
    };
    let share = format!("{}s", (total / 3).max(1));
    Some(
        setup
            .finding(&RULE, field, message)
            .mended_by(setup, &[(CRITICAL_FIELD, share.into())]),
    )
}
