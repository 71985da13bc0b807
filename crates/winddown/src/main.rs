//! The command line: parse, dispatch, exit code.

mod answer;
mod cli;
mod cluster_flags;
mod commands;
mod examples;
mod input;
mod output;
mod settings;
mod switch;

use std::{io, process::ExitCode};

use answer::Answer;
use clap::Parser;
use winddown_input::InputError;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    match cli::Cli::parse().run() {
        Ok(Answer::Yes) => ExitCode::SUCCESS,
        Ok(Answer::No) => ExitCode::from(1),
        Ok(Answer::Unknown) => ExitCode::from(2),
        Err(fault) => {
            let excerpt = fault
                .downcast_ref::<InputError>()
                .and_then(|fault| fault.excerpt.as_deref());
            let report = winddown_report::findings::error(&format!("{fault:#}"), excerpt);
            _ = io::Write::write_all(&mut anstream::stderr(), report.as_bytes());
            ExitCode::from(2)
        }
    }
}
