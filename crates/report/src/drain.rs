//! The plan of a drain or a roll as text.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use winddown_core::{
    drainer::Drainer,
    plan::{
        Phase, PlannedPod,
        drain::{
            Blocker, DrainPlan, NodeDrainPlan, PodDrain, Roll, Surge, Verdict, Wave, WorkloadOutage,
        },
        shutdown::State,
    },
    rules::{Finding, Severity},
    wording::{count, some_of},
};

use crate::{
    findings,
    page::*,
    shutdown,
    table::write_table,
    timeline::{Marks, Timeline, write_spared, write_violations},
};

/// More nodes than this get a line each instead of a timeline.
const TIMELINES: usize = 3;
/// No list grows longer; `-o json` has everything.
const LONGEST_LIST: usize = 20;

pub fn write(page: &mut Page, plan: &DrainPlan) {
    let answer = &plan.answer;
    let by = if answer.drainer == Drainer::Winddown {
        String::new()
    } else {
        format!(" by {}", answer.drainer.name())
    };
    let subject = match &plan.nodes[..] {
        [only] => only.name.to_string(),
        nodes => count(nodes.len(), "node"),
    };
    let (style, verdict) = match answer.verdict {
        Verdict::Drains => (
            GOOD.bold(),
            format!("ends within {}", seconds(answer.duration_seconds)),
        ),
        Verdict::Unknown => (WARY.bold(), "unknown whether it ends".to_owned()),
        Verdict::Blocked => {
            let pods = answer.blockers.iter().filter(|it| it.blocks()).count();
            (BAD, format!("blocked by {}", count(pods, "pod")))
        }
    };
    let job = if answer.roll.is_some() {
        "Roll"
    } else {
        "Drain"
    };
    page.text(0, style, &format!("{job} of {subject}{by}: {verdict}"));
    write_reasons(page, plan);
    if let Some(roll) = &answer.roll {
        write_waves(page, roll, plan);
    } else if plan.nodes.len() > TIMELINES {
        write_schedule(page, &plan.nodes);
    } else {
        plan.nodes.iter().for_each(|node| {
            write_node(
                page,
                node,
                plan.nodes.len() > 1 || !answer.blockers.is_empty(),
            )
        });
    }

    write_surges(page, &answer.surges);
    let mut pending = BTreeMap::<_, usize>::new();
    answer
        .pending
        .iter()
        .for_each(|it| *pending.entry((&it.family, &it.reason)).or_default() += 1);
    let pending = pending
        .into_iter()
        .map(|((family, why), pods)| format!("{} of {family}: {why}", count(pods, "pod")));
    page.list("Replacements that stay Pending", shortened(pending));
    let outages = answer.outages.iter().map(|it| {
        format!(
            "{}, {}",
            it.service,
            if it.recovers {
                "until a replacement is Ready"
            } else {
                "and none comes back"
            }
        )
    });
    page.list(
        "Services that lose their last ready pod",
        shortened(outages),
    );
    let workloads = answer
        .workload_outages
        .iter()
        .map(|it| format!("{}, {}", it.workload, how_long(it)));
    page.list("Workloads that have no Ready pod", shortened(workloads));
    page.list(
        "Jobs that lose the work of a running pod",
        shortened(answer.lost_jobs.iter().cloned()),
    );
    page.list("Webhooks that may refuse an eviction", &answer.webhooks);
    findings::write(page, &plan.findings);
    findings::assumptions(page, &plan.assumptions);
}

pub(crate) fn how_long(outage: &WorkloadOutage) -> String {
    let length = match outage.seconds {
        Some(longest) => format!("for about {}", seconds(longest)),
        None => "and none comes back".to_owned(),
    };
    match &outage.reason {
        Some(reason) => format!("{length}: {reason}"),
        None => length,
    }
}

fn write_surges(page: &mut Page, surges: &[Surge]) {
    let mut by_workload = BTreeMap::<_, Vec<&Surge>>::new();
    surges
        .iter()
        .for_each(|it| by_workload.entry(&it.workload).or_default().push(it));
    let describe = |(workload, surges): (_, Vec<&Surge>)| {
        let hosts: BTreeSet<_> = surges
            .iter()
            .map(|it| it.replacement_node.as_deref().unwrap_or("a new node"))
            .collect();
        let longest = surges.iter().map(|it| it.seconds).max().unwrap_or(0);
        let pods = count(surges.len(), "extra pod");
        format!(
            "{workload}: {pods} on {}, Ready after {}",
            some_of(hosts),
            seconds(longest)
        )
    };
    page.list(
        "Replacements that start first",
        shortened(by_workload.into_iter().map(describe)),
    );
}

