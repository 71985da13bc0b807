//! What happened, as text.

use textwrap::core::display_width;
use winddown_core::{
    plan::observed::{
        Ending, Episode, ObservedCause, ObservedPhase, ObservedPod, Replay, ShutdownOutcome,
        ShutdownOwner,
    },
    wording::{count, some_of},
};

use crate::{findings, page::*, timeline::write_spared};

const LEAST_BAR_WIDTH: usize = 8;

pub fn write(page: &mut Page, replay: &Replay) {
    if replay.nodes.is_empty() {
        page.heading("The log shows no shutdown and no eviction.");
        let advice = "A kubelet logs neither if graceful shutdown is off, or if nothing announces the shutdown. The boot before \
                      this one is in journalctl -u kubelet -b -1.";
        page.text(3, PLAIN, advice);
    }
    replay
        .nodes
        .iter()
        .for_each(|episode| write_episode(page, episode));
    findings::write(page, &replay.findings);
    findings::assumptions(page, &replay.assumptions);
}

/// To a tenth of a second, where that shows.
pub(crate) fn moment(value: f64) -> String {
    let rounded = (value * 10.0).round() / 10.0;
    if rounded.fract() == 0.0 || value >= 900.0 {
        seconds(rounded as i64)
    } else {
        format!("{rounded:.1}s")
    }
}

fn write_episode(page: &mut Page, episode: &Episode) {
    page.heading(&heading(episode));
    if !episode.phases.is_empty() {
        page.gap();
        write_table(page, episode);
    }
    page.gap();
    if !episode.ranking.is_empty() {
        page.text(
            3,
            FAINT,
            &format!("Ranked first to last: {}", some_of(&episode.ranking)),
        );
    }
    write_spared(page, &episode.spared);
    let lost: Vec<_> = episode
        .pods()
        .filter(|pod| pod.status_lost)
        .map(|pod| &pod.pod)
        .collect();
    if !lost.is_empty() {
        page.text(
            3,
            WARY,
            &format!(
                "The last status of {} did not reach the API.",
                some_of(lost)
            ),
        );
    }
    episode
        .notes
        .iter()
        .for_each(|note| page.text(3, WARY, note));
    match episode.differences.as_deref() {
        None => {}
        Some([]) => page.text(3, GOOD, "Order and grace are as predicted."),
        Some(differences) => page.list("Not as predicted", differences),
    }
}

fn heading(episode: &Episode) -> String {
    let what = match (episode.cause, episode.owner) {
        (ObservedCause::Shutdown, Some(ShutdownOwner::Agent)) => {
            "Shutdown by the agent of".to_owned()
        }
        (ObservedCause::Shutdown, _) => "Shutdown of".to_owned(),
        (ObservedCause::Eviction, _) if episode.resource.is_empty() => "Evictions on".to_owned(),
        (ObservedCause::Eviction, _) => format!("Evictions for {} on", episode.resource),
        (ObservedCause::Unknown, _) => "Pods stopped on".to_owned(),
    };
    let when = episode
        .start_time
        .as_ref()
        .map(|time| format!(" at {time}"))
        .unwrap_or_default();
    let outcome = episode.outcome.map_or("", |outcome| match outcome {
        ShutdownOutcome::Completed => ", completed",
        ShutdownOutcome::Cancelled => ", cancelled",
        ShutdownOutcome::Deadline => ", ended by the deadline",
        ShutdownOutcome::Unfinished => ", unfinished",
    });
    let stops = match episode.pods().count() {
        0 => "no pod seen".to_owned(),
        pods => format!(
            "{} in {}",
            count(pods, "pod"),
            moment(episode.duration_seconds)
        ),
    };
    format!("{what} {}{when}: {stops}{outcome}", episode.name)
}

type Cell = fn(&ObservedPod) -> Option<String>;

