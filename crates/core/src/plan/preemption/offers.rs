//! What the extender answers when the scheduler offers it nodes, each with victims.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Budgets, Policy,
    victims::{Cleared, Selection},
};
use crate::{
    model::{Budget, HOSTNAME_LABEL, Labels, Pod, PodSpec, Selector, Snapshot, Text},
    scheduling::{Cluster, Resident},
};

/// A node on which the scheduler has found that preemption works.
pub struct Offer {
    pub node: Text,
    /// By UID, in the scheduler's order.
    pub victims: Vec<Text>,
    pub violations: usize,
}

pub struct Pick<'a> {
    pub node: &'a Text,
    /// The most important first.
    pub victims: Vec<&'a Pod>,
}

#[derive(Default)]
pub struct Ruling<'a> {
    pub pick: Option<Pick<'a>>,
    /// What the scheduler would have done, if the policy has changed that.
    pub overruled: Option<Pick<'a>>,
    /// The budgets that lose by the pick, each with the names of its victims.
    pub spending: Vec<(&'a Budget, Vec<Text>)>,
    /// The budgets that the scheduler's own choice would break.
    pub at_stake: BTreeSet<Text>,
    /// Some offer names a node or a pod that the snapshot lacks.
    pub is_behind: bool,
}

fn selectors(spec: &PodSpec) -> impl Iterator<Item = &Selector> {
    let terms = spec
        .affinity
        .pod_affinity
        .required
        .iter()
        .chain(&spec.affinity.pod_anti_affinity.required);
    let constraints = spec
        .topology_spread_constraints
        .iter()
        .filter(|it| it.when_unsatisfiable != "ScheduleAnyway");
    terms
        .map(|it| &it.label_selector)
        .chain(constraints.map(|it| &it.label_selector))
        .flatten()
}

/// Whether any pod, anywhere, could matter to it. If not, only those with anti-affinity can.
pub fn has_rules_about_others(pod: &Pod) -> bool {
    selectors(&pod.spec).next().is_some()
}

/// Whether a pod on another node could decide if this one fits. It errs towards yes.
pub fn can_sway(pod: &Pod, labels: &Labels, spec: &PodSpec) -> bool {
    let wide = spec
        .affinity
        .pod_anti_affinity
        .required
        .iter()
        .filter(|it| it.topology_key != HOSTNAME_LABEL);
    selectors(&pod.spec).any(|it| it.matches(labels))
        || wide
            .flat_map(|it| &it.label_selector)
            .any(|it| it.matches(&pod.meta.labels))
}

/// The snapshot holds the offered nodes with their pods, and the pods that [`can_sway`].
pub fn rule<'a>(
    snapshot: &'a Snapshot,
    pod: &'a Pod,
    offers: &[Offer],
    policy: Policy,
) -> Ruling<'a> {
    let (cluster, budgets) = (Cluster::new(snapshot), Budgets::under(policy, snapshot));
    let (incoming, mut ledger) = (cluster.incoming(pod).for_many_trials(), budgets.ledger());
    let (mut ruling, mut theirs, mut ours) = (Ruling::default(), Vec::new(), Vec::new());
    for offer in offers {
        let offered = cluster.position_of(&offer.node).and_then(|node| {
            let resident = |uid: &Text| {
                cluster
                    .residents(node)
                    .iter()
                    .find(|it| it.pod.meta.uid == *uid)
            };
            Some((
                node,
                offer
                    .victims
                    .iter()
                    .map(resident)
                    .collect::<Option<Vec<&Resident>>>()?,
            ))
        });
        let Some((node, victims)) = offered else {
            ruling.is_behind = true;
            continue;
        };
        // Where the scheduler sees an obstacle that is not modelled, only its own victims are sure to work.
        let failure = incoming
            .check(node)
            .err()
            .filter(|_| !pod.spec.has_resource_claims);
        ours.extend(
            match failure.and_then(|it| Cleared::new(&incoming, node, it).ok()) {
                Some(cleared) => cleared.select(&mut ledger),
                None => Selection::of(node, victims.clone(), &mut ledger)
                    .filter(|it| it.score.violations == 0),
            },
        );
        theirs.extend(Selection::scored(node, victims, offer.violations));
    }
    let chosen = ours.into_iter().min_by_key(|it| (it.score, it.node));
    let best = theirs.iter().map(|it| it.score).min();
    theirs.retain(|it| Some(it.score) == best);
    let is_same = |other: &Selection| {
        chosen.as_ref().is_some_and(|it| {
            it.victims.len() == other.victims.len()
                && other.victims.iter().all(|victim| it.takes(victim))
        })
    };
    let pick = |it: &Selection<'_, 'a>| Pick {
        node: cluster.name_of(it.node),
        victims: it.victims.iter().map(|it| it.pod).collect(),
    };
    if let Some(own) = theirs.first().filter(|_| !theirs.iter().any(is_same)) {
        ruling.at_stake = ledger
            .charge(&own.victims)
            .iter()
            .map(|it| budgets.get(it.budget).meta.key())
            .collect();
        ruling.overruled = Some(pick(own));
    }
    let mut spending = BTreeMap::<usize, Vec<Text>>::new();
    for victim in chosen
        .iter()
        .flat_map(|it| &it.victims)
        .filter(|_| policy == Policy::KeepBudgets)
    {
        budgets.guarding(victim).into_iter().for_each(|at| {
            spending
                .entry(at)
                .or_default()
                .push(victim.pod.meta.name.clone())
        });
    }
    ruling.spending = spending
        .into_iter()
        .map(|(at, names)| (budgets.get(at), names))
        .collect();
    ruling.pick = chosen.as_ref().map(pick);
    ruling
}
