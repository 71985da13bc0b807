//! Setting one hard threshold turns the other defaults off.

use super::{Finding, Needs, Rule, Scope, Setup, Severity};
use crate::{
    model::{
        Behaviour, Text,
        kubelet::{LayerKind, Signal, default_hard_thresholds},
    },
    wording::some_of,
};

pub const RULE: Rule = Rule {
    name: "eviction-defaults-dropped",
    area: "Eviction",
    severity: Severity::Warning,
    summary: "Setting one hard threshold turns the other defaults off",
    explanation: EXPLANATION,
    needs: Needs::Kubelet,
    check,
};

const EXPLANATION: &str = "\
Setting `evictionHard` replaces all of the default thresholds. If you set only `memory.available`, the node has no
disk threshold. If you set only a disk threshold, memory is left to the kernel's OOM killer. List every signal or,
since Kubernetes 1.33, tell the kubelet to keep the other defaults:

```yaml
evictionHard: {memory.available: 500Mi}
mergeDefaultEvictionSettings: true
```

To turn a threshold off on purpose, set it to `0%`. The rule does not require the `imagefs` thresholds, because most
nodes have only one disk. `--fix` adds the missing defaults.";

const FIELD: &str = "evictionHard";

fn check(scope: &Scope) -> Vec<Finding> {
    scope
        .setups(&RULE)
        .filter(|setup| !setup.is_windows())
        .filter_map(finding)
        .collect()
}

fn finding(setup: &Setup) -> Option<Finding> {
    let (config, defaults) = (setup.config(), default_hard_thresholds(setup.version));
    let missing: Vec<(&Text, &Text)> = defaults
        .iter()
        .filter(|(signal, _)| !config.eviction_hard.has(signal))
        .collect();
    let lacks = |signal: Signal| missing.iter().any(|(name, _)| *name == signal.name());
    let unguarded = |signal: Signal| lacks(signal) && !config.eviction_soft.has(signal.name());
    let harm = match [Signal::Memory, Signal::NodeFs, Signal::NodeFsInodes]
        .into_iter()
        .find(|it| unguarded(*it))?
    {
        Signal::Memory => {
            "When memory runs out, the kernel's OOM killer chooses in the kubelet's place"
        }
        Signal::NodeFs => "The node's disk can fill up with no pod evicted",
        _ => "The node can run out of inodes with no pod evicted",
    };
    let layer = setup.kubelet.layer_of(FIELD);
    let by_distribution = layer.is_some_and(|it| it.kind == LayerKind::DistributionDefaults)
        || has_rancher_defaults(setup);
    let is_grave = (unguarded(Signal::Memory) || unguarded(Signal::NodeFs)) && !by_distribution;
    let cause = if layer.is_some() {
        "evictionHard replaces all defaults"
    } else {
        "The kubelet has no --config, and so no defaults"
    };
    let message = format!(
        "{cause}: there is no hard threshold for {}. {harm}.",
        some_of(missing.iter().map(|(name, _)| name))
    );
    let finding = Finding {
        severity: if is_grave {
            Severity::Warning
        } else {
            Severity::Note
        },
        ..setup.finding(&RULE, FIELD, message)
    };

    let in_main_file =
        layer.is_some_and(|layer| matches!(layer.kind, LayerKind::File | LayerKind::Profile));
    // A guessed version must not decide, since an older kubelet ignores the key.
    let is_sure = setup
        .nodes
        .iter()
        .any(|node| !node.kubelet_version.is_empty());
    if in_main_file && is_sure && setup.version.has(Behaviour::MergeEvictionDefaults) {
        return Some(finding.mended_by(setup, &[("mergeDefaultEvictionSettings", true.into())]));
    }
    let all = config
        .eviction_hard
        .iter()
        .chain(missing)
        .map(|(signal, level)| (signal.to_string(), level.as_str().into()));
    Some(finding.mended_by(setup, &[(FIELD, serde_json::Value::Object(all.collect()))]))
}

/// k3s and RKE2 ship with these two thresholds alone.
fn has_rancher_defaults(setup: &Setup) -> bool {
    let written = setup
        .config()
        .eviction_hard
        .iter()
        .map(|(signal, level)| (signal.as_str(), level.as_str()));
    written.eq([("imagefs.available", "5%"), ("nodefs.available", "5%")])
        && matches!(
            setup.distribution(),
            crate::model::Distribution::K3s | crate::model::Distribution::Rke2
        )
}
