//! Which rules run: by flag, else by `winddown.toml`.

use anyhow::{Context, Result};
use winddown_core::rules::{RULES, Rule};

use crate::settings::{Settings, SettingsFlag};

#[derive(clap::Args)]
#[command(next_help_heading = "Rules")]
pub struct SelectionFlags {
    /// Run only these rules, whatever winddown.toml says
    #[arg(long, value_name = "RULE,...", value_delimiter = ',')]
    select: Vec<String>,
    /// Do not run these rules
    #[arg(long, value_name = "RULE,...", value_delimiter = ',')]
    ignore: Vec<String>,
    #[command(flatten)]
    pub settings: SettingsFlag,
}

impl SelectionFlags {
    pub fn names_rules(&self) -> bool {
        !self.select.is_empty()
    }

    /// In the registry's order.
    pub fn rules(&self, settings: &Settings) -> Result<Vec<&'static Rule>> {
        known(settings.select.iter().flatten().chain(&settings.ignore))
            .with_context(|| settings.file.clone())?;
        let (selected, ignored) = match self.select.is_empty() {
            true => (settings.select.as_ref(), &settings.ignore[..]),
            false => (Some(&self.select), &[][..]),
        };
        known(self.select.iter().chain(&self.ignore))?;
        let names = |list: &[String], rule: &Rule| list.iter().any(|name| name.trim() == rule.name);
        let is_selected = |rule: &&Rule| selected.is_none_or(|list| names(list, rule));
        Ok(RULES
            .iter()
            .filter(is_selected)
            .filter(|it| !names(ignored, it) && !names(&self.ignore, it))
            .collect())
    }
}

fn known<'a>(mut names: impl Iterator<Item = &'a String>) -> Result<()> {
    Ok(names.try_for_each(|name| Rule::named(name.trim()).map(drop))?)
}
