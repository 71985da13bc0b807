//! What `why` is asked about.

use std::fmt;

use super::{History, Stop};
use crate::{
    model::{Snapshot, Text, format_text},
    wording::NotFound,
};

/// Each with the names that kubectl takes for it, besides its own in lower case.
const KINDS: [(&str, &str); 9] = [
    ("Pod", "po"),
    ("Node", "no"),
    ("Deployment", "deploy"),
    ("StatefulSet", "sts"),
    ("DaemonSet", "ds"),
    ("ReplicaSet", "rs"),
    ("ReplicationController", "rc"),
    ("Job", "job"),
    ("CronJob", "cj"),
];
/// Upstream: <https://github.com/kubernetes/apimachinery/blob/v0.36.2/pkg/util/rand/rand.go#L80-L84>
const GENERATED_LETTERS: &str = "bcdfghjklmnpqrstvwxz2456789";

const KEPT_OF_LONG_NAME: usize = 58;

#[derive(Clone, Debug, PartialEq)]
pub enum Subject {
    Pod {
        namespace: Text,
        name: Text,
    },
    Node(Text),
    Workload {
        kind: &'static str,
        namespace: Text,
        name: Text,
    },
}

impl fmt::Display for Subject {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Pod { namespace, name } => write!(formatter, "Pod/{namespace}/{name}"),
            Self::Node(name) => write!(formatter, "Node/{name}"),
            Self::Workload {
                kind,
                namespace,
                name,
            } => write!(formatter, "{kind}/{namespace}/{name}"),
        }
    }
}

fn kind_named(word: &str) -> Option<&'static str> {
    let word = word.split('.').next()?.to_lowercase();
    let is_named = |(kind, short): &&(&str, &str)| {
        word == *short || word.strip_suffix('s').unwrap_or(&word) == kind.to_lowercase()
    };
    KINDS.iter().find(is_named).map(|it| it.0)
}

/// Whether a controller of this kind and name would call a pod so.
fn would_name(kind: &str, owner: &str, pod: &str) -> bool {
    let is_number = |it: &str| it.parse::<u64>().is_ok();
    let is_generated = |it: &str| it.chars().all(|it| GENERATED_LETTERS.contains(it));
    let start = format!("{owner}-");
    // A long name is cut before its last five letters are added.
    let cut = pod
        .split_at_checked(KEPT_OF_LONG_NAME)
        .filter(|it| it.1.len() == 5 && is_generated(it.1));
    let is_cut_from_owner = |(kept, _): (&str, &str)| {
        start.starts_with(kept)
            || kind == "Deployment" && kept.strip_prefix(&start).is_some_and(is_generated)
    };
    if kind != "StatefulSet" && cut.is_some_and(is_cut_from_owner) {
        return true;
    }
    let Some(suffix) = pod.strip_prefix(&start) else {
        return false;
    };
    match (kind, &Vec::from_iter(suffix.split('-'))[..]) {
        ("StatefulSet", [ordinal]) => is_number(ordinal),
        ("Deployment", [hash, own]) => {
            hash.len() > 5 && own.len() == 5 && is_generated(hash) && is_generated(own)
        }
        ("CronJob" | "Job", [number, own]) => {
            is_number(number) && own.len() == 5 && is_generated(own)
        }
        ("StatefulSet" | "Deployment" | "CronJob", _) => false,
        (_, [own]) => own.len() == 5 && is_generated(own),
        _ => false,
    }
}

impl Subject {
    /// `NAMESPACE/POD`, `KIND/NAME`, `KIND/NAMESPACE/NAME` as findings write it, or a pod's name alone.
    pub fn parse(text: &str, namespace: &str) -> Option<Self> {
        let (kind, namespace, name) = match Vec::from_iter(text.trim().split('/'))[..] {
            [name] => ("Pod", namespace, name),
            [first, name] => {
                kind_named(first).map_or(("Pod", first, name), |kind| (kind, namespace, name))
            }
            [kind, namespace, name] => (kind_named(kind)?, namespace, name),
            _ => return None,
        };
        let is_name = |it: &str| {
            it.starts_with(|it: char| it.is_ascii_alphanumeric())
                && it
                    .chars()
                    .all(|it| it.is_ascii_alphanumeric() || "-._".contains(it))
        };
        let (namespace, name) =
            (is_name(namespace) && is_name(name)).then(|| (namespace.into(), name.into()))?;
        Some(match kind {
            "Pod" => Self::Pod { namespace, name },
            "Node" => Self::Node(name),
            _ => Self::Workload {
                kind,
                namespace,
                name,
            },
        })
    }

