//! `winddown.toml`.

use std::path::PathBuf;

use anyhow::Result;
use serde::Deserialize;
use winddown_core::model::BudgetOperator;
use winddown_input::{InputError, read_text};

const FILE_NAME: &str = "winddown.toml";

#[derive(clap::Args)]
pub struct SettingsFlag {
    /// The settings file [default: winddown.toml in this folder or one above]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub select: Option<Vec<String>>,
    pub ignore: Vec<String>,
    pub exclude: Vec<String>,
    pub operators: Vec<BudgetOperator>,
    /// As messages name it.
    #[serde(skip)]
    pub file: String,
}

impl SettingsFlag {
    pub fn read(&self) -> Result<Settings> {
        let nearest = || {
            let here = std::env::current_dir().ok()?;
            here.ancestors()
                .map(|it| it.join(FILE_NAME))
                .find(|it| it.is_file())
        };
        let Some(path) = self.config.clone().or_else(nearest) else {
            return Ok(Settings::default());
        };
        let source = read_text(&path)?;
        let text = source.text.as_deref().unwrap_or_default();
        let settings = toml::from_str(text).map_err(|fault| {
            InputError::in_text(
                &source.name,
                text,
                fault.span().unwrap_or_default(),
                fault.message(),
            )
        })?;
        Ok(Settings {
            file: source.name.clone(),
            ..settings
        })
    }
}
