//! What a drain did, as text. The lines about a node are kubectl's, which scripts look for.

use std::collections::BTreeSet;

use winddown_core::{
    plan::{PlannedPod, drain::DrainPlan},
    stop::{
        Cordon, DrainRecord, DryRun, NodeRecord, ObservedOutage, PodOutcome, PodRun, RunOutcome,
    },
    wording::some_of,
};

use crate::{
    drain::{by_cause, how_long, label},
    page::*,
    timeline::write_spared,
};

pub fn write_warning(page: &mut Page, text: &str) {
    page.line([(WARY, "warning"), (PLAIN, ": "), (PLAIN, text)]);
}

/// For a drain that is not started.
pub fn write_refusal(page: &mut Page, plan: &DrainPlan) {
    let job = if plan.answer.roll.is_some() {
        "roll"
    } else {
        "drain"
    };
    let blocking = plan.answer.blockers.iter().filter(|it| it.blocks());
    let why = match some_of(blocking.map(|blocker| &blocker.pod)) {
        pods if pods.is_empty() => {
            format!("it is unknown whether the {job} ends, and --strict is set")
        }
        pods => format!("the {job} cannot end because of {pods}"),
    };
    page.line([
        (BAD, "error"),
        (PLAIN, &format!(": {why}; nothing was changed")),
    ]);
    page.line([(PLAIN, "To go ahead all the same, add --ignore-blockers.")]);
}

/// What the plan foresees for a drain that goes ahead. `unseen` is what could not be read of the
/// cluster.
pub fn write_forewarnings(page: &mut Page, plan: &DrainPlan, unseen: &[String]) {
    let answer = &plan.answer;
    for blockers in by_cause(plan) {
        let (first, pods) = (blockers[0], some_of(blockers.iter().map(|it| &it.pod)));
        write_warning(
            page,
            &format!("{}: {pods}: {}", label(first), first.message),
        );
        if first.class.blocks() || first.uncertain {
            page.line([(ACCENT, "  help: "), (PLAIN, &first.remedy)]);
        }
    }
    for unknown in answer.unknowns.iter().filter(|it| !it.is_blocker) {
        write_warning(
            page,
            &format!("unknown whether the drain ends: {}", unknown.message),
        );
        page.line([(ACCENT, "  help: "), (PLAIN, &unknown.remedy)]);
    }
    for outage in &answer.workload_outages {
        write_warning(
            page,
            &format!(
                "outage: {} will have no Ready pod, {}",
                outage.workload,
                how_long(outage)
            ),
        );
    }
    for job in &answer.lost_jobs {
        write_warning(
            page,
            &format!("{job} will lose the work of its running pod"),
        );
    }
    let lists: [(_, BTreeSet<_>); 3] = [
        (
            "replacements will stay Pending",
            answer.pending.iter().map(|it| &it.family).collect(),
        ),
        (
            "services will lose their last ready pod",
            answer.outages.iter().map(|it| &it.service).collect(),
        ),
        (
            "webhooks may refuse an eviction",
            answer.webhooks.iter().collect(),
        ),
    ];
    for (what, names) in lists.into_iter().filter(|(_, names)| !names.is_empty()) {
        write_warning(page, &format!("{what}: {}", some_of(names)));
    }
    unseen
        .iter()
        .for_each(|assumption| write_warning(page, assumption));
}

pub fn title(record: &DrainRecord) -> String {
    let kind = match record.answer.dry_run {
        DryRun::None => "Drain record",
        _ => "Dry run of a drain",
    };
    format!("{kind}, {}", record.answer.start_time.strftime("%F %T UTC"))
}

/// All that a drain printed as it went.
pub fn write_record(page: &mut Page, record: &DrainRecord) {
    record
        .nodes
        .iter()
        .for_each(|it| write_node(page, it, record.answer.dry_run));
    write_outages(page, &record.answer.outages);
}

pub fn write_outages(page: &mut Page, outages: &[ObservedOutage]) {
    for outage in outages {
        let (workload, seconds) = (&outage.workload, outage.seconds);
        let text = match outage.recovered {
            true => format!("outage: {workload} had no Ready pod for {seconds:.1} s"),
            false => format!(
                "outage: {workload} has had no Ready pod for {seconds:.1} s, and still has none"
            ),
        };
        write_warning(page, &text);
    }
}

