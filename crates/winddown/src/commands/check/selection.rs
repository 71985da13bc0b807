//! Which rules run: by flag, else by `winddown.toml`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::Deserialize;
use winddown_core::rules::{RULES, Rule};
use winddown_input::{InputError, read_text};

const FILE_NAME: &str = "winddown.toml";

#[derive(clap::Args)]
#[command(next_help_heading = "Rules")]
pub struct SelectionFlags {
    /// Run only these rules, whatever winddown.toml says
    #[arg(long, value_name = "RULE,...", value_delimiter = ',')]
    select: Vec<String>,
    /// Do not run these rules
    #[arg(long, value_name = "RULE,...", value_delimiter = ',')]
    ignore: Vec<String>,
    /// The settings file [default: winddown.toml in this folder or one above]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    select: Option<Vec<String>>,
    ignore: Vec<String>,
}

impl SelectionFlags {
    /// In the registry's order.
    pub fn rules(&self) -> Result<Vec<&'static Rule>> {
        let mut settings = self.settings()?;
        if !self.select.is_empty() {
            settings = Settings {
                select: Some(self.select.clone()),
                ignore: Vec::new(),
            };
        }
        known(self.select.iter().chain(&self.ignore))?;
        let names = |list: &[String], rule: &Rule| list.iter().any(|name| name.trim() == rule.name);
        let is_selected = |rule: &&Rule| {
            settings
                .select
                .as_ref()
                .is_none_or(|list| names(list, rule))
        };
        Ok(RULES
            .iter()
            .filter(is_selected)
            .filter(|it| !names(&settings.ignore, it) && !names(&self.ignore, it))
            .collect())
    }

    fn settings(&self) -> Result<Settings> {
        let nearest = std::env::current_dir()?
            .ancestors()
            .map(|folder| folder.join(FILE_NAME))
            .find(|it| it.is_file());
        let Some(path) = self.config.clone().or(nearest) else {
            return Ok(Settings::default());
        };
        let source = read_text(&path)?;
        let text = source.text.as_deref().unwrap_or_default();
        let settings: Settings = toml::from_str(text).map_err(|fault| {
            InputError::in_text(
                &source.name,
                text,
                fault.span().unwrap_or_default(),
                fault.message(),
            )
        })?;
        known(settings.select.iter().flatten().chain(&settings.ignore))
            .with_context(|| source.name.clone())?;
        Ok(settings)
    }
}

fn known<'a>(mut names: impl Iterator<Item = &'a String>) -> Result<()> {
    Ok(names.try_for_each(|name| Rule::named(name.trim()).map(drop))?)
}
