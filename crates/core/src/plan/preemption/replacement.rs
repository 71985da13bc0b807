//! What becomes of each victim's replacement.

use serde::Serialize;

use super::victims::Cleared;
use crate::{
    model::{Pod, Text},
    scheduling::Cluster,
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "outcome", rename_all = "kebab-case")]
pub enum Replacement {
    Fits {
        node: Text,
    },
    /// It fits nowhere, and preempts other pods in turn.
    Preempts,
    Unschedulable,
    /// Nothing makes another: the pod has no controller, or is on its way out already.
    None,
    /// Only the mirror is deleted, and the static pod keeps running.
    Mirror,
}

/// Carries out the preemption in `cluster`. Replacements are placed in the order given.
pub(super) fn replace<'a>(
    cluster: &mut Cluster<'a>,
    incoming: &'a Pod,
    node: usize,
    victims: &[&'a Pod],
) -> Vec<Replacement> {
    victims
        .iter()
        .for_each(|victim| cluster.remove_from(victim, node));
    cluster.add(incoming, node);
    let nodes = 0..cluster.snapshot.nodes.len();
    let lowest = nodes
        .clone()
        .flat_map(|node| cluster.residents(node))
        .map(|it| it.priority)
        .min();
    let can_preempt = |cluster: &Cluster<'a>, pod: &'a Pod| {
        if pod.spec.preemption_policy == "Never" || Some(pod.priority()) <= lowest {
            return false;
        }
        let incoming = cluster.incoming(pod);
        nodes.clone().any(|node| {
            incoming
                .check(node)
                .is_err_and(|why| Cleared::new(&incoming, node, why).is_ok())
        })
    };
    let replacement = |&victim: &&'a Pod| {
        if victim.is_static() {
            return Replacement::Mirror;
        }
        if victim.meta.controller().is_none() || victim.is_terminating() {
            return Replacement::None;
        }
        match cluster.place(victim) {
            Some(node) => Replacement::Fits {
                node: cluster.name_of(node).clone(),
            },
            None if can_preempt(cluster, victim) => Replacement::Preempts,
            None => Replacement::Unschedulable,
        }
    };
    victims.iter().map(replacement).collect()
}
