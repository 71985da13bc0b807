//! A node from the wire.

use serde::Deserialize;
use winddown_core::model::*;

use super::{Kind, named};
use crate::{InputError, parse::Document};

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireNode {
    metadata: Meta,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    unschedulable: bool,
    taints: Vec<Taint>,
    #[serde(rename = "providerID")]
    provider_id: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    allocatable: Resources,
    capacity: Resources,
    conditions: Vec<Condition>,
    node_info: Info,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Info {
    kubelet_version: Text,
    os_image: Text,
    container_runtime_version: Text,
    #[serde(rename = "bootID")]
    boot_id: Text,
}

pub(super) fn read(document: &Document) -> Result<Node, InputError> {
    let WireNode {
        metadata,
        spec,
        status,
    } = document.decode()?;
    let readiness = status.conditions.iter().find(|it| it.name == "Ready");
    let is_tainted = spec
        .taints
        .iter()
        .any(|it| it.key == "node.kubernetes.io/unreachable");
    Ok(Node {
        meta: named(metadata, Kind::Node, document)?,
        unschedulable: spec.unschedulable,
        taints: spec.taints,
        provider_id: spec.provider_id,
        ready: readiness.is_none_or(Condition::holds),
        unreachable: readiness.map_or(is_tainted, |it| it.status == "Unknown"),
        allocatable: if status.allocatable.is_empty() {
            status.capacity.clone()
        } else {
            status.allocatable
        },
        capacity: status.capacity,
        version: status
            .node_info
            .kubelet_version
            .parse()
            .map_or(Version::NEWEST, Version::nearest_known),
        kubelet_version: status.node_info.kubelet_version,
        os_image: status.node_info.os_image,
        runtime_version: status.node_info.container_runtime_version,
        boot_id: status.node_info.boot_id,
        origin: document.origin.clone(),
        ..Node::default()
    })
}