fn write_waves(page: &mut Page, roll: &Roll, plan: &DrainPlan) {
    let stops: HashMap<_, _> = plan
        .nodes
        .iter()
        .map(|it| (&it.name, it.pods().count()))
        .collect();
    let row = |(at, wave): (usize, &Wave)| {
        let pods: usize = wave.nodes.iter().filter_map(|it| stops.get(it)).sum();
        let (start, duration) = (seconds(wave.start_seconds), seconds(wave.duration_seconds));
        (
            PLAIN,
            [
                (at + 1).to_string(),
                start,
                duration,
                pods.to_string(),
                some_of(&wave.nodes),
            ],
        )
    };
    page.gap();
    let rows = roll.waves.iter().enumerate().take(LONGEST_LIST).map(row);
    write_table(
        page,
        [">wave", ">starts", ">takes", ">pods", "nodes"],
        rows.collect(),
    );
    if let Some(more @ 1..) = roll.waves.len().checked_sub(LONGEST_LIST) {
        page.text(
            3,
            FAINT,
            &format!("and {}; -o json lists all", count(more, "more wave")),
        );
    }
    page.gap();
    write_violations(
        page,
        plan.nodes.iter().flat_map(|node| &node.detail.dependencies),
    );
    if plan.answer.workload_outages.is_empty() && plan.answer.verdict == Verdict::Drains {
        page.gap();
        page.text(0, GOOD, "Every workload keeps a Ready pod.");
    }
}

/// Why the verdict is what it is.
pub fn write_reasons(page: &mut Page, plan: &DrainPlan) {
    write_blockers(page, plan);
    for unknown in plan.answer.unknowns.iter().filter(|it| !it.is_blocker) {
        page.gap();
        page.paragraph((WARY, "unknown: "), PLAIN, &unknown.message);
        page.paragraph((ACCENT, "  help: "), PLAIN, &unknown.remedy);
    }
}

/// Pods with one cause share an entry.
pub(crate) fn by_cause(plan: &DrainPlan) -> Vec<Vec<&Blocker>> {
    let mut by_cause = BTreeMap::<_, Vec<&Blocker>>::new();
    for it in &plan.answer.blockers {
        by_cause
            .entry((it.class, &it.message, &it.remedy))
            .or_default()
            .push(it);
    }
    by_cause.into_values().collect()
}

pub(crate) fn label(blocker: &Blocker) -> String {
    let doubt = if blocker.uncertain {
        " (uncertain)"
    } else {
        ""
    };
    format!("{}{doubt}", blocker.class.name())
}

/// Its blockers, named by their classes, and what is unknown.
pub fn as_findings(plan: &DrainPlan) -> Vec<Finding> {
    let of_blockers = by_cause(plan).into_iter().map(|blockers| {
        let first = blockers[0];
        let severity = match first.uncertain {
            true => Severity::Warning,
            false if first.blocks() => Severity::Error,
            false => Severity::Note,
        };
        let message = format!(
            "{}: {}",
            some_of(blockers.iter().map(|it| &it.pod)),
            first.message
        );
        Finding {
            objects: blockers
                .iter()
                .map(|it| format!("Pod/{}", it.pod))
                .collect(),
            help: first.remedy.clone(),
            places: vec![first.place.clone()],
            ..Finding::new(first.class.name(), severity, message)
        }
    });
    let unknowns = plan
        .answer
        .unknowns
        .iter()
        .filter(|it| !it.is_blocker)
        .map(|it| Finding {
            help: it.remedy.clone(),
            ..Finding::new("unknown", Severity::Warning, it.message.clone())
        });
    of_blockers
        .chain(unknowns)
        .chain(plan.findings.iter().cloned())
        .collect()
}

