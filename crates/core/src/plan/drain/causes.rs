//! Why a pod is left, and what would unblock it.

use super::{
    blockers::{BlockerClass::*, Cause},
    pdb_state::PdbState,
    recovery::Outlook,
    replacements::Replacements,
};
use crate::{
    drainer::karpenter::DEADLINE_FIELD,
    model::{Amount, Budget, DO_NOT_DISRUPT, Node, Pod},
    wording::{count, some_of},
};

const SKIP_WAIT: &str = "add --skip-wait-for-delete-timeout=60 to leave it behind";

pub(super) fn describe(budget: &Budget) -> String {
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
        Never,
        message,
        "narrow the selectors or delete a budget, so that only one matches",
    )
}

pub(super) fn do_not_disrupt(pod: &Pod) -> Cause {
    if let Some(period) = pod
        .meta
        .annotations
        .value(DO_NOT_DISRUPT)
        .filter(|it| *it != "true")
    {
        return Cause::waiting(format!(
            "Karpenter evicts it only {period} after its start, as {DO_NOT_DISRUPT} asks"
        ));
    }
    let message = format!(
        "Karpenter does not evict a pod with {DO_NOT_DISRUPT}, and the node has no {DEADLINE_FIELD}"
    );
    let remedy = format!(
        "remove the annotation, wait for the pod to finish, or set {DEADLINE_FIELD} on the NodePool"
    );
    Cause::new(Never, message, remedy)
}

pub(super) fn deadline_comes_first(pdb: &PdbState) -> Cause {
    let message = format!(
        "{} recovers, but the deadline may pass first",
        describe(pdb.budget)
    );
    Cause::new(
        Transient,
        message,
        "allow more time, or add --delete-at-deadline",
    )
}

pub(super) fn node_unreachable(node: &Node) -> Cause {
    let message = "the node's kubelet has stopped reporting, so nothing will confirm that the pod has stopped";
    let remedy = format!(
        "{SKIP_WAIT}; or, once the machine is off for certain, run `kubectl taint node {} node.kubernetes.io/out-of-service=nodeshutdown:NoExecute`",
        node.name()
    );
    Cause::new(NodeUnreachable, message, remedy)
}

/// For a pod that is told to stop with this grace: why its object would stay.
pub(super) fn stays_in_api(
    pod: &Pod,
    node: &Node,
    grace_seconds: i64,
    outlook: Outlook,
) -> Option<Cause> {
    // The API server needs no kubelet for a deletion with no grace, and Kubernetes deletes the pods
    // of a node that is out of service.
    // Upstream, `gcTerminating`: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/controller/podgc/gc_controller.go>
    let needs_kubelet = grace_seconds > 0 && !node.has_taint("node.kubernetes.io/out-of-service");
    if node.unreachable && needs_kubelet {
        Some(node_unreachable(node))
    } else if outlook.is_held_by_finalizer(pod) {
        let message = format!(
            "its grace period is over, and the finalizer {} keeps it",
            some_of(&pod.meta.finalizers)
        );
        let remedy = format!(
            "repair the controller that should remove the finalizer; or {SKIP_WAIT}; or run `kubectl -n {} patch pod {} -p '{{\"metadata\":{{\"finalizers\":null}}}}'`",
            pod.meta.namespace, pod.meta.name
        );
        Some(Cause::new(HeldByFinalizer, message, remedy))
    } else if outlook.is_overdue(pod) && !node.unreachable {
        let cause = Cause::waiting(
            "its grace period ended over a minute ago, and the kubelet has not removed it".into(),
        );
        Some(cause.doubted(format!(
            "look for the cause in the kubelet's log, or {SKIP_WAIT}"
        )))
    } else {
        None
    }
}

