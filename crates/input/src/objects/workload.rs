//! A workload from the wire, with the pod that it makes.

use std::sync::Arc;

use serde::Deserialize;
use winddown_core::model::*;

use super::{Kind, Pool, named};
use crate::{InputError, parse::Document};

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireWorkload {
    metadata: Meta,
    spec: Spec,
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
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Template {
    metadata: Meta,
    spec: PodSpec,
}

pub(super) fn read(document: &Document, kind: Kind, pool: &Pool) -> Result<Workload, InputError> {
    let WireWorkload { metadata, mut spec } = document.decode()?;
    let meta = named(metadata, kind, document)?;
    let (suspended, mut pointer) = (spec.suspend, "/spec/template");
    if let Some(job) = spec.job_template {
        (spec, pointer) = (job.spec, "/spec/jobTemplate/spec/template");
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
        origin: document.origin.clone(),
    })
}
