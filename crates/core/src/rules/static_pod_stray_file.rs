//! The kubelet loads a backup in its manifest folder.

use std::collections::BTreeMap;

use super::{Finding, Needs, Rule, Scope, Severity};
use crate::{model::ManifestFile, wording::some_of};

pub const RULE: Rule = Rule {
    name: "static-pod-stray-file",
    area: "Static pods",
    severity: Severity::Error,
    summary: "The kubelet loads a backup in its manifest folder",
    explanation: EXPLANATION,
    needs: Needs::ManifestFolder,
    check,
};

const EXPLANATION: &str = "\
The kubelet loads every file in its manifest folder, whatever the extension, unless the name starts with a dot. If
`etcd.yaml.bak` is next to `etcd.yaml`, both define the same pod, and an edit to `etcd.yaml` may have no effect.
Likewise, renaming a manifest to `etcd.yaml.disabled` does not stop its pod.

Move such files out of the folder yourself, because `--fix` never moves or deletes a file. If the file defines no
pod, the finding is only a note.";

const BACKUP_WORDS: [&str; 14] = [
    "bak", "backup", "bk", "bkp", "copy", "disabled", "dpkg", "off", "old", "orig", "rpmnew",
    "rpmsave", "save", "tmp",
];

fn check(scope: &Scope) -> Vec<Finding> {
    let mut by_pod = BTreeMap::<_, Vec<&ManifestFile>>::new();
    for file in &scope.snapshot.manifest_files {
        by_pod.entry(file.pod.as_ref().ok()).or_default().push(file);
    }
    let finding = |(pod, files): (Option<_>, Vec<&ManifestFile>)| {
        let names = some_of(files.iter().map(|file| file_name(file)));
        let (severity, message) = match (pod, &files[..]) {
            (None, _) => (
                Severity::Note,
                format!("The kubelet tries to load {names} again and again, and finds no pod."),
            ),
            (Some(pod), [_, .., last]) => {
                let wins = file_name(last);
                let harm = format!(
                    "The kubelet loads them all and keeps {wins}, so an edit to another may have no effect"
                );
                (
                    Severity::Error,
                    format!("{names} describe the same pod, {pod}. {harm}."),
                )
            }
            (Some(pod), [only]) if looks_set_aside(file_name(only)) => (
                Severity::Warning,
                format!("{names} looks like a backup, but the kubelet runs {pod} from it."),
            ),
            _ => return None,
        };
        let strays: Vec<_> = files
            .iter()
            .copied()
            .filter(|file| looks_set_aside(file_name(file)))
            .collect();
        let strays = if strays.is_empty() || pod.is_none() {
            files
        } else {
            strays
        };
        Some(Finding {
            severity,
            objects: strays
                .iter()
                .map(|file| format!("File/{}", file.origin.source.name))
                .collect(),
            help: "keep one file for each pod, and move all others out of the manifest folder"
                .to_owned(),
            places: strays
                .iter()
                .filter(|_| pod.is_some())
                .map(|file| file.origin.at("/metadata/name"))
                .collect(),
            ..RULE.finding(message)
        })
    };
    by_pod.into_iter().filter_map(finding).collect()
}

fn file_name(file: &ManifestFile) -> &str {
    file.origin
        .source
        .name
        .rsplit(['/', '\\'])
        .next()
        .unwrap_or_default()
}

/// Only what follows the first dot counts: `backup.yaml` is a fair name for a pod.
fn looks_set_aside(name: &str) -> bool {
    let name = name.to_lowercase();
    let ending = name.split_once('.').map_or("", |(_, ending)| ending);
    let endings = ["yaml", "yml", "json"];
    let goes_on = endings.iter().any(|it| ending.contains(it))
        && !endings.iter().any(|it| ending.ends_with(it));
    goes_on
        || name.ends_with('~')
        || ending
            .split(|c: char| !c.is_alphabetic())
            .any(|word| BACKUP_WORDS.contains(&word))
}
