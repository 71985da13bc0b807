//! Claims, volumes and what limits them on a node.

use serde::{Deserialize, Deserializer};

use super::{Meta, NodeSelector, ResourceNeeds, Selector, Text};

/// Each list is sorted by namespace and name.
#[derive(Clone, Debug, Default)]
pub struct Storage {
    pub claims: Vec<Claim>,
    pub volumes: Vec<PersistentVolume>,
    pub classes: Vec<StorageClass>,
    pub csi_nodes: Vec<CsiNode>,
    pub attachments: Vec<VolumeAttachment>,
}

impl Storage {
    pub fn claim(&self, namespace: &str, name: &str) -> Option<&Claim> {
        super::find_sorted(&self.claims, |it| &it.meta, namespace, name)
    }

    pub fn volume(&self, name: &str) -> Option<&PersistentVolume> {
        super::find_sorted(&self.volumes, |it| &it.meta, "", name)
    }

    pub fn class(&self, name: &str) -> Option<&StorageClass> {
        super::find_sorted(&self.classes, |it| &it.meta, "", name)
    }

    pub fn csi_node(&self, node: &str) -> Option<&CsiNode> {
        super::find_sorted(&self.csi_nodes, |it| &it.meta, "", node)
    }

    /// The class that a claim names, or the default class if it leaves the field out.
    ///
    /// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/volume/util/storageclass.go#L40-L71>
    pub fn class_of(&self, claim: &ClaimSpec) -> Option<&StorageClass> {
        let is_default = |it: &&StorageClass| {
            it.meta
                .annotations
                .value("storageclass.kubernetes.io/is-default-class")
                == Some("true")
        };
        match &claim.storage_class_name {
            Some(name) => self.class(name),
            None => self
                .classes
                .iter()
                .filter(is_default)
                .max_by_key(|it| it.meta.creation_timestamp),
        }
    }

    /// The CSI driver of a claim's volume, or else the provisioner of its class.
    pub fn driver_of(&self, claim: &ClaimSpec) -> Option<&Text> {
        match self.volume(&claim.volume_name) {
            Some(volume) => volume.spec.csi.as_ref().map(|csi| &csi.driver),
            None => self.class_of(claim).map(|class| &class.provisioner),
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Claim {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    pub spec: ClaimSpec,
    pub status: StoragePhase,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClaimSpec {
    pub access_modes: Vec<Text>,
    pub volume_name: Text,
    pub storage_class_name: Option<Text>,
    pub volume_mode: Option<Text>,
    pub resources: ResourceNeeds,
    pub selector: Option<Selector>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct StoragePhase {
    pub phase: Text,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct PersistentVolume {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    pub spec: PersistentVolumeSpec,
    pub status: StoragePhase,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PersistentVolumeSpec {
    pub access_modes: Vec<Text>,
    pub capacity: super::Resources,
    pub storage_class_name: Text,
    pub volume_mode: Option<Text>,
    pub claim_ref: Option<ClaimReference>,
    pub csi: Option<CsiVolume>,
    #[serde(deserialize_with = "required")]
    pub node_affinity: Option<NodeSelector>,
}

fn required<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<NodeSelector>, D::Error> {
    #[derive(Deserialize)]
    struct Affinity {
        required: Option<NodeSelector>,
    }
    Ok(Affinity::deserialize(deserializer)?.required)
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ClaimReference {
    pub namespace: Text,
    pub name: Text,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CsiVolume {
    pub driver: Text,
    pub volume_handle: Text,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StorageClass {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    pub provisioner: Text,
    pub volume_binding_mode: Text,
    pub allowed_topologies: Vec<TopologyTerm>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TopologyTerm {
    pub match_label_expressions: Vec<TopologyValues>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct TopologyValues {
    pub key: Text,
    pub values: Vec<Text>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct CsiNode {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    pub spec: CsiNodeSpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct CsiNodeSpec {
    pub drivers: Vec<CsiNodeDriver>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct CsiNodeDriver {
    pub name: Text,
    pub allocatable: AttachLimit,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct AttachLimit {
    pub count: Option<i32>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct VolumeAttachment {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    pub spec: AttachmentSpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AttachmentSpec {
    pub attacher: Text,
    pub node_name: Text,
    pub source: AttachmentSource,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AttachmentSource {
    pub persistent_volume_name: Text,
}
