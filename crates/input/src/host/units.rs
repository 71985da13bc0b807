//! The command that a systemd unit starts, and the syntax of systemd's files.

use std::{collections::BTreeMap, sync::Arc};

use winddown_core::model::{Origin, Source};

use super::Root;
use crate::InputError;

pub type Words = Vec<(String, Origin)>;

#[derive(Default)]
pub struct Unit {
    /// `ExecStart`, as it is written.
    pub command: Option<(String, Origin)>,
    pub variables: BTreeMap<String, (String, Origin)>,
    /// An environment file that it needs, and that is not there.
    pub missing_file: Option<String>,
}

/// Each `KEY=VALUE` of a unit or an environment file, with continued lines joined.
pub fn assignments(source: &Arc<Source>) -> Vec<(String, String, Origin)> {
    let (mut found, mut joined, mut start, mut end) = (Vec::new(), String::new(), 0, 0);
    for line in source
        .text
        .as_deref()
        .unwrap_or_default()
        .split_inclusive('\n')
    {
        start = if joined.is_empty() { end } else { start };
        end += line.len();
        match line.trim() {
            comment if comment.starts_with(['#', ';']) => {}
            line if line.ends_with('\\') => joined += &format!("{} ", &line[..line.len() - 1]),
            line => {
                let whole = std::mem::take(&mut joined) + line;
                let (key, value) = whole.split_once('=').unwrap_or((&whole, ""));
                let origin = Origin {
                    source: source.clone(),
                    range: start..end,
                    ..Origin::default()
                };
                found.push((key.trim().to_owned(), value.trim().to_owned(), origin));
            }
        }
    }
    found
}

pub fn split(line: &str) -> Vec<String> {
    shlex::split(line).unwrap_or_default()
}

impl Unit {
    pub fn read(root: &Root, name: &str) -> Result<Self, InputError> {
        let (mut unit, mut files) = (Self::default(), Vec::new());
        let sources = root.systemd_files(&format!("system/{name}.service"))?;
        for (key, value, origin) in sources.iter().flat_map(|(_, it)| assignments(it)) {
            match key.as_str() {
                "Environment" => {
                    let pairs = split(&value);
                    let pairs = pairs.iter().filter_map(|pair| pair.split_once('='));
                    unit.variables.extend(pairs.map(|(name, value)| {
                        (name.to_owned(), (value.to_owned(), origin.clone()))
                    }));
                }
                "EnvironmentFile" if value.is_empty() => files.clear(),
                "EnvironmentFile" => files.push(value),
                "ExecStart" => unit.command = (!value.is_empty()).then_some((value, origin)),
                _ => {}
            }
        }
        // A file wins over `Environment`, wherever it is named.
        files
            .iter()
            .try_for_each(|file| unit.read_variables(root, file))?;
        Ok(unit)
    }

    /// A leading `-` means that the file may be missing.
    pub fn read_variables(&mut self, root: &Root, file: &str) -> Result<(), InputError> {
        let path = file.trim_start_matches('-');
        if root.path(path).is_file() {
            let pairs = assignments(&root.read(path)?).into_iter();
            self.variables.extend(
                pairs.map(|(name, value, origin)| (name, (split(&value).join(" "), origin))),
            );
        } else if path == file {
            self.missing_file = Some(path.into());
        }
        Ok(())
    }

    /// Its command with the variables filled in, and with the script of `sh -c` split into words.
    pub fn words(&self) -> Words {
        let Some((line, origin)) = &self.command else {
            return Words::new();
        };
        let mut words = split(line);
        if let [shell, option, script] = &words[..]
            && shell.ends_with("sh")
            && option.starts_with('-')
        {
            words = split(script);
        }
        words
            .iter()
            .flat_map(|word| self.expand(word, origin))
            .collect()
    }

    fn expand(&self, word: &str, origin: &Origin) -> Words {
        let name = word
            .strip_prefix('$')
            .map(|it| it.trim_matches(['$', '{', '}']));
        if let Some(name) = name.filter(|it| !it.contains('}')) {
            let value = self.variables.get(name).into_iter();
            return value
                .flat_map(|(value, origin)| {
                    split(value).into_iter().map(|word| (word, origin.clone()))
                })
                .collect();
        }
        let filled = self
            .variables
            .iter()
            .fold(word.to_owned(), |word, (name, (value, _))| {
                word.replace(&format!("${{{name}}}"), value)
            });
        vec![(filled, origin.clone())]
    }
}

/// The value of each flag with this name, such as `--config`, and where it is written.
pub fn values_of<'a>(words: &'a Words, flag: &str) -> Vec<(&'a str, &'a Origin)> {
    let value =
        |(at, (word, origin)): (usize, &'a (String, Origin))| match word.strip_prefix(flag)? {
            "" => Some((words.get(at + 1)?.0.as_str(), origin)),
            rest => Some((rest.strip_prefix('=')?, origin)),
        };
    words.iter().enumerate().filter_map(value).collect()
}

/// That of the last, unless it is empty or a variable that nothing has set.
pub fn value_of<'a>(words: &'a Words, flag: &str) -> Option<&'a str> {
    let last = values_of(words, flag).pop().map(|it| it.0);
    last.filter(|it| !it.is_empty() && !it.contains("${"))
}
