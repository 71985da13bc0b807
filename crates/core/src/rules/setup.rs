//! One kubelet configuration, with the nodes that run it.

use serde_json::Value;

use super::{Change, Edit, Finding, Rule, flag_lines, yaml_lines};
use crate::{
    model::{
        Distribution, KubeletSettings, Node, Version,
        kubelet::{KubeletConfig, Layer, LayerKind},
    },
    order::Bands,
};

pub(super) struct Setup<'a> {
    pub kubelet: &'a KubeletSettings,
    pub version: Version,
    /// Empty for a file that no node of the input uses.
    pub nodes: Vec<&'a Node>,
    /// `None` if graceful shutdown is off.
    pub bands: Option<Bands>,
    pub is_valid: bool,
}

impl<'a> Setup<'a> {
    pub fn new(kubelet: &'a KubeletSettings, version: Version) -> Self {
        let (bands, is_valid) = (
            Bands::of_kubelet(&kubelet.config),
            kubelet.faults().is_empty(),
        );
        Self {
            kubelet,
            version,
            nodes: Vec::new(),
            bands,
            is_valid,
        }
    }

    pub fn config(&self) -> &'a KubeletConfig {
        &self.kubelet.config
    }

    pub fn distribution(&self) -> Distribution {
        self.nodes
            .first()
            .map_or(self.kubelet.distribution, |node| Distribution::of(node))
    }

    pub fn is_configz(&self) -> bool {
        self.kubelet
            .layers
            .iter()
            .any(|layer| layer.kind == LayerKind::Configz)
    }

    pub fn is_windows(&self) -> bool {
        let is_windows =
            |node: &&Node| node.meta.labels.value("kubernetes.io/os") == Some("windows");
        !self.nodes.is_empty() && self.nodes.iter().all(is_windows)
    }

    pub fn objects(&self, rule: &Rule) -> Vec<String> {
        // The node that stands in where the input names none is no object of the user's.
        let is_real = |node: &&&Node| {
            !(node.assumed && node.name() == "node" || rule.is_ignored_by(&node.meta))
        };
        self.nodes
            .iter()
            .filter(is_real)
            .map(|node| format!("Node/{}", node.name()))
            .collect()
    }

    /// A finding about these nodes that points at a field.
    pub fn finding(&self, rule: &Rule, field: &str, message: String) -> Finding {
        Finding {
            objects: self.objects(rule),
            ..self.finding_for_no_node(rule, field, message)
        }
    }

    pub fn finding_for_no_node(&self, rule: &Rule, field: &str, message: String) -> Finding {
        let file = || self.layer_for(field).map(|layer| layer.origin.clone());
        Finding {
            places: self
                .kubelet
                .origin_of(field)
                .or_else(file)
                .into_iter()
                .collect(),
            ..rule.finding(message)
        }
    }

    /// Where a new value has effect: the layer that sets the field now, or else the user's own main
    /// file.
    fn layer_for(&self, field: &str) -> Option<&'a Layer> {
        let layers = || self.kubelet.layers.iter().rev();
        (self
            .kubelet
            .layer_of(field)
            .filter(|layer| layer.kind != LayerKind::DistributionDefaults))
        .or_else(|| {
            layers().find(|it| {
                !matches!(
                    it.kind,
                    LayerKind::DistributionDefaults | LayerKind::DropIn | LayerKind::Flags
                )
            })
        })
        .or_else(|| layers().find(|layer| layer.kind != LayerKind::Flags))
    }
}

impl Finding {
    /// Adds the kubelet settings that mend it, as advice and as edits.
    pub(super) fn mended_by(self, setup: &Setup, fields: &[(&str, Value)]) -> Self {
        let edit = |(field, value): &(&str, Value)| {
            Some(Edit::of_layer(
                setup,
                setup.layer_for(field)?,
                format!("/{field}"),
                Change::Set(value.clone()),
            ))
        };
        let first = fields.first().and_then(|it| setup.layer_for(it.0));
        let (help, lines) = match first {
            Some(layer) if layer.kind == LayerKind::Flags => (
                "change the kubelet's flag, which wins over its files, and restart the kubelet"
                    .into(),
                flag_lines(fields),
            ),
            Some(_) => (
                format!(
                    "set this {}, and restart the kubelet",
                    setup.distribution().place_of_settings()
                ),
                yaml_lines(fields),
            ),
            None => (
                "the kubelet has no configuration file; put this in one, and name it with --config"
                    .into(),
                yaml_lines(fields),
            ),
        };
        let edits = fields.iter().filter_map(edit).collect();
        Self {
            help,
            lines,
            edits,
            ..self
        }
    }
}
