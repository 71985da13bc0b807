//! `winddown plan preemption`

use std::{path::PathBuf, sync::Arc};

use anyhow::{Result, bail};
use winddown_cluster::{Connection, read::Wants};
use winddown_core::{
    apply::add_missing,
    model::{Pod, PodStatus, Refusal, Snapshot, Source, Workload},
    plan::preemption::{self, Outcome, Policy},
    wording::{NotFound, some_of},
};
use winddown_input::{InputError, Kind, Loader, read_text};

use crate::{Answer, input::InputFlags, output::OutputFlags};

#[derive(clap::Args)]
pub struct Args {
    /// A Pending pod
    #[arg(value_name = "NAMESPACE/POD", conflicts_with = "incoming")]
    pod: Option<String>,
    /// A pod or workload that is not in the cluster yet, or - for standard input
    #[arg(long, value_name = "FILE")]
    incoming: Option<PathBuf>,
    /// Predict what `winddown extender` would choose under this policy
    #[arg(long, value_parser = super::extender::policy_parser())]
    policy: Option<Policy>,
    /// Exit with 1 if a pod is preempted, or if any pod of a rollout cannot be scheduled
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    input: InputFlags,
}

pub fn run(args: Args, connection: &Connection) -> Result<Answer> {
    let others = [
        Kind::PodDisruptionBudget,
        Kind::Namespace,
        Kind::CSINode,
        Kind::VolumeAttachment,
        Kind::HorizontalPodAutoscaler,
    ];
    let wants = Wants {
        kinds: [&Wants::STORAGE[..], &others].concat(),
        ..Wants::default()
    };
    let policy = args.policy.unwrap_or_default();
    let plan = if let Some(name) = &args.pod {
        let snapshot = args.input.load(connection, &wants)?;
        preemption::plan(snapshot, pending_pod(snapshot, name)?, policy)
    } else {
        let source = match (
            &args.incoming,
            args.input.example.and_then(|example| example.incoming()),
        ) {
            (Some(path), _) if path.as_os_str() == "-" && args.input.files.contains(path) => {
                bail!("--incoming and -f cannot both read standard input")
            }
            (Some(path), _) => read_text(path)?,
            (None, Some(source)) => source,
            (None, None) => bail!(
                "name a Pending pod as NAMESPACE/POD, or give a manifest with --incoming FILE"
            ),
        };
        let snapshot = args.input.load(connection, &wants)?;
        match incoming_pod(snapshot, source)? {
            (template, Some(workload)) => preemption::plan_rollout(
                snapshot,
                &Workload {
                    template,
                    ..workload
                },
                policy,
            ),
            (pod, None) => preemption::plan(snapshot, &pod, policy),
        }
    };
    args.output
        .print_plan(&plan, winddown_report::preemption::write)?;
    Ok(
        if plan.answer.outcome == Outcome::Unschedulable && !args.strict
            || args.strict && !plan.answer.is_harmless()
        {
            Answer::No
        } else {
            Answer::Yes
        },
    )
}

/// A name without a namespace is in `default`.
fn pending_pod<'a>(snapshot: &'a Snapshot, typed: &str) -> Result<&'a Pod> {
    let key = typed.split_once('/').unwrap_or(("default", typed));
    if let Some(refused) = snapshot
        .refused
        .iter()
        .find(|it| it.pod.meta.sort_key() == key)
    {
        admit(snapshot, &mut refused.pod.clone())?;
    }
    let Some(pod) = snapshot.pods.iter().find(|pod| pod.meta.sort_key() == key) else {
        let namesake = snapshot
            .pods
            .iter()
            .find(|pod| pod.meta.name == key.1)
            .map(Pod::key);
        let known = namesake.map_or_else(
            || snapshot.pods.iter().map(Pod::key).collect(),
            |it| vec![it],
        );
        bail!(NotFound::among(
            "pod",
            &format!("{}/{}", key.0, key.1),
            known
        ));
    };
    if pod.is_finished() {
        bail!("{} has finished, so it is never scheduled", pod.key());
    }
    if !pod.node.is_empty() && !pod.node_assumed {
        bail!(
            "{} is on {} already; to plan for another like it, pass its manifest to --incoming",
            pod.key(),
            pod.node
        );
    }
    Ok(pod)
}

