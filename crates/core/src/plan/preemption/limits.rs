//! Names what the input uses and the prediction does not model.

use crate::{scheduling::Incoming, wording::some_of};

pub(super) fn assumptions(incoming: &Incoming, preempts: bool) -> Vec<String> {
    let (spec, snapshot) = (&incoming.pod.spec, incoming.cluster.snapshot);
    let mut notes = Vec::new();
    let mut note = |applies: bool, text: &dyn std::fmt::Display| {
        notes.extend(applies.then(|| text.to_string()))
    };
    note(
        !matches!(spec.scheduler_name.as_str(), "" | "default-scheduler"),
        &format_args!(
            "The pod is for the scheduler {}; this is what the default one would do.",
            spec.scheduler_name
        ),
    );
    note(
        spec.has_resource_claims,
        &"The pod has resource claims. DRA is not modelled: every node is taken to suit.",
    );
    note(
        spec.has_scheduling_gates,
        &"The pod has scheduling gates; this is what happens once they are removed.",
    );
    note(
        !spec.node_name.is_empty(),
        &"The pod sets nodeName, so it would bypass the scheduler and preempt nothing. It is planned as if it \
          selected that node by affinity.",
    );
    note(
        !spec.runtime_class_name.is_empty() && !incoming.pod.meta.is_admitted(),
        &format_args!(
            "Any overhead or node selector of the RuntimeClass {} is left out.",
            spec.runtime_class_name
        ),
    );
    let grouped = snapshot
        .pods
        .iter()
        .filter(|it| preempts && it.priority() < incoming.pod.priority())
        .chain([incoming.pod]);
    let grouped = some_of(std::collections::BTreeSet::from_iter(
        grouped
            .filter(|it| it.spec.is_in_group)
            .map(|it| it.family()),
    ));
    note(
        !grouped.is_empty(),
        &format_args!(
            "A PodGroup is not modelled: {grouped} count as single pods. With the feature gate GenericWorkload, the scheduler can \
     place or preempt a whole group at once, at the group's priority."
        ),
    );
    let extended = incoming
        .request
        .iter()
        .filter(|(name, amount)| name.contains('/') && *amount > 0);
    let unoffered =
        extended.filter(|(name, _)| !snapshot.nodes.iter().any(|node| node.allocatable.has(name)));
    let unoffered = some_of(unoffered.map(|(name, _)| name));
    note(
        !unoffered.is_empty(),
        &format_args!(
            "No node offers {unoffered}. If a scheduler extender or DRA provides it, that is not modelled."
        ),
    );
    note(
        !incoming.unknown_volumes().is_empty(),
        &format_args!(
            "The input lacks {}: every node is taken to suit.",
            some_of(incoming.unknown_volumes())
        ),
    );
    note(
        incoming.needs_provisioning(),
        &"A volume has yet to be made; its driver is taken to have the space.",
    );
    let affinity = &spec.affinity;
    let mut terms = affinity
        .pod_affinity
        .required
        .iter()
        .chain(&affinity.pod_anti_affinity.required);
    note(
        snapshot.namespaces.is_empty()
            && terms.any(|term| {
                term.namespace_selector
                    .as_ref()
                    .is_some_and(|it| !it.is_empty())
            }),
        &"The pod's affinity selects namespaces by label, and the input has none. Add `kubectl get ns -o yaml`.",
    );
    note(
        preempts && !snapshot.collected.contains("PodDisruptionBudget"),
        &"The input has no disruption budget. If the cluster has, add `kubectl get pdb -A -o yaml`.",
    );
    let sizeless = some_of(
        snapshot
            .nodes
            .iter()
            .filter(|node| node.allocatable.is_empty())
            .map(|node| node.name()),
    );
    note(
        !sizeless.is_empty(),
        &format_args!(
            "The size of {sizeless} is unknown, so any request fits. Add `kubectl get nodes -o yaml`."
        ),
    );
    notes
}
