//! `winddown snapshot`

use anyhow::Result;
use winddown_cluster::{Connection, read::Wants};
use winddown_input::Loader;

use crate::{Answer, input::InputFlags, output};

#[derive(clap::Args)]
pub struct Args {
    /// The nodes whose kubelets are asked, and that --static-pods belongs to [default: every node]
    #[arg(value_name = "NODE")]
    nodes: Vec<String>,
    #[command(flatten)]
    input: InputFlags,
}

pub fn run(args: Args, connection: &Connection) -> Result<Answer> {
    anyhow::ensure!(
        args.input.with.is_empty(),
        "a snapshot holds the cluster as it is; give --with to the command that reads it"
    );
    let mut loader = Loader::for_snapshot_file();
    args.input.read(
        &mut loader,
        connection,
        &Wants {
            nodes: args.nodes.clone(),
            ..Wants::everything()
        },
    )?;
    loader.join_parts();
    output::to_stdout(|out| loader.write_snapshot(&args.input.options(&args.nodes), out))?;
    let mut gaps = winddown_report::Page::default();
    gaps.list("The snapshot is not complete", loader.gaps());
    anstream::eprint!("{}", gaps.into_string());
    Ok(Answer::Yes)
}