pub fn write_cordon(page: &mut Page, node: &str, cordon: Cordon, dry_run: DryRun) {
    let already = if cordon == Cordon::AlreadyCordoned {
        "already "
    } else {
        ""
    };
    page.line([(
        PLAIN,
        format!("node/{node} {already}cordoned{}", dry_run.suffix()),
    )]);
}

/// A row for each pod. Names are never shortened, as this is the record that people search.
pub fn write_node(page: &mut Page, node: &NodeRecord, dry_run: DryRun) {
    if let Some(width) = node.pods().map(|(_, pod)| pod.pod.len()).max() {
        page.line([(
            FAINT,
            format!(
                "   {:width$} {:>6} {:>6} {:>7}",
                "", "asked", "given", "used"
            ),
        )]);
        for (index, phase) in node.phases.iter().enumerate() {
            page.line([(STRONG, format!("{:<2} {}", index + 1, phase.title))]);
            phase
                .pods
                .iter()
                .for_each(|pod| write_pod(page, pod, width, dry_run));
        }
    }
    write_spared(page, &node.spared);
    let (style, word) = match node.detail.outcome {
        RunOutcome::Drained => (GOOD, "drained"),
        _ => (BAD, "not drained"),
    };
    page.line([(
        style,
        format!("node/{} {word}{}", node.name, dry_run.suffix()),
    )]);
}

fn write_pod(page: &mut Page, pod: &PlannedPod<PodRun>, width: usize, dry_run: DryRun) {
    let PodRun {
        outcome,
        used_seconds,
        note,
        ..
    } = &pod.detail;
    let was_given = !matches!(outcome, PodOutcome::Refused | PodOutcome::NotAsked);
    let given = if was_given {
        seconds(pod.grace_seconds)
    } else {
        "-".to_owned()
    };
    let used = used_seconds.map_or_else(|| "-".to_owned(), |used| format!("{used:.1}s"));
    let (style, suffix) = match outcome {
        PodOutcome::Evicted | PodOutcome::Deleted => (PLAIN, dry_run.suffix()),
        PodOutcome::Refused => (BAD, ""),
        _ => (WARY, ""),
    };
    page.line([
        (
            PLAIN,
            format!(
                "   {:width$} {:>6} ",
                pod.pod,
                seconds(pod.requested_grace_seconds)
            ),
        ),
        (
            if pod.grace_seconds < pod.requested_grace_seconds {
                WARY
            } else {
                PLAIN
            },
            format!("{given:>6}"),
        ),
        (PLAIN, format!(" {used:>7}  ")),
        (style, format!("{}{suffix}", outcome.words())),
    ]);
    if !note.is_empty() {
        page.text(5, FAINT, note);
    }
}

/// After a drain that did not end: why, and how to resume or back out. `kubectl` is the words that
/// start that program.
pub fn write_way_on(page: &mut Page, record: &DrainRecord, kubectl: &[String]) {
    for node in record
        .nodes
        .iter()
        .filter(|node| node.detail.outcome != RunOutcome::Drained)
    {
        page.line([
            (BAD, "error"),
            (
                PLAIN,
                &format!(
                    ": node/{} is not drained: {}",
                    node.name, node.detail.reason
                ),
            ),
        ]);
    }
    if record.answer.dry_run != DryRun::None {
        return;
    }
    page.line([(
        PLAIN,
        "To resume, run the same command again. Pods that have begun to stop go on stopping.",
    )]);
    let offers = [
        (Cordon::Cordoned, "To back out, which brings no pod back:"),
        (
            Cordon::AlreadyCordoned,
            "To lift the cordons that were there before this run:",
        ),
    ];
    for (cordon, lead) in offers {
        let nodes = record
            .nodes
            .iter()
            .filter(|node| node.detail.cordon == cordon)
            .map(|node| node.name.as_str());
        if nodes.clone().next().is_some() {
            let words = kubectl
                .iter()
                .map(String::as_str)
                .chain(["uncordon"])
                .chain(nodes);
            page.line([
                (PLAIN, lead),
                (PLAIN, " "),
                (ACCENT, &shlex::try_join(words).unwrap_or_default()),
            ]);
        }
    }
}
