//! Why a pod is left, and what would unblock it.

use serde::Serialize;

use super::{pdb_state::PdbState, replacements::Replacements};
use crate::{
    drainer::karpenter::DEADLINE_FIELD,
    model::{Amount, Budget, BudgetOperator, DO_NOT_DISRUPT, Pod, Snapshot, Text},
    wording::{count, some_of},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum BlockerClass {
    Never,
    NeedsRoom,
    NeedsRepair,
    NeedsFlag,
    Transient,
    OperatorReleases,
}

impl BlockerClass {
    pub const ALL: [Self; 6] = [
        Self::Never,
        Self::NeedsRoom,
        Self::NeedsRepair,
        Self::NeedsFlag,
        Self::Transient,
        Self::OperatorReleases,
    ];

    pub fn blocks(self) -> bool {
        !matches!(self, Self::Transient | Self::OperatorReleases)
    }

    pub fn name(self) -> &'static str {
        [
            "never",
            "needs-room",
            "needs-repair",
            "needs-flag",
            "transient",
            "operator-releases",
        ][self as usize]
    }

    pub fn meaning(self) -> &'static str {
        match self {
            Self::Never => {
                "Refused even with every pod healthy: several budgets, or one that needs all its pods"
            }
            Self::NeedsRoom => "A replacement fits nowhere else, so the budget does not recover",
            Self::NeedsRepair => "Pods that are not Ready use the budget up",
            Self::NeedsFlag => "The drainer refuses the pod without --force or the like",
            Self::Transient => "A starting pod will free the budget",
            Self::OperatorReleases => {
                "The budget's operator reacts to the cordon, and has somewhere to move to"
            }
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Blocker {
    pub pod: Text,
    pub node: Text,
    pub class: BlockerClass,
    pub message: String,
    /// What would unblock it.
    pub remedy: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub budgets: Vec<Text>,
    /// Who manages the budget, or else the pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
}

/// A blocker before it is tied to a pod.
#[derive(Clone, Debug)]
pub(super) struct Cause {
    pub class: BlockerClass,
    pub message: String,
    pub remedy: String,
}

impl Cause {
    pub fn new(class: BlockerClass, message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self {
            class,
            message: message.into(),
            remedy: remedy.into(),
        }
    }

    pub fn blocking(
        self,
        pod: &Pod,
        node: &str,
        budgets: &[&Budget],
        snapshot: &Snapshot,
    ) -> Blocker {
        let named = |kind: &str, name: &str| format!("{kind}/{}/{name}", pod.meta.namespace);
        let owner = (budgets
            .iter()
            .find_map(|budget| budget.meta.owner.as_deref())
            .map(|it| named(&it.kind, &it.name)))
        .or_else(|| {
            snapshot
                .workload_of(pod)
                .map(|workload| workload.object_name())
        })
        .or_else(|| pod.meta.controller().map(|it| named(&it.kind, &it.name)));
        let Self {
            class,
            message,
            remedy,
        } = self;
        let budgets = budgets.iter().map(|budget| budget.meta.key()).collect();
        Blocker {
            pod: pod.key(),
            node: node.into(),
            class,
            message,
            remedy,
            budgets,
            owner,
        }
    }
}

fn describe(budget: &Budget) -> String {
    let terms = match (budget.spec.min_available, budget.spec.max_unavailable) {
        (_, Some(amount)) => format!("maxUnavailable: {amount}"),
        (Some(amount), _) => format!("minAvailable: {amount}"),
        _ => "neither minAvailable nor maxUnavailable".to_owned(),
    };
    format!("budget {} ({terms})", budget.meta.key())
}

pub(super) fn several_budgets(budgets: &[&Budget]) -> Cause {
    let selecting = |it: &&Budget| {
        format!(
            "{} ({})",
            it.meta.key(),
            it.spec.selector.clone().unwrap_or_default()
        )
    };
    let message = format!(
        "the budgets {} all select it, and the Eviction API refuses a pod with more than one",
        some_of(budgets.iter().map(selecting))
    );
    Cause::new(
        BlockerClass::Never,
        message,
        "narrow the selectors or delete a budget, so that only one matches",
    )
}

pub(super) fn do_not_disrupt() -> Cause {
    let message = format!(
        "Karpenter does not evict a pod with {DO_NOT_DISRUPT}, and the node has no {DEADLINE_FIELD}"
    );
    let remedy = format!(
        "remove the annotation, wait for the pod to finish, or set {DEADLINE_FIELD} on the NodePool"
    );
    Cause::new(BlockerClass::Never, message, remedy)
}

pub(super) fn starting_pods(pdb: &PdbState, pods: &[&Pod]) -> Cause {
    let message = format!(
        "{} waits for {} to become Ready",
        describe(pdb.budget),
        some_of(pods.iter().map(|it| it.key()))
    );
    Cause::new(BlockerClass::Transient, message, "nothing: the drain waits")
}

pub(super) fn deadline_comes_first(pdb: &PdbState) -> Cause {
    let message = format!(
        "{} recovers, but the deadline may pass first",
        describe(pdb.budget)
    );
    Cause::new(
        BlockerClass::Transient,
        message,
        "allow more time, or add --delete-at-deadline",
    )
}

/// For a budget that only its operator can lift: whether the operator will.
pub(super) fn operator_budget<'a>(
    pdb: &PdbState,
    pod: &'a Pod,
    replacements: &Replacements<'a>,
) -> Option<Cause> {
    let operator = pdb.budget.operator().filter(|_| pdb.never_allows())?;
    let (budget, name) = (describe(pdb.budget), operator.name());
    let peers: Vec<&Pod> = replacements
        .snapshot
        .pods
        .iter()
        .filter(|other| operator.is_peer(pod, other))
        .collect();
    let elsewhere = || {
        peers
            .iter()
            .filter(|peer| !replacements.is_on_cordoned_node(peer))
    };
    let needs_peer = operator == BudgetOperator::CloudNativePg;
    Some(if needs_peer && peers.is_empty() {
        let message =
            format!("{budget} protects the primary, and {name} has no other instance to switch to");
        Cause::new(
            BlockerClass::Never,
            message,
            "add an instance, or set enablePDB: false on the Cluster",
        )
    } else if !replacements.has_open_node() || needs_peer && elsewhere().next().is_none() {
        let message = format!(
            "{name} holds {budget}, and has no node outside this drain to move the role to"
        );
        Cause::new(
            BlockerClass::NeedsRoom,
            message,
            "add a node and an instance on it, or drain fewer nodes at a time",
        )
    } else if needs_peer && !elsewhere().any(|peer| peer.status.ready) {
        let message = format!("{name} holds {budget}, and no other instance is Ready to take over");
        Cause::new(
            BlockerClass::NeedsRepair,
            message,
            format!("repair {}", some_of(elsewhere().map(|peer| peer.key()))),
        )
    } else {
        let message = format!(
            "{budget} allows nothing by design; after the cordon {name} {}",
            operator.reaction()
        );
        Cause::new(
            BlockerClass::OperatorReleases,
            message,
            format!("nothing, as long as {name} is running"),
        )
    })
}

/// For a budget that refuses, and that nothing under way will free.
pub(super) fn spent_budget<'a>(pdb: &PdbState<'a>, replacements: &mut Replacements<'a>) -> Cause {
    let budget = describe(pdb.budget);
    let PdbState {
        expected, desired, ..
    } = *pdb;
    if pdb.budget.spec.min_available.is_none() && pdb.budget.spec.max_unavailable.is_none() {
        let message =
            format!("{budget} allows nothing: it has neither minAvailable nor maxUnavailable");
        return Cause::new(
            BlockerClass::Never,
            message,
            "look for a misspelt key, or write maxUnavailable: 1",
        );
    }
    if pdb.unsized_owner || expected <= 0 {
        let message = format!(
            "{budget} allows nothing: it cannot count its pods, as no scalable controller owns them"
        );
        return Cause::new(
            BlockerClass::Never,
            message,
            "write minAvailable as a number of pods, or delete the budget",
        );
    }
    if pdb.never_allows() {
        let message = format!(
            "{budget} needs {desired} of {} at all times",
            count(expected as usize, "pod")
        );
        let remedy = match pdb.budget.spec.min_available {
            Some(Amount::Pods(_)) => {
                format!(
                    "run at least {} replicas, or write maxUnavailable: 1 instead",
                    i64::from(desired) + 1
                )
            }
            _ => "write maxUnavailable: 1".to_owned(),
        };
        return Cause::new(BlockerClass::Never, message, remedy);
    }
    if let Some(lost) = pdb
        .lost
        .first()
        .filter(|_| !pdb.began_spent || pdb.broken.is_empty())
    {
        let why = replacements.why_pending(lost);
        let message = format!(
            "{budget} does not recover: the replacement of {} fits no node ({why})",
            lost.key()
        );
        return Cause::new(
            BlockerClass::NeedsRoom,
            message,
            replacements.remedy_for(lost),
        );
    }
    let state = |pod: &&Pod| match &*pod.status.waiting_reason {
        "" => pod.key().to_string(),
        reason => format!("{} ({reason})", pod.key()),
    };
    let message = match &pdb.broken[..] {
        [] => format!(
            "{budget} is used up: fewer than the {expected} pods that it expects are healthy"
        ),
        broken => format!(
            "{budget} is used up by pods that are not Ready: {}",
            some_of(broken.iter().map(state))
        ),
    };
    let remedy = "repair them or wait until they are Ready; unhealthyPodEvictionPolicy: AlwaysAllow lets unready pods go";
    Cause::new(BlockerClass::NeedsRepair, message, remedy)
}
