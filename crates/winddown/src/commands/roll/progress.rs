//! Shows a running roll: on a terminal a row for each node and the time left, in a pipe plain lines.

use std::{
    collections::HashMap,
    io::Write,
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use indicatif::{MultiProgress, ProgressBar, ProgressState, ProgressStyle};
use winddown_core::{roll::RollStage, wording::count};
use winddown_drain::{DrainEvent, roll::RollEvent};
use winddown_report::{FAINT, PLAIN, Page, STRONG, drain, drain_run, printable, roll, seconds};

use crate::output::print_page;

/// In a larger roll, a node has a row only during its turn.
const MOST_IDLE_ROWS: usize = 20;
const TICK: Duration = Duration::from_millis(250);

pub struct Screen {
    /// Whether results go to standard output as they come.
    as_text: bool,
    terminal: MultiProgress,
    rows: Mutex<Rows>,
}

#[derive(Default)]
struct Rows {
    total: Option<ProgressBar>,
    by_node: HashMap<String, (ProgressBar, RollStage)>,
    name_width: usize,
    keeps_idle_rows: bool,
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the template is valid")
}

impl Screen {
    pub fn new(as_text: bool) -> Self {
        Self {
            as_text,
            terminal: MultiProgress::new(),
            rows: Mutex::default(),
        }
    }

    pub fn show(&self, event: RollEvent) {
        let rows = &mut *self.rows.lock().unwrap_or_else(PoisonError::into_inner);
        match event {
            RollEvent::Began {
                members,
                plan,
                unseen,
            } => {
                self.tell(|page| roll::write_members(page, members));
                self.tell(|page| drain_run::write_forewarnings(page, plan, unseen));
                let nodes = &members.to_roll;
                rows.total = Some(
                    self.terminal
                        .add(ProgressBar::new(nodes.len() as u64).with_style(style(""))),
                );
                rows.name_width = nodes.iter().map(|it| it.len()).max().unwrap_or(0);
                rows.keeps_idle_rows = nodes.len() <= MOST_IDLE_ROWS;
                for node in nodes.iter().filter(|_| nodes.len() <= MOST_IDLE_ROWS) {
                    self.set_row(rows, node, Some(RollStage::Waiting), "");
                }
            }
            RollEvent::Wave {
                number,
                of,
                nodes,
                seconds_left,
            } => {
                let heading = format!(
                    "wave {number} of {of}: {} (about {} left)",
                    nodes.join(", "),
                    seconds(seconds_left)
                );
                self.log(|page| page.line([(STRONG, heading)]));
                rows.total.iter().for_each(|it| {
                    self.count_down(it, format!("wave {number} of {of}"), seconds_left)
                });
            }
            RollEvent::Blocked(plan) => self.tell(|page| drain::write_reasons(page, plan)),
            RollEvent::Stage(node, stage) => {
                self.log(|page| page.line([(PLAIN, node), (PLAIN, ": "), (PLAIN, stage.words())]));
                self.set_row(rows, node, Some(stage), "");
            }
            RollEvent::Awaiting(node, what) => {
                self.log(|page| {
                    page.line([(PLAIN, node), (PLAIN, ": waiting for "), (PLAIN, what)])
                });
                self.set_row(rows, node, None, what);
            }
            RollEvent::Drain(node, DrainEvent::Waiting { pods, because }) => {
                self.set_row(
                    rows,
                    node,
                    None,
                    &format!("{} left  {because}", count(pods, "pod")),
                );
            }
            RollEvent::Drain(node, DrainEvent::Pod(text) | DrainEvent::Held(text)) => {
                self.log(|page| page.line([(PLAIN, node), (PLAIN, ": "), (PLAIN, text)]));
            }
            RollEvent::Drain(node, DrainEvent::Warning(text)) => {
                self.warn(&format!("{node}: {text}"))
            }
            RollEvent::Drain(..) => {}
            RollEvent::Warning(text) => self.warn(text),
            RollEvent::Ended(node) => {
                rows.total.iter().for_each(|it| it.inc(1));
                if let Some((row, _)) = rows.by_node.get(&*node.name) {
                    row.set_style(style("  {prefix}  {msg:.dim}"));
                    row.set_message(node.detail.outcome.words());
                    if !rows.keeps_idle_rows {
                        self.terminal.remove(row);
                    }
                }
                self.result(|page| roll::write_node(page, node));
            }
        }
    }

    fn count_down(&self, total: &ProgressBar, wave: String, seconds_left: i64) {
        let began = Instant::now();
        let left = move |_: &ProgressState, out: &mut dyn std::fmt::Write| {
            _ = match seconds_left - began.elapsed().as_secs() as i64 {
                left @ 1.. => write!(out, "about {} left", seconds(left)),
                _ => write!(out, "slower than planned"),
            };
        };
        total.set_style(
            style("{prefix:.bold} {bar:20.cyan} {pos}/{len} nodes, {left}").with_key("left", left),
        );
        total.set_prefix(wave);
        if !self.terminal.is_hidden() {
            total.enable_steady_tick(TICK);
        }
    }

    /// With no stage, the node keeps the one that it has.
    fn set_row(&self, rows: &mut Rows, node: &str, stage: Option<RollStage>, detail: &str) {
        let name = format!("{:1$}", printable(node), rows.name_width);
        let new = || {
            (
                self.terminal.add(
                    ProgressBar::no_length()
                        .with_style(style(""))
                        .with_prefix(name),
                ),
                RollStage::Waiting,
            )
        };
        let (row, known) = rows.by_node.entry(node.into()).or_insert_with(new);
        match stage {
            Some(RollStage::Waiting) => row.set_style(style("  {prefix}  {msg:.dim}")),
            Some(stage) => {
                *known = stage;
                row.set_style(style("{spinner:.cyan} {prefix}  {elapsed:>3} {wide_msg}"));
                row.reset_elapsed();
                if !self.terminal.is_hidden() {
                    row.enable_steady_tick(TICK);
                }
            }
            None => {}
        }
        row.set_message(format!("{}  {}", known.words(), printable(detail)));
    }

    pub fn close(&self) {
        let rows = std::mem::take(&mut *self.rows.lock().unwrap_or_else(PoisonError::into_inner));
        rows.by_node
            .values()
            .map(|it| &it.0)
            .chain(&rows.total)
            .for_each(ProgressBar::finish_and_clear);
    }

    pub fn show_output(&self, node: &str, line: &str) {
        self.tell(|page| {
            page.line([
                (FAINT, node),
                (FAINT, " | "),
                (PLAIN, &line.replace('\t', "    ")),
            ])
        });
    }

    pub fn warn(&self, text: &str) {
        self.tell(|page| drain_run::write_warning(page, text));
    }

    /// A closed or full output must not stop a roll halfway, so failures to write are passed over.
    pub fn result(&self, write: impl FnOnce(&mut Page)) {
        if self.as_text {
            _ = self.terminal.suspend(|| print_page(write));
        }
    }

    /// For what a terminal shows in its rows.
    fn log(&self, write: impl FnOnce(&mut Page)) {
        if self.terminal.is_hidden() {
            self.tell(write);
        }
    }

    pub fn tell(&self, write: impl FnOnce(&mut Page)) {
        let mut page = Page::default();
        write(&mut page);
        _ = self
            .terminal
            .suspend(|| anstream::stderr().write_all(page.into_string().as_bytes()));
    }
}
