//! `winddown check`

mod selection;

use std::{
    io::{IsTerminal, Write},
    path::{Path, PathBuf},
};

use anyhow::{Result, bail};
use selection::SelectionFlags;
use serde::Serialize;
use winddown_cluster::{Connection, read::Wants};
use winddown_core::{
    model::{Assumption, KubeletDocument, Snapshot},
    plan::{SCHEMA_VERSION, shutdown},
    rules::{self, FileDiff, Finding, Host, Mending, Report, Rule},
};
use winddown_input::Loader;
use winddown_report::{Page, check};

use crate::{
    Answer,
    input::InputFlags,
    output::{self, Format, OutputFlags},
    settings::Settings,
};

#[derive(clap::Args)]
pub struct Args {
    /// Mend the files that people write, and print a patch for everything else
    #[arg(long, conflicts_with = "diff")]
    fix: bool,
    /// Show what --fix would do; changes nothing
    #[arg(long)]
    diff: bool,
    /// Read this node, or the one whose disk is mounted at ROOT, in place of the cluster
    #[arg(long, value_name = "ROOT", num_args = 0..=1, default_missing_value = "/", conflicts_with = "example")]
    host: Option<PathBuf>,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    selection: SelectionFlags,
    #[command(flatten)]
    input: InputFlags,
}

/// Like every snapshot, it lives until the process ends.
struct Checked {
    snapshot: &'static Snapshot,
    host: Option<Host>,
    report: Report,
}

pub fn run(args: Args, connection: &Connection) -> Result<Answer> {
    let settings = args.selection.settings.read()?;
    let rules = args.selection.rules(&settings)?;
    let mut checked = args.check(connection, &rules, &settings)?;
    let mut failures = Vec::new();
    let mut mending = None;
    if args.fix || args.diff {
        // A link on a mounted disk can point at this machine's own files.
        let root = args
            .host
            .as_deref()
            .filter(|_| args.input.is_live() && args.input.static_pods.is_none());
        let root = root.map(Path::canonicalize).transpose()?;
        let proposal = winddown_edit::plan(
            checked.snapshot,
            checked.host.as_ref(),
            &rules,
            root.as_deref(),
        );
        let files = proposal.drafts.iter().map(|draft| FileDiff {
            file: draft.name().to_owned(),
            diff: draft.diff(),
            written: args.fix
                && draft
                    .write()
                    .map_err(|fault| failures.push(fault.to_string()))
                    .is_ok(),
        });
        let files: Vec<_> = files.collect();
        if files.iter().any(|file| file.written) && failures.is_empty() {
            // Read again, the files show their new lines. Standard input can be read only once.
            match args
                .input
                .files
                .iter()
                .all(|path| path.is_file() || path.is_dir())
            {
                true => checked = args.check(connection, &rules, &settings)?,
                false => checked.report.findings = proposal.remaining,
            }
        }
        mending = Some(Mending {
            fixes: proposal.fixes,
            files,
        });
    }
    args.print(&checked, mending.as_ref())?;
    if !failures.is_empty() {
        bail!("{}", failures.join("; "));
    }
    Ok(if checked.report.has_errors() {
        Answer::No
    } else {
        Answer::Yes
    })
}

impl Args {
    fn check(
        &self,
        connection: &Connection,
        rules: &[&Rule],
        settings: &Settings,
    ) -> Result<Checked> {
        let wants = Wants {
            documents: vec![KubeletDocument::Configz, KubeletDocument::Pods],
            ..Wants::all_objects()
        };
        let (snapshot, host) = match &self.host {
            Some(root) => self
                .load_host(root, connection)
                .map(|(snapshot, host)| (snapshot, Some(host)))?,
            None => (self.input.load(connection, &wants)?, None),
        };
        snapshot.operators.clone_from(&settings.operators);
        Ok(Checked {
            report: rules::check(snapshot, host.as_ref(), rules),
            snapshot,
            host,
        })
    }

    fn load_host(
        &self,
        root: &Path,
        connection: &Connection,
    ) -> Result<(&'static mut Snapshot, Host)> {
        let mut loader = Loader::default();
        let found = tokio::runtime::Runtime::new()?
            .block_on(loader.read_host(root, self.input.static_pods.is_none()))?;
        if !self.input.is_live() {
            self.input
                .read(&mut loader, connection, &Wants::default())?;
        } else if let Some(folder) = &self.input.static_pods {
            loader.read_static_pods(folder)?;
        }
        let nodes = [found.node];
        let mut snapshot = loader.into_snapshot(&self.input.options(&nodes))?;
        // logind's limit says nothing about the other nodes of a dump.
        let node = snapshot.select_nodes(&nodes)?[0].clone();
        let is_elsewhere = |kubelet| {
            node.kubelet
                .as_ref()
                .is_none_or(|own| !std::sync::Arc::ptr_eq(own, kubelet))
        };
        snapshot
            .nodes
            .iter_mut()
            .filter(|other| other.name() != node.name())
            .for_each(|other| other.kubelet = None);
        snapshot.kubelets = snapshot
            .kubelets
            .iter()
            .filter(|it| !is_elsewhere(it))
            .cloned()
            .collect();
        snapshot
            .assumptions
            .retain(|it| !matches!(it, Assumption::NoNodeNamed { .. }));
        Ok((Box::leak(Box::new(snapshot)), found.host))
    }

    fn print(
        &self,
        Checked {
            snapshot, report, ..
        }: &Checked,
        mending: Option<&Mending>,
    ) -> Result<()> {
        let Report {
            findings,
            assumptions,
        } = report;
        match (self.output.format, mending) {
            (Format::Json, Some(mending)) => {
                #[derive(Serialize)]
                #[serde(rename_all = "camelCase")]
                struct Mended<'a> {
                    schema_version: u32,
                    findings: &'a [Finding],
                    assumptions: &'a [String],
                    #[serde(flatten)]
                    mending: &'a Mending,
                }
                output::print_json(&Mended {
                    schema_version: SCHEMA_VERSION,
                    findings,
                    assumptions,
                    mending,
                })
            }
            (Format::Text, Some(mending)) if self.diff => {
                output::print_page(|page| check::fixes(page, mending))?;
                let diffs: String = mending
                    .files
                    .iter()
                    .map(|file| file.diff.as_str())
                    .collect();
                match std::io::stdout().is_terminal() {
                    true => output::print_page(|page| check::diff(page, &diffs)),
                    false => output::to_stdout(|out| out.write_all(diffs.as_bytes())),
                }
            }
            _ => {
                let text = |page: &mut Page| {
                    mending
                        .into_iter()
                        .for_each(|mending| check::fixes(page, mending));
                    check::write(page, report, mending.is_none());
                };
                let timelines =
                    || shutdown::plan(snapshot, &snapshot.nodes.iter().collect::<Vec<_>>());
                self.output
                    .print_findings(findings, assumptions, text, timelines)
            }
        }
    }
}
