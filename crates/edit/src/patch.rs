//! The change to make by hand, in the form that the distribution takes, where winddown must not
//! edit.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::{Value, json};
use winddown_core::{
    model::{Distribution, Source, kubelet::LayerKind},
    rules::{Change, Edit, Patch, Subject, yaml_lines},
};

use crate::revise::family_of;

/// Parts of the paths of files that are written anew at each start.
const GENERATED: [(&str, Generator); 9] = [
    ("k0s/kubelet", Generator::Of(Distribution::K0s)),
    ("00-k3s-defaults.conf", Generator::Of(Distribution::K3s)),
    (
        "k3s/agent/etc/kubelet.conf.d/10-cli-config",
        Generator::Of(Distribution::K3s),
    ),
    (
        "k3s/agent/etc/kubelet.conf.d/20-cli-config",
        Generator::Of(Distribution::K3s),
    ),
    ("00-rke2-defaults.conf", Generator::Of(Distribution::Rke2)),
    (
        "rke2/agent/etc/kubelet.conf.d/10-cli-config",
        Generator::Of(Distribution::Rke2),
    ),
    (
        "rke2/agent/etc/kubelet.conf.d/20-cli-config",
        Generator::Of(Distribution::Rke2),
    ),
    (
        "rke2/agent/pod-manifests",
        Generator::Of(Distribution::Rke2),
    ),
    ("etc/kubernetes/kubelet/config.json", Generator::Nodeadm),
];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Generator {
    Of(Distribution),
    Nodeadm,
}

fn generator(edit: &Edit) -> Option<Generator> {
    let source = &edit.origin.source;
    let path = source
        .path
        .as_ref()
        .and_then(|path| std::path::absolute(path).ok());
    let path = path
        .as_ref()
        .and_then(|path| path.to_str())
        .unwrap_or(&source.name);
    GENERATED
        .iter()
        .find(|(part, _)| path.contains(part))
        .map(|(_, generator)| *generator)
}

/// Whether people write this file: it is no dump, and nothing generates it.
pub fn is_editable(edit: &Edit, snapshot_files: &[Arc<Source>]) -> bool {
    // A snapshot holds raw manifests as they were given.
    let is_snapshot = snapshot_files
        .iter()
        .any(|file| Arc::ptr_eq(file, &edit.origin.source));
    generator(edit).is_none()
        && !is_snapshot
        && match edit.subject {
            Subject::Kubelet { form, .. } => matches!(
                form,
                LayerKind::File | LayerKind::Profile | LayerKind::DropIn
            ),
            Subject::StaticPod { from_manifest, .. } => from_manifest,
            Subject::Pods { admitted, .. } => !admitted,
        }
}

/// One patch for each subject, however many nodes share it.
pub fn patches(edits: &[&Edit]) -> Vec<Patch> {
    let (mut patches, mut by_subject) = (
        Vec::new(),
        BTreeMap::<_, (&Edit, BTreeMap<&str, Value>)>::new(),
    );
    for edit in edits {
        let key = edit.path.rsplit('/').next().unwrap_or_default();
        match &edit.change {
            Change::Set(value) => {
                _ = by_subject
                    .entry((&edit.subject, generator(edit)))
                    .or_insert((edit, BTreeMap::new()))
                    .1
                    .insert(key, value.clone())
            }
            Change::Rename(name) => patches.push(Patch {
                instruction: format!("In the source of {}, rename {key} to {name}.", edit.origin),
                lines: Vec::new(),
            }),
        }
    }
    for ((subject, generator), (edit, fields)) in by_subject {
        let fields: Vec<_> = fields.into_iter().collect();
        let written_by =
            |distribution: &Distribution| generator.unwrap_or(Generator::Of(*distribution));
        patches.push(match subject {
            Subject::Kubelet {
                form: LayerKind::Flags,
                ..
            } => of_flags(edit, &fields),
            Subject::Kubelet { distribution, .. } => of_kubelet(written_by(distribution), &fields),
            Subject::StaticPod { distribution, .. } => {
                of_static_pod(family_of(edit).1, written_by(distribution), &fields)
            }
            Subject::Pods { kind, admitted, .. } => of_pods(edit, kind, *admitted, &fields),
        });
    }
    patches
}

/// `head` ends in the key under which the fields go, indented by `depth`.
fn patch(
    instruction: impl Into<String>,
    head: &[&str],
    depth: usize,
    fields: &[(&str, Value)],
) -> Patch {
    let body = yaml_lines(fields)
        .into_iter()
        .map(|line| format!("{:depth$}{line}", ""));
    Patch {
        instruction: instruction.into(),
        lines: head
            .iter()
            .map(|line| line.to_string())
            .chain(body)
            .collect(),
    }
}

