//! `winddown explain`

use std::io::Write;

use anyhow::Result;
use winddown_core::{
    plan::drain::BlockerClass,
    rules::{RULES, Rule},
};
use winddown_report::explain;

use crate::{Answer, output};

#[derive(clap::Args)]
pub struct Args {
    /// The rule's name, or the class of a drain's blocker [default: list every rule]
    rule: Option<String>,
    /// Print Markdown, as in docs/rules.md
    #[arg(long)]
    markdown: bool,
}

pub fn run(args: Args) -> Result<Answer> {
    let class = BlockerClass::ALL
        .iter()
        .copied()
        .find(|class| args.rule.as_deref() == Some(class.name()));
    if let Some(class) = class.filter(|_| !args.markdown) {
        output::print_page(|page| explain::write_class(page, class))?;
        return Ok(Answer::Yes);
    }
    let rule = args.rule.as_deref().map(Rule::named).transpose()?;
    if args.markdown {
        let rules = rule.map_or_else(|| RULES.iter().collect(), |rule| vec![rule]);
        output::to_stdout(|out| out.write_all(explain::markdown(&rules).as_bytes()))?;
    } else {
        output::print_page(|page| match rule {
            Some(rule) => explain::write(page, rule),
            None => explain::list(page),
        })?;
    }
    Ok(Answer::Yes)
}
