//! `check --fix` and `--diff`

use std::path::Path;

use winddown_core::rules::{Edit, FileDiff, Finding, Mending, Rule};

use super::Checked;

pub struct Outcome {
    pub mending: Mending,
    pub remaining: Vec<Finding>,
    pub failures: Vec<String>,
}

/// A file that several environments share gets the fixes of the first. The next run brings the rest.
pub fn mend(checked: &Checked, rules: &[&Rule], within: Option<&Path>, writes: bool) -> Outcome {
    let (mut fixes, mut files, mut remaining, mut failures) =
        (Vec::new(), Vec::<FileDiff>::new(), Vec::new(), Vec::new());
    for environment in checked.environments {
        let may_edit = |edit: &Edit, file: &Path| {
            within.is_none_or(|root| file.starts_with(root))
                && !environment.is_patched(&edit.origin.at(&edit.path))
        };
        let mut proposal = winddown_edit::plan(
            &environment.snapshot,
            checked.host.as_ref(),
            rules,
            &may_edit,
        );
        let is_taken = |name: &str| files.iter().any(|it| it.file == name);
        proposal.drafts.retain(|it| !is_taken(it.name()));
        proposal.fixes.retain(|fix| {
            let is_known = fixes.iter().any(|it: &winddown_core::rules::Fix| {
                it.message == fix.message && it.files == fix.files
            });
            !is_known && !fix.files.iter().any(|it| is_taken(it))
        });
        fixes.extend(proposal.fixes);
        for draft in proposal.drafts {
            let diff = draft.diff();
            let written = writes
                && draft
                    .write()
                    .map_err(|fault| failures.push(fault.to_string()))
                    .is_ok();
            files.push(FileDiff {
                file: draft.name().to_owned(),
                diff,
                written,
            });
        }
        proposal
            .remaining
            .iter_mut()
            .for_each(|it| environment.complete(it));
        remaining.extend(proposal.remaining);
    }
    Outcome {
        mending: Mending { fixes, files },
        remaining,
        failures,
    }
}
