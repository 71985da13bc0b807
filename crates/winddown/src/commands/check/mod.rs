//! `winddown check`

mod baseline;
mod fixes;
mod host;
mod selection;

use std::{
    io::{IsTerminal, Write},
    path::{Path, PathBuf},
};

use anyhow::{Result, bail};
use baseline::BaselineFlags;
use rayon::prelude::*;
use selection::SelectionFlags;
use serde::Serialize;
use winddown_cluster::{Connection, read::Wants};
use winddown_core::{
    model::KubeletDocument,
    plan::{SCHEMA_VERSION, shutdown},
    rules::{self, BaselineMatch, Finding, Host, Mending, Report, Rule, Severity},
};
use winddown_input::{Loader, PassedOver, repository::Environment};
use winddown_report::{Page, check};

use crate::{
    Answer,
    input::InputFlags,
    output::{self, Format, OutputFlags, Summary},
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
    /// Exit with 1 for a finding of this severity, or a graver one
    #[arg(long, value_name = "SEVERITY", value_enum, default_value_t)]
    fail_on: FailOn,
    /// Exit with 2 if a file is passed over
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    baseline: BaselineFlags,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    selection: SelectionFlags,
    #[command(flatten)]
    input: InputFlags,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum FailOn {
    #[default]
    Error,
    Warning,
    Note,
}

/// Like every snapshot, the environments live until the process ends.
struct Checked {
    environments: &'static [Environment],
    host: Option<Host>,
    report: Report,
    passed_over: Vec<PassedOver>,
    has_objects: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Json<'a> {
    schema_version: u32,
    findings: &'a [Finding],
    assumptions: &'a [String],
    passed_over: &'a [PassedOver],
    #[serde(skip_serializing_if = "Option::is_none")]
    baseline: Option<BaselineMatch>,
    #[serde(flatten)]
    mending: Option<&'a Mending>,
}

pub fn run(mut args: Args, connection: &Connection) -> Result<Answer> {
    let settings = args.selection.settings.read()?;
    let (rules, baseline) = (args.selection.rules(&settings)?, args.baseline.read()?);
    let folder = Path::new(&settings.file).parent().unwrap_or(".".as_ref());
    args.input.more_excludes.add(folder, &settings.exclude)?;
    let mut checked = args.check(connection, &rules, &settings)?;
    let (mut mending, mut failures) = (None, Vec::new());
    if args.fix || args.diff {
        // A link on a mounted disk can point at this machine's own files.
        let root = args
            .host
            .as_deref()
            .filter(|_| args.input.is_live() && args.input.static_pods.is_none());
        let root = root.map(Path::canonicalize).transpose()?;
        let outcome = fixes::mend(&checked, &rules, root.as_deref(), args.fix);
        if outcome.mending.files.iter().any(|file| file.written) && outcome.failures.is_empty() {
            // Read again, the files show their new lines. Standard input can be read only once.
            match args
                .input
                .files
                .iter()
                .chain(&args.input.with)
                .all(|it| it.is_file() || it.is_dir())
            {
                true => checked = args.check(connection, &rules, &settings)?,
                false => checked.report.findings = outcome.remaining,
            }
        }
        (mending, failures) = (Some(outcome.mending), outcome.failures);
    }
    let baseline = args.baseline.write(&checked.report.findings)?.or(baseline);
    let environments = Vec::from_iter(checked.environments.iter().map(|it| &*it.name));
    let known = baseline.map(|it| it.remove_known(&mut checked.report.findings, &environments));
    args.print(&checked, known, mending.as_ref())?;
    if !failures.is_empty() {
        bail!("{}", failures.join("; "));
    } else if let Some(first) = checked.passed_over.first().filter(|_| args.strict) {
        let files = winddown_core::wording::some_of(checked.passed_over.iter().map(|it| &it.file));
        bail!(
            "--strict allows no file to be passed over: {files}. The first is {}; use --exclude to leave it out",
            first.explanation
        );
    }
    let least = match args.fail_on {
        FailOn::Error => Severity::Error,
        FailOn::Warning => Severity::Warning,
        FailOn::Note => Severity::Note,
    };
    Ok(if checked.report.has_any(least) {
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
        let (input, mut loader) = (&self.input, Loader::default());
        let node = self
            .host
            .as_ref()
            .map(|root| host::read(&mut loader, root, input))
            .transpose()?;
        if node.is_none() || !input.is_live() {
            input.read(&mut loader, connection, &wants)?;
        }
        let (mut passed_over, has_objects) = (loader.passed_over().to_vec(), !loader.is_empty());
        let mut environments = match &node {
            Some(node) => vec![Environment::whole(host::snapshot(
                loader, &node.node, input,
            )?)],
            None if !input.with.is_empty() => vec![Environment::whole(
                loader.into_snapshot(&input.options(&[]))?,
            )],
            None => loader.into_environments(&input.options(&[]))?,
        };
        passed_over.extend(input.apply_change(&mut environments[0].snapshot)?);
        environments
            .iter_mut()
            .for_each(|it| it.snapshot.operators.clone_from(&settings.operators));
        let host = node.map(|it| it.host);
        let judge = |environment: &Environment| {
            let mut report = rules::check(&environment.snapshot, host.as_ref(), rules);
            report
                .findings
                .iter_mut()
                .for_each(|it| environment.complete(it));
            report
        };
        let mut report = rules::combine(environments.par_iter().map(judge).collect());
        let summary = PassedOver::sentences(&passed_over);
        report.assumptions.retain(|it| !summary.contains(it));
        report.assumptions.splice(..0, summary);
        Ok(Checked {
            report,
            environments: environments.leak(),
            host,
            passed_over,
            has_objects,
        })
    }

    fn print(
        &self,
        checked: &Checked,
        baseline: Option<BaselineMatch>,
        mending: Option<&Mending>,
    ) -> Result<()> {
        if let (Format::Text, true, Some(mending)) = (self.output.format, self.diff, mending) {
            output::print_page(|page| check::fixes(page, mending))?;
            let diffs: String = mending
                .files
                .iter()
                .map(|file| file.diff.as_str())
                .collect();
            return match std::io::stdout().is_terminal() {
                true => output::print_page(|page| check::diff(page, &diffs)),
                false => output::to_stdout(|out| out.write_all(diffs.as_bytes())),
            };
        }
        let Checked {
            report,
            passed_over,
            ..
        } = checked;
        let Report {
            findings,
            assumptions,
            ..
        } = report;
        let context = check::Context {
            offers_fixes: mending.is_none(),
            baseline,
            has_objects: checked.has_objects,
            is_partial: passed_over.iter().any(|it| it.reason.hides_objects()),
            shows_every_note: matches!(self.fail_on, FailOn::Note) || self.selection.names_rules(),
        };
        let text = |page: &mut Page| {
            mending
                .into_iter()
                .for_each(|mending| check::fixes(page, mending));
            check::write(page, report, &context);
        };
        let timelines = || {
            let snapshots = checked.environments.iter().map(|it| &it.snapshot);
            let snapshot = snapshots
                .max_by_key(|it| it.pods.len())
                .expect("there is an environment");
            shutdown::plan(snapshot, &Vec::from_iter(&snapshot.nodes))
        };
        let json = Json {
            schema_version: SCHEMA_VERSION,
            findings,
            assumptions,
            passed_over,
            baseline,
            mending,
        };
        self.output.print(
            Summary {
                title: "Check",
                findings,
                assumptions,
            },
            &json,
            text,
            timelines,
        )
    }
}
