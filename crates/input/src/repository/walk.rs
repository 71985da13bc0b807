//! The files of a folder that are neither hidden, ignored by Git nor excluded.

use std::{
    io::ErrorKind,
    path::{Path, PathBuf},
};

use ignore::{
    WalkBuilder,
    gitignore::{Gitignore, GitignoreBuilder},
};
use path_clean::PathClean;

use crate::{InputError, PassedOver, Reason};

/// Patterns as in `.gitignore`, each set with the folder that it starts from.
#[derive(Clone, Default)]
pub struct Excludes(Vec<(PathBuf, Gitignore)>);

fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(Path::new(".").join(path))
        .unwrap_or_default()
        .clean()
}

impl Excludes {
    pub fn add(&mut self, base: &Path, patterns: &[String]) -> Result<(), InputError> {
        let mut builder = GitignoreBuilder::new("");
        builder.allow_unclosed_class(false);
        let refusal = |fault: ignore::Error| InputError::about("exclude", fault);
        for pattern in patterns {
            let anchored = pattern.strip_prefix("./").map(|it| format!("/{it}"));
            builder
                .add_line(None, anchored.as_deref().unwrap_or(pattern))
                .map_err(refusal)?;
        }
        self.0
            .push((absolute(base), builder.build().map_err(refusal)?));
        Ok(())
    }

    /// A pattern may also start from the folder that is read.
    fn hold(&self, top: &Path, path: &Path, is_folder: bool) -> bool {
        let mut sets = self.0.iter().filter(|it| !it.1.is_empty());
        sets.any(|(base, patterns)| {
            let path = absolute(path);
            let mut relative = [base, top]
                .into_iter()
                .filter_map(|it| path.strip_prefix(it).ok());
            relative.any(|it| patterns.matched(it, is_folder).is_ignore())
        })
    }
}

pub(super) fn files(
    folder: &Path,
    excludes: &Excludes,
    passed_over: &mut Vec<PassedOver>,
) -> Result<Vec<PathBuf>, InputError> {
    folder
        .read_dir()
        .map_err(|fault| InputError::about(folder.display(), fault))?;
    let (top, excludes) = (absolute(folder), excludes.clone());
    let is_in_git = top.ancestors().any(|it| it.join(".git").exists());
    let mut walk = WalkBuilder::new(folder);
    // Only what is committed counts, so that every machine reads the same files.
    walk.standard_filters(false)
        .hidden(true)
        .git_ignore(true)
        .parents(is_in_git)
        .require_git(is_in_git);
    walk.follow_links(true).sort_by_file_name(Ord::cmp);
    walk.filter_entry(move |it| {
        !excludes.hold(
            &top,
            it.path(),
            it.file_type().is_some_and(|it| it.is_dir()),
        )
    });
    let mut files = Vec::new();
    for entry in walk.build() {
        match entry {
            Ok(entry) if entry.file_type().is_some_and(|it| it.is_file()) => {
                files.push(entry.into_path())
            }
            Ok(_) => {}
            // A link to nothing, a link to a folder above it, or a pattern that Git would skip too.
            Err(fault)
                if fault
                    .io_error()
                    .is_none_or(|it| it.kind() == ErrorKind::NotFound) => {}
            Err(fault) => passed_over.push(PassedOver::new(
                folder.display(),
                Reason::Unreadable,
                &fault.to_string(),
            )),
        }
    }
    Ok(files)
}
