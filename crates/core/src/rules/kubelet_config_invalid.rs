//! The kubelet refuses to start with these settings.

use super::{Finding, Needs, Rule, Scope, Setup, Severity};
use crate::{
    model::kubelet::{ConfigFault, Layer, LayerKind},
    plan::eviction::MAX_GRACE_FIELD,
};

pub const RULE: Rule = Rule {
    name: "kubelet-config-invalid",
    area: "Kubelet",
    severity: Severity::Error,
    summary: "The kubelet refuses to start with these settings",
    explanation: EXPLANATION,
    needs: Needs::Kubelet,
    check,
};

const EXPLANATION: &str = "\
The kubelet validates its settings after merging its configuration file, drop-ins and flags, and exits at the first
error. A running kubelet does not reload its settings, so the node fails at the kubelet's next restart, which can be
long after the edit.

Common causes are a `shutdownGracePeriodCriticalPods` longer than `shutdownGracePeriod`, a duration without a unit,
and a soft eviction threshold without a grace period. Another is setting `shutdownGracePeriodByPodPriority` together
with those two durations. A drop-in that adds the list must also set both durations to zero:

```yaml
shutdownGracePeriod: 0s
shutdownGracePeriodCriticalPods: 0s
shutdownGracePeriodByPodPriority:
- {priority: 0, shutdownGracePeriodSeconds: 20}
- {priority: 2000000000, shutdownGracePeriodSeconds: 10}
```

This rule validates only shutdown and eviction settings. Other rules skip a configuration until it is valid.";

const API_VERSION: &str = "kubelet.config.k8s.io/v1beta1";

fn check(scope: &Scope) -> Vec<Finding> {
    let mut findings = Vec::new();
    for setup in scope.all_setups(&RULE) {
        let merged = setup
            .kubelet
            .faults()
            .into_iter()
            .map(|fault| (setup.kubelet.layer_of(&fault.field), fault));
        let written =
            setup.kubelet.layers.iter().filter_map(|layer| {
                Some((Some(layer), fault_in_file(layer, scope.host.is_some())?))
            });
        let mut faults: Vec<_> = merged.chain(written).collect();
        faults.sort_by(|a, b| a.1.field.cmp(&b.1.field));
        faults.dedup_by(|a, b| a.1.field == b.1.field);
        findings.extend(
            faults
                .into_iter()
                .map(|(layer, fault)| finding(setup, layer, &fault)),
        );
    }
    findings
}

/// What the kubelet's decoder refuses and winddown's own reading lets through.
fn fault_in_file(layer: &Layer, is_on_host: bool) -> Option<ConfigFault> {
    if !matches!(layer.kind, LayerKind::File | LayerKind::DropIn) {
        return None;
    }
    let text = |field| layer.values.get(field)?.as_str();
    if let Some(written) = text("apiVersion").filter(|it| *it != API_VERSION) {
        return Some(ConfigFault::new(
            "apiVersion",
            format!("{written:?} is not {API_VERSION}"),
        ));
    }
    // Elsewhere, a file without them can be a fragment that some tool completes.
    let is_read_as_it_is =
        layer.origin.source.path.is_some() && (is_on_host || layer.kind == LayerKind::DropIn);
    if is_read_as_it_is
        && (text("apiVersion").is_none() || text("kind") != Some("KubeletConfiguration"))
    {
        let message = format!(
            "each of its files needs `apiVersion: {API_VERSION}` and `kind: KubeletConfiguration`"
        );
        return Some(ConfigFault::new("kind", message));
    }
    text(MAX_GRACE_FIELD).map(|it| {
        ConfigFault::new(
            MAX_GRACE_FIELD,
            format!("{it:?} is not a number of seconds"),
        )
    })
}

fn finding(setup: &Setup, layer: Option<&Layer>, fault: &ConfigFault) -> Finding {
    let field = if fault.message.contains(&*fault.field) {
        String::new()
    } else {
        format!("{}: ", fault.field)
    };
    Finding {
        objects: setup.objects(&RULE),
        places: layer
            .map(|layer| layer.origin_of(&fault.field))
            .into_iter()
            .collect(),
        ..RULE.finding(format!("The kubelet would not start: {field}{fault}."))
    }
}
