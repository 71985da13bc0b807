//! What else changes with a fix.

use std::collections::BTreeSet;

use winddown_core::{
    model::{Node, Pod, Snapshot},
    order::Bands,
    plan::eviction::GraceRule,
    rules::{Edit, Subject},
    wording::{count, some_of},
};

use crate::revise::family_of;

/// The two snapshots hold the same pods and nodes in the same order.
pub fn side_effects(before: &Snapshot, after: &Snapshot, edits: &[&Edit]) -> Vec<String> {
    let mut families: BTreeSet<_> = edits.iter().map(|edit| family_of(edit)).collect();
    let mut effects = Vec::new();
    for (old, new) in before.pods.iter().zip(&after.pods) {
        if old.spec != new.spec || old.static_pod != new.static_pod {
            families
                .take(&(&*old.meta.namespace, old.family_name()))
                .into_iter()
                .for_each(|_| of_pod(old, new, before, &mut effects));
        }
    }
    if edits
        .iter()
        .any(|edit| matches!(edit.subject, Subject::Kubelet { .. }))
    {
        effects.push("It takes effect when the kubelet restarts.".to_owned());
        effects.extend(
            before
                .nodes
                .iter()
                .zip(&after.nodes)
                .flat_map(|(old, new)| of_node(old, new))
                .collect::<BTreeSet<_>>(),
        );
    }
    let mut seen = BTreeSet::new();
    effects.retain(|effect| seen.insert(effect.clone()));
    effects
}

fn of_pod(old: &Pod, new: &Pod, snapshot: &Snapshot, effects: &mut Vec<String>) {
    let name = old.family_name();
    if old.is_static() {
        effects.push(format!(
            "The static pod {name} restarts as soon as its manifest changes."
        ));
        if old.kubelet_priority() != new.kubelet_priority() {
            let effect = "with a number, a static pod can displace critical pods of lower priority when its node is \
                          full, and be displaced by those of higher";
            effects.extend(shorter_grace(old, new, snapshot));
            effects.push(format!(
                "Preemption: {effect}. Eviction: no change, as static pods are never evicted."
            ));
        }
        if new.is_in_api() && !old.is_in_api() {
            effects.push(format!(
                "The scheduler starts to count the requests of {name}."
            ));
        }
        return;
    }
    effects.push(format!(
        "The pods of {name} are replaced when the change is applied."
    ));
    if new.priority() > old.priority() {
        let is_passed = |pod: &&Pod| {
            (old.priority()..new.priority()).contains(&pod.priority()) && pod.family_name() != name
        };
        let passed: BTreeSet<_> = snapshot
            .pods
            .iter()
            .filter(is_passed)
            .filter(|it| !it.is_static())
            .map(Pod::family_name)
            .collect();
        effects.extend(
            (!passed.is_empty())
                .then(|| format!("Preemption: {name} can now preempt {}.", some_of(passed))),
        );
    }
    if new.is_critical_to_kubelet() && !old.is_critical_to_kubelet() {
        effects.push(format!(
            "Eviction: the kubelet no longer evicts {name} under node pressure, so give it limits."
        ));
    }
    if new.grace_seconds() > old.grace_seconds() {
        effects.push(format!(
            "A drain or a preemption can wait {} s for {name}.",
            new.grace_seconds()
        ));
    }
}

fn shorter_grace(old: &Pod, new: &Pod, snapshot: &Snapshot) -> Option<String> {
    let bands = Bands::of_kubelet(&snapshot.node(&old.node)?.kubelet.as_ref()?.config)?;
    let [was, is] = [old, new].map(|pod| {
        pod.grace_seconds()
            .min(bands[bands.position_of(pod.kubelet_priority())].seconds)
    });
    (is < was).then(|| {
        format!(
            "A shutdown then gives {} {is} s in place of {was} s, in its new phase.",
            old.family_name()
        )
    })
}

fn of_node(old: &Node, new: &Node) -> Vec<String> {
    let Some((was, is)) = old.kubelet.as_ref().zip(new.kubelet.as_ref()) else {
        return Vec::new();
    };
    let mut effects = Vec::new();
    if let Some(bands) = Bands::of_kubelet(&is.config)
        .filter(|it| Some(it) != Bands::of_kubelet(&was.config).as_ref())
    {
        let (phases, seconds) = (
            count(bands.len(), "phase"),
            some_of(bands.iter().map(|it| format!("{} s", it.seconds))),
        );
        effects.push(format!(
            "A shutdown then has {phases}, of at most {seconds}."
        ));
    }
    let rule = GraceRule::soft(&is.config, new.version);
    if rule != GraceRule::soft(&was.config, old.version) {
        effects.push(format!("Eviction: {}.", rule.describe()));
    }
    let added = is
        .config
        .eviction_hard
        .iter()
        .filter(|(signal, _)| !was.config.eviction_hard.has(signal));
    let added = some_of(added.map(|(signal, level)| format!("{signal} below {level}")));
    effects.extend(
        (!added.is_empty()).then(|| format!("Eviction: pods are now also evicted at {added}.")),
    );
    effects
}
