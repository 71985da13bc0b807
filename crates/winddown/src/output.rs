//! The flag that picks a format, and the one way to standard output.

use std::io::{self, BufWriter, Write};

use anyhow::{Context, Result};
use serde::Serialize;
use winddown_core::{
    plan::{Cause, Plan, drain::DrainPlan},
    rules::Finding,
    stop::DrainRecord,
};
use winddown_report::{Page, drain_run, html, sarif};

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
    Html,
    Sarif,
}

#[derive(clap::Args)]
pub struct OutputFlags {
    /// The format of the result
    #[arg(
        short = 'o',
        long = "output",
        value_name = "FORMAT",
        value_enum,
        default_value_t
    )]
    pub format: Format,
}

/// What every format shows of an answer.
pub struct Summary<'a> {
    /// Heads the HTML page.
    pub title: &'a str,
    pub findings: &'a [Finding],
    pub assumptions: &'a [String],
}

impl OutputFlags {
    pub fn print_plan<A: Serialize, N: Serialize, P: Serialize>(
        &self,
        plan: &Plan<A, N, P>,
        text: impl FnOnce(&mut Page, &Plan<A, N, P>),
    ) -> Result<()> {
        let title = match plan.cause {
            Cause::Shutdown => "Shutdown plan",
            Cause::Eviction => "Eviction plan",
            Cause::Preemption => "Preemption plan",
            Cause::Drain => "Drain plan",
            Cause::Roll => "Roll plan",
        };
        let summary = Summary {
            title,
            findings: &plan.findings,
            assumptions: &plan.assumptions,
        };
        self.print(summary, plan, |page| text(page, plan), || plan)
    }

    /// SARIF has no place for blockers but its results.
    pub fn print_drain_plan(
        &self,
        plan: &DrainPlan,
        text: fn(&mut Page, &DrainPlan),
    ) -> Result<()> {
        if self.format != Format::Sarif {
            return self.print_plan(plan, text);
        }
        let findings = winddown_report::drain::as_findings(plan);
        print_json(&sarif::log(
            &findings,
            &plan.assumptions,
            &std::env::current_dir()?,
        ))
    }

    pub fn print_drain_record(&self, record: &DrainRecord) -> Result<()> {
        let summary = Summary {
            title: &drain_run::title(record),
            findings: &record.findings,
            assumptions: &record.assumptions,
        };
        self.print(
            summary,
            record,
            |page| drain_run::write_record(page, record),
            || record,
        )
    }

    /// Only the HTML page calls `timelines`, which gives anything in the JSON shape of a plan.
    pub fn print<T: Serialize>(
        &self,
        Summary {
            title,
            findings,
            assumptions,
        }: Summary,
        json: &impl Serialize,
        text: impl FnOnce(&mut Page),
        timelines: impl FnOnce() -> T,
    ) -> Result<()> {
        match self.format {
            Format::Text => print_page(text),
            Format::Json => print_json(json),
            Format::Sarif => print_json(&sarif::log(
                findings,
                assumptions,
                &std::env::current_dir()?,
            )),
            Format::Html => {
                let mut page = Page::default();
                text(&mut page);
                let text = &anstream::adapter::strip_str(&page.into_string()).to_string();
                to_stdout(|out| {
                    html::write(
                        out,
                        &html::Report {
                            title,
                            findings,
                            assumptions,
                            text,
                        },
                        &timelines(),
                    )
                })
            }
        }
    }
}

/// Colours are left out for a pipe and under `NO_COLOR`.
pub fn print_page(write: impl FnOnce(&mut Page)) -> Result<()> {
    let mut page = Page::default();
    write(&mut page);
    quiet_on_closed_pipe(anstream::stdout().write_all(page.into_string().as_bytes()))
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    to_stdout(|out| {
        serde_json::to_writer_pretty(&mut *out, value)?;
        writeln!(out)
    })
}

pub fn to_stdout(
    write: impl FnOnce(&mut BufWriter<io::StdoutLock<'static>>) -> io::Result<()>,
) -> Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    quiet_on_closed_pipe(write(&mut out).and_then(|()| out.flush()))
}

/// A reader such as `head` has seen enough; the exit code still gives the answer.
fn quiet_on_closed_pipe(written: io::Result<()>) -> Result<()> {
    match written {
        Err(fault) if fault.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other.context("cannot write the result"),
    }
}
