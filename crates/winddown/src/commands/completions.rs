//! `winddown completion` and `winddown man`, both made from the definition of the command line.

use std::{fs, io::Write, path::PathBuf};

use anyhow::{Context, Result};
use clap::Command;
use clap_complete::Shell;

use crate::{Answer, output::to_stdout};

#[derive(clap::Args)]
#[command(after_help = "For this shell:  source <(winddown completion bash)")]
pub struct Args {
    /// The shell to write the script for
    shell: Shell,
}

#[derive(clap::Args)]
pub struct ManArgs {
    /// Where to write the pages, such as /usr/local/share/man/man1
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

pub fn run(args: Args, mut command: Command) -> Result<Answer> {
    // The generator panics on a closed pipe, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "winddown", &mut script);
    to_stdout(|out| out.write_all(&script))?;
    Ok(Answer::Yes)
}

pub fn write_man_pages(ManArgs { folder }: ManArgs, command: Command) -> Result<Answer> {
    let written =
        fs::create_dir_all(&folder).and_then(|()| clap_mangen::generate_to(command, &folder));
    written.with_context(|| format!("cannot write the manual to {}", folder.display()))?;
    Ok(Answer::Yes)
}
