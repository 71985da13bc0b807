//! A pod's volumes.

use serde::{Deserialize, de::IgnoredAny};

use super::{ClaimSpec, Quantity, Text};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "Written")]
pub struct Volume {
    pub name: Text,
    pub source: VolumeSource,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum VolumeSource {
    HostPath(Text),
    EmptyDir {
        in_memory: bool,
        size_limit: Option<Quantity>,
    },
    /// A PersistentVolumeClaim, by name.
    Claim(Text),
    /// A claim made for the pod and named `<pod>-<volume>`.
    Ephemeral(Box<ClaimSpec>),
    /// An inline CSI volume, by driver.
    Csi(Text),
    Disk(Box<Disk>),
    /// A share mounted by the kubelet itself.
    Nfs,
    ConfigMap,
    Secret,
    GitRepo,
    /// No planner tells these apart, so they are dropped from the pod.
    Other,
}

/// An inline disk that two pods on a node may not share.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Disk {
    /// `awsElasticBlockStore`, `gcePersistentDisk`, `iscsi` or `rbd`.
    #[serde(skip)]
    pub kind: &'static str,
    #[serde(rename = "volumeID", alias = "pdName", alias = "iqn", alias = "image")]
    pub id: Text,
    pub pool: Text,
    pub monitors: Vec<Text>,
    pub read_only: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Written {
    name: Text,
    host_path: Option<Details>,
    empty_dir: Option<Details>,
    persistent_volume_claim: Option<Details>,
    csi: Option<Details>,
    ephemeral: Option<Box<Details>>,
    aws_elastic_block_store: Option<Box<Disk>>,
    gce_persistent_disk: Option<Box<Disk>>,
    iscsi: Option<Box<Disk>>,
    rbd: Option<Box<Disk>>,
    nfs: Option<IgnoredAny>,
    config_map: Option<IgnoredAny>,
    secret: Option<IgnoredAny>,
    git_repo: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Details {
    #[serde(
        rename = "path",
        alias = "claimName",
        alias = "driver",
        alias = "medium"
    )]
    text: Text,
    size_limit: Option<Quantity>,
    volume_claim_template: Option<Box<ClaimTemplate>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ClaimTemplate {
    spec: ClaimSpec,
}

impl From<Written> for Volume {
    fn from(written: Written) -> Self {
        let disk = |kind, disk: Option<Box<Disk>>| {
            disk.map(|disk| VolumeSource::Disk(Box::new(Disk { kind, ..*disk })))
        };
        let empty_dir = |it: Details| VolumeSource::EmptyDir {
            in_memory: !it.text.is_empty(),
            size_limit: it.size_limit,
        };
        let template = written.ephemeral.and_then(|it| it.volume_claim_template);
        let source = (written.host_path.map(|it| VolumeSource::HostPath(it.text)))
            .or(written.empty_dir.map(empty_dir))
            .or(written
                .persistent_volume_claim
                .map(|it| VolumeSource::Claim(it.text)))
            .or(written.csi.map(|it| VolumeSource::Csi(it.text)))
            .or(template.map(|it| VolumeSource::Ephemeral(Box::new(it.spec))))
            .or(disk(
                "awsElasticBlockStore",
                written.aws_elastic_block_store,
            ))
            .or(disk("gcePersistentDisk", written.gce_persistent_disk))
            .or(disk("iscsi", written.iscsi))
            .or(disk("rbd", written.rbd))
            .or(written.nfs.map(|_| VolumeSource::Nfs))
            .or(written.config_map.map(|_| VolumeSource::ConfigMap))
            .or(written.secret.map(|_| VolumeSource::Secret))
            .or(written.git_repo.map(|_| VolumeSource::GitRepo));
        Self {
            name: written.name,
            source: source.unwrap_or(VolumeSource::Other),
        }
    }
}
