//! A preemption plan as text.

use winddown_core::{
    plan::{
        NodePlan, PlannedPod,
        preemption::{
            Alternative, Candidate, Chance, Choice, Criterion, NodePreemption, Outcome, Policy,
            Preemption, PreemptionPlan, Replacement, Victim,
        },
    },
    wording::{count, some_of},
};

use crate::{
    findings,
    page::*,
    table::{bytes, write_table},
    timeline::write_spared,
};

const MOST_ALTERNATIVES: usize = 5;
const MOST_REASONS: usize = 8;

pub fn write(page: &mut Page, plan: &PreemptionPlan) {
    let Preemption {
        outcome,
        incoming,
        kubernetes_version,
        reason,
        fits_on,
        choice,
        ruled_out,
        policy,
        rollout,
    } = &plan.answer;
    if let Some(rollout) = rollout {
        crate::rollout::write(page, rollout);
        // The first pod is planned as if nothing else changed, which says little of an update.
        let needs_no_reasons =
            rollout.unschedulable == 0 && (rollout.replaced > 0 || rollout.victims.is_empty());
        if needs_no_reasons || rollout.workload.starts_with("DaemonSet/") {
            return findings::assumptions(page, &plan.assumptions);
        }
    }
    let verdict = match (plan.nodes.first(), outcome) {
        (Some(node), _) => format!(
            "preempts {} on {}",
            count(node.pods().count(), "pod"),
            node.name
        ),
        (None, Outcome::Fits) => format!("fits on {} without preemption", some_of(fits_on)),
        (None, _) => format!("cannot be scheduled: {reason}"),
    };
    let subject = if rollout.is_some() {
        "Its first pod"
    } else {
        &incoming.pod
    };
    let under = if policy.is_scheduler() {
        String::new()
    } else {
        format!(" (policy {})", policy.name())
    };
    page.heading(&format!("{subject} {verdict}{under}"));
    let requests = incoming
        .requests
        .iter()
        .map(|(name, amount)| match name.as_str() {
            "cpu" => format!("cpu {}", *amount as f64 / 1000.0),
            _ if name.contains('/') => format!("{name} {amount}"),
            _ => format!("{name} {}", bytes(*amount)),
        });
    let requests = if incoming.requests.is_empty() {
        "nothing".to_owned()
    } else {
        some_of(requests)
    };
    page.text(
        3,
        FAINT,
        &format!(
            "Priority {}; requests {requests}; Kubernetes {kubernetes_version}",
            incoming.priority
        ),
    );
    if let (Some(node), Some(choice)) = (plan.nodes.first(), choice) {
        write_victims(page, node, choice, rollout.is_none());
        write_comparison(page, choice, *policy);
        write_chance(page, choice);
    }
    let shown = if ruled_out.len() > MOST_REASONS + 1 {
        MOST_REASONS
    } else {
        ruled_out.len()
    };
    let rest: usize = ruled_out[shown..].iter().map(|it| it.nodes.len()).sum();
    let reasons = ruled_out[..shown]
        .iter()
        .map(|it| format!("{}: {}", some_of(&it.nodes), it.reason));
    let rest = (rest > 0).then(|| {
        format!(
            "{} for other reasons; -o json has them all",
            count(rest, "node")
        )
    });
    page.list("Nodes ruled out", reasons.chain(rest));
    findings::write(page, &plan.findings);
    findings::assumptions(page, &plan.assumptions);
}

fn write_victims(
    page: &mut Page,
    node: &NodePlan<NodePreemption, Victim>,
    choice: &Choice,
    has_help: bool,
) {
    let row = |(_, pod): (_, &PlannedPod<Victim>)| {
        let (style, replacement) = match &pod.detail.replacement {
            Replacement::Fits { node } => (PLAIN, format!("fits on {node}")),
            Replacement::Preempts => (WARY, "preempts others in turn".to_owned()),
            Replacement::Unschedulable => (BAD, "fits nowhere".to_owned()),
            Replacement::None => (WARY, "none is made".to_owned()),
            Replacement::Mirror => (WARY, "only the mirror is deleted".to_owned()),
        };
        (
            style,
            [
                pod.pod.to_string(),
                pod.priority.to_string(),
                seconds(pod.grace_seconds),
                replacement,
            ],
        )
    };
    page.gap();
    write_table(
        page,
        ["VICTIM", ">PRIORITY", ">GRACE", "REPLACEMENT"],
        node.pods().map(row).collect(),
    );
    page.gap();
    let mut broken = std::collections::BTreeMap::<_, Vec<_>>::new();
    for (_, pod) in node.pods() {
        pod.detail
            .broken_budgets
            .iter()
            .for_each(|budget| broken.entry(budget).or_default().push(&pod.pod));
    }
    for (budget, pods) in broken {
        page.text(
            3,
            BAD,
            &format!(
                "The budget {budget} is broken, by taking {}.",
                some_of(pods)
            ),
        );
    }
    choice
        .help
        .iter()
        .filter(|_| has_help)
        .for_each(|it| page.text(3, PLAIN, it));
    if let Some(inversion) = &choice.inversion {
        page.text(3, WARY, &inversion.message);
        page.text(3, PLAIN, &inversion.help);
    }
    page.gap();
    let lead = if node.spared.is_empty() {
        ""
    } else {
        " Spared there:"
    };
    page.text(
        3,
        FAINT,
        &format!(
            "The obstacle on {}: {}.{lead}",
            node.name, node.detail.shortage
        ),
    );
    write_spared(page, &node.spared);
}

