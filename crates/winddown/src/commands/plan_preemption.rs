//! `winddown plan preemption`

use std::{path::PathBuf, sync::Arc};

use anyhow::{Result, bail};
use winddown_cluster::{Connection, read::Wants};
use winddown_core::{
    model::{Meta, Pod, PodStatus, Refusal, Snapshot, Source},
    plan::preemption::{self, Outcome},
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
    ];
    let wants = Wants {
        kinds: [&Wants::STORAGE[..], &others].concat(),
        ..Wants::default()
    };
    let plan = if let Some(name) = &args.pod {
        let snapshot = args.input.load(connection, &wants)?;
        preemption::plan(snapshot, pending_pod(snapshot, name)?)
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
        let pod = incoming_pod(snapshot, source)?;
        preemption::plan(snapshot, &pod)
    };
    args.output
        .print_plan(&plan, winddown_report::preemption::write)?;
    Ok(if plan.answer.outcome == Outcome::Unschedulable {
        Answer::No
    } else {
        Answer::Yes
    })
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

/// The one pod that the file makes. The classes and claims that come with it join the snapshot.
fn incoming_pod(snapshot: &mut Snapshot, source: Source) -> Result<Pod> {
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
                snapshot.assume("The DaemonSet is planned as one pod that may go to any node.");
            } else if let Some(replicas @ 2..) = workload.replicas {
                snapshot.assume(format!(
                    "This is the first of {replicas} pods; the others may preempt more."
                ));
            }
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
        return Ok(pod);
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
    Ok(pod)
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

fn add_missing<T>(known: &mut Vec<T>, more: Vec<T>, meta: fn(&T) -> &Meta) {
    for object in more {
        if let Err(at) =
            known.binary_search_by(|it| meta(it).sort_key().cmp(&meta(&object).sort_key()))
        {
            known.insert(at, object);
        }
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
