//! The kubelet's `/stats/summary`, as far as eviction reads it.

use serde::Deserialize;

use super::{Origin, Text, Timestamp};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Summary {
    pub node: NodeStats,
    pub pods: Vec<PodStats>,
    #[serde(skip)]
    pub origin: Origin,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeStats {
    pub node_name: Text,
    pub system_containers: Vec<ContainerStats>,
    pub memory: Option<Memory>,
    pub fs: Option<Filesystem>,
    pub runtime: RuntimeStats,
    pub rlimit: Option<Rlimit>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RuntimeStats {
    pub image_fs: Option<Filesystem>,
    pub container_fs: Option<Filesystem>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Memory {
    pub time: Option<Timestamp>,
    pub available_bytes: Option<u64>,
    pub working_set_bytes: Option<u64>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Filesystem {
    /// Set for a pod's volume.
    pub name: Text,
    pub time: Option<Timestamp>,
    pub available_bytes: Option<u64>,
    pub capacity_bytes: Option<u64>,
    pub used_bytes: Option<u64>,
    pub inodes: Option<u64>,
    pub inodes_free: Option<u64>,
    pub inodes_used: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Rlimit {
    pub time: Option<Timestamp>,
    pub maxpid: Option<i64>,
    pub curproc: Option<i64>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ContainerStats {
    pub name: Text,
    pub memory: Option<Memory>,
    pub rootfs: Option<Filesystem>,
    pub logs: Option<Filesystem>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct PodStats {
    #[serde(rename = "podRef")]
    pub pod: PodReference,
    pub containers: Vec<ContainerStats>,
    pub memory: Option<Memory>,
    #[serde(rename = "volume")]
    pub volumes: Vec<Filesystem>,
    #[serde(rename = "ephemeral-storage")]
    pub ephemeral_storage: Option<Filesystem>,
    pub process_stats: Option<ProcessStats>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct PodReference {
    pub name: Text,
    pub namespace: Text,
    pub uid: Text,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ProcessStats {
    pub process_count: Option<u64>,
}
