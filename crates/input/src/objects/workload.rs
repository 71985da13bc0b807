//! A workload from the wire, with the pod that it makes.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;
use winddown_core::model::*;

use super::{Kind, Pool, named};
use crate::{InputError, parse::Document};

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireWorkload {
    metadata: Meta,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    replicas: Option<i32>,
    parallelism: Option<i32>,
    completions: Option<i32>,
    suspend: bool,
    template: Template,
    job_template: Option<Box<WireWorkload>>,
    volume_claim_templates: Vec<Claim>,
    paused: bool,
    /// A Deployment's, and then a StatefulSet's. A fault in them is no reason to refuse a manifest.
    strategy: Value,
    update_strategy: Value,
    ordinals: Value,
    min_ready_seconds: Value,
    progress_deadline_seconds: Value,
    pod_management_policy: Text,
    active_deadline_seconds: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    observed_generation: Option<i64>,
    replicas: Option<i32>,
    updated_replicas: Option<i32>,
    update_revision: Text,
    start_time: Option<Timestamp>,
    conditions: Vec<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Template {
    metadata: Meta,
    spec: PodSpec,
}

pub(super) fn read(document: &Document, kind: Kind, pool: &Pool) -> Result<Workload, InputError> {
    let WireWorkload {
        metadata,
        mut spec,
        status,
    } = document.decode()?;
    let (mut strategy, progress) = (read_strategy(&spec, kind), read_progress(status));
    let meta = named(metadata, kind, document)?;
    let (suspended, mut pointer) = (spec.suspend, "/spec/template");
    if let Some(job) = spec.job_template {
        (spec, pointer) = (job.spec, "/spec/jobTemplate/spec/template");
        strategy.active_deadline_seconds = spec.active_deadline_seconds;
    }
    let replicas = match kind {
        Kind::Job | Kind::CronJob if suspended => Some(0),
        Kind::Job | Kind::CronJob => Some(
            spec.parallelism
                .unwrap_or(1)
                .min(spec.completions.unwrap_or(i32::MAX)),
        ),
        _ => spec.replicas,
    };
    if replicas.is_some_and(|count| count < 0) {
        return Err(document.error("/spec/replicas", "the number of pods must not be negative"));
    }

    let Template {
        metadata: template_meta,
        spec: mut pod_spec,
    } = spec.template;
    pod_spec.apply_defaults();
    // Like an ephemeral volume, a StatefulSet's claim template stands for a claim of each pod's
    // own.
    pod_spec
        .volumes
        .extend(spec.volume_claim_templates.into_iter().map(|claim| Volume {
            name: claim.meta.name,
            source: VolumeSource::Ephemeral(Box::new(claim.spec)),
        }));
    let owner = Owner {
        api_version: kind.api_version().into(),
        kind: kind.name().into(),
        name: meta.name.clone(),
        uid: meta.uid.clone(),
        controller: true,
    };
    let template = Pod {
        meta: Meta {
            name: meta.name.clone(),
            namespace: meta.namespace.clone(),
            labels: template_meta.labels,
            annotations: template_meta.annotations,
            owner: Some(Arc::new(owner)),
            ..Meta::default()
        },
        node: std::mem::take(&mut pod_spec.node_name),
        spec: pool.spec(pod_spec),
        status: PodStatus {
            ready: true,
            ..PodStatus::default()
        },
        origin: document.origin.at(pointer),
        ..Pod::default()
    };
    Ok(Workload {
        kind: kind.name().into(),
        meta,
        replicas,
        template,
        strategy,
        progress,
        origin: document.origin.clone(),
    })
}

fn read_strategy(spec: &Spec, kind: Kind) -> Strategy {
    let written = if kind == Kind::DaemonSet {
        &spec.update_strategy
    } else {
        &spec.strategy
    };
    let amount = |name: &str| Amount::deserialize(&written["rollingUpdate"][name]).ok();
    let number = |value: &Value| i32::deserialize(value).unwrap_or(0);
    let recreates = spec.strategy["type"] == "Recreate";
    let (max_surge, max_unavailable) = match recreates {
        true => (Some(Amount::Pods(0)), Some(Amount::Percent(100))),
        false => (amount("maxSurge"), amount("maxUnavailable")),
    };
    Strategy {
        rolls: matches!(kind, Kind::Deployment | Kind::StatefulSet)
            && !spec.paused
            && spec.update_strategy["type"] != "OnDelete",
        recreates,
        is_on_delete: spec.update_strategy["type"] == "OnDelete",
        min_ready_seconds: number(&spec.min_ready_seconds).max(0),
        progress_deadline_seconds: i32::deserialize(&spec.progress_deadline_seconds).ok(),
        max_surge,
        max_unavailable,
        is_ordered: kind == Kind::StatefulSet && spec.pod_management_policy != "Parallel",
        first_ordinal: number(&spec.ordinals["start"]),
        partition: number(&spec.update_strategy["rollingUpdate"]["partition"]),
        active_deadline_seconds: spec.active_deadline_seconds,
    }
}

fn read_progress(status: Status) -> Progress {
    let mut conditions = status.conditions.iter();
    Progress {
        observed_generation: status.observed_generation,
        replicas: status.replicas,
        // The API leaves a zero out.
        updated_replicas: status.replicas.and(status.updated_replicas.or(Some(0))),
        update_revision: status.update_revision,
        cannot_create: conditions.any(|it| it.name == "ReplicaFailure" && it.holds()),
        start_time: status.start_time,
    }
}
