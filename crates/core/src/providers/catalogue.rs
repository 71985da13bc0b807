//! Well-known providers, from `catalogue.json`.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use serde::Deserialize;

use super::{Clue, Role};
use crate::model::Pod;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Entry {
    pub role: Role,
    #[serde(default)]
    pub driver: &'static str,
    #[serde(default)]
    pub replicated: bool,
    only: Option<Placement>,
    /// As [`Pod::family_name`] gives them.
    #[serde(default)]
    names: Vec<&'static str>,
    /// The last part of the repository's path.
    #[serde(default)]
    images: Vec<&'static str>,
    #[serde(default)]
    labels: Vec<&'static str>,
}

/// Keeps an application's own etcd or nginx from being taken for the node's.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Placement {
    Static,
    StaticOnHostNetwork,
    PerNode,
}

impl Entry {
    fn admits(&self, pod: &Pod) -> bool {
        self.only.is_none_or(|placement| match placement {
            Placement::Static => pod.is_static(),
            Placement::StaticOnHostNetwork => pod.is_static() && pod.spec.host_network,
            Placement::PerNode => is_per_node(pod),
        })
    }
}

pub(super) fn is_per_node(pod: &Pod) -> bool {
    pod.is_static()
        || pod.is_controlled_by("DaemonSet")
        || (pod.spec.host_network && pod.meta.controller().is_none())
}

type ByWord = FxHashMap<&'static str, &'static Entry>;

#[derive(Default)]
struct Index {
    names: ByWord,
    images: ByWord,
    labels: FxHashMap<(&'static str, &'static str), (&'static str, &'static Entry)>,
}

static ENTRIES: LazyLock<Vec<Entry>> = LazyLock::new(|| {
    serde_json::from_str(include_str!("catalogue.json")).expect("the built-in catalogue is valid")
});

static INDEX: LazyLock<Index> = LazyLock::new(|| {
    let mut index = Index::default();
    for entry in ENTRIES.iter() {
        index
            .names
            .extend(entry.names.iter().map(|name| (*name, entry)));
        index
            .images
            .extend(entry.images.iter().map(|image| (*image, entry)));
        index.labels.extend(
            entry
                .labels
                .iter()
                .filter_map(|label| Some((label.split_once('=')?, (*label, entry)))),
        );
    }
    index
});

pub(super) fn look_up(pod: &Pod) -> Option<(&'static Entry, Clue)> {
    let by_word = |words: &ByWord, word: &str, clue: fn(&'static str) -> Clue| {
        words
            .get_key_value(word)
            .filter(|(_, entry)| entry.admits(pod))
            .map(|(word, entry)| (*entry, clue(word)))
    };
    let by_label = || {
        let known = pod
            .meta
            .labels
            .iter()
            .filter_map(|(key, value)| INDEX.labels.get(&(key, value)).copied());
        known
            .into_iter()
            .find(|(_, entry)| entry.admits(pod))
            .map(|(label, entry)| (entry, Clue::Label(label)))
    };
    // Later containers are often sidecars, and a log sidecar ships only its own pod's logs.
    let by_image = || {
        pod.spec
            .containers
            .iter()
            .enumerate()
            .find_map(|(at, container)| {
                by_word(&INDEX.images, image_name(&container.image), Clue::Image)
                    .filter(|(entry, _)| at == 0 || entry.role == Role::Csi)
            })
    };
    by_word(&INDEX.names, pod.family_name(), Clue::Name)
        .or_else(by_label)
        .or_else(by_image)
}

/// `etcd` for `registry.example:5000/coreos/etcd:3.5@sha256:...`.
fn image_name(image: &str) -> &str {
    let last = image.rsplit('/').next().unwrap_or(image);
    last.split([':', '@']).next().unwrap_or(last)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_word_is_listed_twice_and_every_label_has_a_value() {
        let listed: usize = ENTRIES
            .iter()
            .map(|it| it.names.len() + it.images.len() + it.labels.len())
            .sum();
        assert_eq!(
            listed,
            INDEX.names.len() + INDEX.images.len() + INDEX.labels.len()
        );
    }
}