fn write_comparison(
    page: &mut Page,
    Choice {
        decided_by,
        winner,
        runner_up,
        candidate_count,
        ..
    }: &Choice,
    policy: Policy,
) {
    let why = match decided_by {
        Criterion::OnlyCandidate => "it is the only node where preemption helps",
        Criterion::BudgetViolations => "it breaks fewer budgets",
        Criterion::HighestPriority => "its most important victim has the lower priority",
        Criterion::PrioritySum
            if runner_up
                .as_ref()
                .is_some_and(|it| it.victims.len() > winner.victims.len()) =>
        {
            "it has fewer victims, each of which adds 2^31 to the sum"
        }
        Criterion::PrioritySum => "its victims' priorities add up to less",
        Criterion::VictimCount => "it has fewer victims",
        Criterion::StartTime => "its victims started later",
        Criterion::Tie if !policy.is_scheduler() => "the best nodes tie, and its name comes first",
        Criterion::Tie => "by chance, as the best nodes tie",
    };
    page.heading(&format!("Why {}: {why}", winner.node));
    let Some(runner_up) = runner_up else { return };
    let started = |it: &Candidate| {
        it.start_time.map_or("unknown".to_owned(), |time| {
            time.strftime("%F %T").to_string()
        })
    };
    let both = |show: &dyn Fn(&Candidate) -> String| [show(winner), show(runner_up)];
    let mut criteria = [
        (
            Criterion::BudgetViolations,
            "budget violations",
            both(&|it| it.budget_violations.to_string()),
        ),
        (
            Criterion::HighestPriority,
            "highest priority",
            both(&|it| it.highest_priority.to_string()),
        ),
        (
            Criterion::PrioritySum,
            "sum of priorities",
            both(&|it| it.priority_sum.to_string()),
        ),
        (
            Criterion::VictimCount,
            "victims",
            both(&|it| it.victims.len().to_string()),
        ),
        (Criterion::StartTime, "started", both(&started)),
    ];
    if policy == Policy::PriorityFirst {
        criteria[..4].rotate_left(1);
    }
    let decisive = criteria
        .iter()
        .position(|(criterion, ..)| criterion == decided_by)
        .unwrap_or(criteria.len());
    let row =
        |(at, (_, name, [own, other])): (usize, (_, &str, [String; 2]))| match at.cmp(&decisive) {
            std::cmp::Ordering::Less => (PLAIN, [name.to_owned(), own, other, String::new()]),
            std::cmp::Ordering::Equal => (
                STRONG,
                [name.to_owned(), own, other, "<- decides".to_owned()],
            ),
            std::cmp::Ordering::Greater => (FAINT, [name.to_owned(), own, other, String::new()]),
        };
    let headings = [
        "IN ORDER",
        &format!(">{}", winner.node),
        &format!(">{}", runner_up.node),
        "",
    ];
    write_table(
        page,
        headings,
        criteria.into_iter().enumerate().map(row).collect(),
    );
    let (node, victims) = (&runner_up.node, some_of(&runner_up.victims));
    page.text(
        3,
        FAINT,
        &format!("The runner-up of {candidate_count} candidates, {node}, would lose {victims}."),
    );
}

fn write_chance(
    page: &mut Page,
    Choice {
        alternatives,
        sample_size,
        candidate_count,
        ..
    }: &Choice,
) {
    let describe = |Alternative {
                        node,
                        victims,
                        cause,
                    }: &Alternative| {
        let cause = match cause {
            Chance::NodeTie => "the nodes tie",
            Chance::PodTie => "pods tie on priority and start time",
            Chance::Sampling => "if no better node is in the sample",
        };
        format!("{node}, taking {} ({cause})", some_of(victims))
    };
    let more = (alternatives.len() > MOST_ALTERNATIVES)
        .then(|| "and more; -o json lists up to 100".to_owned());
    let items = alternatives
        .iter()
        .take(MOST_ALTERNATIVES)
        .map(describe)
        .chain(more);
    page.list(
        "The scheduler's choice is partly random. It may also pick",
        items,
    );
    if let Some(sample) = sample_size {
        let note = format!(
            "By default it compares only about {sample} of the {candidate_count} candidates, starting at a random \
             node. The plan above is the best of them all."
        );
        page.text(3, WARY, &note);
    }
}
