//! The input that a rule cannot do without.

use std::collections::{BTreeMap, BTreeSet};

use super::{Rule, Scope};
use crate::{
    model::{KubeletDocument, Pod},
    wording::{count, some_of},
};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Needs {
    Nothing,
    Kubelet,
    Pods,
    KubeletAndPods,
    StaticPods,
    ManifestFolder,
    Budgets,
    NodeSizes,
    NodePools,
    Host,
    RunningHost,
}

impl Needs {
    pub fn is_met(self, scope: &Scope) -> bool {
        self.lack(scope).is_none()
    }

    /// What is missing, and how to supply it.
    fn lack(self, scope: &Scope) -> Option<&'static str> {
        let snapshot = scope.snapshot;
        let has = |kind| snapshot.collected.contains(kind);
        let unless = |present: bool, what| (!present).then_some(what);
        match self {
            Self::Nothing => None,
            Self::Kubelet => unless(!snapshot.kubelets.is_empty(), "kubelet settings (-f)"),
            Self::Pods => unless(
                has("Pod") || !snapshot.pods.is_empty() || !snapshot.workloads.is_empty(),
                "pods (-f)",
            ),
            Self::KubeletAndPods => Self::Kubelet.lack(scope).or(Self::Pods.lack(scope)),
            Self::StaticPods => {
                let is_whole_cluster = snapshot.taken_at.is_some();
                unless(
                    is_whole_cluster || snapshot.pods.iter().any(Pod::is_static),
                    "static pod manifests (--static-pods)",
                )
            }
            Self::ManifestFolder => unless(
                !snapshot.manifest_files.is_empty(),
                "static pod manifests (--static-pods)",
            ),
            Self::Budgets => {
                unless(has("PodDisruptionBudget"), "budgets (-f)").or(Self::Pods.lack(scope))
            }
            Self::NodeSizes => {
                let sized = scope.nodes.iter().any(|node| !node.allocatable.is_empty());
                Self::Budgets
                    .lack(scope)
                    .or(unless(sized, "Node objects (-f)"))
            }
            Self::NodePools => unless(
                has("NodePool") || has("NodeClaim") || snapshot.taken_at.is_some(),
                "NodePools (-f)",
            ),
            Self::Host => unless(scope.host.is_some(), "host (--host)"),
            Self::RunningHost => Self::Host.lack(scope).or(unless(
                scope.host.is_some_and(|it| it.running.is_some()),
                "running logind",
            )),
        }
    }
}

/// One sentence for each missing input.
pub(super) fn unmet(scope: &Scope, rules: &[&Rule]) -> Vec<String> {
    let mut idle = BTreeMap::<_, Vec<_>>::new();
    for rule in rules {
        rule.needs
            .lack(scope)
            .into_iter()
            .for_each(|lack| idle.entry(lack).or_default().push(rule.name));
    }
    let mut sentences: Vec<_> = idle
        .into_iter()
        .map(|(lack, names)| format!("No {lack}, so not checked: {}.", some_of(names)))
        .collect();

    let mut unknown = BTreeMap::<_, Vec<_>>::new();
    let is_worth_saying = |node: &&&crate::model::Node| {
        !scope.snapshot.kubelets.is_empty() || !node.unseen.is_empty()
    };
    for node in scope
        .nodes
        .iter()
        .filter(|node| node.kubelet.is_none())
        .filter(is_worth_saying)
    {
        unknown
            .entry(node.why_missing(KubeletDocument::Configz))
            .or_default()
            .push(node.name());
    }
    let unknown = unknown.into_iter().map(|(why, nodes)| {
        format!(
            "The kubelet settings of {} are unknown: {why}.",
            some_of(nodes)
        )
    });
    sentences.extend(unknown);

    let unsure = scope
        .replica_groups
        .iter()
        .map(|group| group.pod())
        .filter(|pod| !pod.kubelet_priority_is_known());
    let unsure: BTreeSet<_> = unsure.map(Pod::family_name).collect();
    if !unsure.is_empty() {
        sentences.push(format!(
            "The kubelet's priority is unknown for {} ({}), and taken from the mirror. To find out, add --static-pods \
             DIR or dump the pods with --show-managed-fields.",
            count(unsure.len(), "static pod"),
            some_of(&unsure),
        ));
    }
    sentences
}
