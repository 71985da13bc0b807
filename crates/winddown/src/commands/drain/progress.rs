//! Shows a running drain: a bar for each node's phase on a terminal, plain lines in a pipe.

use std::{
    collections::HashMap,
    io::Write,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use winddown_core::{stop::DryRun, wording::count};
use winddown_drain::DrainEvent;
use winddown_report::{PLAIN, Page, STRONG, drain_run, printable};

use crate::output::print_page;

const BAR: &str = "{prefix:.bold} {bar:16.cyan} {pos}/{len} {elapsed} {wide_msg:.dim}";

pub struct Screen {
    /// Whether results go to standard output as they come.
    as_text: bool,
    dry_run: DryRun,
    names_nodes: bool,
    terminal: MultiProgress,
    bars: Mutex<HashMap<String, ProgressBar>>,
}

impl Screen {
    pub fn new(as_text: bool, dry_run: DryRun, nodes: usize) -> Self {
        Self {
            as_text,
            dry_run,
            names_nodes: nodes > 1,
            terminal: MultiProgress::new(),
            bars: Mutex::default(),
        }
    }

    pub fn show(&self, node: &str, progress: DrainEvent) {
        let mut bars = self.bars.lock().unwrap_or_else(PoisonError::into_inner);
        let place = if self.names_nodes {
            format!("{node}: ")
        } else {
            String::new()
        };
        match progress {
            DrainEvent::Cordoned(cordon) => {
                self.result(|page| drain_run::write_cordon(page, node, cordon, self.dry_run))
            }
            DrainEvent::Phase {
                number,
                of,
                title,
                pods,
            } => {
                let heading = format!(
                    "{place}phase {number} of {of}: {title} ({})",
                    count(pods, "pod")
                );
                self.tell(|page| page.line([(STRONG, heading)]));
                let bar = bars
                    .entry(node.to_owned())
                    .or_insert_with(|| self.new_bar());
                bar.reset();
                bar.set_length(pods as u64);
                bar.set_prefix(format!("{} {number}/{of}", printable(node)));
            }
            DrainEvent::Waiting { pods, because } => {
                if let Some(bar) = bars.get(node) {
                    let length = bar.length().unwrap_or(0).max(pods as u64);
                    bar.set_length(length);
                    bar.set_position(length - pods as u64);
                    bar.set_message(printable(because).into_owned());
                }
            }
            DrainEvent::Pod(_) if !self.terminal.is_hidden() => {}
            DrainEvent::Pod(text) | DrainEvent::Held(text) => {
                self.tell(|page| page.line([(PLAIN, &*place), (PLAIN, text)]))
            }
            DrainEvent::Warning(text) => {
                self.tell(|page| drain_run::write_warning(page, &format!("{place}{text}")))
            }
            DrainEvent::Ended(record) => {
                if let Some(bar) = bars.remove(node) {
                    bar.finish_and_clear();
                    self.terminal.remove(&bar);
                }
                self.result(|page| drain_run::write_node(page, record, self.dry_run));
            }
        }
    }

    fn new_bar(&self) -> ProgressBar {
        let style = ProgressStyle::with_template(BAR).expect("the template is valid");
        let bar = self.terminal.add(ProgressBar::new(0).with_style(style));
        if !self.terminal.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(250));
        }
        bar
    }

    /// A closed or full output must not stop a drain halfway, so failures to write are passed over.
    fn result(&self, write: impl FnOnce(&mut Page)) {
        if self.as_text {
            _ = self.terminal.suspend(|| print_page(write));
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