fn write_blockers(page: &mut Page, plan: &DrainPlan) {
    let by_cause = by_cause(plan);
    let hidden = by_cause.len().saturating_sub(LONGEST_LIST);
    for blockers in by_cause.into_iter().take(LONGEST_LIST) {
        let first @ Blocker {
            message, remedy, ..
        } = blockers[0];
        let nodes: BTreeSet<_> = blockers.iter().map(|it| &it.node).collect();
        let place = if plan.nodes.len() > 1 {
            format!(" on {}", some_of(nodes))
        } else {
            String::new()
        };
        let pods = format!("{}{place}", some_of(blockers.iter().map(|it| &it.pod)));
        page.gap();
        page.paragraph(
            (
                if first.blocks() { BAD } else { WARY },
                &format!("{}: ", label(first)),
            ),
            STRONG,
            &pods,
        );
        page.text(2, PLAIN, message);
        let owners: BTreeSet<_> = blockers.iter().filter_map(|it| it.owner.as_ref()).collect();
        if !owners.is_empty() {
            page.paragraph((FAINT, "  owner: "), FAINT, &some_of(owners));
        }
        page.paragraph((ACCENT, "  help: "), PLAIN, remedy);
    }
    if hidden > 0 {
        page.text(
            0,
            FAINT,
            &format!("and {}; -o json lists all", count(hidden, "more cause")),
        );
    }
}

fn write_node(page: &mut Page, node: &NodeDrainPlan, with_heading: bool) {
    page.gap();
    if with_heading && !node.phases.is_empty() {
        let from = if node.detail.start_seconds > 0 {
            format!(", from {}", seconds(node.detail.start_seconds))
        } else {
            String::new()
        };
        page.heading(&format!("Pods that leave {}{from}", node.name));
    }
    Timeline::new(node, marks).write(page);
    if let Some(deadline) = node.detail.deadline_seconds {
        page.text(
            3,
            FAINT,
            &format!("the node's deadline is at {}", seconds(deadline)),
        );
    }
    page.gap();
    write_violations(page, &node.detail.dependencies);
    write_spared(page, &node.spared);
    let Some(then) = &node.detail.then_shutdown else {
        return;
    };
    page.heading("Then, when the machine is shut down");
    match then.detail.graceful_shutdown {
        State::On => Timeline::new(then, shutdown::marks).write(page),
        State::Off => page.text(
            3,
            WARY,
            "graceful shutdown is off, so the pods that are left end with the machine",
        ),
        State::Invalid | State::Unknown => {
            page.text(3, FAINT, &format!("unknown; {}", then.detail.reason))
        }
    }
}

fn marks(_: &Phase<PodDrain>, pod: &PlannedPod<PodDrain>) -> Marks {
    let tag = if pod.detail.deleted { "(deleted)" } else { "" };
    Marks {
        tag,
        stopping: Some((pod.detail.start_seconds, pod.detail.end_seconds)),
        notes: Vec::new(),
    }
}

/// Where there are too many, the blocked nodes and the slowest.
fn write_schedule(page: &mut Page, nodes: &[NodeDrainPlan]) {
    let mut shown: Vec<_> = nodes.iter().collect();
    shown.sort_by_key(|node| {
        (
            node.detail.verdict == Verdict::Drains,
            -node.detail.duration_seconds,
        )
    });
    shown.truncate(LONGEST_LIST);
    shown.sort_by_key(|node| node.detail.start_seconds);
    page.gap();
    page.line([(
        FAINT,
        format!("{:46}{:>6}{:>9}{:>8}", "", "pods", "starts", "takes"),
    )]);
    for node in &shown {
        let (start, duration) = (
            seconds(node.detail.start_seconds),
            seconds(node.detail.duration_seconds),
        );
        let row = format!(
            "{}{:>6}{start:>9}{duration:>8}  ",
            fit(&node.name, 46),
            node.pods().count()
        );
        page.line([
            (PLAIN, &*row),
            match node.detail.verdict {
                Verdict::Blocked => (BAD, "blocked"),
                Verdict::Unknown => (WARY, "unknown"),
                Verdict::Drains => (GOOD, "drains"),
            },
        ]);
    }
    if nodes.len() > shown.len() {
        page.text(
            0,
            FAINT,
            &format!(
                "and {}; name one to see its timeline",
                count(nodes.len() - shown.len(), "more node")
            ),
        );
    }
    page.gap();
    write_violations(
        page,
        nodes.iter().flat_map(|node| &node.detail.dependencies),
    );
}

fn shortened(items: impl ExactSizeIterator<Item = String>) -> impl Iterator<Item = String> {
    let hidden = items.len().saturating_sub(LONGEST_LIST);
    items
        .take(LONGEST_LIST)
        .chain((hidden > 0).then(|| format!("and {hidden} more; -o json lists all")))
}