/// A column that is unknown for every pod is left out.
const COLUMNS: [(&str, Cell); 5] = [
    ("asked", |pod| pod.requested_grace_seconds.map(seconds)),
    ("predicted", |pod| {
        pod.predicted.map(|it| seconds(it.grace_seconds))
    }),
    ("got", |pod| pod.grace_seconds.map(seconds)),
    ("took", |pod| {
        pod.end_seconds
            .map(|end| moment((end - pod.start_seconds).max(0.0)))
    }),
    ("end", |pod| match (pod.ending, pod.exit_code) {
        (Ending::Killed, _) => Some("killed".to_owned()),
        (Ending::Exited, Some(code)) => Some(format!("exit {code}")),
        (Ending::Exited, None) => Some("exited".to_owned()),
        (Ending::Unknown, _) => None,
    }),
];

fn write_table(page: &mut Page, episode: &Episode) {
    let columns = COLUMNS.into_iter().filter_map(|(title, cell)| {
        Some((
            title,
            cell,
            episode
                .pods()
                .filter_map(cell)
                .map(|text| text.len())
                .max()?
                .max(title.len())
                + 2,
        ))
    });
    let columns: Vec<_> = columns.collect();
    let numbers: usize = columns.iter().map(|(.., width)| width).sum();
    let titles = episode
        .phases
        .iter()
        .map(|phase| display_width(&title(0, phase)).saturating_sub(numbers));
    let longest = episode
        .pods()
        .map(|pod| 3 + display_width(&pod.pod))
        .chain(titles)
        .max()
        .unwrap_or(0);
    let name = longest
        .min(WIDTH.saturating_sub(numbers + LEAST_BAR_WIDTH + 2))
        .max(8);
    let width = WIDTH
        .saturating_sub(name + numbers + 2)
        .max(LEAST_BAR_WIDTH);
    let end = episode
        .pods()
        .map(ObservedPod::latest_end)
        .fold(episode.duration_seconds.max(0.1), f64::max);
    let bar = |from: f64, to: f64, stroke: &str| {
        let column = |time: f64| (time / end * width as f64).round() as usize;
        let from = column(from).min(width - 1);
        " ".repeat(from + 2) + &stroke.repeat(column(to).clamp(from + 1, width) - from)
    };

    let header = String::from_iter(
        columns
            .iter()
            .map(|(title, _, width)| format!("{title:>width$}")),
    );
    page.line([(
        FAINT,
        format!(
            "{:name$}{header}  0s{:>rest$}",
            "",
            moment(end),
            rest = width - 2
        ),
    )]);
    for (index, phase) in episode.phases.iter().enumerate() {
        let is_eviction = episode.cause == ObservedCause::Eviction;
        if !is_eviction {
            let span = bar(
                phase.start_seconds,
                phase.start_seconds + phase.duration_seconds,
                "█",
            );
            page.line([
                (STRONG, fit(&title(index, phase), name + numbers)),
                (ACCENT, span),
            ]);
        }
        let mut pods = Vec::from_iter(&phase.pods);
        pods.sort_by_key(|pod| &pod.pod);
        for pod in pods {
            let lead = if is_eviction {
                format!("{:<2} ", index + 1)
            } else {
                "   ".to_owned()
            };
            let cells = columns
                .iter()
                .map(|(_, cell, width)| format!("{:>width$}", cell(pod).as_deref().unwrap_or("?")));
            let stroke = if pod.end_seconds.is_some() {
                "━"
            } else {
                "┄"
            };
            let style = if pod.ending == Ending::Killed {
                WARY
            } else {
                PLAIN
            };
            page.line([
                (PLAIN, fit(&(lead + &pod.pod), name)),
                (
                    style,
                    String::from_iter(cells) + &bar(pod.start_seconds, pod.latest_end(), stroke),
                ),
            ]);
        }
    }
}

fn title(index: usize, phase: &ObservedPhase) -> String {
    let band = if phase.title.is_empty() {
        String::new()
    } else {
        format!("{}, ", phase.title)
    };
    let (start, end) = (
        phase.start_seconds,
        phase.start_seconds + phase.duration_seconds,
    );
    format!(
        "{:<2} {band}{} to {}",
        index + 1,
        moment(start),
        moment(end)
    )
}
