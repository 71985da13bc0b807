//! What a roll did: as text, and as one page for a change ticket.

use std::io;

use askama::Template;
use winddown_core::{
    roll::{Members, RollOutcome, RollRecord, RollStage, RolledNode, TimeSpan},
    wording::{count, some_of},
};

use crate::{
    drain_run::{write_outages, write_warning},
    page::*,
};

const TIME_FORMAT: &str = "%F %T UTC";

fn rounded(time: f64) -> String {
    seconds(time.round() as i64)
}

pub fn title(record: &RollRecord) -> String {
    format!(
        "Roll record, {}",
        record.answer.start_time.strftime(TIME_FORMAT)
    )
}

pub fn write_members(page: &mut Page, members: &Members) {
    if members.is_resumed {
        let (began, done) = (
            members.mark.began.strftime(TIME_FORMAT),
            count(members.done.len(), "node"),
        );
        page.line([(PLAIN, format!("resuming the roll that began at {began}, with {done} done; to start afresh, run it with --abort first"))]);
    }
    let lists = [
        (
            &members.newcomers,
            "not rolled, as they are no part of the roll that is under way",
        ),
        (
            &members.left_out,
            "not named this time, so the roll stays unfinished",
        ),
    ];
    for (nodes, why) in lists.into_iter().filter(|it| !it.0.is_empty()) {
        write_warning(page, &format!("{why}: {}", some_of(nodes)));
    }
}

pub fn write_node(page: &mut Page, node: &RolledNode) {
    let (outcome, pods) = (node.detail.outcome, count(node.pods().count(), "pod"));
    let took = node.detail.observed().filter(|_| outcome.is_done());
    let took = took.map(|it| format!(" in {}, {pods} moved", rounded(it.seconds)));
    page.line([
        (
            if outcome.is_done() { GOOD } else { BAD },
            format!("node/{} {}", node.name, outcome.words()),
        ),
        (FAINT, took.unwrap_or_default()),
    ]);
}

fn tally(record: &RollRecord) -> String {
    let (answer, done) = (
        &record.answer,
        record
            .nodes
            .iter()
            .filter(|it| it.detail.outcome.is_done())
            .count(),
    );
    let outages = match answer.outages.len() {
        0 => "no outage".into(),
        outages => count(outages, "outage"),
    };
    let (nodes, stops) = (
        count(record.nodes.len(), "node"),
        count(answer.pod_stops, "pod stop"),
    );
    format!(
        "{done} of {nodes} rolled in {}, with {stops} and {outages}",
        rounded(answer.elapsed_seconds)
    )
}

pub fn write_summary(page: &mut Page, record: &RollRecord) {
    page.line([(STRONG, tally(record))]);
}

/// The outages, and for a roll that has stopped, why and how to go on.
pub fn write_aftermath(page: &mut Page, record: &RollRecord) {
    write_outages(page, &record.answer.outages);
    if record.answer.outcome == RollOutcome::Rolled {
        return;
    }
    let stopped = record
        .nodes
        .iter()
        .filter(|it| !it.detail.reason.is_empty());
    let reasons = stopped.map(|it| format!("node/{}: {}", it.name, it.detail.reason));
    for reason in reasons.chain(Some(record.answer.reason.clone()).filter(|it| !it.is_empty())) {
        page.line([(BAD, "error"), (PLAIN, ": "), (PLAIN, &reason)]);
    }
    page.line([(PLAIN, "To resume, run the same command again, from any machine. Nodes that are done are not rolled again, and one that has failed stays cordoned until then.")]);
    page.line([(
        PLAIN,
        "To give up, run it with --abort, which also lifts the roll's cordons.",
    )]);
}

#[derive(Template)]
#[template(path = "roll.html")]
struct Document<'a> {
    record: &'a RollRecord,
    /// The seconds that the timeline's width stands for.
    width: f64,
}

impl Document<'_> {
    fn style(&self, span: &TimeSpan) -> String {
        let share = |time: f64| 100.0 * time / self.width;
        format!(
            "left:{:.2}%;width:{:.2}%",
            share(span.start_seconds),
            share(span.seconds)
        )
    }

    fn time_without_pods(&self, workload: &str) -> String {
        let outages = self
            .record
            .answer
            .outages
            .iter()
            .filter(|it| it.workload == workload);
        let words = outages.map(|it| {
            format!(
                "{:.1} s{}",
                it.seconds,
                if it.recovered {
                    ""
                } else {
                    ", and none at the end"
                }
            )
        });
        words.collect::<Vec<_>>().join("; ")
    }
}

const STAGES: [RollStage; 4] = [
    RollStage::Draining,
    RollStage::Running,
    RollStage::Returning,
    RollStage::Recovering,
];

pub fn write_html(out: &mut impl io::Write, record: &RollRecord) -> io::Result<()> {
    let width = record
        .answer
        .elapsed_seconds
        .max(record.answer.planned_seconds as f64)
        .max(1.0);
    Document { record, width }.write_into(out)
}