/// The one pod that the file makes, with its workload. The classes and claims that come with it join the snapshot.
fn incoming_pod(snapshot: &mut Snapshot, source: Source) -> Result<(Pod, Option<Workload>)> {
    let (name, mut loader) = (source.name.clone(), Loader::default());
    loader.read_source(source)?;
    let (
        Snapshot {
            pods,
            workloads,
            storage,
            ..
        },
        classes,
    ) = loader.into_manifests();
    let mut pod = match (&pods[..], &workloads[..]) {
        ([pod], []) => {
            forget_twin(snapshot, pod);
            pod.clone()
        }
        ([], [workload]) => {
            if workload.kind == "DaemonSet" {
                snapshot.assume("The fields about the first pod let it go to any node; the rollout pins each to its own.");
            }
            forget_made_pods(snapshot, workload);
            workload.template.clone()
        }
        ([], []) => bail!(InputError::about(name, "holds no pod or workload")),
        _ => {
            let names = some_of(
                pods.iter()
                    .map(Pod::object_name)
                    .chain(workloads.iter().map(|it| it.object_name())),
            );
            bail!(InputError::about(
                name,
                format!("holds {names}; --incoming takes one pod or workload")
            ))
        }
    };
    for class in classes {
        let origin = class.origin.clone();
        snapshot
            .classes
            .add(class)
            .map_err(|refusal| InputError::at(&origin, refusal.to_string()))?;
    }
    add_missing(&mut snapshot.storage.claims, storage.claims, |it| &it.meta);
    add_missing(&mut snapshot.storage.volumes, storage.volumes, |it| {
        &it.meta
    });
    add_missing(&mut snapshot.storage.classes, storage.classes, |it| {
        &it.meta
    });

    let node = std::mem::take(&mut pod.node);
    if pod.meta.is_admitted() {
        if !node.is_empty() {
            snapshot.assume(format!(
                "{} is on {node} already; this is for another like it.",
                pod.key()
            ));
            pod.status = PodStatus::default();
        }
        return Ok((pod, None));
    }
    Arc::make_mut(&mut pod.spec).node_name = node;
    if let Some(number) = pod
        .spec
        .priority
        .filter(|number| *number != 0 && pod.spec.priority_class_name.is_empty())
    {
        let note = format!(
            "The priority {number} is taken as written; the API server accepts it only from a class."
        );
        snapshot.assume(note);
    } else {
        admit(snapshot, &mut pod)?;
    }
    Ok((pod, workloads.into_iter().next()))
}

/// The same pod may be in the input too, waiting or with a node that was only assumed for it.
fn forget_twin(snapshot: &mut Snapshot, pod: &Pod) {
    let is_twin = |it: &Pod| {
        (it.node.is_empty() || it.node_assumed) && it.meta.sort_key() == pod.meta.sort_key()
    };
    if let Some(at) = snapshot.pods.iter().position(is_twin) {
        snapshot.pods.remove(at);
        snapshot.index_pods();
    }
}

/// `-f` may have read the very file that `--incoming` names, and made its pods.
fn forget_made_pods(snapshot: &mut Snapshot, workload: &Workload) {
    let file = |it: &winddown_core::model::Origin| it.source.path.as_ref()?.canonicalize().ok();
    let twin = snapshot.workload(
        &workload.kind,
        &workload.meta.namespace,
        &workload.meta.name,
    );
    if twin
        .is_some_and(|it| file(&it.origin).is_some() && file(&it.origin) == file(&workload.origin))
    {
        snapshot
            .pods
            .retain(|it| it.meta.is_admitted() || !it.is_sibling_of(&workload.template));
        snapshot.index_pods();
    }
}

fn admit(snapshot: &Snapshot, pod: &mut Pod) -> Result<(), InputError> {
    snapshot
        .classes
        .admit(Arc::make_mut(&mut pod.spec))
        .map_err(|refusal| {
            let (field, cause) = match &refusal {
                Refusal::UnknownClass(name) => {
                    let known = snapshot.classes.iter().map(|class| &class.meta.name);
                    (
                        "/spec/priorityClassName",
                        NotFound::among("priority class", name, known).to_string(),
                    )
                }
                Refusal::WrongPolicy { .. } => (
                    "/spec/preemptionPolicy",
                    format!("the API server refuses it: {refusal}"),
                ),
                _ => (
                    "/spec/priority",
                    format!("the API server refuses it: {refusal}"),
                ),
            };
            InputError::at(&pod.origin.at(field), cause)
        })
}
