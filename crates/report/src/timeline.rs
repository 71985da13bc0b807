//! Phases as bars on a time axis, with a row for each kind of pod.

use std::collections::BTreeMap;

use textwrap::core::display_width;
use winddown_core::{
    plan::{NodePlan, Phase, PlannedPod, Spared, links::Link},
    providers::ViolationKind,
    wording::{count, some_of},
};

use crate::page::*;

/// More rows than this would push the findings off the screen; `-o json` lists every pod.
const ROWS_PER_PHASE: usize = 25;
const LEAST_BAR_WIDTH: usize = 14;

/// What one cause shows about a pod beyond its grace.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Marks {
    /// After the name, such as `static`.
    pub tag: &'static str,
    /// From when to when it is stopping, if not from the start of its phase for as long as its
    /// grace.
    pub stopping: Option<(i64, i64)>,
    /// Lines below the row.
    pub notes: Vec<String>,
}

/// Pods of one family with the same fate.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Row {
    family: String,
    priority: (i32, bool),
    asks: i64,
    gets: i64,
    limited_by: Option<&'static str>,
    marks: Marks,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Band {
    start: i64,
    duration: i64,
    title: String,
    rows: BTreeMap<Row, usize>,
}

/// Equal for two nodes whose plans look the same.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Timeline(Vec<Band>);

impl Timeline {
    pub fn new<N, P>(
        plan: &NodePlan<N, P>,
        marks: impl Fn(&Phase<P>, &PlannedPod<P>) -> Marks,
    ) -> Self {
        let band = |phase: &Phase<P>| {
            let mut rows = BTreeMap::new();
            for pod in &phase.pods {
                let row = Row {
                    family: pod.family.to_string(),
                    priority: (pod.priority, pod.priority_known),
                    asks: pod.requested_grace_seconds,
                    gets: pod.grace_seconds,
                    limited_by: pod.limited_by,
                    marks: marks(phase, pod),
                };
                *rows.entry(row).or_default() += 1;
            }
            Band {
                start: phase.start_seconds,
                duration: phase.duration_seconds,
                title: phase.title.clone(),
                rows,
            }
        };
        Self(plan.phases.iter().map(band).collect())
    }

    /// The phases without their pods.
    pub fn outline(&self) -> Vec<(i64, i64, String)> {
        self.0
            .iter()
            .map(|band| (band.start, band.duration, band.title.clone()))
            .collect()
    }

    /// Adds the pods of a timeline with the same outline.
    pub fn absorb(&mut self, other: Self) {
        for (own, other) in self.0.iter_mut().zip(other.0) {
            other
                .rows
                .into_iter()
                .for_each(|(row, pods)| *own.rows.entry(row).or_default() += pods);
        }
    }

    pub fn write(&self, page: &mut Page) {
        let shown: Vec<Vec<(&Row, usize)>> = self.0.iter().map(Band::shown_rows).collect();
        let rows = || {
            self.0
                .iter()
                .zip(&shown)
                .flat_map(|(band, rows)| rows.iter().map(move |(row, pods)| (band, *row, *pods)))
        };
        let end = rows()
            .map(|(band, row, _)| row.span(band).1.max(band.start + band.duration))
            .max();
        let Some(end) = end.map(|end| end.max(1)) else {
            return;
        };
        let widest = |least, cell: fn(&Row) -> String| {
            rows()
                .map(|(_, row, _)| cell(row).len())
                .fold(least, usize::max)
        };
        let [priority, asks, gets] = [
            widest(8, Row::priority),
            widest(4, |it| seconds(it.asks)),
            widest(4, |it| seconds(it.gets)),
        ];
        let numbers = priority + asks + gets + 6;
        let titles = self.0.iter().map(|band| {
            display_width(&band.title) + 3 - (numbers - 2).min(display_width(&band.title))
        });
        let longest = rows()
            .map(|(_, row, pods)| 3 + display_width(&row.label(pods)))
            .chain(titles)
            .max()
            .unwrap_or(0);
        let name = longest.clamp(20, WIDTH - numbers - LEAST_BAR_WIDTH - 1);
        let axis = Axis {
            end,
            width: WIDTH - name - numbers - 1,
        };

        let header = format!(
            "{:name$}  {:>priority$} {:>asks$} {:>gets$}   {}",
            "",
            "priority",
            "asks",
            "gets",
            axis.labels()
        );
        page.line([(FAINT, header)]);
        for (index, (band, rows)) in self.0.iter().zip(&shown).enumerate() {
            let span = (band.start, band.start + band.duration);
            let title = format!(
                "{:<2} {}, {} to {}",
                index + 1,
                band.title,
                seconds(span.0),
                seconds(span.1)
            );
            page.line([
                (STRONG, fit(&title, name + numbers)),
                (PLAIN, " ".to_owned()),
                (ACCENT, axis.bar(span, '█')),
            ]);
            for (row, pods) in rows {
                let style = if row.gets < row.asks { WARY } else { PLAIN };
                page.line([
                    (
                        PLAIN,
                        format!(
                            "   {}  {:>priority$} {:>asks$} ",
                            fit(&row.label(*pods), name - 3),
                            row.priority(),
                            seconds(row.asks)
                        ),
                    ),
                    (
                        style,
                        format!(
                            "{:>gets$}   {}",
                            seconds(row.gets),
                            axis.bar(row.span(band), '━')
                        ),
                    ),
                ]);
                row.marks
                    .notes
                    .iter()
                    .for_each(|note| page.text(5, FAINT, note));
            }
            let hidden = band.rows.values().sum::<usize>()
                - rows.iter().map(|(_, pods)| pods).sum::<usize>();
            if hidden > 0 {
                page.text(
                    3,
                    FAINT,
                    &format!("and {} more; -o json lists every pod", count(hidden, "pod")),
                );
            }
            let mut cuts = BTreeMap::<_, usize>::new();
            band.rows.iter().for_each(|(row, pods)| {
                row.limited_by
                    .into_iter()
                    .for_each(|by| *cuts.entry(by).or_default() += pods)
            });
            for (setting, pods) in cuts {
                page.text(
                    3,
                    WARY,
                    &format!("{setting} limits the grace of {}", count(pods, "pod")),
                );
            }
        }
    }
}