/// For a budget that refuses, and that nothing under way will free. `pod` is one that it holds.
pub(super) fn spent_budget<'a>(
    pdb: &PdbState<'a>,
    pod: &'a Pod,
    replacements: &mut Replacements<'a>,
) -> Cause {
    let (budget, spec) = (describe(pdb.budget), &pdb.budget.spec);
    let PdbState {
        expected, desired, ..
    } = *pdb;
    if spec.min_available.is_none() && spec.max_unavailable.is_none() {
        let message =
            format!("{budget} allows nothing: it has neither minAvailable nor maxUnavailable");
        return Cause::new(
            Never,
            message,
            "look for a misspelt key, or write maxUnavailable: 1",
        );
    }
    if pdb.unsized_owner || expected <= 0 {
        let message = format!(
            "{budget} allows nothing: it cannot count its pods, as no scalable controller owns them"
        );
        return Cause::new(
            Never,
            message,
            "write minAvailable as a number of pods, or delete the budget",
        );
    }
    if let Some(operator) = pdb.returned_by.filter(|_| pdb.broken.is_empty()) {
        let message = format!(
            "{budget} is used up, and {} makes a pod again only when its node is uncordoned",
            operator.name
        );
        return Cause::new(
            NeedsRoom,
            message,
            "drain one such node at a time, and uncordon it before the next",
        );
    }
    if pdb.never_allows() {
        let message = format!(
            "{budget} needs {desired} of {} at all times",
            count(expected as usize, "pod")
        );
        return Cause::new(
            Never,
            message,
            advice_on_tight_budget(pdb, pod, replacements),
        );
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
        return Cause::new(NeedsRoom, message, replacements.remedy_for(lost));
    }
    let message = match &pdb.broken[..] {
        [] => format!(
            "{budget} is used up: fewer than the {expected} pods that it expects are healthy"
        ),
        broken => format!(
            "{budget} is used up by pods that are not Ready: {}",
            some_of(broken.iter().map(|it| it.key_with_state()))
        ),
    };
    let mut remedy = "repair them, or wait until they are Ready".to_owned();
    if !pod.status.ready {
        remedy += "; unhealthyPodEvictionPolicy: AlwaysAllow would let this pod go";
    }
    Cause::new(NeedsRepair, message, remedy)
}

/// Tries each way out against the scheduler's model, and says what else it needs or costs.
fn advice_on_tight_budget<'a>(
    pdb: &PdbState<'a>,
    pod: &'a Pod,
    replacements: &mut Replacements<'a>,
) -> String {
    if pod.is_controlled_by("Job") {
        return "wait until the Job has finished, give it activeDeadlineSeconds, or delete the budget and lose the pod's work".into();
    }
    // The last pod to leave waits for the replacements of the others, and nobody waits for its own.
    let leaving = pdb
        .pods
        .iter()
        .filter(|it| replacements.is_on_cordoned_node(it));
    let awaited = leaving.count().saturating_sub(1);
    let is_alone = pdb.expected == 1;
    let wanted = match pdb.budget.spec.min_available {
        Some(Amount::Pods(_)) => Some(i64::from(pdb.desired) + 1),
        _ => None,
    };
    let more = (wanted.unwrap_or(2) - i64::from(pdb.expected)).max(0) as usize;
    let mut lacking = |pods| match replacements.has_room_for(pod, pods) {
        true => "",
        false => " (no other node has the room for that yet)",
    };
    let (to_grow, to_relax) = (lacking(awaited + more), lacking(awaited));
    let outage =
        "would also end the drain, but with an outage: no pod is Ready until the replacement is";
    match (wanted, is_alone) {
        (Some(wanted), true) => {
            format!("run at least {wanted} replicas{to_grow}; maxUnavailable: 1 {outage}")
        }
        (Some(wanted), false) => {
            format!(
                "run at least {wanted} replicas{to_grow}, or write maxUnavailable: 1 instead{to_relax}"
            )
        }
        (None, true) => {
            format!("write maxUnavailable: 1 and run 2 replicas{to_grow}; one replica {outage}")
        }
        (None, false) => format!("write maxUnavailable: 1{to_relax}"),
    }
}
