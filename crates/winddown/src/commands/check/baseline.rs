//! `check --baseline` and `--write-baseline`

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use winddown_core::rules::{Baseline, Finding};
use winddown_input::read_text;

#[derive(clap::Args)]
pub struct BaselineFlags {
    /// Leave out the findings that this file lists
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Accept every finding, and list them in this file
    #[arg(long, value_name = "FILE")]
    write_baseline: Option<PathBuf>,
}

fn read(path: &Path) -> Result<Baseline> {
    let source = read_text(path)?;
    let baseline: Baseline =
        serde_json::from_str(&source.text.unwrap_or_default()).with_context(|| {
            format!(
                "{} is not a baseline that --write-baseline wrote",
                source.name
            )
        })?;
    ensure!(
        baseline.baseline_version <= Baseline::VERSION,
        "{} was written by a newer winddown",
        source.name
    );
    Ok(baseline)
}

impl BaselineFlags {
    pub fn read(&self) -> Result<Option<Baseline>> {
        self.baseline
            .as_deref()
            .filter(|_| self.write_baseline.is_none())
            .map(read)
            .transpose()
    }

    pub fn write(&self, findings: &[Finding]) -> Result<Option<Baseline>> {
        let Some(path) = &self.write_baseline else {
            return Ok(None);
        };
        // Only a baseline is overwritten, or what a merge has left of one.
        let is_other = |text: String| !text.trim().is_empty() && !text.contains("baselineVersion");
        let old = path
            .is_file()
            .then(|| read_text(path))
            .transpose()?
            .and_then(|it| it.text);
        ensure!(
            !old.is_some_and(is_other),
            "{} exists and is not a baseline; choose another name",
            path.display()
        );
        let baseline = Baseline::of(findings);
        fs::write(path, serde_json::to_string_pretty(&baseline)? + "\n")
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Some(baseline))
    }
}
