//! A pod from the wire.

use serde::Deserialize;
use winddown_core::model::*;

use super::{Kind, Pool, named};
use crate::{
    InputError,
    parse::{Document, Input, Piece, TypeName, json},
};

#[derive(Default, Deserialize)]
#[serde(default)]
struct WirePod {
    metadata: Meta,
    spec: PodSpec,
    status: WireStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireStatus {
    phase: Option<PodPhase>,
    conditions: Vec<Condition>,
    start_time: Option<Timestamp>,
    nominated_node_name: Text,
    container_statuses: Vec<ContainerStatus>,
    init_container_statuses: Vec<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStatus {
    name: Text,
    restart_count: i32,
    state: State,
    resources: Option<Requests>,
    allocated_resources: Resources,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Requests {
    requests: Resources,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct State {
    waiting: Waiting,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Waiting {
    reason: Text,
}

pub(super) fn read(document: &Document, pool: &Pool) -> Result<Pod, InputError> {
    convert(document.decode()?, document, pool)
}

/// For clean JSON whose end is not known yet. Gives the end too.
pub(super) fn read_at(input: Input, start: usize, pool: &Pool) -> Option<(Pod, usize)> {
    let (wire, length) = json::first(&input.text[start..])?;
    let document = input
        .parse(
            Piece::Json(start..start + length),
            Some(&TypeName::default()),
        )
        .ok()?;
    Some((convert(wire, &document, pool).ok()?, start + length))
}

fn convert(
    WirePod {
        metadata,
        mut spec,
        status,
    }: WirePod,
    document: &Document,
    pool: &Pool,
) -> Result<Pod, InputError> {
    let meta = pool.meta(named(metadata, Kind::Pod, document)?);
    if !meta.is_admitted() {
        spec.apply_defaults();
    }
    Ok(Pod {
        node: std::mem::take(&mut spec.node_name),
        status: read_status(&status, &spec, meta.is_admitted()),
        static_pod: mirrored(&meta, &spec),
        spec: pool.spec(spec),
        meta,
        node_assumed: false,
        origin: document.origin.clone(),
    })
}

fn read_status(wire: &WireStatus, spec: &PodSpec, admitted: bool) -> PodStatus {
    let condition = |name: &str| {
        wire.conditions
            .iter()
            .find(|condition| condition.name == name)
    };
    let containers = || {
        wire.init_container_statuses
            .iter()
            .chain(&wire.container_statuses)
    };
    let phase = wire.phase.unwrap_or_default();
    // A manifest stands for a healthy pod unless it says otherwise.
    let ready_by_default = phase == PodPhase::Running && (!admitted || wire.phase.is_none());
    let unscheduled = condition("PodScheduled")
        .filter(|it| !it.holds())
        .map(|it| &it.reason);
    let waiting = containers()
        .map(|it| &it.state.waiting.reason)
        .find(|reason| !reason.is_empty());

    let differs = |status: &&ContainerStatus| {
        let asked = spec
            .running_containers()
            .find(|it| it.name == status.name)
            .map(|it| &it.resources.requests);
        let held = status
            .resources
            .iter()
            .flat_map(|it| it.requests.iter().chain(status.allocated_resources.iter()));
        asked.is_some_and(|asked| {
            held.into_iter()
                .any(|(name, amount)| asked.get(name) != Some(amount))
        })
    };
    let held = |status: &ContainerStatus| {
        let (container, allocated) = (status.name.clone(), status.allocated_resources.clone());
        Some(HeldResources {
            container,
            requests: status.resources.as_ref()?.requests.clone(),
            allocated,
        })
    };
    let infeasible = condition("PodResizePending").is_some_and(|it| it.reason == "Infeasible");
    let resizing = infeasible || containers().any(|status| differs(&status));
    PodStatus {
        phase,
        ready: condition("Ready").map_or(ready_by_default, Condition::holds),
        start_time: wire.start_time,
        unready_since: condition("Ready")
            .or_else(|| condition("PodScheduled"))
            .filter(|it| it.name != "Ready" || !it.holds())
            .and_then(|it| it.changed_at.as_ref()?.parse().ok()),
        ready_since: condition("Ready")
            .filter(|it| it.holds())
            .and_then(|it| it.changed_at.as_ref()?.parse().ok()),
        nominated_node: wire.nominated_node_name.clone(),
        disruption_reason: condition("DisruptionTarget")
            .filter(|it| it.holds())
            .map(|it| it.reason.clone())
            .unwrap_or_default(),
        waiting_reason: unscheduled.or(waiting).cloned().unwrap_or_default(),
        restarts: containers().map(|it| it.restart_count).max().unwrap_or(0),
        resize: resizing.then(|| {
            Box::new(Resize {
                infeasible,
                containers: containers().filter_map(held).collect(),
            })
        }),
    }
}

/// What a mirror pod tells of its static pod.
fn mirrored(meta: &Meta, spec: &PodSpec) -> Option<Box<StaticPod>> {
    let uid = meta.annotations.get("kubernetes.io/config.mirror")?;
    let (evidence, number) = match meta.kubelet_wrote_priority {
        Some(wrote) => (Evidence::ManagedFields, spec.priority.filter(|_| wrote)),
        None if spec.priority == Some(0) => (Evidence::MirrorAtZero, None),
        None => (Evidence::MirrorAlone, None),
    };
    Some(Box::new(StaticPod {
        uid: meta
            .annotations
            .get("kubernetes.io/config.hash")
            .unwrap_or(uid)
            .clone(),
        number,
        class: spec.priority_class_name.clone(),
        evidence,
        mirror_refusal: None,
        from_url: meta.annotations.value("kubernetes.io/config.source") == Some("http"),
    }))
}
