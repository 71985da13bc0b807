//! The answer of `winddown why` as text.

use winddown_core::{
    model::Timestamp,
    plan::drain::Verdict,
    why::{Advice, Explanation, Remaining, Stop, StopCause},
    wording::count,
};

use crate::{findings, page::*};

const MOST_STOPS: usize = 20;

pub fn write(page: &mut Page, explanation: &Explanation, now: Timestamp) {
    let Explanation {
        subject,
        stops,
        remaining,
        ..
    } = explanation;
    if let Some(verdict) = explanation.verdict {
        let (style, outlook) = match verdict {
            _ if remaining.is_empty() => (GOOD, "no pod is left to evict"),
            Verdict::Drains => (GOOD, "wait, it will end"),
            Verdict::Unknown => (WARY, "unknown whether it ends"),
            Verdict::Blocked => (BAD, "act, it cannot end by itself"),
        };
        page.text(
            0,
            style.bold(),
            &format!(
                "Drain of {}: {outlook}",
                subject.trim_start_matches("Node/")
            ),
        );
        remaining
            .iter()
            .for_each(|it| write_remaining(page, it, now));
        for unknown in explanation.unknowns.iter().filter(|it| !it.is_blocker) {
            page.gap();
            page.paragraph((WARY, "unknown: "), PLAIN, &unknown.message);
            page.paragraph((ACCENT, "  help: "), PLAIN, &unknown.remedy);
        }
    }
    page.heading(&match stops.len() {
        0 => format!("{subject}: no stop was found"),
        stops => format!("{subject}: {}", count(stops, "stop")),
    });
    stops
        .iter()
        .take(MOST_STOPS)
        .for_each(|it| write_stop(page, it, now));
    if stops.len() > MOST_STOPS {
        page.gap();
        page.text(
            0,
            FAINT,
            &format!(
                "And {} before those; -o json has them all.",
                stops.len() - MOST_STOPS
            ),
        );
    }
    findings::assumptions(page, &explanation.assumptions);
}

fn when(time: Timestamp, now: Timestamp) -> String {
    let age = (now.as_second() - time.as_second()).max(0);
    format!(
        "{} ({} ago)",
        time.strftime("%F %T UTC"),
        if (120..900).contains(&age) {
            format!("{}m", age / 60)
        } else {
            seconds(if age < 120 { age } else { age / 60 * 60 })
        }
    )
}

fn write_remaining(page: &mut Page, pod: &Remaining, now: Timestamp) {
    let (style, word) = match pod.advice {
        Advice::Wait => (GOOD.bold(), "wait: "),
        Advice::Act => (BAD, "act: "),
        Advice::Unknown => (WARY.bold(), "unknown: "),
    };
    page.gap();
    page.paragraph((style, word), STRONG, &pod.pod);
    page.text(2, PLAIN, &pod.waits_for);
    pod.since
        .iter()
        .for_each(|it| page.paragraph((FAINT, "  since: "), PLAIN, &when(*it, now)));
    pod.remedy
        .iter()
        .for_each(|it| page.paragraph((ACCENT, "  help: "), PLAIN, it));
}

fn write_stop(page: &mut Page, stop: &Stop, now: Timestamp) {
    let cause = match stop.cause {
        StopCause::Evicted => "evicted through the Eviction API",
        StopCause::Deleted => "deleted",
        StopCause::Preempted => "preempted",
        StopCause::NodePressure => "evicted under node pressure",
        StopCause::StorageLimit => "evicted for its storage limit",
        StopCause::OutOfMemory => "out of memory",
        StopCause::Probe => "restarted for a failed probe",
        StopCause::Shutdown => "stopped by the node's shutdown",
        StopCause::Taint => "deleted for a taint",
        StopCause::ScaledDown => "scaled down or replaced",
        StopCause::Deadline => "stopped at its deadline",
        StopCause::Unknown => "stopped, cause unknown",
    };
    let container = if stop.container.is_empty() {
        String::new()
    } else {
        format!(", container {}", stop.container)
    };
    page.gap();
    page.text(
        0,
        if stop.is_routine() {
            STRONG
        } else {
            WARY.bold()
        },
        &format!("{}{container}: {cause}", stop.pod),
    );
    let given = stop.grace_seconds.map_or("unknown".into(), seconds);
    let asked = stop
        .requested_grace_seconds
        .map(|it| format!(", of the {} that it asks for", seconds(it)));
    let ending = stop.killed.map(|it| {
        if it {
            "; it ended in SIGKILL"
        } else {
            "; no SIGKILL"
        }
    });
    let rows = [
        (
            "when",
            Some(stop.at.map_or("unknown".into(), |it| when(it, now))),
        ),
        (
            "node",
            Some(stop.node.to_string()).filter(|it| !it.is_empty()),
        ),
        ("by", stop.by.clone()),
        (
            "grace",
            Some(format!(
                "{given}{}{}",
                asked.unwrap_or_default(),
                ending.unwrap_or_default()
            )),
        ),
    ];
    let evidence = stop
        .evidence
        .iter()
        .enumerate()
        .map(|(at, it)| (if at == 0 { "evidence" } else { "" }, Some(it.clone())));
    let help = [
        ("help", stop.help.clone()),
        (
            "see",
            stop.rule
                .as_ref()
                .map(|it| format!("winddown explain {it}")),
        ),
    ];
    for (name, value) in rows.into_iter().chain(evidence).chain(help) {
        value
            .iter()
            .for_each(|it| page.paragraph((ACCENT, &format!("  {name:10}")), PLAIN, it));
    }
}