impl Band {
    /// Where there are too many, those that lose most and those with something to note.
    fn shown_rows(&self) -> Vec<(&Row, usize)> {
        let mut rows: Vec<_> = self.rows.iter().map(|(row, pods)| (row, *pods)).collect();
        if rows.len() > ROWS_PER_PHASE {
            rows.sort_by_key(|(row, _)| {
                (
                    row.marks.tag.is_empty(),
                    row.marks.notes.is_empty(),
                    row.gets - row.asks,
                )
            });
            rows.truncate(ROWS_PER_PHASE);
            rows.sort();
        }
        rows
    }
}

impl Row {
    fn label(&self, pods: usize) -> String {
        let times = if pods > 1 {
            format!(" ×{pods}")
        } else {
            String::new()
        };
        format!("{}{times} {}", self.family, self.marks.tag)
            .trim_end()
            .to_owned()
    }

    fn priority(&self) -> String {
        format!(
            "{}{}",
            self.priority.0,
            if self.priority.1 { "" } else { "?" }
        )
    }

    fn span(&self, band: &Band) -> (i64, i64) {
        self.marks
            .stopping
            .unwrap_or((band.start, band.start + self.gets))
    }
}

struct Axis {
    end: i64,
    width: usize,
}

impl Axis {
    fn labels(&self) -> String {
        format!("0s{:>rest$}", seconds(self.end), rest = self.width - 2)
    }

    /// Never empty, so that an instant shows too.
    fn bar(&self, (start, end): (i64, i64), stroke: char) -> String {
        let column =
            |time: i64| (time as f64 / self.end as f64 * self.width as f64).round() as usize;
        let from = column(start).min(self.width - 1);
        " ".repeat(from)
            + &stroke
                .to_string()
                .repeat(column(end).clamp(from + 1, self.width) - from)
    }
}

/// The pods that are not stopped, by reason.
pub fn write_spared<'a>(page: &mut Page, spared: impl IntoIterator<Item = &'a Spared>) {
    let mut by_reason = BTreeMap::<&str, (usize, std::collections::BTreeSet<&str>)>::new();
    for pod in spared {
        let (pods, families) = by_reason.entry(&pod.reason).or_default();
        *pods += 1;
        families.insert(&pod.family);
    }
    for (reason, (pods, families)) in by_reason {
        page.text(
            3,
            FAINT,
            &format!(
                "{} {reason} ({})",
                count(pods, "pod") + ":",
                some_of(families)
            ),
        );
    }
}

/// For each provider that is stopped too early: who outlives it, by how long, and the evidence.
pub fn write_violations<'a>(page: &mut Page, links: impl IntoIterator<Item = &'a Link>) {
    let mut by_provider = BTreeMap::<_, BTreeMap<&str, &Link>>::new();
    for link in links.into_iter().filter(|link| link.violation.is_some()) {
        let users = by_provider
            .entry((
                &link.provider,
                link.violation == Some(ViolationKind::NoSlack),
            ))
            .or_default();
        let worst = users.entry(&link.user).or_insert(link);
        *worst = std::cmp::max_by_key(*worst, link, |link| link.seconds);
    }
    for ((provider, lacks_slack), users) in by_provider {
        let Some(worst) = users.values().max_by_key(|link| link.seconds) else {
            continue;
        };
        let (role, names) = (worst.role.title(), some_of(users.keys()));
        let violation = match lacks_slack {
            true if worst.role.serves_volumes() => {
                format!("{provider} ({role}) stops with no time for {names} to unmount")
            }
            true => format!(
                "{provider} ({role}) stops with no time to tear down the network of {names}"
            ),
            false => format!(
                "{names} can outlive {provider} ({role}) by {}",
                seconds(worst.seconds.unwrap_or(0))
            ),
        };
        // A stock control plane has these.
        if users
            .values()
            .all(|link| link.both_critical && link.violation == Some(ViolationKind::Together))
        {
            page.text(3, FAINT, &violation);
            continue;
        }
        page.paragraph((WARY, " ! "), PLAIN, &violation);
        page.text(3, FAINT, &format!("evidence: {}", worst.evidence));
    }
    page.gap();
}