fn of_kubelet(generator: Generator, fields: &[(&str, Value)]) -> Patch {
    const FILE: [&str; 2] = [
        "apiVersion: kubelet.config.k8s.io/v1beta1",
        "kind: KubeletConfiguration",
    ];
    let drop_in = |name| {
        format!(
            "Write /var/lib/rancher/{name}/agent/etc/kubelet.conf.d/90-shutdown.conf, and restart {name}:"
        )
    };
    match generator {
        Generator::Of(Distribution::K0s) => {
            let head = [
                "spec:",
                "  workerProfiles:",
                "  - name: default # or the workers' own profile",
                "    values:",
            ];
            patch(
                "Merge this into k0s.yaml, and restart the controllers and then the workers:",
                &head,
                6,
                fields,
            )
        }
        Generator::Of(Distribution::Talos) => patch(
            "Apply this with talosctl patch machineconfig:",
            &["machine:", "  kubelet:", "    extraConfig:"],
            6,
            fields,
        ),
        Generator::Of(Distribution::K3s) => patch(drop_in("k3s"), &FILE, 0, fields),
        Generator::Of(Distribution::Rke2) => patch(drop_in("rke2"), &FILE, 0, fields),
        Generator::Of(Distribution::Kubeadm) => {
            let instruction = "Set this in the ConfigMap kube-system/kubelet-config. Then, on each node, run `kubeadm \
                               upgrade node phase kubelet-config` and restart the kubelet:";
            patch(instruction, &[], 0, fields)
        }
        Generator::Of(Distribution::Unknown) => patch(
            "Set this in the kubelet's configuration file:",
            &FILE,
            0,
            fields,
        ),
        Generator::Nodeadm => {
            let head = [
                "apiVersion: node.eks.aws/v1alpha1",
                "kind: NodeConfig",
                "spec:",
                "  kubelet:",
                "    config:",
            ];
            patch("Merge this into the nodes' user data:", &head, 6, fields)
        }
    }
}

fn of_flags(edit: &Edit, fields: &[(&str, Value)]) -> Patch {
    let flag = |(field, value): &(&str, Value)| {
        let name: String = field
            .chars()
            .map(|c| {
                if c.is_uppercase() {
                    format!("-{}", c.to_lowercase())
                } else {
                    c.into()
                }
            })
            .collect();
        let pairs =
            |map: &serde_json::Map<_, Value>| {
                Vec::from_iter(map.iter().map(|(signal, level)| {
                    format!("{signal}<{}", level.as_str().unwrap_or_default())
                }))
                .join(",")
            };
        format!(
            "--{name}={}",
            value.as_object().map_or_else(|| value.to_string(), pairs)
        )
    };
    let instruction = format!(
        "Change the kubelet's flag in {}, which wins over its files:",
        edit.origin.source.name
    );
    Patch {
        instruction,
        lines: fields.iter().map(flag).collect(),
    }
}

fn of_static_pod(name: &str, generator: Generator, fields: &[(&str, Value)]) -> Patch {
    let instruction = match generator {
        Generator::Of(Distribution::Rke2 | Distribution::K0s) => format!(
            "The distribution generates {name} at each start and has no setting for this. Upgrade it, or let winddown \
             agent stop the pods. The manifest lacks:"
        ),
        Generator::Of(Distribution::Talos) => {
            format!("Set this for {name} under machine.pods in the machine configuration:")
        }
        _ => format!("Set this in the manifest of {name} on each node:"),
    };
    patch(instruction, &["spec:"], 2, fields)
}

fn of_pods(edit: &Edit, kind: &str, admitted: bool, fields: &[(&str, Value)]) -> Patch {
    let (namespace, name) = family_of(edit);
    let spec: serde_json::Map<_, _> = fields
        .iter()
        .map(|(key, value)| (key.to_string(), value.clone()))
        .collect();
    let template = json!({"spec": {"template": {"spec": spec}}});
    let body = match kind {
        "Deployment" | "StatefulSet" | "DaemonSet" => Some(template),
        "CronJob" => Some(json!({"spec": {"jobTemplate": template}})),
        _ => None,
    };
    let command = body.filter(|_| admitted).and_then(|body| {
        let (object, body) = (format!("{}/{name}", kind.to_lowercase()), body.to_string());
        shlex::try_join(["kubectl", "-n", namespace, "patch", &object, "-p", &body]).ok()
    });
    match command {
        Some(command) => Patch {
            instruction: "Run this, and make the same change in its source:".into(),
            lines: vec![command],
        },
        None => patch(
            format!("Set this in the pod spec of the {kind} {namespace}/{name}:"),
            &[],
            0,
            fields,
        ),
    }
}
