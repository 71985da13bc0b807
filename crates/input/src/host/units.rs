//! The command that a systemd unit starts, and the syntax of systemd's files.

use std::{collections::BTreeMap, sync::Arc};

use winddown_core::model::{Origin, Source};

use super::Root;
use crate::InputError;

pub type Words = Vec<(String, Origin)>;

/// Those that stand for a folder of the system.
const SPECIFIERS: [(&str, &str); 3] = [("%E/", "/etc/"), ("%S/", "/var/lib/"), ("%t/", "/run/")];

#[derive(Default)]
pub struct Unit {
    /// `ExecStart`, as it is written.
    pub command: Option<(String, Origin)>,
    pub variables: BTreeMap<String, (String, Origin)>,
    /// An environment file that it needs, and that is not there.
    pub missing_file: Option<String>,
    pub working_directory: Option<String>,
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
                let is_last = Some(end) == source.text.as_ref().map(String::len);
                if value.starts_with(['"', '\'']) && shlex::split(value).is_none() && !is_last {
                    joined = whole + " ";
                    continue;
                }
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

/// The words of the script, if the command is like `env bash -e -c SCRIPT`.
fn script_of(line: &str) -> Option<Vec<String>> {
    let words = split(line);
    let is_shell = |word: &String| ["sh", "bash", "dash", "ash"].contains(&program(word));
    let after = &words[words.iter().position(is_shell)? + 1..];
    let is_option =
        |word: &String| word.starts_with('-') && !word.starts_with("--") && word.contains('c');
    Some(split(after.get(after.iter().position(is_option)? + 1)?))
}

pub fn program(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

impl Unit {
    /// The first of these that has a command, be it a unit or an OpenRC service. RKE2 installs both of
    /// its units, and one is enabled.
    pub fn first_of(root: &Root, names: &[&str]) -> Result<Self, InputError> {
        let wanted = root.path("/etc/systemd/system/multi-user.target.wants");
        let mut names = names.to_vec();
        names.sort_by_key(|it| !wanted.join(format!("{it}.service")).is_symlink());
        for name in names {
            let mut unit = Self::read(root, name)?;
            if unit.command.is_none() {
                unit.read_variables(root, &format!("-/etc/init.d/{name}"))?;
                let origin = unit.variables.get("command").map(|it| it.1.clone());
                unit.command = origin.map(|it| ("$command $command_args".into(), it));
            }
            if unit.command.is_some() {
                return Ok(unit);
            }
        }
        Ok(Self::default())
    }

    /// For one that should start this program.
    pub fn doubt_about(&self, name: &str) -> Option<String> {
        let doubt = match self.words().iter().any(|it| program(&it.0) == name) {
            true => self.doubt(),
            false => self.doubt_as_wrapper(),
        };
        doubt.map(|it| format!("the service of {name} {it}"))
    }

    /// Like [`Self::doubt`], for one that starts something other than it should.
    pub fn doubt_as_wrapper(&self) -> Option<String> {
        let first = self.words().into_iter().next();
        let hidden = first.map(|it| format!("starts {}, which hides the kubelet's flags", it.0));
        hidden.or_else(|| self.doubt())
    }

    pub fn read(root: &Root, name: &str) -> Result<Self, InputError> {
        let (mut unit, mut files) = (Self::default(), Vec::new());
        let sources = root.systemd_files(&format!("system/{name}.service"))?;
        for (key, value, origin) in sources.iter().flat_map(|(_, it)| assignments(it)) {
            let value = SPECIFIERS
                .iter()
                .fold(value, |text, it| text.replace(it.0, it.1));
            match key.as_str() {
                "WorkingDirectory" => {
                    unit.working_directory = Some(value.trim_start_matches('-').into())
                }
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
        let words = script_of(line).unwrap_or_else(|| split(line));
        words
            .iter()
            .flat_map(|word| self.expand(word, origin))
            .collect()
    }

    /// Why its command may have other words than these. It completes "NAME.service ...".
    pub fn doubt(&self) -> Option<String> {
        let (line, _) = self.command.as_ref()?;
        let sets_more = |word: &String| {
            [".", "source", "eval", "export"].contains(&word.as_str())
                || ["$(", "$$(", "`"].iter().any(|it| word.starts_with(it))
        };
        if let Some(file) = &self.missing_file {
            Some(format!("reads {file}, which is missing"))
        } else if split(line).is_empty() {
            Some("has an unclosed quote in ExecStart".into())
        } else {
            let script = script_of(line)?;
            script
                .iter()
                .any(sets_more)
                .then(|| "runs a shell script that can add flags".into())
        }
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
