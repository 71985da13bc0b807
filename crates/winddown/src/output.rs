//! The flag that picks a format, and the one way to standard output.

use std::io::{self, BufWriter, Write};

use anyhow::{Context, Result};
use serde::Serialize;
use winddown_core::plan::Plan;
use winddown_report::Page;

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

#[derive(clap::Args)]
pub struct OutputFlags {
    /// The format of the result
    #[arg(short = 'o', long = "output", value_name = "FORMAT", value_enum, default_value_t)]
    pub format: Format,
}

impl OutputFlags {
    pub fn print_plan<A: Serialize, N: Serialize, P: Serialize>(
        &self,
        plan: &Plan<A, N, P>,
        text: impl FnOnce(&mut Page, &Plan<A, N, P>),
    ) -> Result<()> {
        match self.format {
            Format::Text => print_page(|page| text(page, plan)),
            Format::Json => print_json(plan),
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

pub fn to_stdout(write: impl FnOnce(&mut BufWriter<io::StdoutLock<'static>>) -> io::Result<()>) -> Result<()> {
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
