//! Where a pod may run. Preferences never filter, so only requirements are read.

use serde::Deserialize;

use super::{Node, Requirement, Selector, Text};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Affinity {
    pub node_affinity: Required<Option<NodeSelector>>,
    pub pod_affinity: Required<Vec<PodAffinityTerm>>,
    pub pod_anti_affinity: Required<Vec<PodAffinityTerm>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
pub struct Required<T: Default> {
    #[serde(default, rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    pub required: T,
}

/// At least one term must hold.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeSelector {
    pub node_selector_terms: Vec<NodeSelectorTerm>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeSelectorTerm {
    pub match_expressions: Vec<Requirement>,
    pub match_fields: Vec<Requirement>,
}

impl NodeSelector {
    /// Upstream: <https://github.com/kubernetes/component-helpers/blob/v0.36.2/scheduling/corev1/nodeaffinity/nodeaffinity.go#L84-L103>
    pub fn matches(&self, node: &Node) -> bool {
        self.node_selector_terms.iter().any(
            |NodeSelectorTerm {
                 match_expressions,
                 match_fields,
             }| {
                !(match_expressions.is_empty() && match_fields.is_empty())
                    && match_expressions
                        .iter()
                        .all(|label| label.accepts(node.meta.labels.value(&label.key)))
                    && match_fields.iter().all(|field| {
                        field.accepts((field.key == "metadata.name").then_some(node.name()))
                    })
            },
        )
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodAffinityTerm {
    pub label_selector: Option<Selector>,
    pub namespaces: Vec<Text>,
    pub namespace_selector: Option<Selector>,
    pub topology_key: Text,
    pub match_label_keys: Vec<Text>,
    pub mismatch_label_keys: Vec<Text>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SpreadConstraint {
    pub max_skew: i32,
    pub topology_key: Text,
    pub when_unsatisfiable: Text,
    pub label_selector: Option<Selector>,
    pub min_domains: Option<i32>,
    pub node_affinity_policy: Option<Text>,
    pub node_taints_policy: Option<Text>,
    pub match_label_keys: Vec<Text>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct Taint {
    pub key: Text,
    pub value: Text,
    pub effect: Text,
}

impl Taint {
    pub fn new(key: &str, effect: &str) -> Self {
        Self {
            key: key.into(),
            value: Text::default(),
            effect: effect.into(),
        }
    }

    pub fn keeps_pods_off(&self) -> bool {
        self.effect == "NoSchedule" || self.effect == "NoExecute"
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct Toleration {
    pub key: Text,
    pub operator: Text,
    pub value: Text,
    pub effect: Text,
}

impl Toleration {
    /// Upstream: <https://github.com/kubernetes/api/blob/v0.36.2/core/v1/toleration.go#L52-L77>
    pub fn tolerates(&self, taint: &Taint) -> bool {
        (self.effect.is_empty() || self.effect == taint.effect)
            && (self.key.is_empty() || self.key == taint.key)
            && match self.operator.as_str() {
                "Exists" => true,
                "" | "Equal" => self.value == taint.value,
                _ => false,
            }
    }
}
