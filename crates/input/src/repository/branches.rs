//! Tells from the paths of a repository's parts which of them are not meant for one cluster.

use std::{collections::BTreeSet, ffi::OsString, path::Path};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{part::Part, paths::parting_point};

/// The names at which a part's path leaves those of its rivals.
pub(super) type Branches = BTreeSet<OsString>;

/// Two of these side by side are rivals, whatever they hold.
const USUAL_NAMES: [&str; 8] = [
    "dev",
    "development",
    "prod",
    "production",
    "qa",
    "stage",
    "staging",
    "stg",
];

/// For each object that several parts define, the files or folders at which their paths part.
fn forks(parts: &[Part]) -> Vec<BTreeSet<&Path>> {
    let mut definers = FxHashMap::<String, BTreeSet<&Path>>::default();
    let mut siblings = FxHashMap::<_, BTreeSet<&Path>>::default();
    for part in parts.iter().filter(|it| !it.path.as_os_str().is_empty()) {
        for (name, _) in part.found.manifests_by_name() {
            definers.entry(name).or_default().insert(&part.path);
        }
        for folder in part
            .path
            .ancestors()
            .filter(|it| USUAL_NAMES.iter().any(|name| it.ends_with(name)))
        {
            siblings.entry(folder.parent()).or_default().insert(folder);
        }
    }
    let rivals = definers
        .into_values()
        .chain(siblings.into_values())
        .filter(|it| it.len() > 1);
    rivals
        .map(|it| parting_points(&Vec::from_iter(it)))
        .collect()
}

fn parting_points<'a>(paths: &[&'a Path]) -> BTreeSet<&'a Path> {
    let pairs = paths
        .windows(2)
        .flat_map(|it| [(it[0], it[1]), (it[1], it[0])]);
    pairs
        .filter_map(|(own, rival)| parting_point(own, rival))
        .collect()
}

fn words(file: &Path) -> impl Iterator<Item = &str> {
    file.file_stem()
        .and_then(|it| it.to_str())
        .unwrap_or_default()
        .split(['-', '_', '.'])
}

/// If one word tells each of these files from the others, as in `web-prod.yaml` and
/// `web-staging.yaml`, those words.
fn telling_words<'a>(files: &BTreeSet<&'a Path>) -> Option<Vec<&'a str>> {
    let is_common = |word: &str| files.iter().all(|it| words(it).any(|it| it == word));
    let own = |file: &&'a Path| match Vec::from_iter(words(file).filter(|it| !is_common(it)))[..] {
        [only] => Some(only),
        _ => None,
    };
    let telling = files.iter().map(own).collect::<Option<Vec<_>>>()?;
    (BTreeSet::from_iter(&telling).len() == files.len()).then_some(telling)
}

/// Two parts that define the same object are rivals, as `staging/web.yaml` and `production/web.yaml`
/// are. Then so is everything else in `staging` and `production`.
pub(super) fn branches(parts: &[Part]) -> Vec<Branches> {
    let files = FxHashSet::from_iter(
        parts
            .iter()
            .filter(|it| !it.stands_alone)
            .map(|it| &*it.path),
    );
    let (mut by_name, mut by_word) = (FxHashSet::default(), FxHashSet::default());
    for rivals in BTreeSet::from_iter(forks(parts)) {
        let are_files = rivals.iter().all(|it| files.contains(it));
        match are_files.then(|| telling_words(&rivals)).flatten() {
            Some(telling) => by_word.extend(rivals.iter().map(|it| it.parent()).zip(telling)),
            None => by_name.extend(rivals),
        }
    }
    let of_part = |part: &Part| {
        let (path, found) = (&part.path, &part.found);
        let names = path
            .ancestors()
            .filter(|it| by_name.contains(it))
            .filter_map(Path::file_name);
        let words =
            words(path).filter(|it| !part.stands_alone && by_word.contains(&(path.parent(), *it)));
        // An overlay of nothing but budgets is meant for the workloads of another.
        let is_environment = part.stands_alone
            && !(found.workloads.is_empty() && found.pods.is_empty() && found.layers.is_empty());
        (names.map(OsString::from).chain(words.map(OsString::from)))
            .chain(is_environment.then(|| path.join("").into()))
            .collect()
    };
    parts.iter().map(of_part).collect()
}
