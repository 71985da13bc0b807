//! `winddown why`

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use winddown_cluster::{Connection, read::Wants};
use winddown_core::{
    model::{Timestamp, duration::GoDuration},
    why::{self, Subject},
};
use winddown_input::Loader;

use crate::{Answer, input::InputFlags, output, settings::SettingsFlag};

#[derive(clap::Args)]
pub struct Args {
    /// NAMESPACE/POD, even of a pod that has gone; node/NAME; or KIND/NAME, such as deploy/web
    #[arg(value_name = "WHAT")]
    subject: String,
    /// The namespace of KIND/NAME [default: the context's, or `default` with -f]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    /// Leave out stops that are older than this, such as 2h
    #[arg(long, value_name = "DURATION")]
    since: Option<GoDuration>,
    /// The format of the result
    #[arg(short = 'o', long = "output", value_name = "FORMAT", default_value = "text", value_parser = ["text", "json"])]
    format: String,
    /// Read a snapshot, or pods and events that kubectl has saved, in place of the cluster; repeats
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    settings: SettingsFlag,
}

pub fn run(args: Args, connection: &Connection) -> Result<Answer> {
    ensure!(
        args.since.is_none_or(|it| it > GoDuration::ZERO),
        "--since takes a time above zero, such as 2h"
    );
    let parse = |usual: &str| {
        let subject = Subject::parse(&args.subject, args.namespace.as_deref().unwrap_or(usual));
        subject.with_context(|| {
            format!(
                "{:?} is not NAMESPACE/POD, node/NAME or KIND/NAME",
                args.subject
            )
        })
    };
    let (mut subject, mut loader, settings) = (
        parse("default")?,
        Loader::for_history(),
        args.settings.read()?,
    );
    let input = InputFlags {
        files: args.files.clone(),
        ..InputFlags::default()
    };
    if input.is_live() {
        tokio::runtime::Runtime::new()?.block_on(async {
            let cluster = connection.connect().await?;
            subject = parse(cluster.client().default_namespace())?;
            anyhow::Ok(cluster.read_history(&mut loader, &subject).await?)
        })?;
    } else {
        input.read(&mut loader, connection, &Wants::default())?;
    }
    let mut history = std::mem::take(loader.history());
    let mut snapshot = loader.into_snapshot(&input.options(&[]))?;
    snapshot.operators = settings.operators;
    snapshot.nodes.iter().for_each(|it| history.note_node(it));
    // In a snapshot, the past is counted from when it was taken.
    let now = snapshot.taken_at.unwrap_or_else(Timestamp::now);
    snapshot.taken_at = snapshot.taken_at.or(history.last_failed_kill());
    let since = args
        .since
        .and_then(|it| Timestamp::from_second(now.as_second() - it.seconds()).ok());
    let explanation = why::explain(&history, &snapshot, &subject, since, now)?;
    match &*args.format {
        "json" => output::print_json(&explanation)?,
        _ => output::print_page(|page| winddown_report::why::write(page, &explanation, now))?,
    }
    Ok(Answer::Yes)
}
