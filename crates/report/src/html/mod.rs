//! One self-contained page for any answer. It reads without its script, which only filters.
//!
//! The timelines are drawn from the JSON shape that all plans and replays share, so a new cause
//! needs no code here.

mod chart;
mod shape;

use std::io;

use askama::Template;
use serde::Serialize;
use winddown_core::{
    model::Excerpt,
    rules::{Finding, Severity},
    wording::count,
};

use self::{chart::Chart, shape::Shape};
use crate::page::printable;

/// With more nodes than this, each starts as one line that opens on a click.
const MOST_OPEN_NODES: usize = 3;
const SHOWN_PLACES: usize = 10;

pub struct Report<'a> {
    pub title: &'a str,
    pub findings: &'a [Finding],
    pub assumptions: &'a [String],
    /// The text report without colours, for the details that only one cause has.
    pub text: &'a str,
}

#[derive(Template)]
#[template(path = "report.html")]
struct Document<'a> {
    report: &'a Report<'a>,
    shape: &'a Shape,
    tally: Vec<(&'static str, String)>,
    cards: Vec<Card>,
    charts: Vec<Chart<'a>>,
    open: bool,
}

/// One finding.
struct Card {
    severity: &'static str,
    rule: &'static str,
    message: String,
    help: String,
    lines: Vec<String>,
    objects: Vec<String>,
    environments: Vec<String>,
    quotes: Vec<Quote>,
}

/// A line of a file, cut at its mark.
struct Quote {
    place: String,
    before: String,
    marked: String,
    after: String,
}

/// `plan` is anything in the JSON shape of a plan.
pub fn write(out: &mut impl io::Write, report: &Report, plan: &impl Serialize) -> io::Result<()> {
    let shape = &Shape::of(plan)?;
    let longest = shape
        .nodes
        .iter()
        .map(shape::Node::end_seconds)
        .fold(0.0, f64::max);
    let charts = shape
        .nodes
        .iter()
        .map(|node| Chart::new(node, longest))
        .collect();
    let cards: Vec<Card> = report.findings.iter().map(Card::new).collect();
    let tally = |word| {
        (
            word,
            cards.iter().filter(|card| card.severity == word).count(),
        )
    };
    let tally = ["error", "warning", "note"]
        .map(tally)
        .into_iter()
        .filter(|(_, number)| *number > 0);
    let tally = tally
        .map(|(word, number)| (word, count(number, word)))
        .collect();
    Document {
        report,
        shape,
        tally,
        cards,
        charts,
        open: shape.nodes.len() <= MOST_OPEN_NODES,
    }
    .write_into(out)
}

impl Card {
    fn new(finding: &Finding) -> Self {
        let shown = |text: &String| printable(text).into_owned();
        Self {
            severity: match finding.severity {
                Severity::Error => "error",
                Severity::Warning => "warning",
                Severity::Note => "note",
            },
            rule: finding.rule,
            message: shown(&finding.message),
            help: shown(&finding.help),
            lines: finding.lines.iter().map(shown).collect(),
            objects: finding.objects.iter().map(shown).collect(),
            environments: finding.environments.iter().map(shown).collect(),
            quotes: finding
                .places
                .iter()
                .take(SHOWN_PLACES)
                .filter_map(|it| it.excerpt())
                .map(Quote::new)
                .collect(),
        }
    }
}

impl Quote {
    fn new(
        Excerpt {
            name,
            line,
            text,
            mark,
            ..
        }: Excerpt,
    ) -> Self {
        let parts = [
            &format!("{name}:{line}"),
            &text[..mark.start],
            &text[mark.clone()],
            &text[mark.end..],
        ];
        let [place, before, marked, after] = parts.map(|part| printable(part).into_owned());
        Self {
            place,
            before,
            marked,
            after,
        }
    }
}