    /// `workload` is empty for a pod that has gone, of which only the name is left.
    fn covers_pod(&self, key: &str, workload: &str) -> bool {
        let (own_namespace, pod) = key.split_once('/').unwrap_or_default();
        match self {
            Self::Pod { namespace, name } => *namespace == own_namespace && *name == pod,
            Self::Workload {
                kind,
                namespace,
                name,
            } => {
                let may_be_above = workload.is_empty() || matches!(*kind, "CronJob" | "ReplicaSet");
                *namespace == own_namespace
                    && (workload == format!("{kind}/{name}")
                        || may_be_above && would_name(kind, name, pod))
            }
            Self::Node(_) => false,
        }
    }

    pub fn covers(&self, stop: &Stop) -> bool {
        matches!(self, Self::Node(name) if *name == stop.node)
            || self.covers_pod(&stop.pod, &stop.workload)
    }

    /// Fails, with the nearest name, if nothing shows that it ever existed.
    pub(super) fn require_trace(
        &self,
        history: &History,
        snapshot: &Snapshot,
        stops: &[Stop],
    ) -> Result<(), NotFound> {
        let pods = || history.pods.iter().map(|it| &it.pod);
        let (what, wanted, known): (_, _, Vec<Text>) = match self {
            Self::Node(name) => {
                let nodes = snapshot.nodes.iter().map(|it| it.meta.name.clone());
                (
                    "node",
                    name.clone(),
                    nodes
                        .chain(stops.iter().map(|it| it.node.clone()))
                        .collect(),
                )
            }
            Self::Pod { namespace, name } => {
                let told = history
                    .events
                    .iter()
                    .filter(|it| it.object.kind == "Pod")
                    .map(|it| it.object.key());
                let known = pods()
                    .map(|it| it.key())
                    .chain(told)
                    .chain(stops.iter().map(|it| it.pod.clone()));
                (
                    "pod or trace of one",
                    format_text!("{namespace}/{name}"),
                    known.collect(),
                )
            }
            Self::Workload {
                kind,
                namespace,
                name,
            } => {
                let workloads = snapshot.workloads.iter().map(|it| it.object_name().into());
                let owners = pods().map(|it| format_text!("{}/{}", it.manager_kind(), it.family()));
                (
                    "workload",
                    format_text!("{kind}/{namespace}/{name}"),
                    workloads.chain(owners).collect(),
                )
            }
        };
        if known.contains(&wanted) {
            return Ok(());
        }
        // The same name in another namespace, or what a generated name begins with.
        let name = wanted.rsplit('/').next().unwrap_or_default();
        let is_like = |it: &&Text| {
            it.rsplit('/')
                .next()
                .is_some_and(|it| it == name || it.starts_with(&format!("{name}-")))
        };
        let alike = known.iter().find(is_like).cloned();
        Err(NotFound::among(
            what,
            &wanted,
            alike.map_or(known, |it| vec![it]),
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kinds_are_named_as_for_kubectl_and_anything_else_is_a_namespace() {
        let parsed = |text| Subject::parse(text, "own").map(|it| it.to_string());
        for (text, meant) in [
            ("shop/web-0", "Pod/shop/web-0"),
            ("web-0", "Pod/own/web-0"),
            ("pods/web-0", "Pod/own/web-0"),
            ("no/a", "Node/a"),
            ("deployment.apps/web", "Deployment/own/web"),
            ("sts/db", "StatefulSet/own/db"),
            ("Job/shop/load", "Job/shop/load"),
        ] {
            assert_eq!(parsed(text).unwrap(), meant);
        }
        assert_eq!(
            ["", "shop/", "a/b/c", "a/b?x", "../b"].map(parsed),
            [const { None }; 5]
        );
    }

    #[test]
    fn a_gone_pod_is_not_given_to_a_workload_whose_name_only_begins_the_same() {
        assert!(
            would_name("Deployment", "web", "web-7d9f8b6c5d-x2k4q")
                && would_name("StatefulSet", "web", "web-3")
        );
        assert!(
            !would_name("Deployment", "web", "web-admin-7d9f8b6c5d-x2k4q")
                && !would_name("Deployment", "web", "web-canary-x2k4q")
        );
    }
}
