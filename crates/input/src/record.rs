//! What was collected, so that "not collected" never reads as "none".

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use winddown_core::{
    model::{Assumption, KubeletDocument, Text, Timestamp, UnknownValue},
    wording::some_of,
};

use crate::stored_assumptions;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Record {
    pub format_version: u32,
    pub taken_at: Option<Timestamp>,
    pub collected: BTreeSet<Text>,
    pub unseen: Vec<UnseenDocument>,
    #[serde(deserialize_with = "stored_assumptions::read")]
    pub assumptions: Vec<Assumption>,
    /// The nodes that the static pod manifests were given for.
    pub manifest_nodes: Vec<String>,
    pub kubernetes_version: Option<String>,
    pub worker_profile: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unknown_values: Vec<UnknownValue>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct UnseenDocument {
    pub node: Text,
    pub document: KubeletDocument,
    pub why: String,
}

impl Record {
    pub fn absorb(&mut self, other: Self) {
        self.taken_at = self.taken_at.max(other.taken_at);
        self.collected.extend(other.collected);
        self.unseen.extend(other.unseen);
        self.unknown_values.extend(other.unknown_values);
        self.assumptions.extend(other.assumptions);
        self.manifest_nodes.extend(other.manifest_nodes);
        self.kubernetes_version = self.kubernetes_version.take().max(other.kubernetes_version);
        self.worker_profile = self.worker_profile.take().max(other.worker_profile);
    }

    /// What was asked for and could not be read.
    pub fn gaps(&self) -> Vec<String> {
        let mut by_cause = BTreeMap::<&str, BTreeSet<&str>>::new();
        for unseen in &self.unseen {
            by_cause
                .entry(&unseen.why)
                .or_default()
                .insert(&unseen.node);
        }
        let kubelets = by_cause
            .into_iter()
            .map(|(why, nodes)| format!("{}: {why}.", some_of(nodes)));
        self.assumptions
            .iter()
            .map(Assumption::to_string)
            .chain(kubelets)
            .collect()
    }
}
